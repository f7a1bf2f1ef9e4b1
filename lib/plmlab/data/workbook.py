"""Excel workbooks: the sheet that holds the table, with its cells as they were typed."""

import datetime
import io
import re
import warnings
import zipfile
from pathlib import Path
from typing import Any

from plmlab.data.table import HEADER_ROWS, Recognise, Row, Table, as_text, find_header, from_rows, trimmed
from plmlab.data.text import MAX_BYTES, too_large
from plmlab.errors import InputError


def _shown(cell: Any) -> str:
    """The cell's text. A number follows a plain format (50%, 007, 1.50) where that loses no digit."""
    value = getattr(cell.value, "text", cell.value)  # an array formula is an object
    if isinstance(value, bool):
        return str(value).upper()
    if isinstance(value, datetime.datetime):
        return value.isoformat(" ").removesuffix(" 00:00:00")
    form = isinstance(value, int | float) and re.fullmatch(r"(0+)\.?(0*)(%?)", cell.number_format or "")
    if not form:
        return as_text(value)
    digits, decimals, percent = len(form[1]), len(form[2]), form[3]
    number = round(value * 100, 10) if percent else value
    text = f"{number:0{digits + decimals + bool(decimals)}.{decimals}f}"
    return (text if float(text) == number else as_text(number)) + percent


def _cells(content: bytes, *, results: bool) -> dict[str, list[list[str]]]:
    """Of each visible sheet, with formulas or with their stored results."""
    import openpyxl

    sheets = {}
    for sheet in openpyxl.load_workbook(io.BytesIO(content), read_only=True, data_only=results).worksheets:
        if sheet.sheet_state == "visible":
            sheet.reset_dimensions()  # some programs declare them wrongly
            sheets[sheet.title] = [list(map(_shown, cells)) for cells in sheet.iter_rows()]
    return sheets


def _sheets(content: bytes) -> dict[str, list[Row]]:
    """The rows that aren't blank. A formula that was never computed, such as a text `=)`, stays as typed."""
    sheets = _cells(content, results=False)
    if any(cell.startswith("=") for rows in sheets.values() for cells in rows for cell in cells):
        for title, rows in _cells(content, results=True).items():
            for results, cells in zip(rows, sheets[title], strict=True):
                cells[:] = [result or typed for result, typed in zip(results, cells, strict=True)]
    return {
        title: [(number, trimmed(cells)) for number, cells in enumerate(rows, 1) if any(cells)]
        for title, rows in sheets.items()
        if any(map(any, rows))
    }


def read_workbook(path: Path, content: bytes, recognise: Recognise | None) -> Table:
    try:
        size = sum(member.file_size for member in zipfile.ZipFile(io.BytesIO(content)).infolist())
        with warnings.catch_warnings(action="ignore"):  # about styles and extensions, which we don't read
            sheets = _sheets(content) if size <= MAX_BYTES else {}
    except Exception as error:  # openpyxl lets through whatever its zip and XML readers raise
        raise InputError(f"{path} is damaged, or not an xlsx workbook ({type(error).__name__}).") from None
    if not sheets:
        raise too_large(path) if size > MAX_BYTES else InputError(f"{path} is empty.")

    def merit(title: str) -> tuple[int, int]:
        known = max(recognise(cells) for _, cells in sheets[title][:HEADER_ROWS]) if recognise else 0
        return known, 0 if known else len(sheets[title])

    rows = sheets[title := max(sheets, key=merit)]
    others = ", ".join(repr(other) for other in sheets if other != title)
    notes = [f"{path.name}: read the sheet {title!r}, not {others}."] if others else []
    width = max(len(cells) for _, cells in rows)
    margin = min(next(j for j, cell in enumerate(cells) if cell) for _, cells in rows)
    rows = [(number, cells[margin:] + [""] * (width - len(cells))) for number, cells in rows]
    header, header_row, title_notes = find_header(path, rows, recognise, width - margin)
    rows = [(number, cells) for number, cells in rows if number > header_row]
    if beyond := [number for number, cells in rows if any(cells[len(header) :])]:
        notes.append(
            f"{path.name}: cells to the right of the last header are not read, in {len(beyond):,} of the "
            f"rows, first in row {beyond[0]}. Give their column a header if they are more than remarks."
        )
    return from_rows(path, header, [(n, cells[: len(header)]) for n, cells in rows], (*title_notes, *notes))
