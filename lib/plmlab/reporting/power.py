"""How large an experiment must be to settle what this one left open."""

import math

from scipy.special import ndtri, stdtrit

from plmlab.reporting.stats import FEWEST_ROWS, FEWEST_SEEDS, Estimate

POWER = 0.8
MOST_SEEDS = 1000


def needed(gap: Estimate) -> tuple[int | None, int | None]:
    """The seeds and test rows that would show a true gap of this size four times in five.

    Where the rows' noise is the larger, they grow until it takes half of what the gap allows.
    """
    if gap.too_few_seeds or gap.rows < FEWEST_ROWS:
        return max(gap.seeds, FEWEST_SEEDS) if gap.seeds else 0, max(gap.rows, FEWEST_ROWS)
    allowed = (gap.value / (ndtri(0.975) + ndtri(POWER))) ** 2
    if allowed < 1e-20:
        return None, None
    arms, by_row = gap.variances
    growth = max(1.0, by_row / allowed * (2 if gap.seeds else 1))
    rows, by_row = math.ceil(gap.rows * growth), by_row / growth
    if not gap.seeds:
        return 0, rows
    for seeds in range(gap.seeds, MOST_SEEDS + 1):
        parts = [(variance * had / max(had, seeds), max(had, seeds)) for variance, had in arms]
        total = by_row + sum(variance for variance, _ in parts)
        spread = sum(variance**2 / (count - 1) for variance, count in parts)
        freedom = min(total**2 / spread if spread else math.inf, rows - 1)
        if (stdtrit(freedom, 0.975) + stdtrit(freedom, POWER)) * math.sqrt(total) <= abs(gap.value):
            return seeds, rows
    return None, None
