"""Which columns of a table score the classes, and on what scale.

A column is a class only on evidence: it is named for a label, belongs to a series such as `logit_0` and
`logit_1`, adds up to 1 with the others, or is one of exactly as many as the labels count.
"""

import re
from collections import defaultdict
from collections.abc import Collection, Sequence
from dataclasses import replace
from string import ascii_lowercase
from typing import NamedTuple

import numpy as np
from scipy.special import softmax

from plmlab.calibration.measures import SUM_TOLERANCE
from plmlab.data import Table, label_key, parse_list
from plmlab.data.table import as_text, key, quoted
from plmlab.errors import InputError

LOGITS = r"logits?|log[\W_]*prob(?:s|ability|abilities)?|logp|z"
PROBABILITIES = r"prob(?:s|as?|ability|abilities)?|softmax|percent(?:age)?s?|pct|p"
SCORES = r"scores?|outputs?|predictions"
STEM = rf"(?:(?:y|pred|predicted|class|raw)[\W_]*)*(?:{LOGITS}|{PROBABILITIES}|{SCORES})"
NAME_FORMS = (
    rf"(?P<stem>{STEM})(?:(?:[\W_]+|(?=\d))(?P<name>.+?)[)\]]?)?",  # y_prob, logit_cat, p0, P(cat)
    rf"(?P<name>.+?)[\W_]+(?P<stem>{STEM})\)?",  # cat_prob
    r"(?P<stem>\D*?)(?P<name>\d+)\]?",  # 0, out0
    r"(?P<stem>[^_.]+)[_.](?P<name>.+)",  # model.cat
)
# These names never decide that a column is a class. They only spare the user a question about it.
BOOKKEEPING = re.compile(
    r"|unnamed:\d+|#|(y|test|eval)?(loss|nll|hat)|y?pred\w*|conf(idence)?|(is)?correct|gold|true|label"
    r"|entropy|margin|max|top|sum|total|weight|index|row|epoch|step|fold"
)
NUMBER = re.compile(r"[+\-−]?(\d+[.,]?\d*|[.,]\d+)(e[+-]?\d+)?\s*%?|[+-]?(nan|inf)", re.I)
OPPOSITES = {"1": ("0", "-1"), "true": ("false",), "yes": ("no",), "positive": ("negative",), "pos": ("neg",)}
LEAST_PROBABILITY = 1e-12
HOW_TO_NAME = "Name the classes' columns with `--column logits=A,B,C` or `--column probabilities=A,B,C`."


class Series(NamedTuple):
    columns: list[str]
    names: list[str]
    """Each column's class; "" for a lone `y_prob`."""
    scale: str = ""
    """`logits` or `probabilities`, where the columns' names say so."""
    declared: bool = False
    """By the user, whose word on the scale is final."""


class Scores(NamedTuple):
    logits: np.ndarray
    classes: list[str]
    columns: list[str]
    meaning: str
    """What the columns held, such as "percentages"."""


def spelled(name: str) -> str:
    """A class's name, the same as a label and as a part of a column's name."""
    return key(label_key(name))


def listed(names: Collection[str]) -> str:
    return ", ".join(map(quoted, list(names)[:10])) + (", ..." if len(names) > 10 else "")


def top_of(table: Table, column: str) -> Table:
    return replace(
        table, header=(column,), rows=table.rows[:100], cells=[table.cells[table.index(column)][:100]]
    )


def holds_numbers(table: Table, column: str) -> bool:
    return any(map(NUMBER.fullmatch, top_of(table, column).column(column)))


def holds_fractions(table: Table, column: str) -> bool:
    cells = top_of(table, column).column(column)
    return any(NUMBER.fullmatch(cell) and not label_key(cell).lstrip("-").isdigit() for cell in cells)


def holds_counts(table: Table, column: str) -> bool:
    return "".join(top_of(table, column).column(column)).isdigit()


def split_name(column: str, labels: Collection[str] = ()) -> tuple[str, str]:
    """The stem that a series shares, and the class."""
    if spelled(column) not in labels:
        words = re.sub(r"(?<=[a-z])(?=[A-Z])", "_", re.sub(r"\s*[(\[]?%[)\]]?$", "", column))
        for form in NAME_FORMS:
            if match := re.fullmatch(form, words, re.I):
                return key(match["stem"]), match["name"] or ""
        column = words
    return "", column


def scale_of(stem: str) -> str:
    if not re.fullmatch(STEM, stem):
        return ""
    return "logits" if re.search(f"({LOGITS})$", stem) else "" if re.search(SCORES, stem) else "probabilities"


def spread_list(table: Table, column: str) -> tuple[Table, list[str]]:
    """If the column holds lists, the table with one more column for each item. Also the columns to read."""
    if not (first := parse_list(top_of(table, column).values(column)[0])):
        return table, [column]
    rows = [parse_list(cell) or [] for cell in table.values(column)]
    for i, items in enumerate(rows):
        if len(items) != len(first):
            raise table.error(i, f"{column!r} is not a list of {len(first)} numbers, as in the first row.")
        if ... in items:
            raise table.error(i, f"the list in {column!r} was cut short with `...`. Save it with .tolist().")
    names = [f"{column}[{i}]" for i in range(len(first))] if len(first) > 1 else [f"{column}[]"]
    spread = map(list, zip(*rows, strict=True))
    return replace(table, header=(*table.header, *names), cells=[*table.cells, *spread]), names


def numbers_in(table: Table, columns: Sequence[str]) -> np.ndarray:
    """Also where a spreadsheet wrote them with a % sign."""
    cells, in_percent = list(table.cells), []
    for column in columns:
        in_percent.append(top_of(table, column).column(column)[0].endswith("%"))
        if in_percent[-1]:
            cells[table.index(column)] = [as_text(cell).rstrip("% ") for cell in table.values(column)]
    return replace(table, cells=cells).numbers(columns) / np.where(in_percent, 100, 1)


def add_up_to(total: float, scores: np.ndarray) -> np.ndarray:
    """For each row, whether it shares out `total`. Rounding to two digits costs more with more classes."""
    tolerance = min(max(SUM_TOLERANCE, 0.005 * scores.shape[1]), 0.1) + 1e-9
    return (scores >= 0).all(1) & (np.abs(scores.sum(1) / total - 1) <= tolerance)


def are_shares(table: Table, columns: Sequence[str]) -> bool:
    try:
        scores = np.hstack([numbers_in(top_of(table, column), [column]) for column in columns])
    except ValueError:  # no column, or not only numbers
        return False
    scales = scores, scores / 100, np.exp(scores.clip(max=1))  # the last for log-probabilities
    return len(columns) > 1 and any(add_up_to(1, shares).all() for shares in scales)


def count_up(names: Sequence[str]) -> bool:
    """Whether they are 0, 1, 2 or 1, 2, 3 or a, b, c, in any order."""
    present, count = set(map(spelled, names)), len(names)
    runs = range(count), range(1, count + 1), ascii_lowercase[:count]
    return count > 1 and any(present == set(map(str, run)) for run in runs)


def series_of(columns: Sequence[str], labels: Collection[str]) -> Series:
    """The columns' classes are their names, less a stem that all share."""
    stems, names = zip(*(split_name(column, labels) for column in columns), strict=True)
    if len(set(stems)) > 1:
        return Series(list(columns), list(columns))
    return Series(list(columns), list(names), scale_of(stems[0]))


def evident_series(columns: Sequence[str], labels: set[str]) -> list[Series]:
    """Those whose names alone show that they are the classes."""
    groups = defaultdict(list)
    for column in columns:
        stem, name = split_name(column, labels)
        if name and (spelled(name) in labels or not BOOKKEEPING.fullmatch(key(name))):
            groups[stem, name.isdigit()].append(column)
    found, by_number = [], all(label.lstrip("-").isdigit() for label in labels)
    for (stem, numbered), members in groups.items():
        series = series_of(members, labels)
        names = set(map(spelled, series.names))
        if numbered:
            evident = (not stem or re.fullmatch(STEM, stem)) and (count_up(series.names) or names == labels)
        else:
            evident = bool(stem and (labels <= names or (series.scale and by_number)))
        if evident and len(members) > 1:
            found.append(series)
    fitting = [series for series in found if by_number or labels <= set(map(spelled, series.names))]
    if fitting:  # `cat` and `dog` beside `prob_cat` and `prob_dog`
        twins = [column for name in fitting[0].names for column in columns if key(column) == key(name)]
        if len(twins) == len(fitting[0].names) and not twins[0].isdigit():
            fitting.append(Series(twins, fitting[0].names))
    return fitting


def find_series(table: Table, columns: Sequence[str], labels: set[str]) -> list[Series]:
    """The classes among these columns of numbers: several times if the table repeats them, or not at all."""
    if evident := evident_series(columns, labels):
        return evident
    named = [column for column in columns if is_named(column, labels)]
    lone = lone_scores(columns, labels) if len(named) < 2 else []
    unclear = [c for c in columns if c in named or not (c in lone or BOOKKEEPING.fullmatch(key(c)))]
    if not count_up(unclear) and any(holds_fractions(table, column) for column in columns):
        unclear = [c for c in unclear if c in named or not holds_counts(table, c)]
    stands_out = len(lone) == 1 and (len(unclear) < 2 or key(lone[0]).startswith("y"))
    if stands_out and not are_shares(table, lone + unclear):
        return [series_of(lone, labels)]
    for members in (named, unclear):
        if are_shares(table, members):
            return [series_of(members, labels)]
    if not lone and len(unclear) < 2:
        return []
    if not lone and are_counted(series := series_of(unclear, labels), labels):
        return [series]
    if named and (missing := labels - {spelled(split_name(column, labels)[1]) for column in named}):
        raise InputError(f"{table.path} has no column for the label {listed(sorted(missing))}.")
    doubtful = [column for column in [*unclear, *lone] if column not in named]
    raise InputError(f"{table.path}: can't tell whether these are classes: {listed(doubtful)}. {HOW_TO_NAME}")


def is_named(column: str, labels: set[str]) -> bool:
    stem, name = split_name(column, labels)
    return not stem and spelled(name) in labels


def are_counted(series: Series, labels: set[str]) -> bool:
    """Whether the labels, or the names themselves, leave no room for a stray among the columns."""
    names, last = set(map(spelled, series.names)), len(series.columns) - 1
    places = set(map(str, range(last + 1)))
    if count_up(series.names) or names <= labels:
        return True
    return labels <= names or labels <= places if last == 1 else {"0", str(last)} <= labels <= places


def lone_scores(columns: Sequence[str], labels: set[str]) -> list[str]:
    """Those that can be a binary classifier's one output, such as `y_prob` or `p_spam`."""
    parts = {column: split_name(column) for column in columns} if len(labels) <= 2 else {}
    stems = [stem for stem, _ in parts.values()]
    return [
        column
        for column, (stem, name) in parts.items()
        if re.fullmatch(STEM, stem) and stems.count(stem) == 1 and spelled(name) in {"", *labels, *OPPOSITES}
    ]


def read_lone(table: Table, series: Series, labels: set[str]) -> Scores:
    (column,), name, values = series.columns, spelled(series.names[0]), numbers_in(table, series.columns)
    pairs = [[low, high] for high, lows in OPPOSITES.items() for low in lows if labels <= {low, high}]
    classes = pairs[0] if pairs else sorted(labels)
    if name in classes:
        classes.sort(key=name.__eq__)
    if len(classes) != 2 or not (pairs or name in classes):
        raise InputError(
            f"{table.path}: can't tell which of {listed(sorted(labels))} the column {column!r} scores. "
            "A single column serves two classes, and is named for one of them, such as `prob_spam`."
        )
    if series.scale == "logits":
        logits = np.hstack([np.zeros_like(values), values])
        return Scores(logits, classes, [column], f"the logit of {quoted(classes[1])}")
    total = 100 if series.scale and values.max() > 1 + 1e-6 else 1
    is_top_class = values.min() >= total / 2 and len(labels) > 1 and name not in classes
    if values.min() < 0 or values.max() > total + 1e-6 or (is_top_class and not series.declared):
        doubt = "may be the predicted class's confidence" if is_top_class else "is no probability"
        raise InputError(
            f"{table.path}: {column!r} runs from {values.min():g} to {values.max():g}, so it {doubt}. If it "
            f"scores {quoted(classes[1])}, say how: `--column probabilities={column}` or `logits={column}`."
        )
    meaning = f"the {'percentage' if total > 1 else 'probability'} of {quoted(classes[1])}"
    return Scores(logarithms(np.hstack([1 - values / total, values / total])), classes, [column], meaning)


def logarithms(probabilities: np.ndarray) -> np.ndarray:
    return np.log(probabilities.clip(LEAST_PROBABILITY))


def as_logits(scores: np.ndarray) -> tuple[np.ndarray, str]:
    """The scores as logits, and what they were."""
    # Rows of only 0 and 1 could be either, and as probabilities no temperature would change them.
    if not np.isin(scores, (0, 1)).all():
        for total, scale in ((1, "probabilities"), (100, "percentages")):
            if add_up_to(total, scores).all():
                return logarithms(scores / total), scale
    return scores, "logits"


def read_series(table: Table, series: Series, labels: set[str]) -> Scores:
    if len(series.columns) == 1:
        return read_lone(table, series, labels)
    if len(set(map(spelled, series.names))) < len(series.columns):
        raise InputError(f"{table.path} has two columns for one class, among: {listed(series.columns)}.")
    pairs = list(zip(series.names, series.columns, strict=True))
    if all(name.isdecimal() for name in series.names):
        pairs.sort(key=lambda pair: int(pair[0]))
    classes, columns = map(list, zip(*pairs, strict=True))
    scores = numbers_in(table, columns)
    if series.declared and series.scale == "logits":
        return Scores(scores, classes, columns, "logits")
    logits, scale = as_logits(scores)
    is_signed = not series.declared and (scores < 0).mean() > 0.05  # so logits, though called `p0` and `p1`
    if scale == "logits" and series.scale != "logits" and not is_signed:
        whole = add_up_to(1, scores) | add_up_to(100, scores)
        if whole.all() and series.scale:
            return Scores(logarithms(scores), classes, columns, "probabilities")
        # So many rows of logits would not all lie between 0 and 1, nor mostly sum to it, by chance.
        alike = len(scores) >= 20 and (whole.mean() > 0.5 or (scores.min() >= 0 and scores.max() <= 1))
        if not whole.all() and (series.scale or alike):
            raise table.error(
                int(whole.argmin()),
                f"{listed(series.columns)} look like probabilities, but sum to neither 1 nor 100. "
                "If they are logits, say so with `--column logits=A,B,C`.",
            )
    return Scores(logits, classes, columns, scale)


def read_classes(table: Table, found: list[Series], labels: set[str]) -> Scores:
    """Of series that repeat each other, the logits, which lose least to rounding."""
    readings = [read_series(table, series, labels) for series in found]
    readings.sort(key=lambda reading: reading.meaning != "logits")
    if len(readings) > 1:
        first, *others = (softmax(r.logits[:, np.argsort(r.classes)], axis=1) for r in readings)
        if any(p.shape != first.shape or np.abs(p - first).max() > SUM_TOLERANCE for p in others):
            rivals = "; ".join(listed(series.columns) for series in found)
            raise InputError(f"{table.path} scores the classes in ways that differ: {rivals}. {HOW_TO_NAME}")
    return readings[0]
