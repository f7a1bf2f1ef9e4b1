"""The built-in sample: a few model-written rows that stand in for each catalogue set."""

from pathlib import Path
from typing import Any

from plmlab.data.catalogue import find_entry
from plmlab.data.examples import SPLITS, Choice, Labelled, Parallel, Splits, Task
from plmlab.data.splitting import with_labels
from plmlab.data.text import read_lines

FOLDER = Path(__file__).with_name("sample")
NOTE = "This is the built-in sample: model-written rows, on which no claim is judged."


def _example(row: dict[str, str], task: Task, subset: str) -> Choice | Labelled | Parallel:
    if task == "choice":
        return Choice(row["question"], tuple(row["options"].split("; ")), "ABCDE".index(row["answer"]))
    if task == "label":
        return Labelled(row[subset or "text"], row.get(f"{subset or 'text'}_pair"), row.get("label"))
    target, *others = row[subset or "target"].split(" // ")
    return Parallel(row["en" if subset else "source"], target, tuple(others), row.get("context"))


def load_sample(name: str, subset: str) -> Splits[Any]:
    entry = find_entry(name, subset)
    header, *lines = (line.split("|") for line in read_lines(FOLDER / f"{entry.sample}.txt"))
    # As in the real set, Cantonese intents are for testing only.
    splits = ("test",) if (name, subset) == ("ha_intents", "yue") else entry.splits
    # Rows are dealt out in turn. Labels cycle with another period, so that each split gets them all.
    turns = [split for split in ("train", "train", "dev", "train", "test") if split in splits]
    parts: dict[str, Any] = {split: [] for split in SPLITS}
    articles: dict[str, int] = {}
    above = [""] * len(header)
    for i, cells in enumerate(lines):
        above = [cell or previous for cell, previous in zip(cells, above, strict=True)]
        row = dict(zip(header, (cell.replace("\\n", "\n") for cell in above), strict=True))
        turn = articles.setdefault(row["title"], len(articles)) if "title" in row else i
        parts[turns[turn % len(turns)]].append(_example(row, entry.task, subset))
    return with_labels(Splits(**parts, notes=(NOTE,)))
