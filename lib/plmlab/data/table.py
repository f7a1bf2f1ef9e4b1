"""A table as every file format is read into it, and the search for its header."""

import json
import math
import re
import unicodedata
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from statistics import mode
from typing import Any

import numpy as np

from plmlab.data.text import broken
from plmlab.errors import InputError, unknown

HEADER_ROWS = 50
"""The header must stand among this many first rows."""

Row = tuple[int, list[str]]
"""A row's number in its file, and its cells."""
Recognise = Callable[[Sequence[str]], int]
"""Counts the cells of a row that name a wanted column. None in its place says that there is no header."""


@lru_cache(maxsize=4096)
def key(name: str) -> str:
    """A column's name without what people spell freely: `Answer Key` is `answer_key` is `answerKey`."""
    return re.sub(r"[\s_\ufeff\u200b]|(?<=\w)-|[:*]\s*$", "", unicodedata.normalize("NFKC", name).casefold())


def as_text(value: Any) -> str:
    """A cell as text. Only a null is missing, never a word such as `NA` or `None`."""
    if isinstance(value, str):
        return unicodedata.normalize("NFC", value.strip().replace("\xa0", " "))
    if value is None or (isinstance(value, float) and math.isnan(value)):
        return ""
    if isinstance(value, float) and value.is_integer() and abs(value) < 1e15:
        return str(int(value))
    if isinstance(value, bytes):
        return value.decode(errors="replace")
    return json.dumps(value, default=str) if isinstance(value, bool | list | dict) else str(value)


def quoted(value: str) -> str:
    """A cell, short enough for a message."""
    return repr(value if len(value) <= 40 else value[:37] + "...")


def listed(cells: Any) -> list[Any]:
    return cells if isinstance(cells, list) else cells.to_pylist()


@dataclass(frozen=True)
class Table:
    """Named columns of equal length. Names are looked up whatever their letter case and spacing."""

    path: Path
    header: tuple[str, ...]
    rows: Sequence[int]
    """Each row's number in the file, for messages."""
    cells: Sequence[Any]
    """For each column a list or, in a large file, an Arrow array."""
    notes: tuple[str, ...] = ()
    """What was passed over, such as a title."""
    encoding: str = ""
    """Of a text file."""

    def __len__(self) -> int:
        return len(self.rows)

    def __contains__(self, name: str) -> bool:
        return key(name) in map(key, self.header)

    def index(self, name: str) -> int:
        found = [i for i, other in enumerate(self.header) if other == name]
        found = found or [i for i, other in enumerate(self.header) if key(other) == key(name)]
        if not found:
            raise InputError(f"{self.path}: {unknown('column', name, self.shown_names())}")
        if len(found) > 1:
            raise InputError(f"{self.path} has {len(found)} columns named {name!r}. Rename all but one.")
        return found[0]

    def values(self, name: str) -> list[Any]:
        """The column as the file holds it: in JSON and Parquet a cell may be a list."""
        return listed(self.cells[self.index(name)])

    def column(self, name: str) -> list[str]:
        """The column as text, without spaces round it. An empty cell is ""."""
        return [as_text(value) for value in self.values(name)]

    def numbers(self, names: Sequence[str]) -> np.ndarray:
        """The columns as finite float64 of shape (rows, columns). A comma may be the decimal mark."""
        result = np.empty((len(self), len(names)))
        for j, name in enumerate(names):
            result[:, j] = _floats(self.cells[self.index(name)])
            if not (finite := np.isfinite(result[:, j])).all():
                i = int(finite.argmin())
                cell = as_text(self.values(name)[i])
                cause = f"holds {quoted(cell)}, which is not a finite number" if cell else "is empty or NaN"
                raise self.error(i, f"column {name!r} {cause}.")
        return result

    def shown_names(self) -> list[str]:
        """The first columns' names, fit for a message."""
        return [name if name.isprintable() and len(name) <= 40 else quoted(name) for name in self.header[:20]]

    def error(self, position: int, cause: str) -> InputError:
        """An error that names the file and the row at this 0-based position of the table."""
        return broken(self.path, int(self.rows[position]), cause)


def _floats(cells: Any) -> np.ndarray:
    """NaN where a cell is no number."""
    import pyarrow as pa
    import pyarrow.compute as pc

    if isinstance(cells, list):
        cells = pa.array([as_text(cell).encode(errors="replace") for cell in cells], pa.string())
    try:
        return cells.cast(pa.float64(), safe=False).to_numpy(zero_copy_only=False)
    except pa.ArrowNotImplementedError:
        return _floats(cells.to_pylist())
    except pa.ArrowInvalid:
        text = pc.utf8_trim_whitespace(cells.cast(pa.string()))
    text = pc.replace_substring(pc.replace_substring(text, ",", "."), "\u2212", "-")
    valid = pc.match_substring_regex(text, r"^[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d+)?$")
    return pc.if_else(valid, text, None).cast(pa.float64()).to_numpy(zero_copy_only=False)


def filled(cells: Sequence[str]) -> int:
    return sum(1 for cell in cells if cell.strip())


def _header_position(rows: Sequence[Row], recognise: Recognise) -> int:
    """Among rows that are not blank, below any title."""
    top = [cells for _, cells in rows[:HEADER_ROWS]]
    scores = [recognise(cells) for cells in top]
    best = scores.index(max(scores))
    # Right under a row as wide, one known name is more likely a label, such as "question", than a header.
    adjoins = best > 0 and rows[best][0] == rows[best - 1][0] + 1
    names_needed = 2 if adjoins and filled(top[best - 1]) >= filled(top[best]) > 1 else 1
    if scores[best] >= names_needed:
        return best
    counts = Counter(filled(cells) for cells in top)
    usual = max(counts, key=lambda width: (counts[width], width))
    # pandas leaves the cell above its index empty.
    wide = (i for i, cells in enumerate(top) if filled(cells) + (usual > 2 and not cells[0].strip()) >= usual)
    return next(wide)


def find_header(
    path: Path, rows: Sequence[Row], recognise: Recognise | None, width: int = 0
) -> tuple[list[str], int, tuple[str, ...]]:
    """The columns' names, the number of their row (0 without a header), and a note on any title above it."""
    if not recognise:
        return numbered(width or mode(len(trimmed(cells)) for _, cells in rows)), 0, ()
    number, cells = rows[position := _header_position(rows, recognise)]
    note = f"{path.name}: the header is row {number}, and what stands above it is taken for a title."
    return trimmed(cells), number, (note,) if position else ()


def trimmed(cells: Sequence[str]) -> list[str]:
    """The cells up to the last that holds something."""
    width = len(cells)
    while width and not cells[width - 1].strip():
        width -= 1
    return [cell.strip() for cell in cells[:width]]


def numbered(width: int) -> list[str]:
    """The names of columns that have none."""
    return [str(i + 1) for i in range(width)]


def from_rows(path: Path, header: Sequence[str], rows: Iterable[Row], notes: tuple[str, ...] = ()) -> Table:
    """A table of rows that each have a cell for every column."""
    width, numbers = len(header), []
    columns: list[list[str]] = [[] for _ in header]
    for number, cells in rows:
        if len(cells) != width and (len(cells) < width or filled(cells[width:])):
            found = len(cells) if len(cells) < width else len(trimmed(cells))
            hint = " A field that holds the separator needs quotes round it." if found > width else ""
            raise broken(path, number, f"{found} field{'s' * (found > 1)} where the table has {width}.{hint}")
        numbers.append(number)
        for column, cell in zip(columns, cells, strict=False):
            column.append(cell)
    return Table(path, tuple(header), numbers, columns, notes)
