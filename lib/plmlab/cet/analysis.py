"""What the study's notebooks read from a record."""

import numpy as np

from plmlab.models.classifier import MASKED
from plmlab.training.store.record import Record


def unused_parts(record: Record) -> list[str]:
    """The splits that played no part in training, not even in choosing its checkpoint."""
    return ["dev", "test"] if record.settings["recipe"].get("checkpoint") == "last" else ["test"]


def held_out(record: Record) -> np.ndarray:
    """100 points for each right answer, over all such rows."""
    arrays = record.arrays
    hits = [arrays[f"{part}_logits"].argmax(1) == arrays[f"{part}_labels"] for part in unused_parts(record)]
    return 100.0 * np.concatenate(hits)


def chance(record: Record, part: str = "test") -> float:
    """The accuracy (%) of picking an option at random."""
    return float(np.mean(100 / (record.arrays[f"{part}_logits"] > MASKED).sum(1)))
