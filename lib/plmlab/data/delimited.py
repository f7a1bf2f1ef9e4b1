"""CSV, TSV and plain text, with the separator and the use of quotes worked out from the file."""

import csv
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import islice
from pathlib import Path

import numpy as np

from plmlab.data.table import HEADER_ROWS, Recognise, Row, Table, filled, find_header, from_rows, numbered
from plmlab.data.text import MAX_BYTES, broken, suffix
from plmlab.errors import InputError

ARROW_FROM = 1_000_000
"""Characters from which a file is worth handing to Arrow."""
ARROW_LINES = 20_000
ENCLOSED = re.compile(r' *"(?:[^"]++|"")*+" *')


def _unquoted(field: str) -> str:
    return field.strip()[1:-1].replace('""', '"') if ENCLOSED.fullmatch(field) else field


def _spending(lines: list[str], rows: Iterable[Row]) -> Iterator[Row]:
    """The rows. The lines above each are emptied as it comes, so that no text is held twice."""
    spent = 0
    for row in rows:
        while spent < row[0] - 1:
            lines[spent] = ""
            spent += 1
        yield row


def _rows(lines: list[str], separator: str, start: int = 0, path: Path | None = None) -> Iterator[Row]:
    """The rows that aren't blank. Given the file's `path`, an unclosed quote in a CSV is an error."""
    csv.field_size_limit(MAX_BYTES)
    while (first := start) < len(lines):
        rest = (lines[i] + "\n" for i in range(first, len(lines)))
        reader = csv.reader(rest, delimiter=separator, skipinitialspace=True, strict=True)
        try:
            for cells in reader:
                if any(map(str.strip, cells)):
                    yield start + 1, cells
                start = first + reader.line_num
        except csv.Error:  # as for `"Yes," she said`, whose quotes are text
            field = rf"(?:{ENCLOSED.pattern}(?=[{separator}]|$)|[^{separator}]*)"
            cells = re.findall(rf"(?:^|(?<=[{separator}])){field}", lines[start])
            unclosed = any(cell.lstrip().startswith('"') and cell.count('"') % 2 for cell in cells)
            if unclosed and path and separator != "\t":
                raise broken(path, start + 1, "a quote opens a field and is not closed at its end.") from None
            yield (start := start + 1), list(map(_unquoted, cells))


def _cut_at_tabs(path: Path, lines: list[str], start: int, width: int) -> Iterator[Row] | None:
    """Most TSV is written without quoting, so where each line is a whole row, no quote joins two."""

    def rows() -> Iterator[Row]:
        return ((i + 1, lines[i].split("\t")) for i in range(start, len(lines)) if lines[i].strip())

    if any(len(cells) < width or filled(cells[width:]) for _, cells in rows()):
        return None
    quoting = (cell for _, cells in rows() for cell in cells if '"' in cell)
    kinds = {('""' in cell.strip()[1:-1]) if ENCLOSED.fullmatch(cell) else None for cell in quoting}
    is_bare, is_doubled = None in kinds, True in kinds
    # A spreadsheet's export is a .txt, and it doubles the quotes inside a field.
    if not kinds or (suffix(path) != ".txt" and is_bare and not is_doubled):
        return rows()
    return ((number, list(map(_unquoted, cells))) for number, cells in rows())


def _separator(path: Path, lines: list[str], recognise: Recognise) -> str:
    """The one that shows most known column names, else the one that gives most rows of one width, else ""."""
    named = {".csv": ",", ".tsv": "\t"}.get(suffix(path), "")
    merits = {}
    for separator in "\t;,|":
        rows = [cells for _, cells in islice(_rows(lines, separator), HEADER_ROWS)]
        widths = Counter(len(cells) for cells in rows if len(cells) > 1)
        known = max((recognise(cells) for cells in rows if len(cells) > 1), default=0)
        # Sentences hold commas too, so only a .csv is cut at them on no other evidence.
        likely = known or separator == "\t" or named == ","
        names_needed = 1 if separator in (named, "\t") else 2
        if known >= names_needed or (likely and 2 * widths.total() > len(rows)):
            merits[separator] = (known, max(widths.values()), separator == named)
    first = _unquoted(next(filter(str.strip, lines), ""))
    if not any(known for known, *_ in merits.values()) and recognise([first]):
        return named  # a single column
    return max(merits, key=merits.__getitem__, default=named)


def _with_arrow(path: Path, lines: list[str], start: int, separator: str, header: list[str]) -> Table | None:
    """The same table many times faster, if every line is one row and no field needs its quotes."""
    import pyarrow as pa
    import pyarrow.compute as pc
    import pyarrow.csv

    names = numbered(max(len(header), lines[start].count(separator) + 1))
    blocks, has_quotes = [], False
    for first in range(start, len(lines), ARROW_LINES):
        body = "\n".join([*lines[first : first + ARROW_LINES], ""]).encode()
        if b"\r" in body:
            return None
        has_quotes |= b'"' in body
        try:
            block = pyarrow.csv.read_csv(
                pa.BufferReader(body),
                pyarrow.csv.ReadOptions(column_names=names, block_size=1 << 22),
                pyarrow.csv.ParseOptions(delimiter=separator, quote_char=False, ignore_empty_lines=False),
                pyarrow.csv.ConvertOptions(column_types=dict.fromkeys(names, pa.string())),
            )
        except pa.ArrowInvalid:
            return None
        blocks.append(block)
    columns = pa.concat_tables(blocks).columns
    for j, column in enumerate(columns if has_quotes else ()):
        if not pc.all(pc.match_substring_regex(column, r'^("[^"]*"|[^"]*)$')).as_py():
            return None
        columns[j] = pc.utf8_trim(column, '"')
    has_text = [pc.not_equal(pc.utf8_trim_whitespace(column), "").to_numpy() for column in columns]
    if np.any(has_text[len(header) :]):
        return None
    kept = np.any(has_text, axis=0)
    columns = [column if kept.all() else column.filter(kept) for column in columns[: len(header)]]
    return Table(path, tuple(header), (start + 1 + np.flatnonzero(kept)).tolist(), columns)


def read_delimited(path: Path, lines: list[str], recognise: Recognise | None, numeric: bool) -> Table:
    """It uses up `lines`."""
    if not lines[-1]:
        lines.pop()
    if declared := re.fullmatch(r'(?i)"?sep=([\t;,|])"?', lines[0]):
        lines[0] = ""
    if not (separator := declared[1] if declared else _separator(path, lines, recognise or (lambda _: 0))):
        return _read_plain(path, lines, recognise)
    if not (top := list(islice(_rows(lines, separator), HEADER_ROWS))):
        raise InputError(f"{path} is empty.")
    header, header_row, notes = find_header(path, top, recognise)
    start = header_row and header_row + "".join(dict(top)[header_row]).count("\n")
    is_large = numeric and start < len(lines) and len(lines) + sum(map(len, lines)) >= ARROW_FROM
    if is_large and (table := _with_arrow(path, lines, start, separator, header)):
        return replace(table, notes=notes)
    rows = _cut_at_tabs(path, lines, start, len(header)) if separator == "\t" and header[1:] else None
    return from_rows(path, header, _spending(lines, rows or _rows(lines, separator, start, path)), notes)


def _read_plain(path: Path, lines: list[str], recognise: Recognise | None) -> Table:
    """One text a line."""
    rows = ((number, [line]) for number, line in enumerate(lines, 1) if line.strip())
    if recognise and recognise(header := [_unquoted(next(filter(str.strip, lines))).strip()]):
        return from_rows(
            path, header, ((number, [_unquoted(line)]) for number, (line,) in islice(rows, 1, None))
        )
    return from_rows(path, numbered(1), rows)
