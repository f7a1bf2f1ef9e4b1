"""Excel workbooks: the sheet that holds the table, with its cells as they were typed."""

import datetime
import io
import re
import warnings
import zipfile
from pathlib import Path
from typing import Any

from plmlab.data.table import (
    HEADER_ROWS,
    Recognise,
    Row,
    Table,
    as_text,
    check_size,
    find_header,
    from_rows,
    numbered,
    title_note,
    trimmed,
)
from plmlab.data.text import MAX_BYTES, too_large
from plmlab.errors import InputError


def _shown(cell: Any) -> str:
    """The cell's text. A number follows a plain format (50%, 007, 1.50) where that loses no digit."""
    value = cell.value
    if isinstance(value, bool):
        return str(value).upper()
    if isinstance(value, datetime.datetime):
        return value.isoformat(" ").removesuffix(" 00:00:00")
    if isinstance(value, int | float) and (
        form := re.fullmatch(r"(0+)\.?(0*)(%?)", cell.number_format or "")
    ):
        digits, decimals, percent = len(form[1]), len(form[2]), form[3]
        number = round(value * 100, 10) if percent else value
        text = f"{number:0{digits + decimals + bool(decimals)}.{decimals}f}"
        return (text if float(text) == number else as_text(number)) + percent
    return as_text(value)


def _sheets(path: Path, content: bytes, *, results: bool) -> tuple[dict[str, list[Row]], bool]:
    """Each visible sheet's rows, with formulas or their stored results, and whether there is any formula."""
    import openpyxl

    sheets: dict[str, list[Row]] = {}
    has_formula, seen = False, 0
    for sheet in openpyxl.load_workbook(io.BytesIO(content), read_only=True, data_only=results).worksheets:
        if sheet.sheet_state != "visible":
            continue
        sheet.reset_dimensions()  # some programs declare them wrongly
        sheets[sheet.title] = []
        for number, cells in enumerate(sheet.iter_rows(), 1):
            check_size(path, 1, seen := seen + len(cells) + 1)
            has_formula = has_formula or any(cell.data_type == "f" for cell in cells)
            if texts := trimmed([_shown(cell) for cell in cells]):
                sheets[sheet.title].append((number, texts))
    return sheets, has_formula


def _read_sheets(path: Path, content: bytes) -> dict[str, list[Row]]:
    if sum(member.file_size for member in zipfile.ZipFile(io.BytesIO(content)).infolist()) > MAX_BYTES:
        raise too_large(path)
    sheets, has_formula = _sheets(path, content, results=False)
    if has_formula:  # one that was never computed, such as a text that starts with =, stays as typed
        for title, rows in _sheets(path, content, results=True)[0].items():
            typed = dict(sheets[title])
            for number, cells in rows:
                typed[number][: len(cells)] = [a or b for a, b in zip(cells, typed[number], strict=False)]
    return {title: rows for title, rows in sheets.items() if rows}


def read_workbook(path: Path, content: bytes, recognise: Recognise, has_header: bool) -> Table:
    try:
        with warnings.catch_warnings(action="ignore"):  # about styles and extensions, which we don't read
            sheets = _read_sheets(path, content)
    except InputError:
        raise
    except Exception as error:  # openpyxl lets through whatever its zip and XML readers raise
        raise InputError(f"{path} is damaged, or not an xlsx workbook ({type(error).__name__}).") from None
    if not sheets:
        raise InputError(f"{path} is empty.")

    def merit(title: str) -> tuple[int, int]:
        known = max(recognise(cells) for _, cells in sheets[title][:HEADER_ROWS])
        return known, 0 if known else len(sheets[title])

    rows = sheets[title := max(sheets, key=merit)]
    others = ", ".join(repr(other) for other in sheets if other != title)
    notes: tuple[str, ...] = (f"{path.name}: read the sheet {title!r}, not {others}.",) if others else ()
    width = max(len(cells) for _, cells in rows)
    check_size(path, len(rows), width)
    margin = min(next(j for j, cell in enumerate(cells) if cell) for _, cells in rows)
    rows = [(number, cells[margin:] + [""] * (width - len(cells))) for number, cells in rows]
    if not has_header:
        return from_rows(path, numbered(width - margin), rows, notes)
    position = find_header(rows, recognise)
    notes += title_note(path, position, rows[position][0])
    header = trimmed(rows[position][1])
    if beyond := [n for n, cells in rows[position + 1 :] if any(cells[len(header) :])]:
        notes += (
            f"{path.name}: cells to the right of the last header are not read, in {len(beyond):,} of the "
            f"rows, first in row {beyond[0]}. Give their column a header if they are more than remarks.",
        )
    return from_rows(path, header, [(n, cells[: len(header)]) for n, cells in rows[position + 1 :]], notes)
