"""CET, BSS and R3F, as methods for the training loop."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from plmlab.cet.losses import cet_loss, smallest_singular_value_squared, symmetric_kl
from plmlab.data import Choice
from plmlab.models.classifier import Classifier, sequences_of
from plmlab.models.inputs import Item, on_device
from plmlab.training.finetuning import FineTuning
from plmlab.training.method import Method, Step

BSS_WEIGHT, BSS_QUESTIONS = 0.001, 8
R3F_WEIGHT, R3F_NOISE = 1.0, 1e-5


class CausalEffectTuning(Method[list[Item]]):
    """A group is an anchor and its references: each neighbour's question with the anchor's options."""

    def __init__(
        self, classifier: Classifier, rows: Sequence[Choice], references: np.ndarray, w0: float
    ) -> None:
        super().__init__()
        self.classifier, self.rows, self.references, self.w0 = classifier, rows, references, w0

    def groups(self, rows: list[int], step: Step) -> list[list[Item]]:
        askers = [[row, *(other for other in self.references[row] if other >= 0)] for row in rows]
        asked = [
            replace(self.rows[own[0]], question=self.rows[row].question) for own in askers for row in own
        ]
        items = iter(self.classifier.encode(asked))
        return [[next(items) for _ in own] for own in askers]

    def tokens(self, group: list[Item]) -> int:
        return sum(item.tokens for item in group)

    def loss(self, groups: Sequence[list[Item]], step: Step) -> tuple[Tensor, float]:
        logits = self.classifier([item for group in groups for item in group], step.token_limit)
        sizes = np.array([len(group) for group in groups])[:, None]
        present = np.arange(sizes.max()) < sizes  # (anchors, 1 + references)
        rows = sizes.cumsum()[:, None] - sizes + np.arange(sizes.max()) * present
        grouped = logits[on_device(rows, logits.device)]
        labels = self.classifier.labels([group[0] for group in groups])
        mean = cet_loss(
            grouped[:, 0], grouped[:, 1:], on_device(present[:, 1:], logits.device), labels, self.w0
        )
        return mean * len(groups), len(groups)


class SpectralShrinkage(Method[list[Item]]):
    """BSS. A group is the questions whose pooled features form one matrix."""

    def __init__(self, classifier: Classifier, items: Sequence[Item]) -> None:
        super().__init__()
        self.classifier, self.items = classifier, items

    def groups(self, rows: list[int], step: Step) -> list[list[Item]]:
        items = [self.items[row] for row in rows]
        return [items[start : start + BSS_QUESTIONS] for start in range(0, len(items), BSS_QUESTIONS)]

    def tokens(self, group: list[Item]) -> int:
        return sum(item.tokens for item in group)

    def loss(self, groups: Sequence[list[Item]], step: Step) -> tuple[Tensor, float]:
        items = [item for group in groups for item in group]
        pooled = self.classifier.pooled(sequences_of(items), step.token_limit)
        loss = F.cross_entropy(
            self.classifier.logits(pooled, items), self.classifier.labels(items), reduction="sum"
        )
        for group, features in zip(groups, pooled.split([len(sequences_of(g)) for g in groups]), strict=True):
            loss = loss + len(group) * BSS_WEIGHT * smallest_singular_value_squared(features)
        return loss, len(items)


class NoisyEmbeddings(FineTuning):
    """R3F. The noisy pass changes the word embeddings, so it takes the stock path."""

    def tokens(self, group: Item) -> int:
        return 2 * group.tokens

    def loss(self, groups: Sequence[Item], step: Step) -> tuple[Tensor, float]:
        clean = self.classifier(groups)
        batch = self.classifier.embedded(sequences_of(groups))
        noise = torch.empty_like(batch["inputs_embeds"]).uniform_(-R3F_NOISE, R3F_NOISE)
        batch["inputs_embeds"] = batch["inputs_embeds"] + noise
        noisy = self.classifier.logits(self.classifier.stock_pooled(batch), groups)
        loss = F.cross_entropy(clean, self.classifier.labels(groups), reduction="sum")
        return loss + R3F_WEIGHT * symmetric_kl(clean, noisy).sum(), len(groups)
