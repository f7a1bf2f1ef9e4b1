"""Seeded draws and splits, which are the same on every machine."""

import random
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from plmlab.data.examples import Example, Labelled, Splits


def shuffled(count: int, seed: str) -> list[int]:
    """Permute range(count). Python promises a stable stream for `random()`, not for `shuffle`."""
    generator = random.Random(seed)
    return sorted(range(count), key=lambda _: generator.random())


def draw(rows: Sequence[Example], count: int, seed: str = "split") -> tuple[list[Example], list[Example]]:
    """Return `count` rows and the rest, each in the given order. A larger draw holds every smaller one."""
    drawn = set(shuffled(len(rows), seed)[:count])
    return [rows[i] for i in sorted(drawn)], [row for i, row in enumerate(rows) if i not in drawn]


def halves(rows: Sequence[Example]) -> tuple[list[Example], list[Example]]:
    return draw(rows, len(rows) // 2, "halves")


def limited(rows: Sequence[Example], limit: int | None, seed: str = "limit") -> list[Example]:
    """Take at most `limit` rows. The draw goes by position, so translations of one set stay aligned."""
    return list(rows) if limit is None or limit >= len(rows) else draw(rows, limit, seed)[0]


def with_labels(splits: Splits[Any]) -> Splits[Any]:
    rows = (*splits.train, *splits.dev, *splits.test)
    names = {row.label for row in rows if isinstance(row, Labelled) and row.label is not None}
    return replace(splits, labels=tuple(sorted(names)))
