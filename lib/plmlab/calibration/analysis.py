"""From stored logits to estimates with intervals."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Literal

import numpy as np
from scipy.special import entr, softmax

from plmlab.calibration.measures import bin_of, brier, floor_of, nll, reliability, row_losses, top_label
from plmlab.metrics.temperature import ABSENT, supported_temperature
from plmlab.reporting.stats import Estimate, blocks_of, estimate
from plmlab.training.run import Score
from plmlab.training.store.record import Record

Scaling = Literal["raw", "scaled", "smoothed"]
"""No temperature; the one fitted to the gold dev labels; the one fitted to smoothed dev labels."""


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

    def logits(self, part: str, scaling: Scaling | float = "raw") -> np.ndarray:
        logits = self.record.arrays[f"{part}_logits"].astype(np.float64)
        if scaling == "raw":
            return logits
        return logits / (self.temperatures[scaling] if isinstance(scaling, str) else scaling)

    def top(self, part: str, scaling: Scaling | float = "raw") -> tuple[np.ndarray, np.ndarray]:
        return top_label(self.logits(part, scaling), self.labels(part))

    def ece_rows(self, part: str, scaling: Scaling, bins: int, rows: int | None = None) -> np.ndarray:
        """Of a fixed draw of `rows`, if given: ECE falls with a set's size, so only equal sizes compare."""
        confidence, right = self.top(part, scaling)
        drawn = np.sort(np.random.default_rng(0).permutation(len(right))[:rows])
        return ece_rows(confidence[drawn], right[drawn], bins)

    def by_row(self, part: str, measure: Literal["loss", "entropy", "floor"], bins: int = 10) -> np.ndarray:
        """Before scaling. The floor of ECE is the same in every row."""
        logits = self.logits(part)
        if measure == "floor":
            return np.full(len(logits), floor_of(self.top(part)[0], bins))
        return row_losses(logits, self.labels(part)) if measure == "loss" else entr(softmax(logits, 1)).sum(1)

    def measures(self, part: str, scaling: Scaling, bins: int) -> dict[str, float]:
        return measures_of(self.logits(part, scaling), self.labels(part), bins)

    def guessing(self, part: str) -> float:
        """The accuracy without reading: of the commonest label, or of a random option if that is higher."""
        labels = self.labels(part)
        at_random = np.mean(1 / (self.logits(part) > ABSENT).sum(1))
        return float(max(np.bincount(labels).max() / len(labels), at_random))

    def scores(self, datasets: dict[str, str], bins: int) -> Iterator[Score]:
        """Rows of runs.csv, for the data set of each part."""
        for part, dataset in datasets.items():
            for variant in ("", "scaled"):
                measures = self.measures(part, "scaled" if variant else "raw", bins)
                for metric in ("ece", "nll", "brier"):
                    yield Score(dataset, "test", metric, measures[metric], variant=variant)
