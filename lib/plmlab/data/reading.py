"""A user's files, read as typed examples."""

import ast
import re
import sys
import unicodedata
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from plmlab.data.aligned import aligned_files, named_files
from plmlab.data.answers import Written, check_format, solve
from plmlab.data.columns import (
    NAMES,
    REQUIRED,
    Roles,
    check_mapping,
    count_known,
    match_roles,
    missing_column,
)
from plmlab.data.examples import TASKS, Choice, Labelled, Parallel, Task
from plmlab.data.formats import read_any
from plmlab.data.table import Table, as_text, key, numbered, quoted
from plmlab.data.text import read_aligned
from plmlab.errors import InputError, unknown


@dataclass(frozen=True)
class Understood:
    """What one file, or one line-aligned pair, was found to hold."""

    examples: list[Any]
    roles: Roles
    unused: tuple[str, ...] = ()
    notes: tuple[str, ...] = ()


def check_task(task: str) -> Task:
    for known in TASKS:
        if task == known:
            return known
    raise unknown("task", task, TASKS)


def _guess_roles(table: Table, task: Task) -> dict[str, str]:
    """The roles of columns without names, where the first row is plainly data and not an unknown header."""
    columns = {name: table.column(name) for name in table.header}
    if task == "choice" or len(columns) > 3:
        return {}
    if len(columns) == 1:
        return {REQUIRED[task][0]: "1"}
    if task == "parallel":
        is_sentence = any(re.search(r"[.!?。？！]$|\S+ \S+ \S+", cells[0]) for cells in columns.values())
        return {"source": "1", "target": "2"} if len(columns) == 2 and is_sentence else {}
    label = min(reversed(columns), key=lambda name: len(set(columns[name])))
    texts = [name for name in columns if name != label]
    has_ids = any(all(cell.isdigit() for cell in columns[name][1:]) for name in texts)
    if has_ids or columns[label][0] not in columns[label][1:]:
        return {}
    return {"label": label, **dict(zip(("text", "text_pair"), texts, strict=False))}


def _with_header(
    path: Path, task: Task, mapping: Mapping[str, str], encoding: str | None
) -> tuple[Table, Roles]:
    table = read_any(path, lambda cells: count_known(cells, task, mapping), encoding=encoding)
    roles = match_roles(table.header, task, mapping)
    columns = {name: table.values(name) for names in roles.values() for name in names}
    if missing := [role for role in REQUIRED[task] if role not in roles]:
        raise missing_column(table, missing[0])
    if len(table.header) > 1:
        for i, cells in enumerate(zip(*columns.values(), strict=True)):
            if cells == tuple(columns):
                raise table.error(i, "this row repeats the header. Keep one header, above all the rows.")
    return table, roles


def _without_header(path: Path, task: Task, encoding: str | None) -> tuple[Table, Roles] | None:
    try:
        table = read_any(path, lambda cells: 0, has_header=False, encoding=encoding)
    except InputError:
        return None
    if list(table.header) != numbered(len(table.header)):
        return None
    usual = {name for names in NAMES[task].values() for name in names.split()}
    guessed = _guess_roles(table, task)
    if not guessed or any(key(table.column(name)[0]) in usual for name in table.header):
        return None
    note = f"{path.name} has no header that is known, so its first row is read as data."
    return replace(table, notes=(*table.notes, note)), match_roles((), task, guessed)


def _open(path: Path, task: Task, mapping: Mapping[str, str], encoding: str | None) -> tuple[Table, Roles]:
    """The file's table and its columns' roles."""
    if all(re.fullmatch(r"[\d, ]+", mapping.get(role, "")) for role in REQUIRED[task]):
        return read_any(path, lambda cells: 0, has_header=False, encoding=encoding), match_roles(
            (), task, mapping
        )
    try:
        return _with_header(path, task, mapping, encoding)
    except InputError:
        if mapping or not (opened := _without_header(path, task, encoding)):
            raise
        return opened


def _texts(table: Table, name: str, *, needed_as: str = "") -> list[str]:
    """A column of single values. If it is needed, no cell may be empty."""
    values = table.values(name)
    texts = [as_text(value) for value in values]
    for i, (value, text) in enumerate(zip(values, texts, strict=True)):
        if isinstance(value, list):
            raise table.error(i, f"column {name!r} holds a list where one value is expected.")
        if needed_as and not text:
            raise table.error(i, f"the {needed_as} is empty (column {name!r}).")
    return texts


def _optional(table: Table, roles: Roles, role: str) -> list[str]:
    return _texts(table, roles[role][0]) if role in roles else [""] * len(table)


def _written_list(text: str) -> list[Any] | None:
    """The items of `['a', 1.50]`, with each number as it is written."""
    if not (text.startswith("[") and text.endswith("]")):
        return None
    try:
        tree = ast.parse(text, mode="eval").body
        items = ast.literal_eval(tree)
    except (ValueError, SyntaxError, TypeError, MemoryError, RecursionError):
        return None
    if not isinstance(tree, ast.List):
        return None
    lines = text.encode().splitlines()
    return [
        lines[node.lineno - 1][node.col_offset : node.end_col_offset].decode(errors="replace")
        if isinstance(item, int | float)
        else item
        for node, item in zip(tree.elts, items, strict=True)
    ]


def _listed(values: list[Any]) -> list[list[Any]]:
    """The options in each cell: a list, a list written out, or texts between line breaks, `|` or `;`."""
    lists = [value if isinstance(value, list) else _written_list(as_text(value)) for value in values]
    texts = {i: as_text(values[i]) for i, items in enumerate(lists) if items is None}
    # One separator for the whole column: the others may be part of an option, as in |x|.
    mark = max("\n|;", key=lambda mark: sum(mark in text for text in texts.values()))
    return [texts[i].split(mark) if items is None else items for i, items in enumerate(lists)]


def _questions(table: Table, roles: Roles) -> list[Written]:
    names = roles["options"]
    keys: list[Any] = [None] * len(table)
    if len(names) > 1:
        cells: list[Any] = list(zip(*(_texts(table, name) for name in names), strict=True))
        # A column called ending0 shows that numbers start at 0, whereas option1 is used with both countings.
        from_zero = re.search(r"\D0$", names[0])
        keys = [None if names[0].isdigit() else names] * len(table)
    else:
        from_zero = None
        cells = _listed(table.values(names[0]))
        if key(names[0]).endswith(".text") and (labels := f"{names[0][:-5]}.label") in table:
            keys = table.values(labels)
    questions = _texts(table, roles["question"][0], needed_as="question")
    written = []
    for i, answer in enumerate(_optional(table, roles, "answer")):
        if any(isinstance(cell, list | dict) for cell in cells[i]):
            raise table.error(i, "an option is a list or an object where a text is expected.")
        options = [as_text(cell) for cell in cells[i]]
        while options and not options[-1]:
            options.pop()
        if "" in options:
            raise table.error(i, f"option {options.index('') + 1} is empty, though a later one is not.")
        if len(options) < 2:
            raise table.error(i, f"a question needs two options or more, and this has {len(options)}.")
        own = tuple(map(as_text, keys[i])) if isinstance(keys[i], list | tuple) else ()
        if from_zero and answer.isdigit():
            own = tuple(str(place) for place in range(len(options)))
        written.append(Written(table.path, table.rows[i], questions[i], tuple(options), answer, own))
    return written


def _labelled(table: Table, roles: Roles) -> list[Labelled]:
    texts = _texts(table, roles["text"][0], needed_as="text")
    if any(pairs := _optional(table, roles, "text_pair")):
        pairs = _texts(table, roles["text_pair"][0], needed_as="second text")
    labels = _optional(table, roles, "label")
    # The publishers of inference data mark a row on which the annotators disagreed.
    is_inference = "gold_label" in table or "hypothesis" in table
    unmarked = ("", "-", "-1") if is_inference and ("-" in labels or "2" in labels) else ("",)
    rows = zip(texts, pairs, labels, strict=True)
    return [Labelled(text, pair or None, None if label in unmarked else label) for text, pair, label in rows]


def _parallel(table: Table, roles: Roles) -> list[Parallel]:
    sources = _texts(table, roles["source"][0], needed_as="source")
    references: list[list[str]] = [[] for _ in sources]
    for name in roles.get("target", ()):
        for texts, value in zip(references, table.values(name), strict=True):
            texts += filter(None, map(as_text, value if isinstance(value, list) else [value]))
    if any(references) and not all(references):
        raise table.error(references.index([]), f"the target is empty (column {roles['target'][0]!r}).")
    examples = []
    for source, texts, context in zip(sources, references, _optional(table, roles, "context"), strict=True):
        target, *others = dict.fromkeys(texts or [""])
        examples.append(Parallel(source, target, tuple(others), context or None))
    return examples


def _label_notes(path: Path, examples: Sequence[Labelled]) -> tuple[str, ...]:
    spellings: dict[str, list[str]] = {}
    for label in sorted({example.label for example in examples if example.label}):
        spellings.setdefault(unicodedata.normalize("NFKC", label).casefold().rstrip("."), []).append(label)
    return tuple(
        f"{path.name}: the labels {' and '.join(map(quoted, labels))} look alike, but are kept apart."
        for labels in spellings.values()
        if len(labels) > 1
    )


def _read_one(
    files: Sequence[Path], task: Task, mapping: Mapping[str, str], encoding: str | None
) -> Understood:
    if len(files) == 2:
        if task != "parallel":
            raise InputError(
                f"{files[0]}+{files[1]}: line-aligned files hold parallel text, not {task} data."
            )
        pairs = [Parallel(as_text(source), as_text(target)) for source, target in read_aligned(*files)]
        if not any(pair.source for pair in pairs):
            raise InputError(f"{files[0]} is empty.")
        while not (pairs[-1].source or pairs[-1].target):
            pairs.pop()
        blank = sum(not (pair.source and pair.target) for pair in pairs)
        notes = (f"{files[0].name}: {blank:,} pairs have a blank side, and are kept.",) if blank else ()
        return Understood(pairs, {"source": (files[0].name,), "target": (files[1].name,)}, (), notes)
    table, roles = _open(files[0], task, mapping, encoding)
    readers: dict[Task, Any] = {"choice": _questions, "label": _labelled, "parallel": _parallel}
    examples = readers[task](table, roles)
    used = {key(name) for names in roles.values() for name in names}
    unused = tuple(name for name in table.header if name and key(name) not in used)
    alike = _label_notes(table.path, examples) if task == "label" else ()
    return Understood(examples, roles, unused, table.notes + alike)


def find_files(name: str | Path, task: str | None) -> tuple[Path, ...]:
    return aligned_files(name) if task in ("parallel", None) else named_files(name)


def understand(
    sources: Sequence[Sequence[Path]],
    task: Task,
    mapping: Mapping[str, str],
    answer_format: str,
    encoding: str | None = None,
) -> list[Understood]:
    """Read several files of one data set. They settle the format of their answers together."""
    check_format(answer_format)
    mapping = dict(mapping)
    encoding = mapping.pop("encoding", None) or encoding
    check_mapping(task, mapping)
    found = [_read_one(files, task, mapping, encoding) for files in sources]
    if task == "choice":
        answers = iter(solve([written for file in found for written in file.examples], answer_format))
        for file in found:
            file.examples[:] = [Choice(row.question, row.options, next(answers)) for row in file.examples]
    return found


def guess_task(files: Sequence[Path], mapping: Mapping[str, str]) -> Task:
    """The first task for which the file has inputs and answers."""
    if len(files) == 2:
        return "parallel"
    mapping = dict(mapping)
    encoding = mapping.pop("encoding", None)
    tasks = [task for task in TASKS if mapping.keys() <= NAMES[task].keys()]
    table = read_any(
        files[0],
        lambda cells: max((count_known(cells, t, mapping) for t in tasks), default=0),
        encoding=encoding,
    )
    for task in tasks:
        roles = match_roles(table.header, task, mapping)
        answer = {"choice": "answer", "label": "label", "parallel": "target"}[task]
        if all(role in roles for role in (*REQUIRED[task], answer)):
            return task
    raise InputError(
        f"Can't tell from its columns whether {files[0]} holds questions, labelled texts or parallel text. "
        "Name them with `columns`, and try it with `plmlab inspect`."
    )


def read_examples(
    path: str | Path,
    task: str,
    *,
    columns: Mapping[str, str] | None = None,
    answer_format: str = "auto",
    encoding: str | None = None,
) -> list[Any]:
    """Every row of a file as a Choice, Labelled or Parallel. Rows need no answer, label or target.

    `columns` maps a role to a column's name. What was passed over, such as a title, is said on stderr.
    """
    (found,) = understand([find_files(path, task)], check_task(task), columns or {}, answer_format, encoding)
    for note in found.notes:
        print(note, file=sys.stderr)
    return found.examples
