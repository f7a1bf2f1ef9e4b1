"""Mixup with random partners."""

from collections.abc import Sequence
from itertools import groupby
from typing import Literal, NamedTuple

import numpy as np
from pydantic import PositiveFloat, PositiveInt
from torch import Tensor

from plmlab.calibration.mixing import (
    logits_of_mixed_states,
    logits_of_mixed_words,
    mix,
    mixed_loss,
    reversed_within,
)
from plmlab.models.inputs import Item, on_device
from plmlab.training.finetuning import FineTuning
from plmlab.training.method import Step


class Pair(NamedTuple):
    items: list[Item]
    """Two partners, or a row that was left over."""
    shares: np.ndarray
    """Each one's λ."""


class Mixup(FineTuning):
    """The batch is in random order, so neighbours in it are random partners."""

    name = "mixup"
    sparse_embeddings = True
    a: PositiveFloat = 0.4  # λ is drawn from Beta(a, a)
    # What is mixed: sentence vectors, word embeddings, or the output of the layer with this number.
    layer: Literal["sentence", "words"] | PositiveInt = "sentence"
    alpha = 0.0  # the targets are not smoothed

    def groups(self, rows: list[int], step: Step) -> list[Pair]:
        # Only rows with the same number of classes or options can be mixed.
        items = sorted((self.items[row] for row in rows), key=lambda item: item.classes)
        alike = [list(same) for _, same in groupby(items, lambda item: item.classes)]
        pairs = [same[start : start + 2] for same in alike for start in range(0, len(same), 2)]
        draws = [step.rng.beta(self.a, self.a, len(pair)) for pair in pairs]
        # Beta(a, a) is symmetric. Each row leads its own mixture, or a pair could give one row twice.
        return [Pair(pair, np.maximum(draw, 1 - draw)) for pair, draw in zip(pairs, draws, strict=True)]

    def tokens(self, group: Pair) -> int:
        lengths = [item.tokens for item in group.items]
        return sum(lengths) if self.layer == "sentence" else len(lengths) * max(lengths)

    def loss(self, groups: Sequence[Pair], step: Step) -> tuple[Tensor, float]:
        items = [item for pair in groups for item in pair.items]
        partners = reversed_within([len(pair.items) for pair in groups])
        shares = np.concatenate([pair.shares for pair in groups]).astype(np.float32)
        j = on_device(partners, self.classifier.device)
        lam = on_device(shares, self.classifier.device)
        if self.layer == "words":
            logits = logits_of_mixed_words(self.classifier, items, partners, shares)
        elif self.layer == "sentence":
            logits = mix(self.classifier(items, step.token_limit), j, lam)
        else:
            logits = logits_of_mixed_states(self.classifier, items, partners, shares, self.layer)
        return mixed_loss(logits, self.classifier.labels(items), j, lam, self.alpha), len(items)
