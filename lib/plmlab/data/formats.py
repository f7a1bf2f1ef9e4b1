"""The one reader of tables, whatever their format."""

import re
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from plmlab.data.delimited import read_delimited
from plmlab.data.nested import read_json, read_parquet
from plmlab.data.table import Recognise, Table, key
from plmlab.data.text import decode, read_bytes, suffix
from plmlab.data.workbook import read_workbook
from plmlab.errors import InputError

JSON_SUFFIXES = (".json", ".jsonl", ".ndjson")
TABLE_SUFFIXES = (".csv", ".tsv", ".xlsx", ".parquet", *JSON_SUFFIXES)


def read_any(path: Path, recognise: Recognise | None, encoding: str | None) -> Table:
    """The file's table, with at least one row. Its content decides the format before its name does."""
    content = read_bytes(path)
    if content.startswith((b"\xd0\xcf\x11\xe0", b"%PDF-")):
        raise InputError(f"{path} is a PDF, or an old or encrypted Office file. Save it as xlsx or CSV.")
    if content.startswith(b"PK\x03\x04"):
        table = read_workbook(path, content, recognise)
    elif content.startswith(b"PAR1") and (content.endswith(b"PAR1") or suffix(path) == ".parquet"):
        table = read_parquet(path, content)
    else:
        text, encoding, notes = decode(content, path, encoding)
        if not text or text.isspace():
            raise InputError(f"{path} is empty.")
        is_json = suffix(path) in JSON_SUFFIXES or re.match(r'\s*(\[\s*)?\{\s*"', text)
        table = read_json(path, text) if is_json else read_delimited(path, text, recognise)
        table = replace(table, encoding=encoding, notes=table.notes + notes)
    if not len(table):
        raise InputError(f"{path} has no rows of data.")
    return table


def read_table(path: str | Path, *, expect: Sequence[str] = ("label",), encoding: str | None = None) -> Table:
    """Read CSV, TSV, JSON, JSON Lines, Parquet or xlsx, also gzipped.

    `expect` names columns that tell the header from a title, and the right sheet from the others.
    """
    keys = set(map(key, expect))
    return read_any(Path(path), lambda cells: len(keys.intersection(map(key, cells))), encoding)
