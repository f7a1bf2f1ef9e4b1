"""A user's saved predictions, from an .npz or from any table."""

import io
import re
import zipfile
import zlib
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from plmlab.calibration import class_columns
from plmlab.calibration.class_columns import HOW_TO_NAME, Series, listed, spelled
from plmlab.data import Table, label_key, read_table
from plmlab.data.table import key, quoted
from plmlab.data.text import MAX_BYTES, read_bytes, suffix, too_large
from plmlab.errors import InputError, check_known
from plmlab.metrics.temperature import checked_logits

# Of several in one file, the earlier is taken. Beside `gold`, as `plmlab predict` writes, `label` is a guess.
LABEL_NAMES = ("gold_label", "true_label", "y_true", "gold", "label", "labels", "target", "true")
USUAL_NAMES = {
    "seed": r"(random|run)?seed",
    "id": r"(row|sample|example|item|question|pair|test|q|u|gu)?(id|idx)|(row|sample|example)(no|number)?",
    "prediction": r"y?pred(icted|iction)?s?(label|class)?|yhat|label|answer",
}
ROLES = ("label", "logits", "probabilities", *USUAL_NAMES)
NO_SEED = -1
"""The seed of a file that names none, so that it pairs with no numbered one."""


@dataclass(frozen=True)
class Logits:
    source: str
    logits: np.ndarray
    """(rows, classes). It has no columns where the file holds only the predicted labels."""
    labels: np.ndarray
    predicted: np.ndarray
    classes: tuple[str, ...]
    seeds: np.ndarray
    ids: np.ndarray | None = None
    notes: tuple[str, ...] = ()

    @property
    def is_numbered(self) -> bool:
        return all(name.isdigit() for name in self.classes)

    def at(self, rows: np.ndarray) -> "Logits":
        arrays = {name: value[rows] for name, value in vars(self).items() if isinstance(value, np.ndarray)}
        return replace(self, **arrays)


def read_logits(path: Path, columns: Mapping[str, str] | None = None, encoding: str | None = None) -> Logits:
    """`columns` maps roles to the user's names. An empty name switches a role off."""
    columns = columns or {}
    check_known("column role", columns, ROLES)
    if suffix(path) in (".npz", ".npy"):
        return _read_arrays(path)
    expected = [columns["label"]] if columns.get("label") else LABEL_NAMES
    return _read_table(read_table(path, expect=expected, encoding=encoding), columns)


def from_arrays(source: str, logits: np.ndarray, labels: np.ndarray, seeds: np.ndarray) -> Logits:
    try:
        logits, labels = checked_logits(logits, labels)
    except InputError as error:
        raise InputError(f"{source}: {error}") from None
    classes = tuple(map(str, range(logits.shape[1])))
    return Logits(source, logits, labels, logits.argmax(1), classes, np.broadcast_to(seeds, labels.shape))


def _read_arrays(path: Path) -> Logits:
    content, how = read_bytes(path), "Write it with numpy.savez(file, logits=..., labels=...)."
    try:
        with zipfile.ZipFile(io.BytesIO(content)) as archive:
            members = {key(member.filename.removesuffix(".npy")): member for member in archive.infolist()}
            chosen = {name.removesuffix("s"): member for name, member in members.items()}
            chosen = {
                name: chosen[name] for name in ("logit", "label", "seed", "id", "rowid") if name in chosen
            }
            if not {"logit", "label"} <= chosen.keys():
                held = listed(members) or "nothing"
                raise InputError(f"{path} needs the arrays 'logits' and 'labels', but holds {held}. {how}")
            if sum(member.file_size for member in chosen.values()) > MAX_BYTES:
                raise too_large(path)
            arrays = {name: np.lib.format.read_array(archive.open(member)) for name, member in chosen.items()}
    except InputError:
        raise
    except (zipfile.BadZipFile, zlib.error, ValueError, EOFError, RuntimeError, MemoryError):
        raise InputError(f"{path} is no .npz file of plain numbers, or is damaged. {how}") from None

    logits, labels = arrays["logit"], arrays["label"]
    ids = arrays.get("rowid", arrays.get("id", np.empty(0)))
    seeds = arrays.get("seed", np.arange(len(logits)) if logits.ndim == 3 else np.array(NO_SEED))
    if logits.ndim == 3:  # (seeds, rows, classes)
        count, rows, classes = logits.shape
        logits, seeds = (
            logits.reshape(count * rows, classes),
            seeds.repeat(rows) if seeds.size == count else seeds,
        )
        labels, ids = (np.tile(a, count) if a.ndim == 1 else a.ravel() for a in (labels, ids))
    if seeds.dtype.kind not in "iu" or seeds.size not in (1, labels.size):
        raise InputError(f"{path}: 'seed' must hold whole numbers, one for each row or for each set of rows.")
    found = from_arrays(str(path), logits, labels, seeds.ravel())
    if ids.shape == labels.shape:
        found = replace(found, ids=np.array([label_key(name) for name in ids.tolist()], dtype=object))
    logits, meaning = class_columns.as_logits(found.logits)
    notes = () if meaning == "logits" else (f"{path.name}: 'logits' holds {meaning}.",)
    return replace(found, logits=logits, notes=notes + _zeros_note(path, logits))


def _zeros_note(path: Path, logits: np.ndarray) -> tuple[str, ...]:
    least = class_columns.LEAST_PROBABILITY
    zeros = np.count_nonzero(logits == np.log(least))
    note = f"{path.name}: {zeros:,} probabilities of 0 count as {least:g}. Unrounded ones give a truer NLL."
    return (note,) if zeros else ()


def _find_label(table: Table, mapping: Mapping[str, str]) -> str:
    present = [name for name in LABEL_NAMES if name in table]
    whole = [
        name for name in present if not class_columns.holds_fractions(table, name)
    ]  # `gold` may be a class
    for name in filter(None, [mapping.get("label"), *whole, *present]):
        return table.header[table.index(name)]
    raise InputError(
        f"{table.path} has no column 'label' among: {listed(table.header)}. "
        "Name the true labels' column with `--column label=NAME`."
    )


def _read_table(table: Table, mapping: Mapping[str, str]) -> Logits:
    roles = {"label": _find_label(table, mapping)}
    written = _filled(table, roles["label"], "label")
    labels = set(map(spelled, set(written)))
    # A blank or repeated name can't be looked up. If it is a class's, the lookup says so.
    repeated = {name for name, count in Counter(table.header).items() if count > 1}
    free = [name for name in table.header if name != roles["label"] and (name or name not in repeated)]
    for role, usual in USUAL_NAMES.items():
        found = [name for name in free if re.fullmatch(usual, key(name)) and spelled(name) not in labels]
        found = [name for name in found if not class_columns.holds_fractions(table, name)]
        if name := mapping.get(role, found[0] if found else ""):
            roles[role] = table.header[table.index(name)]
        free = [name for name in free if name not in (*found, *roles.values())]

    unused = [name for name in table.header if name and name not in roles.values()]
    table, series = _class_series(table, free, labels, mapping)
    if series:
        scores = class_columns.read_classes(table, series, labels)
        logits, classes, predicted = scores.logits, scores.classes, scores.logits.argmax(1)
        unused += [roles.pop("prediction")] if "prediction" in roles else []
        unused = [
            name for name in unused if not any(c == name or c.startswith(f"{name}[") for c in scores.columns)
        ]
        read = [f"{listed(scores.columns)} as {scores.meaning}"]
    elif "prediction" in roles:
        guesses = _filled(table, roles["prediction"], "prediction")
        if labels.isdisjoint(guessed := set(map(spelled, set(guesses)))):
            raise InputError(
                f"{table.path}: no prediction ({listed(guessed)}) is a label ({listed(labels)})."
            )
        classes = sorted(labels | guessed, key=lambda name: (len(name), name))
        logits, predicted, read = np.empty((len(table), 0)), _class_numbers(table, guesses, classes), []
    else:
        raise InputError(
            f"{table.path} has no column of numbers for each of two classes or more, among: "
            f"{listed(table.header)}. {HOW_TO_NAME}"
        )
    read += [f"{quoted(name)} as the {role}" for role, name in roles.items()]
    note = f"{table.path.name}: read {', '.join(read)}." + (f" Not used: {listed(unused)}." if unused else "")
    return Logits(
        str(table.path),
        logits,
        _class_numbers(table, written, classes),
        predicted,
        tuple(classes),
        _seed_numbers(table, roles["seed"]) if "seed" in roles else np.full(len(table), NO_SEED),
        _ids(table, roles["id"]) if "id" in roles else None,
        (*table.notes, note, *_zeros_note(table.path, logits)),
    )


def _class_series(
    table: Table, free: list[str], labels: set[str], mapping: Mapping[str, str]
) -> tuple[Table, list[Series]]:
    """The table with its lists spread over columns, and the columns that score the classes."""
    for scale in ("logits", "probabilities"):
        if named := mapping.get(scale):
            columns = [named] if named in table else [name.strip() for name in named.split(",")]
            columns = [table.header[table.index(name)] for name in columns]
            if len(columns) == 1:
                table, columns = class_columns.spread_list(table, columns[0])
            return table, [class_columns.series_of(columns, labels)._replace(scale=scale, declared=True)]
    if mapping.get("prediction"):
        return table, []
    columns = []
    for name in free:
        is_stem = re.fullmatch(class_columns.STEM, key(name))
        table, spread = class_columns.spread_list(table, name) if is_stem else (table, [name])
        columns += [c for c in spread if spelled(c) in labels or class_columns.holds_numbers(table, c)]
    return table, class_columns.find_series(table, columns, labels)


def _filled(table: Table, column: str, role: str) -> list[str]:
    written = table.column(column)
    if "" in written:
        raise table.error(written.index(""), f"the {role} is empty.")
    return written


def _ids(table: Table, column: str) -> np.ndarray:
    """As written, except that pandas may have turned 7 into 7.0."""
    return np.array([name.removesuffix(".0") for name in table.column(column)], dtype=object)


def _seed_numbers(table: Table, column: str) -> np.ndarray:
    seeds = table.numbers([column])[:, 0]
    if (odd := (seeds != seeds.round()) | (np.abs(seeds) > 2**53)).any():
        raise table.error(int(odd.argmax()), "a seed must be a whole number of at most 15 digits.")
    return seeds.astype(np.int64)


def _class_numbers(table: Table, written: list[str], classes: Sequence[str]) -> np.ndarray:
    """By the classes' names if every label is one, else as numbers that count from 0."""
    labels = {label: spelled(label) for label in dict.fromkeys(written)}
    by_name = {spelled(name): i for i, name in enumerate(classes)}
    by_position = {str(i): i for i in range(len(classes))}
    by_position |= {"false": 0, "true": 1} if list(by_name) == ["0", "1"] else {}
    unmatched = [[label for label in labels if labels[label] not in way] for way in (by_name, by_position)]
    if all(unmatched):
        label = min(unmatched, key=len)[0]
        raise table.error(
            written.index(label),
            f"the label {quoted(label)} is out of range: a label is the name of a class's column "
            f"({listed(classes)}), or its number from 0 to {len(classes) - 1}.",
        )
    way = by_position if unmatched[0] else by_name
    number = {label: way[spelling] for label, spelling in labels.items()}
    return np.array([number[label] for label in written])
