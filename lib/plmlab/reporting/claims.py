"""Published claims, and their computed verdicts."""

import re
from collections.abc import Sequence
from typing import Literal, NamedTuple

from plmlab.reporting.stats import FEWEST_ROWS, Estimate, Verdict, average

Role = Literal["primary", "control", "exploratory"]
Sign = Literal[1, -1]


class Claim(NamedTuple):
    claim: str
    published: float | None = None
    ours: float | None = None
    low: float | None = None
    high: float | None = None
    seeds: int | None = None
    verdict: Verdict = "not tested"
    table: str = ""
    role: Role = "exploratory"
    reading: str = ""


def not_tested(claim: str, why: str, *, published: float | None = None, role: Role = "exploratory") -> Claim:
    return Claim(f"{claim} ({why})", published, role=role)


def judge(
    claim: str,
    difference: Estimate | Sequence[Estimate] | None,
    *,
    table: str,
    published: float | None = None,
    sign: Sign = 1,
    margin: float = 0,
    role: Role = "exploratory",
    controls: Sequence[Claim] = (),
    near_chance: int = 0,
) -> Claim:
    """Judge the claim that `difference` is above zero or, with `sign` -1, below it.

    Several cells are judged on their mean. `published` is the source's difference, in the same unit, and
    `table` holds the evidence. With a `margin`, the claim is only that the difference goes no further than
    that the other way. It leans on `controls`, and stays open if one of them was tested and did not hold.
    `near_chance` counts the cells that were left out because their models learnt nothing.
    """
    cells = [difference] if isinstance(difference, Estimate) else list(difference or ())
    claim += f", within a margin of {margin:g}" if margin else ""
    if not cells:
        why = "the models stayed near chance" if near_chance else "not run with these parameters"
        return not_tested(claim, why, published=published, role=role)
    claim += f", without {near_chance} near chance" if near_chance else ""
    mean = average(cells)
    verdict = (mean * sign + margin).verdict
    reading = reading_of(mean, verdict, published, sign)
    failed = any(control.verdict in ("contradicted", "inconclusive") for control in controls)
    if failed and not mean.too_few_seeds:
        verdict, reading = "inconclusive", "control failed"
    return Claim(
        claim, published, mean.value, mean.low, mean.high, mean.seeds, verdict, f"{table}.csv", role, reading
    )


def reading_of(ours: Estimate, verdict: Verdict, published: float | None, sign: Sign) -> str:
    if ours.too_few_seeds:
        return "too few seeds"
    if ours.rows < FEWEST_ROWS:
        return "underpowered"
    if published is None or verdict == "contradicted":
        return ""
    covered = ours.low <= published <= ours.high
    if verdict == "inconclusive":
        return "underpowered" if covered else "published effect excluded"
    if covered:
        return "as published"
    return "larger than published" if sign * ours.value > sign * published else "smaller than published"


def without_remarks(claim: str, verdict: str) -> str:
    """A claim's text without the reason that `not_tested` adds in brackets."""
    return re.sub(r" \((?:[^()]|\([^()]*\))*\)$", "", claim) if verdict == "not tested" else claim
