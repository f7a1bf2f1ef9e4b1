"""JSON, JSON Lines and Parquet: records whose nested fields become columns such as `question.stem`."""

import json
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import accumulate, chain, islice
from pathlib import Path
from typing import Any

from plmlab.data.literals import parse_literal
from plmlab.data.table import Table, key, numbered, quoted
from plmlab.data.text import MAX_BYTES, broken, too_large
from plmlab.errors import InputError

BETWEEN = re.compile(r"(?:[\s,\ufeff]++|//[^\n]*+)*+")
Record = tuple[int, Any]


def _object(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    if len(fields := dict(pairs)) < len(pairs):
        ((twice, _),) = Counter(name for name, _ in pairs).most_common(1)
        raise ValueError(f"the key {quoted(twice)} stands twice in one object.")
    return fields


# Numbers stay as they were written, so that an option 1.50 is not 1.5.
DECODER = json.JSONDecoder(
    object_pairs_hook=_object,
    parse_int=str,
    parse_float=str,
    parse_constant=lambda name: None if name == "NaN" else name,
    strict=False,
)


def _values_in(path: Path, text: str, line: int) -> Iterator[Record]:
    position = 0
    while (gap := BETWEEN.match(text, position)) and gap.end() < len(text):
        line += gap[0].count("\n")
        try:
            value, position = DECODER.raw_decode(text, gap.end())
            if text.find("\\u", gap.end(), position) >= 0:
                json.dumps(value, ensure_ascii=False).encode()
        except UnicodeEncodeError:
            raise broken(path, line, "an escape such as \\ud83d stands for half a character.") from None
        except json.JSONDecodeError as error:
            # A row of JSON Lines that is cut short only fails on the next one.
            one_line = text.startswith("{", gap.end()) and not text.startswith("{\n", gap.end())
            cause = f"not valid JSON ({error.msg.removesuffix(' at').lower()})."
            raise broken(path, line if one_line else error.lineno, cause) from None
        except (ValueError, RecursionError) as error:
            raise broken(path, line, str(error)) from None
        yield line, value
        line += text.count("\n", gap.end(), position)


def _values(path: Path, lines: list[str]) -> Iterator[Record]:
    """Each top-level value with the line it starts on. It uses up `lines`, so that no text is held twice."""
    for i, text in enumerate(lines):
        try:
            values = list(_values_in(path, text, i + 1))
        except InputError:  # which may be a value of several lines
            break
        lines[i] = ""
        yield from values
    text = "\n".join(lines)
    lines.clear()
    yield from _values_in(path, text, 1)


def _holds_objects(value: Any) -> bool:
    return isinstance(value, list) and bool(value) and all(isinstance(item, dict) for item in value)


def _squad(articles: list[dict[str, Any]]) -> list[dict[str, Any]]:
    return [
        {"context": paragraph["context"], **question}
        for article in articles
        for paragraph in article["paragraphs"]
        for question in paragraph["qas"]
    ]


def _unwrapped(path: Path, value: Any) -> list[Any]:
    """The records of a file that holds a single JSON value."""
    if not isinstance(value, dict):
        return value if isinstance(value, list) else [value]
    if isinstance(value.get("columns"), list) and isinstance(value.get("data"), list):  # pandas' "split"
        return [dict(zip(value["columns"], row, strict=True)) for row in value["data"]]
    parts = list(value.values())
    if parts and all(isinstance(part, dict) for part in parts) and len(parts[0]) > 0:
        if all(name.isdigit() for name in parts[0]):  # pandas' default: column, then row
            return [{name: value[name].get(row) for name in value} for row in parts[0]]
        if len(parts) > 1 and all(part.keys() == parts[0].keys() for part in parts):  # records by their ids
            return parts
    are_lists = all(isinstance(part, list) and part and not isinstance(part[0], dict) for part in parts)
    if parts and are_lists:  # one list a column
        return [dict(zip(value, row, strict=True)) for row in zip(*parts, strict=True)]
    lists = [name for name, part in value.items() if _holds_objects(part)]
    lists = [name for name in lists if key(name) not in ("choices", "options", "answers")]
    if len(lists) > 1:
        raise InputError(f"{path} holds several lists of records ({', '.join(lists)}). Save one to a file.")
    if not lists:
        return [value]
    return _squad(value[lists[0]]) if "paragraphs" in value[lists[0]][0] else value[lists[0]]


def _flattened(value: Any, name: str) -> Iterator[tuple[str, Any]]:
    if _holds_objects(value):
        items = [{key(field): cell for field, cell in item.items()} for item in value]
        for field in dict.fromkeys(field for item in items for field in item):
            yield f"{name}.{field}", [item.get(field) for item in items]
    elif isinstance(value, dict):
        for field, cell in value.items():
            yield from _flattened(cell, f"{name}.{field.strip()}" if name else field.strip())
    else:
        yield name, value


def _from_records(path: Path, records: Iterable[Record]) -> Table:
    columns: dict[str, list[Any]] = {}
    spellings: dict[str, str] = {}
    rows, kinds = [], set()
    for i, (row, record) in enumerate(records):
        kinds.add(type(record))
        if len(kinds) > 1 or not isinstance(record, dict | list | str):
            raise broken(path, row, "not a JSON object like those of a table.")
        if not isinstance(record, dict):
            cells = record if isinstance(record, list) else [record]
            record = dict(zip(numbered(len(cells)), cells, strict=True))
        for name, cell in _flattened(record, ""):
            column = columns.setdefault(spellings.setdefault(key(name), name), [])
            column = columns.setdefault(name, []) if len(column) > i else column
            column[i:] = [*[None] * (i - len(column)), cell]
        rows.append(row)
    for column in columns.values():
        column += [None] * (len(rows) - len(column))
    return Table(path, tuple(columns), rows, list(columns.values()))


def with_fields(table: Table, name: str) -> Table:
    """A column of dicts, as pandas writes them into CSV, becomes the columns that JSON would give."""
    records = []
    for row, text in zip(table.rows, table.column(name), strict=True):
        value = parse_literal(text) if text else []
        if value != [] and not isinstance(value, dict) and not _holds_objects(value):
            return table
        records.append((row, {name: value}))
    fields, j = _from_records(table.path, records), table.index(name)
    if fields.header == (name,):  # no cell has a field
        return table
    header = (*table.header[:j], *fields.header, *table.header[j + 1 :])
    return replace(table, header=header, cells=[*table.cells[:j], *fields.cells, *table.cells[j + 1 :]])


def read_json(path: Path, lines: list[str]) -> Table:
    """In JSON Lines a row is a line. In one JSON value it is a record's position, from 1."""
    rest = _values(path, lines)
    records = list(islice(rest, 2))
    if len(records) == 1:
        try:
            inner = _unwrapped(path, records[0][1])
        except InputError:
            raise
        except (LookupError, TypeError, ValueError):
            raise InputError(f"{path} is JSON, but not a list of records or of columns.") from None
        records = records if inner and inner[0] is records[0][1] else list(enumerate(inner, 1))
    return _from_records(path, chain(records, rest))


def _class_names(metadata: dict[bytes, bytes] | None) -> dict[str, list[str]]:
    """The Hub stores labels as numbers, and their names in the file's metadata."""
    try:
        features = json.loads((metadata or {})[b"huggingface"])["info"]["features"]
        return {name: feature["names"] for name, feature in features.items() if "names" in feature}
    except (LookupError, TypeError, ValueError, AttributeError):
        return {}


def _check_size(path: Path, file: Any) -> None:
    """A value that repeats is stored once, so only unpacking tells the size. No row is kept meanwhile."""
    import pyarrow as pa

    if sum(file.metadata.row_group(i).total_byte_size for i in range(file.num_row_groups)) > MAX_BYTES:
        raise too_large(path)
    fixed = [field for field in file.schema_arrow if pa.types.is_primitive(field.type)]
    size = file.metadata.num_rows * sum(field.type.bit_width for field in fixed) // 8
    others = [f.name for f in file.schema_arrow if f not in fixed and not pa.types.is_dictionary(f.type)]
    batches = file.iter_batches(128, columns=others, use_threads=False) if others else ()
    if any(total > MAX_BYTES for total in accumulate((batch.nbytes for batch in batches), initial=size)):
        raise too_large(path)


def _from_batches(path: Path, file: Any) -> Table:
    """Numbers stay with Arrow. Texts leave it a batch at a time, so that none is held twice."""
    import pyarrow as pa

    schema, batches = file.schema_arrow, file.iter_batches(4096, use_threads=False)
    if any(pa.types.is_nested(field.type) for field in schema):
        return _from_records(
            path, enumerate((record for batch in batches for record in batch.to_pylist()), 1)
        )
    columns: list[list[Any]] = [[] for _ in schema]
    for batch in batches:
        for cells, column in zip(columns, batch.columns, strict=True):
            cells += [column] if pa.types.is_primitive(column.type) else column.to_pylist()
    whole = [
        pa.chunked_array(cells, kind) if pa.types.is_primitive(kind) else cells
        for cells, kind in zip(columns, schema.types, strict=True)
    ]
    return Table(path, tuple(schema.names), range(1, len(whole[0]) + 1 if whole else 1), whole)


def read_parquet(path: Path, content: bytes) -> Table:
    import pyarrow as pa
    import pyarrow.parquet

    try:
        file = pyarrow.parquet.ParquetFile(pa.BufferReader(content))
        _check_size(path, file)
        flat = _from_batches(path, file)
    except (MemoryError, pa.ArrowCapacityError):
        raise too_large(path) from None
    except (pa.ArrowException, OSError, UnicodeError) as error:
        cause = str(error).partition("\n")[0]
        raise InputError(f"{path} is a damaged or cut-off Parquet file ({cause}).") from None
    cells = list(flat.cells)
    for name, classes in _class_names(file.schema_arrow.metadata).items():
        if name in flat:
            names = {-1: None, **dict(enumerate(classes))}
            cells[flat.index(name)] = [names.get(number, number) for number in flat.values(name)]
    return Table(path, tuple(name.strip() for name in flat.header), flat.rows, cells)
