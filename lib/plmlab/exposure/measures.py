"""Estimates from the records of one method, with all its seeds. Each is None where the records lack it."""

from collections.abc import Mapping

import numpy as np

from plmlab.exposure.scores import COLUMNS, METRICS
from plmlab.reporting.stats import Estimate, estimate
from plmlab.training.run import Run
from plmlab.training.store.record import Record

Records = Mapping[Run, Record]
IN_PERCENT = ("accuracy", "distinct_2")


def arrays(records: Records, name: str) -> dict[int, np.ndarray]:
    """Return each seed's array of this name, or nothing unless every seed has it."""
    found = {run.seed: record.arrays[name] for run, record in records.items() if name in record.arrays}
    return found if len(found) == len(records) else {}


def middle(records: Records) -> int:
    """Return the number of the middle checkpoint. Step 0 has the number 0."""
    curve = next(iter(records.values())).curve
    return (len(curve) - 1) // 2


def _estimate(counts: Mapping[int, np.ndarray], metric: str) -> Estimate | None:
    if not counts:
        return None
    # Records of version 0.1 have further columns.
    counts = {seed: rows[:, :COLUMNS] for seed, rows in counts.items()}
    return estimate(counts, METRICS[metric]) * (100 if metric in IN_PERCENT else 1)


def score(records: Records, part: str, metric: str, at: int | None = None) -> Estimate | None:
    """Estimate a test score or, for a watched part, the score at checkpoint number `at`."""
    counts = arrays(records, part)
    if at is not None:
        counts = {seed: rows[:, at] for seed, rows in counts.items()}
    return _estimate(counts, metric)


def peak_bleu(records: Records, part: str) -> Estimate | None:
    """Estimate a watched part's BLEU at each seed's best checkpoint after step 0."""
    counts = {}
    for seed, rows in arrays(records, part).items():
        checkpoints = rows.swapaxes(0, 1)[1:]
        counts[seed] = max(checkpoints, key=METRICS["bleu"])
    return _estimate(counts, "bleu")


def late_change(records: Records, part: str, metric: str) -> Estimate | None:
    """Estimate a score's change from the middle checkpoint to the last. It takes two checkpoints."""
    if not middle(records):
        return None
    before, after = score(records, part, metric, middle(records)), score(records, part, metric, -1)
    return after - before if after and before else None


def late_bleu_range(records: Records, part: str) -> Estimate:
    """Estimate how unsteady BLEU is: its range from the middle checkpoint to the last."""

    def bleu_range(rows: np.ndarray) -> float:
        return np.ptp([METRICS["bleu"](checkpoint) for checkpoint in rows.swapaxes(0, 1)])

    late = {seed: rows[:, middle(records) :, :COLUMNS] for seed, rows in arrays(records, part).items()}
    return estimate(late, bleu_range)


def overcorrection_rate(records: Records) -> Estimate | None:
    """Estimate the overcorrections in 100 test sentences."""
    counts = arrays(records, "overcorrections")
    return estimate(counts) * 100 if counts else None
