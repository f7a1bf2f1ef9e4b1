"""Label smoothing and the three kinds of Mixup, as methods for the training loop.

The head is linear, so mixing two sentence vectors mixes their logits in the same shares. That is how it is
done here: each row is encoded once, however many mixtures it is in. Only rows with as many options mix.
"""

from collections.abc import Sequence
from itertools import groupby
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from plmlab.calibration.losses import smoothed_losses
from plmlab.models.classifier import Classifier, sequences_of
from plmlab.models.inputs import Item, on_device
from plmlab.training import devices
from plmlab.training.method import Method, Step

GUIDED_WEIGHTS = (0.8, 0.1, 0.1)  # the row itself, with its most similar partner, with its least similar


def margins_of(logits: Tensor, labels: Tensor) -> Tensor:
    """The gold logit minus the best other."""
    gold = labels[:, None]
    return logits.gather(1, gold)[:, 0] - logits.scatter(1, gold, -torch.inf).amax(1)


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


class Smoothing(Method[int]):
    """Cross-entropy with smoothed labels; at α = 0, plain fine-tuning. It also notes each row's margin."""

    margin_sums: Tensor
    visits: Tensor

    def __init__(self, classifier: Classifier, items: Sequence[Item], alpha: float) -> None:
        super().__init__()
        self.classifier, self.items, self.alpha = classifier, items, alpha
        self.register_buffer("margin_sums", torch.zeros(len(items)))
        self.register_buffer("visits", torch.zeros(len(items)))
        self._seen: list[tuple[Sequence[int], Tensor]] = []

    def groups(self, rows: list[int], step: Step) -> list[int]:
        return rows

    def tokens(self, group: int) -> int:
        return self.items[group].tokens

    def loss(self, groups: Sequence[int], step: Step) -> tuple[Tensor, float]:
        items = [self.items[row] for row in groups]
        logits, labels = self.classifier(items, step.token_limit), self.classifier.labels(items)
        self._seen.append((groups, margins_of(logits.detach(), labels)))
        return smoothed_losses(logits, labels, self.alpha).sum(), len(items)

    def after_step(self, step: Step) -> None:
        for rows, margins in devices.gather([(rows, margins.cpu()) for rows, margins in self._seen]):
            index = on_device(rows, self.visits.device)
            self.margin_sums[index] += margins.to(index.device)
            self.visits[index] += 1
        self._seen.clear()

    def mean_margins(self) -> np.ndarray:
        """Over the training that led to the present weights. NaN for a row that it never reached."""
        return (self.margin_sums / self.visits).cpu().numpy()


class Pair(NamedTuple):
    items: list[Item]
    """Two partners, or a row that was left over."""
    shares: np.ndarray
    """Each one's λ."""


class Mixup(Method[Pair]):
    """Mixes sentence vectors. The batch is in random order, so neighbours in it are random partners."""

    def __init__(self, classifier: Classifier, items: Sequence[Item], alpha: float, a: float) -> None:
        super().__init__()
        self.classifier, self.items, self.alpha, self.a = classifier, items, alpha, a

    def groups(self, rows: list[int], step: Step) -> list[Pair]:
        items = sorted((self.items[row] for row in rows), key=lambda item: item.classes)
        alike = [list(same) for _, same in groupby(items, lambda item: item.classes)]
        pairs = [same[start : start + 2] for same in alike for start in range(0, len(same), 2)]
        draws = [step.rng.beta(self.a, self.a, len(pair)) for pair in pairs]
        # Beta(a, a) is symmetric. Each row leads its own mixture, or a pair could give one row twice.
        return [Pair(pair, np.maximum(draw, 1 - draw)) for pair, draw in zip(pairs, draws, strict=True)]

    def tokens(self, group: Pair) -> int:
        return sum(item.tokens for item in group.items)

    def loss(self, groups: Sequence[Pair], step: Step) -> tuple[Tensor, float]:
        items, device = [item for pair in groups for item in pair.items], self.classifier.device
        partners = reversed_within([len(pair.items) for pair in groups])
        shares = np.concatenate([pair.shares for pair in groups]).astype(np.float32)
        logits, labels = self.mixed_logits(items, partners, shares, step), self.classifier.labels(items)
        loss = mixed_loss(logits, labels, on_device(partners, device), on_device(shares, device), self.alpha)
        return loss, len(items)

    def mixed_logits(self, items: list[Item], partners: np.ndarray, shares: np.ndarray, step: Step) -> Tensor:
        logits = self.classifier(items, step.token_limit)
        return mix(logits, on_device(partners, logits.device), on_device(shares, logits.device))


def reversed_within(sizes: Sequence[int]) -> np.ndarray:
    """For groups of 2, 1 and 2 rows: 1, 0, 2, 4, 3."""
    ends = np.cumsum(sizes)
    return np.concatenate([end - 1 - np.arange(size) for end, size in zip(ends, sizes, strict=True)])


class WordMixup(Mixup):
    """Mixes word embeddings position by position, and option by option. It takes the stock path."""

    def tokens(self, group: Pair) -> int:
        return len(group.items) * max(item.tokens for item in group.items)

    def mixed_logits(self, items: list[Item], partners: np.ndarray, shares: np.ndarray, step: Step) -> Tensor:
        sizes, device = np.array([len(item.sequences) for item in items]), self.classifier.device
        starts = sizes.cumsum() - sizes
        others = on_device(np.arange(sizes.sum()) + np.repeat(starts[partners] - starts, sizes), device)
        batch = self.classifier.embedded(sequences_of(items))
        mask = batch["attention_mask"]
        batch["inputs_embeds"] = mix(batch["inputs_embeds"], others, on_device(shares.repeat(sizes), device))
        batch["attention_mask"] = mask | mask[others]
        if (types := batch.get("token_type_ids")) is not None:
            batch["token_type_ids"] = types.where(mask.bool(), types[others])
        return self.classifier.logits(self.classifier.stock_pooled(batch), items)


def easy_rows(margins: np.ndarray) -> np.ndarray:
    """Those above the median margin. A row without a margin counts as hard."""
    return margins > np.nanmedian(margins)


def guided_partners(logits: Tensor, labels: Tensor, allowed: Tensor) -> tuple[Tensor, Tensor]:
    """Each row's most and least similar partner among the `allowed` (rows, rows), or itself if it has none.

    Rows are compared by the cosine of |softmax − one-hot|, the absolute gradient of the loss on the logits.
    With two classes that is (e, e) and every cosine is 1, so they are compared by distance.
    """
    saliency = (logits.detach().softmax(1) - F.one_hot(labels, logits.shape[1])).abs()
    if logits.shape[1] > 2:
        saliency = F.normalize(saliency)  # distance then ranks as the cosine does
    distance = (saliency[:, None] - saliency).square().sum(-1)  # not a product, which autocast would round
    most = distance.masked_fill(~allowed, torch.inf).argmin(1)
    least = distance.masked_fill(~allowed, -1).argmax(1)
    itself = torch.arange(len(labels), device=labels.device)
    return most.where(allowed.any(1), itself), least.where(allowed.any(1), itself)


class Batch(NamedTuple):
    rows: list[int]
    shares: np.ndarray
    """(2, rows): each row's λ with its two partners."""


class GuidedMixup(Method[Batch]):
    """After Park and Caragea (2022). Partners come from the whole batch, which is therefore one group."""

    def __init__(self, classifier: Classifier, items: Sequence[Item], margins: np.ndarray, a: float) -> None:
        super().__init__()
        self.classifier, self.items, self.easy, self.a = classifier, items, easy_rows(margins), a

    def groups(self, rows: list[int], step: Step) -> list[Batch]:
        return [Batch(rows, step.rng.beta(self.a, self.a, (2, len(rows))).astype(np.float32))]

    def tokens(self, group: Batch) -> int:
        return sum(self.items[row].tokens for row in group.rows)

    def loss(self, groups: Sequence[Batch], step: Step) -> tuple[Tensor, float]:
        ((rows, all_shares),) = groups
        items = [self.items[row] for row in rows]
        logits, labels = self.classifier(items, step.token_limit), self.classifier.labels(items)
        easy, classes = self.easy[rows], np.array([item.classes for item in items])
        allowed = on_device((easy[:, None] != easy) & (classes[:, None] == classes), logits.device)
        losses = [F.cross_entropy(logits, labels, reduction="sum")]
        chosen = guided_partners(logits, labels, allowed)
        for partners, shares in zip(chosen, on_device(all_shares, logits.device), strict=True):
            losses.append(mixed_loss(mix(logits, partners, shares), labels, partners, shares, alpha=0))
        weighted = [weight * loss for weight, loss in zip(GUIDED_WEIGHTS, losses, strict=True)]
        return torch.stack(weighted).sum(), len(items)
