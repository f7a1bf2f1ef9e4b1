"""CSV, TSV and plain text, with the separator and the use of quotes worked out from the file."""

import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

import numpy as np

from plmlab.data.table import (
    HEADER_ROWS,
    Recognise,
    Row,
    Table,
    check_size,
    filled,
    find_header,
    from_rows,
    numbered,
    title_note,
    trimmed,
)
from plmlab.data.text import MAX_ROW_CHARACTERS, broken, split_lines, suffix
from plmlab.errors import InputError

SEPARATORS = "\t;,|"
NO_SEPARATOR = "\0"  # which no text holds
MAX_COLUMNS = 100_000
ARROW_FROM = 1_000_000
"""Characters from which a file is worth handing to Arrow."""
ENCLOSED = r' *"((?:[^"]++|"")*+)" *'
WHOLE_FIELD = re.compile(ENCLOSED)


def _unquoted(field: str) -> str:
    match = WHOLE_FIELD.fullmatch(field) if '"' in field else None
    return match[1].replace('""', '"') if match else field


@dataclass(frozen=True)
class Parser:
    """Quotes count only round a whole field. Python's `csv` would swallow the rows after a bare one."""

    path: Path
    text: str
    separator: str
    quotes: bool = True
    width: int = 0
    """The number of columns, once that is known."""

    def rows(self, start: int = 0, number: int = 1) -> Iterator[tuple[Row, int]]:
        """Each row that is not blank, with the offset of its end."""
        field = re.compile(rf"{ENCLOSED}(?=[{self.separator}\n]|\Z)|[^{self.separator}\n]*")
        while start < len(self.text):
            end = self.text.find("\n", start)
            line = self.text[start : end if end >= 0 else None]
            self._check(number, len(line), 0)
            cells, end = line.split(self.separator), start + len(line)
            if self.quotes and '"' in line:
                enclosed, last = self._fields(field, start, number)
                if self._tabs_overrule(cells, enclosed, end, last):
                    cells = [_unquoted(cell) for cell in cells]
                else:
                    cells, end = enclosed, last
            self._check(number, end - start, len(cells))
            if any(map(str.strip, cells)):
                yield (number, cells), end
            number += self.text.count("\n", start, end) + 1
            start = end + 1

    def _check(self, number: int, characters: int, fields: int) -> None:
        if characters > MAX_ROW_CHARACTERS:
            raise broken(self.path, number, f"longer than the limit of {MAX_ROW_CHARACTERS:,} characters.")
        if fields > MAX_COLUMNS:
            raise broken(self.path, number, f"more than the limit of {MAX_COLUMNS:,} fields.")

    def _fields(self, field: re.Pattern[str], position: int, number: int) -> tuple[list[str], int]:
        cells = []
        while match := field.match(self.text, position):
            cell = match[0] if match[1] is None else match[1].replace('""', '"')
            unclosed = match[1] is None and cell.lstrip().startswith('"') and cell.count('"') % 2
            if unclosed and self.width and self.separator != "\t":
                raise broken(self.path, number, "a quote opens a field and is not closed at its end.")
            cells.append(cell)
            position = match.end() + 1
            if not self.text.startswith(self.separator, match.end()):
                break
        return cells, position - 1

    def _tabs_overrule(self, plain: list[str], enclosed: list[str], end: int, last: int) -> bool:
        """Whether two stray quotes only seem to enclose tabs or lines: the row is whole without them."""
        if self.separator != "\t" or len(plain) < self.width or len(trimmed(plain)) > self.width > 0:
            return False
        if last == end:
            return len(enclosed) < self.width
        final = self.text[self.text.rfind("\n", 0, last) + 1 : last]
        return self.width != 1 and final.count("\t") + 1 >= len(plain) > 1

    def top(self) -> list[tuple[Row, int]]:
        return list(islice(self.rows(), HEADER_ROWS))


def _has_bare_quotes(text: str) -> bool:
    """Whether a TSV was written without quoting, so that even the quotes round a field are text."""
    fields = re.findall(rf'(?:^|(?<=\t))(?:{ENCLOSED}(?=\t|$)|([^\t\n"]*+"[^\t\n]*))', text, re.MULTILINE)
    return any(bare for _, bare in fields) and not any('""' in inside for inside, _ in fields)


def _separator(path: Path, text: str, recognise: Recognise) -> str:
    """The one that shows most known column names, else the one that gives most rows of one width."""
    named = {".csv": ",", ".tsv": "\t"}.get(suffix(path))
    merits = {}
    for separator in SEPARATORS:
        rows = [cells for (_, cells), _ in Parser(path, text, separator).top()]
        widths = Counter(len(cells) for cells in rows if len(cells) > 1)
        known = max((recognise(cells) for cells in rows if len(cells) > 1), default=0)
        alike = max(widths.values(), default=0)
        # Sentences hold commas too, so only a .csv is cut at them on no other evidence.
        likely = known or separator == "\t" or named == ","
        names_needed = 1 if separator in (named, "\t") else 2
        if known >= names_needed or (likely and 2 * widths.total() > len(rows)):
            merits[separator] = (known, alike, separator == named)
    first = _unquoted(text.lstrip().partition("\n")[0])
    if not any(known for known, *_ in merits.values()) and recognise([first]):
        merits = {}  # a single column
    return max(merits, key=merits.__getitem__, default=named or NO_SEPARATOR)


def _with_arrow(path: Path, body: str, separator: str, header: list[str], first_row: int) -> Table | None:
    """The same table many times faster, if every line is one row and no field needs its quotes."""
    import pyarrow as pa
    import pyarrow.compute as pc
    import pyarrow.csv

    check_size(path, body.count("\n"), len(header))
    names = numbered(max(len(header), body[: body.find("\n")].count(separator) + 1))
    try:
        columns = pyarrow.csv.read_csv(
            pa.BufferReader(body.encode()),
            pyarrow.csv.ReadOptions(column_names=names, block_size=MAX_ROW_CHARACTERS // 2),
            pyarrow.csv.ParseOptions(delimiter=separator, quote_char=False, ignore_empty_lines=False),
            pyarrow.csv.ConvertOptions(column_types=dict.fromkeys(names, pa.string())),
        ).columns
    except pa.ArrowInvalid:
        return None
    for j, column in enumerate(columns if '"' in body else ()):
        if not pc.all(pc.match_substring_regex(column, r'^("[^"]*"|[^"]*)$')).as_py():
            return None
        columns[j] = pc.utf8_trim(column, '"')
    has_text = [pc.not_equal(pc.utf8_trim_whitespace(column), "").to_numpy() for column in columns]
    if np.any(has_text[len(header) :]):
        return None
    kept = np.any(has_text, axis=0)
    columns = [column if kept.all() else column.filter(kept) for column in columns[: len(header)]]
    return Table(path, tuple(header), (first_row + np.flatnonzero(kept)).tolist(), columns)


def read_delimited(path: Path, text: str, recognise: Recognise, has_header: bool) -> Table:
    check_size(path, text.count("\n"), 1)
    # What is not part of the table is blanked, so that rows keep their numbers.
    if fenced := re.match(r"\s*```\w*\n", text):
        text = "\n" * fenced[0].count("\n") + text[fenced.end() :].rstrip().removesuffix("```")
    if declared := re.match(r'(?i)"?sep=([\t;,|])"?(?=\n)', text):
        text = text[declared.end() :]
    separator = declared[1] if declared else _separator(path, text, recognise)
    if separator == NO_SEPARATOR:
        return _read_plain(path, text, recognise, has_header)

    quotes = separator != "\t" or suffix(path) == ".txt" or '"' not in text or not _has_bare_quotes(text)
    top = Parser(path, text, separator, quotes).top()
    if not top:
        raise InputError(f"{path} is empty.")
    start, first_row = 0, 1
    notes: tuple[str, ...] = ()
    if has_header:
        position = find_header([row for row, _ in top], recognise)
        (header_row, cells), end = top[position]
        header, notes = trimmed(cells), title_note(path, position, header_row)
        start, first_row = end + 1, text.count("\n", 0, end) + 2
    else:
        header = numbered(Counter(len(trimmed(cells)) for (_, cells), _ in top).most_common(1)[0][0])

    large = len(text) >= ARROW_FROM and quotes and "\r" not in text
    if large and (table := _with_arrow(path, text[start:], separator, header, first_row)) is not None:
        return Table(path, table.header, table.rows, table.cells, notes)
    rows = Parser(path, text, separator, quotes, len(header)).rows(start, first_row)
    return from_rows(path, header, [row for row, _ in rows], notes)


def _read_plain(path: Path, text: str, recognise: Recognise, has_header: bool) -> Table:
    """One text a line."""
    rows = [(number, [line]) for number, line in enumerate(split_lines(text, path), 1) if filled([line])]
    if has_header and rows and recognise(header := [_unquoted(rows[0][1][0]).strip()]):
        return from_rows(path, header, [(number, [_unquoted(line)]) for number, (line,) in rows[1:]])
    return from_rows(path, numbered(1), rows)
