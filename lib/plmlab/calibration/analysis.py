"""From stored logits to estimates with intervals."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from itertools import product
from typing import Literal

import numpy as np
from scipy.special import entr, softmax

from plmlab.calibration.measures import (
    Reliability,
    bin_of,
    brier,
    floor_of,
    nll,
    reliability,
    row_losses,
    top_label,
)
from plmlab.metrics.temperature import ABSENT, supported_temperature
from plmlab.reporting.stats import Estimate, blocks_of, estimate
from plmlab.training.run import Score
from plmlab.training.store.record import Record

IN, OUT = "test", "shifted"
"""The test parts: in the training domain, and in another."""
Measure = Literal["raw", "scaled", "smoothed", "floor", "accuracy", "confidence", "loss", "entropy"]
"""The first three are ECEs: with no temperature, with that of the gold dev labels, or of smoothed ones."""


def ece_rows(confidence: np.ndarray, right: np.ndarray, bins: int) -> np.ndarray:
    """For each block of rows, its size and then each bin's Σ (right − confidence)."""
    block = blocks_of(len(confidence))
    sums = np.zeros((block.max() + 1, 1 + bins))
    sums[:, 0] = np.bincount(block)
    np.add.at(sums, (block, 1 + bin_of(confidence, bins)), right - confidence)
    return sums


def pooled_ece(rows: np.ndarray) -> float:
    total = rows.sum(0)
    return np.abs(total[1:]).sum() / total[0]


def ece_estimate(tops: Mapping[int, tuple[np.ndarray, np.ndarray]], bins: int = 10) -> Estimate:
    """The mean ECE of each seed's (confidence, right)."""
    blocks = {seed: ece_rows(*top, bins) for seed, top in tops.items()}
    return replace(estimate(blocks, pooled_ece), rows=len(next(iter(tops.values()))[0]))


def measures_of(logits: np.ndarray, labels: np.ndarray, bins: int = 10) -> dict[str, float]:
    confidence, right = top_label(logits, labels)
    return {
        "accuracy": float(right.mean()),
        "confidence": float(confidence.mean()),
        "ece": reliability(confidence, right, bins).ece,
        "ece_floor": floor_of(confidence, bins),
        "ece_mass": reliability(confidence, right, bins, "mass").ece,
        "nll": nll(logits, labels),
        "brier": brier(softmax(logits, axis=1), labels),
    }


class Predictions:
    """A record's stored logits, with the temperatures that its dev rows give.

    A `part` names a pair of arrays, such as `test_logits` and `test_labels`.
    """

    def __init__(self, record: Record, alpha: float = 0.1) -> None:
        self.record = record
        dev = self.logits("dev"), self.labels("dev")
        gold, smoothed = supported_temperature(*dev), supported_temperature(*dev, smoothing=alpha)
        self.temperatures = {"raw": 1.0, "scaled": gold.value, "smoothed": smoothed.value}
        self.why_unscaled = gold.why_none

    def labels(self, part: str) -> np.ndarray:
        return self.record.arrays[f"{part}_labels"]

    def logits(self, part: str, scaling: str | float = "raw") -> np.ndarray:
        logits = self.record.arrays[f"{part}_logits"].astype(np.float64)
        if scaling == "raw":
            return logits
        return logits / (self.temperatures[scaling] if isinstance(scaling, str) else scaling)

    def top(self, part: str, scaling: str | float = "raw") -> tuple[np.ndarray, np.ndarray]:
        return top_label(self.logits(part, scaling), self.labels(part))

    def by_row(self, measure: Measure, part: str, bins: int = 10) -> np.ndarray:
        """Before scaling. The floor of ECE is the same in every row."""
        logits, (confidence, right) = self.logits(part), self.top(part)
        if measure == "floor":
            return np.full(len(logits), floor_of(confidence, bins))
        if measure in ("accuracy", "confidence"):
            return right if measure == "accuracy" else confidence
        return row_losses(logits, self.labels(part)) if measure == "loss" else entr(softmax(logits, 1)).sum(1)


class Cell:
    """The seeds of one model, training set and method."""

    def __init__(self, records: Iterable[Record], alpha: float = 0.1, bins: int = 10) -> None:
        self.seeds, self.bins = {record.seed: Predictions(record, alpha) for record in records}, bins
        self.first = next(iter(self.seeds.values()))
        self.tested_on = tested_on(self.first.record)
        self._scores: dict[tuple[str, str, int], Estimate] = {}

    def rows(self, part: str) -> int:
        return len(self.first.record.arrays.get(f"{part}_labels", ()))

    def temperature(self, scaling: str = "scaled") -> float:
        return float(np.mean([seed.temperatures[scaling] for seed in self.seeds.values()]))

    def score(self, measure: Measure, part: str, rows: int | None = None) -> Estimate:
        """In points. An ECE may be of a fixed draw of `rows`."""
        key = measure, part, rows or self.rows(part)
        if key not in self._scores:
            self._scores[key] = self._estimate(*key) * 100
        return self._scores[key]

    def _estimate(self, measure: Measure, part: str, rows: int) -> Estimate:
        if measure not in self.first.temperatures:
            return estimate({n: seed.by_row(measure, part, self.bins) for n, seed in self.seeds.items()})
        drawn = np.sort(np.random.default_rng(0).permutation(self.rows(part))[:rows])
        tops = {n: seed.top(part, measure) for n, seed in self.seeds.items()}
        return ece_estimate({n: (sure[drawn], right[drawn]) for n, (sure, right) in tops.items()}, self.bins)

    def reliability(self, part: str, scaling: str | float = "raw") -> Reliability:
        """Of all seeds' answers together."""
        confidence, right = zip(*(seed.top(part, scaling) for seed in self.seeds.values()), strict=True)
        return reliability(np.concatenate(confidence), np.concatenate(right), self.bins)

    @property
    def guessing(self) -> float:
        """The dev accuracy (%) of the commonest label, or of a random option if that is higher."""
        at_random = np.mean(1 / (self.first.logits("dev") > ABSENT).sum(1))
        return 100 * float(max(np.bincount(self.first.labels("dev")).max() / self.rows("dev"), at_random))

    @property
    def has_learnt(self) -> bool:
        """Five points above guessing, with room for the noise of the dev rows."""
        return self.score("accuracy", "dev").on_rows.low > self.guessing + 5


def tested_on(record: Record) -> dict[str, str]:
    """The data set of each test part."""
    names = [score.dataset for score in record.scores if (score.split, score.metric) == ("test", "accuracy")]
    return dict(zip((IN, OUT), names, strict=False))


def calibration_scores(record: Record, bins: int) -> Iterator[Score]:
    """A record's rows of runs.csv, beside its accuracy."""
    stored = Predictions(record)
    for (part, dataset), variant in product(tested_on(record).items(), ("", "scaled")):
        measures = measures_of(stored.logits(part, variant or "raw"), stored.labels(part), bins)
        for metric in ("ece", "nll", "brier"):
            yield Score(dataset, "test", metric, measures[metric], variant=variant)
