"""`plmlab data list`, `plmlab data fetch` and `plmlab inspect`."""

import json
import sys
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from plmlab.data.catalogue import CATALOGUE, find_entry, label_of
from plmlab.data.examples import Choice, Labelled, Task
from plmlab.data.fetching import fetch, source_copy
from plmlab.data.reading import Understood, check_task, find_files, understand
from plmlab.data.splitting import is_labelled
from plmlab.data.store import cache_folder, check_folder, data_folder, locate, read_files, required, stamps
from plmlab.data.transfer import DownloadError
from plmlab.errors import InputError

SHOWN_ROWS = 5
SHOWN_LABELS = 20
JSON_KEYS: dict[Task, tuple[str, ...]] = {
    "choice": ("question", "options", "answer"),
    "label": ("text", "text_pair", "label"),
    "parallel": ("source", "target"),
}


def _with_subsets(names: Sequence[str]) -> list[tuple[str, str]]:
    """`massive` stands for all its languages, and `massive/en` for one."""
    wanted = []
    for name, _, subset in (text.partition("/") for text in names):
        subsets = (subset,) if subset or name not in CATALOGUE else CATALOGUE[name].subsets or ("",)
        for language in subsets:
            find_entry(name, language)
            wanted.append((name, language))
    return wanted


def _state(name: str, subset: str, roots: Sequence[Path | None]) -> tuple[str, str]:
    """Whether the set is complete, partial, damaged or missing, and its rows."""
    if not (paths := locate(name, subset, roots)):
        return "missing", ""
    try:
        splits = read_files(name, stamps(paths))
    except InputError:
        return "damaged", ""
    sizes = " / ".join(f"{len(part):,}" for part in (splits.train, splits.dev, splits.test))
    return "partial" if splits.rows < CATALOGUE[name].published else "complete", sizes


def list_data(folder: Path | None) -> None:
    """Print each catalogue set, and what this machine has of it. Touches no network."""
    folder = folder or data_folder()
    check_folder(folder)
    rows = [("name", "task", "state", "train / dev / test", "fetched from")]
    for name, subset in _with_subsets(list(CATALOGUE)):
        state, sizes = _state(name, subset, (folder, cache_folder()))
        source = source_copy(name).repository or "GitHub"
        rows.append((label_of(name, subset), CATALOGUE[name].task, state, sizes, source))
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    for row in rows:
        print("  ".join(map(str.ljust, row, widths)).rstrip())
    print(f"\nData folder: {folder or 'none (give --data DIR, or set PLMLAB_DATA)'}\nCache: {cache_folder()}")


def fetch_data(names: list[str], folder: Path | None) -> None:
    """Download the named sets, or all of them, into the data folder, or else the cache."""
    root = folder or data_folder() or cache_folder()
    wanted = dict.fromkeys(
        needed for named in _with_subsets(names or list(CATALOGUE)) for needed in required(*named)
    )
    failures: dict[str, str] = {}
    for name, subset in wanted:
        label = label_of(name, subset)
        try:
            if _state(name, subset, [root])[0] != "complete":
                print(f"Fetching {label}", file=sys.stderr)
                fetch(name, subset, root, retry=not failures)
            print(f"{label}: {', '.join(_state(name, subset, [root]))} rows in {root}")
        except DownloadError as error:
            failures[label] = str(error)
    if failures:
        raise DownloadError(f"Can't fetch {', '.join(failures)}: {next(iter(failures.values()))}.")


def _short(text: str) -> str:
    """On one line, and with nothing in it that a terminal would act on."""
    return repr(text if len(text) <= 100 else text[:97] + "...")


def _describe(example: Any) -> list[str]:
    if isinstance(example, Choice):
        marks = ["*" if i == example.answer else "-" for i in range(len(example.options))]
        options = (f"  {mark} {_short(text)}" for mark, text in zip(marks, example.options, strict=True))
        return [_short(example.question), *options]
    if isinstance(example, Labelled):
        texts = [_short(text) for text in (example.text, example.text_pair) if text]
        return [*texts, f"  -> {_short(example.label) if example.label else 'no label'}"]
    return [_short(example.source), f"  -> {_short(example.target) if example.target else 'no target'}"]


def _summary(file: Path, task: Task, found: Understood) -> list[str]:
    examples = found.examples
    lines = [f"{file}: {len(examples):,} rows"]
    lines += [f"  {role}: {', '.join(map(_short, names))}" for role, names in found.roles.items()]
    if found.unused:
        lines.append(f"  not used: {', '.join(map(_short, found.unused[:SHOWN_LABELS]))}")
    answered = [example for example in examples if is_labelled(example)]
    if answered and task != "parallel":
        counts = Counter(row.answer + 1 if task == "choice" else row.label for row in answered)
        shown = sorted(counts.most_common(SHOWN_LABELS))
        title = "Answers by position, from 1" if task == "choice" else f"{len(counts):,} labels"
        more = ", ..." if len(counts) > len(shown) else ""
        lines.append(f"{title}: {', '.join(f'{name!r} ({count:,})' for name, count in shown)}{more}")
    if len(answered) < len(examples):
        lines.append(f"{len(examples) - len(answered):,} rows are unlabelled: fit to predict, not to train.")
    lines.append("The first rows" + (" (* marks the answer):" if task == "choice" and answered else ":"))
    return lines + [f"  {line}" for example in examples[:SHOWN_ROWS] for line in _describe(example)]


def inspect_file(
    file: Path, task: str, *, as_json: bool, columns: dict[str, str], answer_format: str
) -> None:
    """Print a user's file as the studies would understand it."""
    kind = check_task(task)
    (found,) = understand([find_files(file, kind)], kind, columns, answer_format)
    for note in found.notes:
        print(note, file=sys.stderr)
    encoding = sys.stdout.encoding or "utf-8"
    if as_json:
        for example in found.examples:
            fields = {name: getattr(example, name) for name in JSON_KEYS[kind]}
            line = json.dumps(fields, ensure_ascii=False)
            # Escapes keep an object on one line for every reader, and printable on every terminal.
            print(line if line.isprintable() and encoding.lower() == "utf-8" else json.dumps(fields))
    else:
        print("\n".join(_summary(file, kind, found)).encode(encoding, "backslashreplace").decode(encoding))
