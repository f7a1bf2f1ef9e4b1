"""A user's logits and labels, from an .npz or from any table."""

import io
import re
import zipfile
import zlib
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from plmlab.calibration.measures import not_probabilities
from plmlab.data import read_table
from plmlab.data.table import Table, as_text, key, quoted
from plmlab.data.text import MAX_BYTES, read_bytes, suffix, too_large
from plmlab.errors import InputError
from plmlab.metrics.temperature import checked_logits

LABEL_NAMES = ("label", "labels", "gold_label", "true_label", "gold", "target", "y_true", "true")
# As `key` spells them. A column of such a name is a class only if it is also a label.
BESIDE = re.compile(r"|unnamed:\d+|#|id|idx|index|row|text|pred|predicted|prediction|confidence|correct")
PREFIX = re.compile(
    r"(?:logits?|scores?|prob(?:s|ability|abilities)?|class|[pz](?=[\W_\d]))[\s_.:-]*(?=.)", re.I
)
STEM = re.compile(r"\D+?(?=\d+$)|[^_.]+[_.](?=.)")  # any other prefix: `out0`, `model.cat`
NUMBER = re.compile(r"[+\-−]?(\d+[.,]?\d*|[.,]\d+)(e[+-]?\d+)?|[+-]?(nan|inf)", re.I)
WHOLE = re.compile(r"([+-]?\d{1,18})(?:[.,]0*)?")
LEAST_PROBABILITY = 1e-12


@dataclass(frozen=True)
class Logits:
    path: Path
    logits: np.ndarray
    labels: np.ndarray
    classes: tuple[str, ...] = ()
    """The names of the columns, where they have any."""
    notes: tuple[str, ...] = ()


def read_logits(path: Path) -> Logits:
    found = _read_arrays(path) if suffix(path) in (".npz", ".npy") else _read_table(path)
    # Rows of only 0 and 1 could be either, and as probabilities no temperature would change them.
    if not_probabilities(found.logits).any() or np.isin(found.logits, (0, 1)).all():
        return found
    note = (
        f"{path.name}: every row sums to 1, so these are probabilities, and their logarithms are the logits."
    )
    if zeros := np.count_nonzero(found.logits == 0):
        note += (
            f" {zeros:,} zeros count as {LEAST_PROBABILITY:g}; unrounded values give a better temperature."
        )
    return replace(found, logits=np.log(found.logits.clip(LEAST_PROBABILITY)), notes=(*found.notes, note))


def with_classes_of(first: Logits, other: Logits) -> Logits:
    """`other`, with its columns in the order of `first`'s."""
    counts = first.logits.shape[1], other.logits.shape[1]
    if counts[0] != counts[1]:
        raise InputError(f"{first.path} has {counts[0]} classes, but {other.path} has {counts[1]}.")
    wanted, present = ([key(name) for name in file.classes] for file in (first, other))
    if not (wanted and present):
        return other
    if set(wanted) != set(present):
        names = [", ".join(map(quoted, file.classes[:10])) for file in (first, other)]
        raise InputError(f"{first.path} has the classes {names[0]}, but {other.path} has {names[1]}.")
    order = np.array([present.index(name) for name in wanted])
    return replace(other, logits=other.logits[:, order], labels=order.argsort()[other.labels])


def _checked(path: Path, logits: object, labels: object) -> tuple[np.ndarray, np.ndarray]:
    try:
        return checked_logits(logits, labels)
    except InputError as error:
        raise InputError(f"{path}: {error}") from None


def _read_arrays(path: Path) -> Logits:
    content, how = read_bytes(path), "Write it with numpy.savez(file, logits=..., labels=...)."
    try:
        with zipfile.ZipFile(io.BytesIO(content)) as archive:
            members = {key(member.filename.removesuffix(".npy")): member for member in archive.infolist()}
            chosen = [members.get("logits"), members.get("labels") or members.get("label")]
            if not (chosen[0] and chosen[1]):
                held = ", ".join(map(quoted, list(members)[:10])) or "nothing"
                raise InputError(f"{path} needs the arrays 'logits' and 'labels', but holds {held}. {how}")
            if chosen[0].file_size + chosen[1].file_size > MAX_BYTES:
                raise too_large(path)
            arrays = [np.lib.format.read_array(archive.open(member)) for member in chosen if member]
    except InputError:
        raise
    except (zipfile.BadZipFile, zlib.error, ValueError, EOFError, RuntimeError, MemoryError):
        raise InputError(f"{path} is no .npz file of plain numbers, or is damaged. {how}") from None
    return Logits(path, *_checked(path, *arrays))


def _read_table(path: Path) -> Logits:
    table = read_table(path, expect=LABEL_NAMES)
    if (label := next((name for name in LABEL_NAMES if name in table), None)) is None:
        names = ", ".join(map(quoted, table.header[:20]))
        raise InputError(
            f"{path} has no column 'label' among: {names}. It needs that, and one for each class."
        )
    written = table.column(label)
    if "" in written:
        raise table.error(written.index(""), "the label is empty.")
    if "logits" in table and isinstance(table.values("logits")[0], list):
        logits = _listed(table)
        labels = _label_numbers(table, written, [str(i) for i in range(logits.shape[1])])
        return Logits(path, *_checked(path, logits, labels), notes=table.notes)

    others = [name for i, name in enumerate(table.header) if i != table.index(label)]
    label_keys = set(map(key, set(written)))
    columns = _class_columns(table, others, label_keys)
    if len(columns) < 2:
        raise InputError(
            f"{path} needs a column of numbers for each of two classes or more, not {len(columns)}."
        )
    notes = table.notes
    if unused := [name for name in others if name not in columns]:
        notes += (f"{path.name}: not taken for classes: {', '.join(map(quoted, unused))}.",)
    named = dict(zip(_class_names(columns, label_keys), columns, strict=True))
    if len(set(map(_spelled, named))) < len(columns):
        raise InputError(
            f"{path} has two columns for one class, among: {', '.join(map(quoted, columns[:20]))}."
        )
    is_numbered = all(map(WHOLE.fullmatch, named))
    classes = sorted(named, key=lambda name: int(_spelled(name))) if is_numbered else list(named)
    logits, labels = table.numbers([named[name] for name in classes]), _label_numbers(table, written, classes)
    return Logits(path, logits, labels, () if is_numbered else tuple(classes), notes)


def _listed(table: Table) -> np.ndarray:
    """A column that holds each row's logits as one list, as JSON and Parquet can."""
    cells = table.values("logits")
    for i, cell in enumerate(cells):
        if not isinstance(cell, list) or len(cell) != len(cells[0]):
            raise table.error(
                i, f"the logits are not a list of {len(cells[0])} numbers, as in the first row."
            )
    columns = [list(column) for column in zip(*cells, strict=True)]
    names = tuple(f"logits[{i}]" for i in range(len(columns)))
    return replace(table, header=names, cells=columns).numbers(names)


def _class_columns(table: Table, names: Sequence[str], labels: set[str]) -> list[str]:
    """Those with a prefix such as `logit_`, or else all that are not plainly something other than a class."""

    def is_text(name: str) -> bool:
        top = table.cells[table.index(name)][:100]
        cells = [as_text(cell) for cell in (top if isinstance(top, list) else top.to_pylist())]
        return any(cells) and not any(map(NUMBER.fullmatch, cells))

    prefixed = [name for name in names if PREFIX.match(name)]
    if len(prefixed) > 1 and not labels.intersection(map(key, names)):
        return prefixed
    return [n for n in names if key(n) in labels or not (BESIDE.fullmatch(key(n)) or is_text(n))]


def _class_names(columns: Sequence[str], labels: set[str]) -> list[str]:
    """The columns' names, without a prefix that the labels lack."""
    if not labels.intersection(map(key, columns)):
        for prefix in (PREFIX, STEM):
            matches = [match for name in columns if (match := prefix.match(name))]
            if len(matches) == len(columns) and len({key(match[0]) for match in matches}) == 1:
                return [match.string[match.end() :] for match in matches]
    return list(columns)


def _spelled(name: str) -> str:
    return str(int(whole[1])) if (whole := WHOLE.fullmatch(name)) else key(name)


def _label_numbers(table: Table, written: list[str], classes: Sequence[str]) -> np.ndarray:
    """By the classes' names if every label is one, else as numbers that count from 0."""
    labels = {label: _spelled(label) for label in dict.fromkeys(written)}
    by_name = {_spelled(name): i for i, name in enumerate(classes)}
    by_position = {str(i): i for i in range(len(classes))}
    unmatched = [[label for label in labels if labels[label] not in way] for way in (by_name, by_position)]
    if all(unmatched):
        label = min(unmatched, key=len)[0]
        raise table.error(
            written.index(label),
            f"the label {quoted(label)} is out of range: a label is the name of a class's column "
            f"({', '.join(map(quoted, classes[:10]))}), or its number from 0 to {len(classes) - 1}.",
        )
    way = by_position if unmatched[0] else by_name
    number = {label: way[spelling] for label, spelling in labels.items()}
    return np.array([number[label] for label in written])
