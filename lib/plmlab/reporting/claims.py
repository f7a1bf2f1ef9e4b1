"""Published claims, and their computed verdicts."""

import re
from collections.abc import Sequence
from typing import Literal, NamedTuple

from plmlab.reporting.power import needed
from plmlab.reporting.stats import FEWEST_ROWS, Estimate, Verdict, average

Role = Literal["primary", "control", "exploratory"]
Sign = Literal[1, -1]
MARGIN = ", within a margin of "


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
    needs: str = ""
    """What would settle it, where a failed control or a wide interval leaves it open."""


COLUMNS = [name for name in Claim._fields if name != "needs"]  # of claims.csv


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
    claim += f"{MARGIN}{margin:g}" if margin else ""
    if not cells:
        why = "the models stayed near chance" if near_chance else "not run with these parameters"
        return not_tested(claim, why, published=published, role=role)
    claim += f", without {near_chance} near chance" if near_chance else ""
    mean = average(cells)
    verdict = (mean * sign + margin).verdict
    reading = reading_of(mean, verdict, published, sign)
    needs = size_needed(mean, published, sign, margin) if verdict == "inconclusive" else ""
    failed = [control for control in controls if control.verdict in ("contradicted", "inconclusive")]
    if failed and not mean.too_few_seeds:
        verdict, reading = "inconclusive", "control failed"
    if blocking := [
        f"“{one.claim}”" for one in failed if one.verdict == "contradicted" or not mean.too_few_seeds
    ]:
        needs = f"An experiment that passes its control: {' and '.join(blocking)}."
    numbers = mean.value, mean.low, mean.high, mean.seeds
    return Claim(claim, published, *numbers, verdict, f"{table}.csv", role, reading, needs)


def size_needed(ours: Estimate, published: float | None, sign: Sign, margin: float) -> str:
    """The seeds and rows that would show the published effect or, where none is in play, our own."""
    if ours.too_few_seeds:
        return ""  # their noise can't be measured yet
    if ours.rows < FEWEST_ROWS:
        return f"At least {FEWEST_ROWS} test rows, where it has {ours.rows}."
    effect, whose = ours.value, "our own difference"
    if published is not None and ours.low <= published <= ours.high:
        effect, whose = published, "the published difference"
    seeds, rows = needed((ours - ours.value + effect) * sign + margin)
    if seeds is None or rows is None:
        return f"A margin of what is worth finding: {whose} is too small for any experiment to show."
    growth = round(rows / ours.rows, 1 if rows < 3 * ours.rows else None)
    wanted = [f"{seeds} seeds"] if seeds > ours.seeds else []
    wanted += [f"{growth:,} times as many test rows"] if rows > ours.rows else []
    return f"About {' and '.join(wanted)} would show {whose} four times in five, if it is real."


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
