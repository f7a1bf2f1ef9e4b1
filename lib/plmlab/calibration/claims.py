"""A claim says that one score lies above or below another. This finds that gap, for us and for the source."""

from collections.abc import Collection, Iterable, Mapping
from itertools import product
from typing import Literal

import numpy as np

from plmlab.calibration.analysis import IN, OUT, Cell, Measure
from plmlab.calibration.published import FAMILIES, SHIFTED, published
from plmlab.reporting.stats import Estimate

BOTH = "both"
"""As a part: in domain, and also outside it where there is another domain."""
Side = tuple[str, Measure, str]
"""A method, a measure and the part of the data."""
Comparison = tuple[Side, Literal["<", ">", ">="], Side]


def pairs_of(claim: Comparison) -> list[tuple[Side, Side]]:
    left, _, right = claim
    if left[2] != BOTH:
        return [(left, right)]
    return [((*left[:2], part), (*right[:2], part)) for part in (IN, OUT)]


def our_gaps(
    claim: Comparison, tasks: Iterable[Mapping[str, Cell]], *, learnt: bool = True
) -> list[Estimate]:
    """Left minus right in each task, given as its cells by method, that has both.

    With `learnt`, both sides must have learnt. In accuracy one is enough: failing to learn is a cost.
    """
    gaps = []
    for cells, sides in product(tasks, pairs_of(claim)):
        if not all(method in cells and cells[method].rows(part) for method, _, part in sides):
            continue
        enough = any if sides[0][1] == "accuracy" else all
        if not learnt or enough(cells[method].has_learnt for method, _, _ in sides):
            rows = min(cells[method].rows(part) for method, _, part in sides)  # a smaller set's ECE is higher
            left, right = (cells[method].score(measure, part, rows) for method, measure, part in sides)
            gaps.append(left - right)
    return gaps


def published_gap(claim: Comparison, trained_on: Collection[str]) -> float | None:
    """The same in the report's tables, averaged over its models and those of these tasks that it has."""

    def score(side: Side, family: str, name: str) -> float | None:
        method, measure, part = side
        return published(family, method, "report", measure, name if part == IN else SHIFTED[name])

    gaps = []
    for family, name, sides in product(FAMILIES, sorted(SHIFTED.keys() & trained_on), pairs_of(claim)):
        left, right = (score(side, family, name) for side in sides)
        gaps += [left - right] if left and right else []
    return float(np.mean(gaps)) if gaps else None
