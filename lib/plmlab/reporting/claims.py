"""Published claims, and their computed verdicts."""

import re
from collections.abc import Sequence
from typing import Literal, NamedTuple

from plmlab.reporting.stats import Estimate, average

Verdict = Literal["supported", "contradicted", "inconclusive", "not tested"]
FEWEST_EXAMPLES = 20  # a bootstrap over fewer gives intervals that are far too narrow: over one, of no width


class Claim(NamedTuple):
    claim: str
    published: float | None = None
    ours: float | None = None
    low: float | None = None
    high: float | None = None
    seeds: int | None = None
    verdict: Verdict = "not tested"
    table: str = ""


def not_tested(claim: str, why: str, *, published: float | None = None) -> Claim:
    return Claim(f"{claim} ({why})", published)


def judge(
    claim: str,
    difference: Estimate | Sequence[Estimate],
    *,
    table: str,
    published: float | None = None,
    sign: Literal[1, -1] = 1,
    near_chance: int = 0,
) -> Claim:
    """Judge the claim that `difference` is above zero or, with `sign` -1, below it.

    Several cells are judged on their mean. `published` is the source's difference, in the same unit
    (points, as in the tables). `table` is the name of the table that holds the evidence.
    `near_chance` counts the cells that were left out because their models learnt nothing.
    """
    cells = [difference] if isinstance(difference, Estimate) else list(difference)
    if not cells:
        why = "the models stayed near chance" if near_chance else "not run with these parameters"
        return not_tested(claim, why, published=published)
    claim += f", without {near_chance} near chance" if near_chance else ""
    mean = average(cells)
    claimed = mean * sign
    verdict: Verdict = (
        "supported" if claimed.low > 0 else "contradicted" if claimed.high < 0 else "inconclusive"
    )
    remarks = []
    if len(cells) > 1:
        remarks.append(f"{sum(cell.value * sign > 0 for cell in cells)} of {len(cells)} cells agree")
    if mean.examples and mean.examples < FEWEST_EXAMPLES:
        verdict = "inconclusive"
        remarks.append("too few test rows to trust the interval")
    elif verdict == "inconclusive" and published and (mean.high - mean.low) / 2 > abs(published):
        remarks.append("too few test rows or seeds to show the published effect")
    text = f"{claim} ({'; '.join(remarks)})" if remarks else claim
    return Claim(text, published, mean.value, mean.low, mean.high, mean.seeds, verdict, f"{table}.csv")


def without_remarks(claim: str, verdict: str) -> str:
    """A claim's text without what `judge` and `not_tested` add to it in brackets."""
    if verdict == "not tested":
        claim = re.sub(r" \((?:[^()]|\([^()]*\))*\)$", "", claim)
    return re.sub(r" \((\d+ of \d+ cells|too few)[^()]*\)$", "", claim)
