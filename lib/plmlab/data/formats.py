"""The one reader of tables, whatever their format."""

import re
from collections.abc import Sequence
from dataclasses import replace
from itertools import islice
from pathlib import Path
from typing import IO

from plmlab.data.delimited import read_delimited
from plmlab.data.nested import read_json, read_parquet
from plmlab.data.sources import Source, as_file
from plmlab.data.table import Recognise, Table, as_text, key, listed
from plmlab.data.text import JSON_SUFFIXES, decode_lines, opened, suffix
from plmlab.data.text import TABLE_SUFFIXES as TABLE_SUFFIXES
from plmlab.data.workbook import read_workbook
from plmlab.errors import InputError

SUMMARY = re.compile(r"(?P<total>(grand)?total[es]?|gesamt|summe|合计|总计|合計|итого)|sum|average|avg|mean")
FIGURE = re.compile(r"[-+\s.,%]*\d[-+\s.,%\de]*")


def _without_totals(table: Table) -> Table:
    """Less the last rows that sum up the others. "Total" may also be a text or a label, so it takes more."""
    if len(table) < 3 or not table.cells:
        return table
    word, *figures = (as_text(listed(cells[-1:])[0]) for cells in table.cells)
    if not (summary := SUMMARY.fullmatch(key(word))) or not FIGURE.fullmatch(" ".join(figures).strip()):
        return table
    above = [cells[:-1] for cells in table.cells]
    first, *others = (list(map(as_text, listed(cells))) for cells in above)
    is_new = word not in first and any(cell not in seen for cell, seen in zip(figures, others, strict=True))
    if not (summary["total"] and is_new) and not all(map(FIGURE.fullmatch, first[:2])):
        return table
    note = f"{table.path.name}: row {table.rows[-1]} ({word!r}) sums up the others, and is left out."
    return _without_totals(replace(table, rows=table.rows[:-1], cells=above, notes=(*table.notes, note)))


def _read_text(
    path: Path, stream: IO[bytes], recognise: Recognise | None, encoding: str | None, numeric: bool
) -> Table:
    lines, encoding, notes = decode_lines(stream, path, encoding)
    if not (start := "".join(line.lstrip()[:100] for line in islice(filter(str.strip, lines), 3))):
        raise InputError(f"{path} is empty.")
    is_json = suffix(path) in JSON_SUFFIXES or re.match(r'(\[\s*)?\{\s*"', start)
    table = read_json(path, lines) if is_json else read_delimited(path, lines, recognise, numeric)
    return replace(table, encoding=encoding, notes=table.notes + notes)


def read_any(
    path: Path, recognise: Recognise | None, encoding: str | None, *, numeric: bool = False
) -> Table:
    """The file's table, with at least one row. Its content decides the format before its name does.

    `numeric` says that most cells will be wanted as numbers, not as texts.
    """
    with opened(path) as stream:
        start = stream.read(5)
        stream.seek(0)
        if start.startswith((b"\xd0\xcf\x11\xe0", b"%PDF-")):
            raise InputError(f"{path} is a PDF, or an old or encrypted Office file. Save it as xlsx or CSV.")
        content = stream.read() if start.startswith((b"PK\x03\x04", b"PAR1")) else b""
        if content.startswith(b"PK"):
            table = read_workbook(path, content, recognise)
        elif content and (content.endswith(b"PAR1") or suffix(path) == ".parquet"):
            table = read_parquet(path, content)
        else:
            table = _read_text(path, stream, recognise, encoding, numeric)
    if not len(table):
        raise InputError(f"{path} has no rows of data.")
    return _without_totals(table)


def read_table(path: Source, *, expect: Sequence[str] = ("label",), encoding: str | None = None) -> Table:
    """Read CSV, TSV, JSON, JSON Lines, Parquet or xlsx, also gzipped; or a DataFrame, or a Hub data set.

    `expect` names columns that tell the header from a title, and the right sheet from the others.
    """
    keys = set(map(key, expect))
    return read_any(
        Path(as_file(path)), lambda cells: len(keys.intersection(map(key, cells))), encoding, numeric=True
    )
