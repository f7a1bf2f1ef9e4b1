"""What the kinds of Mixup share.

The head is linear, so mixing two sentence vectors mixes their logits in the same shares. That is how it is
done here: each row is encoded once, however many mixtures it is in. Only rows with as many options mix.
"""

from collections.abc import Sequence

import numpy as np
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

from plmlab.calibration.losses import smoothed_losses
from plmlab.errors import InputError
from plmlab.models.classifier import Classifier, sequences_of
from plmlab.models.inputs import Item, on_device


def mix(values: Tensor, partners: Tensor, shares: Tensor) -> Tensor:
    """Return λ · each row + (1 − λ) · its partner, where `shares` holds each row's λ."""
    lam = shares.view(-1, *[1] * (values.ndim - 1))
    other = values[partners]
    # In this form a value that both rows have, such as a masked logit, stays exact.
    return other + lam * (values - other)


def mixed_loss(
    mixed_logits: Tensor, labels: Tensor, partners: Tensor, shares: Tensor, alpha: float
) -> Tensor:
    """Return the summed cross-entropy with the targets λyᵢ + (1 − λ)yⱼ, each y smoothed by `alpha`."""
    own_loss = smoothed_losses(mixed_logits, labels, alpha)
    partner_loss = smoothed_losses(mixed_logits, labels[partners], alpha)
    return (shares * own_loss + (1 - shares) * partner_loss).sum()


def reversed_within(sizes: Sequence[int]) -> np.ndarray:
    """Return the rows' indices with each group reversed. Groups of 2, 1 and 2 rows give 1, 0, 2, 4, 3."""
    ends = np.cumsum(sizes)
    return np.concatenate([end - 1 - np.arange(size) for end, size in zip(ends, sizes, strict=True)])


def by_sequence(items: list[Item], partners: np.ndarray, shares: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return each sequence's counterpart in its partner, and its λ. A question has one for each option."""
    sizes = np.array([len(item.sequences) for item in items])
    starts = sizes.cumsum() - sizes
    return np.arange(sizes.sum()) + np.repeat(starts[partners] - starts, sizes), shares.repeat(sizes)


def logits_of_mixed_states(
    classifier: Classifier, items: list[Item], partners: np.ndarray, shares: np.ndarray, layer: int
) -> Tensor:
    """Mix the output of a hidden layer position by position. The shorter sequence is padded with zeros."""
    if not classifier.takes_fast_path or layer >= len(classifier.layers):
        raise InputError(
            f"Mixing after layer {layer} needs a BERT-like encoder with more layers than that, and "
            "fast=true. Any model can mix `words` or `sentence`."
        )
    states = classifier.lower_states(sequences_of(items), layer)
    mixed = []
    for state, counterpart, share in zip(states, *by_sequence(items, partners, shares), strict=True):
        own, other = pad_sequence([state, states[counterpart]], batch_first=True).float()
        mixed.append(other.lerp(own, float(share)))
    return classifier.logits(classifier.fast_pooled(mixed, layer), items)


def logits_of_mixed_words(
    classifier: Classifier, items: list[Item], partners: np.ndarray, shares: np.ndarray
) -> Tensor:
    """Mix the word embeddings position by position and option by option, and run the stock encoder."""
    device = classifier.device
    counterparts, shares = by_sequence(items, partners, shares)
    others = on_device(counterparts, device)
    batch = classifier.embedded(sequences_of(items))
    mask = batch["attention_mask"]
    batch["inputs_embeds"] = mix(batch["inputs_embeds"], others, on_device(shares, device))
    batch["attention_mask"] = mask | mask[others]
    types = batch.get("token_type_ids")
    if types is not None:  # where a row is padding, its partner's segment counts
        batch["token_type_ids"] = types.where(mask.bool(), types[others])
    return classifier.logits(classifier.stock_pooled(batch), items)
