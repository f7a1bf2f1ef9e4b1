"""From stored logits to estimates with intervals."""

import warnings
from collections.abc import Iterator, Sequence
from typing import Literal

import numpy as np
from scipy.special import softmax

from plmlab.calibration.measures import bin_of, brier, floor_of, nll, reliability, top_label
from plmlab.metrics.temperature import ABSENT, BoundWarning, fit_temperature
from plmlab.reporting.stats import Estimate, blocks_of, estimate
from plmlab.training.run import Score
from plmlab.training.store.record import Record

Scaling = Literal["raw", "scaled", "smoothed"]
"""No temperature; the one fitted to the gold dev labels; the one fitted to smoothed dev labels."""


def quiet_fit(logits: np.ndarray, labels: np.ndarray, smoothing: float = 0.0) -> float:
    """For callers that report a bound themselves."""
    with warnings.catch_warnings(action="ignore", category=BoundWarning):
        return fit_temperature(logits, labels, smoothing=smoothing)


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


def ece_estimate(seeds: Sequence[tuple[np.ndarray, np.ndarray]], bins: int = 10) -> Estimate:
    """The mean ECE of each seed's (confidence, right)."""
    return estimate([ece_rows(*top, bins) for top in seeds], pooled_ece)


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
        self.temperatures = {"raw": 1.0, "scaled": quiet_fit(*dev), "smoothed": quiet_fit(*dev, alpha)}

    def labels(self, part: str) -> np.ndarray:
        return self.record.arrays[f"{part}_labels"]

    def logits(self, part: str, scaling: Scaling | float = "raw") -> np.ndarray:
        logits = self.record.arrays[f"{part}_logits"].astype(np.float64)
        if scaling == "raw":
            return logits
        return logits / (self.temperatures[scaling] if isinstance(scaling, str) else scaling)

    def top(self, part: str, scaling: Scaling | float = "raw") -> tuple[np.ndarray, np.ndarray]:
        return top_label(self.logits(part, scaling), self.labels(part))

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


def accuracy_points(seeds: Sequence[Predictions], part: str) -> Estimate:
    return estimate([own.top(part)[1] for own in seeds]) * 100


def ece_points(
    seeds: Sequence[Predictions], part: str, scaling: Scaling = "raw", bins: int = 10, rows: int | None = None
) -> Estimate:
    """On a fixed draw of `rows`, if given: ECE falls with a set's size, so only equal sizes compare."""
    drawn = np.sort(np.random.default_rng(0).permutation(len(seeds[0].labels(part)))[:rows])
    tops = [own.top(part, scaling) for own in seeds]
    return ece_estimate([(confidence[drawn], right[drawn]) for confidence, right in tops], bins) * 100
