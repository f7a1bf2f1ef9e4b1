"""What the kinds of Mixup share.

The head is linear, so mixing two sentence vectors mixes their logits in the same shares. That is how it is
done here: each row is encoded once, however many mixtures it is in. Only rows with as many options mix.
"""

from collections.abc import Sequence

import numpy as np
from torch import Tensor

from plmlab.calibration.losses import smoothed_losses
from plmlab.models.classifier import Classifier, sequences_of
from plmlab.models.inputs import Item, on_device


def mix(values: Tensor, partners: Tensor, shares: Tensor) -> Tensor:
    """λ · each row + (1 − λ) · its partner. What both have alike, such as a masked logit, stays exact."""
    other = values[partners]
    return other + shares.view(-1, *[1] * (values.ndim - 1)) * (values - other)


def mixed_loss(
    mixed_logits: Tensor, labels: Tensor, partners: Tensor, shares: Tensor, alpha: float
) -> Tensor:
    """The summed cross-entropy with the targets λyᵢ + (1 − λ)yⱼ, each y smoothed by `alpha`."""
    first, second = (smoothed_losses(mixed_logits, gold, alpha) for gold in (labels, labels[partners]))
    return (shares * first + (1 - shares) * second).sum()


def reversed_within(sizes: Sequence[int]) -> np.ndarray:
    """For groups of 2, 1 and 2 rows: 1, 0, 2, 4, 3."""
    ends = np.cumsum(sizes)
    return np.concatenate([end - 1 - np.arange(size) for end, size in zip(ends, sizes, strict=True)])


def logits_of_mixed_words(
    classifier: Classifier, items: list[Item], partners: np.ndarray, shares: np.ndarray
) -> Tensor:
    """Mixes word embeddings position by position, and option by option. It takes the stock path."""
    sizes, device = np.array([len(item.sequences) for item in items]), classifier.device
    starts = sizes.cumsum() - sizes
    others = on_device(np.arange(sizes.sum()) + np.repeat(starts[partners] - starts, sizes), device)
    batch = classifier.embedded(sequences_of(items))
    mask = batch["attention_mask"]
    batch["inputs_embeds"] = mix(batch["inputs_embeds"], others, on_device(shares.repeat(sizes), device))
    batch["attention_mask"] = mask | mask[others]
    if (types := batch.get("token_type_ids")) is not None:
        batch["token_type_ids"] = types.where(mask.bool(), types[others])
    return classifier.logits(classifier.stock_pooled(batch), items)
