"""From the records of one method, with all its seeds, to estimates. None where the records can't tell."""

from collections.abc import Mapping

import numpy as np

from plmlab.exposure.prefixes import KINDS
from plmlab.exposure.scores import COLUMNS, METRICS
from plmlab.reporting.stats import Estimate, estimate
from plmlab.training.run import Run
from plmlab.training.store.record import Record

Cell = Mapping[Run, Record]
IN_PERCENT = ("accuracy", "distinct_2")


def arrays(cell: Cell, name: str) -> dict[int, np.ndarray]:
    """By seed; empty unless every seed has it."""
    found = {run.seed: record.arrays[name] for run, record in cell.items() if name in record.arrays}
    return found if len(found) == len(cell) else {}


def middle(cell: Cell) -> int:
    """The number of the checkpoint at which *late* begins. Step 0 has the number 0."""
    return (len(next(iter(cell.values())).curve) - 1) // 2


def score(cell: Cell, part: str, metric: str, at: int | None = None) -> Estimate | None:
    """A test score or, for a watched part, the score at checkpoint number `at`."""
    # Earlier versions stored further columns.
    counts = {s: (a if at is None else a[:, at])[:, :COLUMNS] for s, a in arrays(cell, part).items()}
    return estimate(counts, METRICS[metric]) * (100 if metric in IN_PERCENT else 1) if counts else None


def late_change(cell: Cell, part: str, metric: str) -> Estimate | None:
    """From the middle checkpoint to the last. A run with one checkpoint has no middle."""
    before, after = (score(cell, part, metric, at) for at in (middle(cell), -1))
    return after - before if after and before and middle(cell) else None


def unsteadiness(cell: Cell) -> Estimate:
    """The range of held-out BLEU over the late checkpoints."""
    counts = {seed: rows[:, middle(cell) :, :COLUMNS] for seed, rows in arrays(cell, "dev").items()}
    return estimate(counts, lambda rows: np.ptp([METRICS["bleu"](point) for point in rows.swapaxes(0, 1)]))


def overcorrection_rate(cell: Cell) -> Estimate | None:
    """In 100 test sentences."""
    return estimate(counts) * 100 if (counts := arrays(cell, "overcorrections")) else None


def amiss_after(cell: Cell, kind: str) -> Estimate | None:
    """The percentage of tokens amiss after a prefix of this kind, over all lengths but the empty one."""
    errors = {s: a[:, KINDS.index(kind), 1:, 1] for s, a in arrays(cell, "prefix_errors").items()}
    means = {seed: rows.mean(1) for seed, rows in errors.items() if rows.size}
    return estimate(means) * 100 if means else None
