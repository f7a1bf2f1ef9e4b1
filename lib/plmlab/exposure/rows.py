"""Which pairs a run gets."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from plmlab.data import Data, Parallel
from plmlab.data.splitting import shuffled
from plmlab.metrics.text import words

LIMITS = {"train": "train_rows", "dev": "watched_rows", "test": "test_rows"}
SHORT = 14
"""The words that a `short_first` of "auto" stands for."""


def take(rows: Sequence[Parallel], count: int | None, longest: int | None = None) -> list[Parallel]:
    """A fixed draw of `count` rows. Those of up to `longest` words come first, then the next shortest."""

    def length(row: Parallel) -> int:
        return max(len(words(side, punctuation=True)) for side in (row.source, row.target))

    drawn = [rows[index] for index in shuffled(len(rows), "exposure")]
    if longest:
        drawn.sort(key=lambda row: max(longest, length(row)))
    return drawn[:count]


def with_row_limits(settings: dict[str, Any], auto_rows: Mapping[str, int]) -> dict[str, Any]:
    """A `DomainRun`'s settings with each "auto" filled in: `auto_rows` of a named set, and all of a file."""
    if files := [data for data in (settings["domain"], *settings["general"]) if data.is_local]:
        # None would also translate every training pair at every checkpoint.
        auto: dict[str, int | None] = {"watched_rows": max(len(data.load().dev) for data in files)}
    else:
        auto = {"short_first": SHORT} | {name: auto_rows.get(split) for split, name in LIMITS.items()}
    chosen = settings | {n: auto.get(n) for n in ("short_first", *LIMITS.values()) if settings[n] == "auto"}
    drawn = 8 if chosen["short_first"] else 1  # rows to choose the short ones from

    def limited(data: Data, splits: Iterable[str], instead: int | None = None) -> Data:
        for split in splits:
            rows = settings[LIMITS[split]]
            if rows == "auto":
                rows = None if data.is_local else instead or auto_rows.get(split)
            data = data.replace(**{split: rows and drawn * rows})
        return data

    general = tuple(limited(data, ("dev", "test"), auto_rows.get("general")) for data in settings["general"])
    return chosen | {"domain": limited(settings["domain"], LIMITS), "general": general}
