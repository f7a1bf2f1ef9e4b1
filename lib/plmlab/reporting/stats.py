"""Bootstrap estimates over seeds and test examples together.

The resamples depend only on how many seeds and examples there are. Two estimates on the same test set
therefore draw the same ones, and `a - b` is a paired bootstrap.
"""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import lru_cache

import numpy as np
from numpy.typing import ArrayLike

RESAMPLES = 1000


@dataclass(frozen=True, eq=False)
class Estimate:
    value: float
    draws: np.ndarray
    seeds: int
    examples: int | None = None
    """How many were resampled; in an average, the most of any cell."""

    @property
    def low(self) -> float:
        return float(np.quantile(self.draws, 0.025))

    @property
    def high(self) -> float:
        return float(np.quantile(self.draws, 0.975))

    def __sub__(self, other: "Estimate") -> "Estimate":
        examples = min(filter(None, [self.examples, other.examples]), default=None)
        return Estimate(
            self.value - other.value, self.draws - other.draws, min(self.seeds, other.seeds), examples
        )

    def __mul__(self, factor: float) -> "Estimate":
        return Estimate(self.value * factor, self.draws * factor, self.seeds, self.examples)

    def __format__(self, spec: str) -> str:
        spec = spec or ".1f"
        return f"{self.value:{spec}} [{self.low:{spec}}, {self.high:{spec}}]"

    def columns(self, name: str) -> dict[str, float]:
        """The value and its 95% interval, as a table's columns."""
        return {name: self.value, "low": self.low, "high": self.high}


@lru_cache(maxsize=8)
def resampled(size: int, stream: int) -> np.ndarray:
    return np.random.default_rng([size, stream]).integers(size, size=(RESAMPLES, size), dtype=np.int32)


def estimate(values: ArrayLike, statistic: Callable[[np.ndarray], float] | None = None) -> Estimate:
    """The mean over seeds of a statistic of the test examples.

    `values` is (seeds, examples), or (seeds, examples, ...) where the statistic needs several numbers an
    example. `statistic` gets one seed's rows; by default it is their mean.
    """
    array = np.asarray(values, dtype=np.float64)
    if array.ndim < 2 or not array.size:
        raise ValueError(f"Expected values of shape (seeds, examples, ...), got {array.shape}.")
    seeds, examples = array.shape[:2]
    rows = resampled(examples, 0)
    if statistic is None:
        value, by_seed = array.mean(), np.array([own[rows].mean(1) for own in array])
    else:
        value = np.mean([statistic(own) for own in array])
        by_seed = np.array([[statistic(own[draw]) for draw in rows] for own in array])
    draws = np.take_along_axis(by_seed.T, resampled(seeds, 1), axis=1).mean(1)
    return Estimate(float(value), draws, seeds, examples)


def average(estimates: Iterable[Estimate]) -> Estimate:
    cells = list(estimates)
    value, draws = np.mean([cell.value for cell in cells]), np.mean([cell.draws for cell in cells], axis=0)
    examples = max((cell.examples for cell in cells if cell.examples), default=None)
    return Estimate(float(value), draws, min(cell.seeds for cell in cells), examples)
