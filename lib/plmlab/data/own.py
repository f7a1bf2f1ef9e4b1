"""A user's own files as a data set: read, checked and split."""

from collections.abc import Sequence
from functools import lru_cache
from pathlib import Path
from typing import Any

from plmlab.data.columns import HOW_TO_MAP
from plmlab.data.examples import Choice, Labelled, Splits, Task
from plmlab.data.languages import language_in
from plmlab.data.reading import Understood, understand
from plmlab.data.splitting import is_labelled, shuffled, with_labels
from plmlab.data.store import Stamps, stamps
from plmlab.errors import InputError
from plmlab.settings import Settings

HELD_OUT_SHARE = 0.1


class OwnFiles(Settings):
    """Where a user's data lies, and how to read it. A split has one file, two line-aligned ones, or none."""

    task: Task
    train: tuple[Path, ...]
    dev: tuple[Path, ...] = ()
    test: tuple[Path, ...] = ()
    columns: tuple[tuple[str, str], ...] = ()
    """Pairs of a role and a column's name."""
    answer_format: str = "auto"
    split_seed: int = 0
    """Draws the splits that have no file."""

    def stamps(self) -> Stamps:
        return stamps((*self.train, *self.dev, *self.test))


def _input_of(example: Any) -> object:
    if isinstance(example, Choice):
        return example.question, frozenset(example.options)
    if isinstance(example, Labelled):
        return example.text, example.text_pair
    return example.context or example.source


def _answered(path: Path, task: Task, file: Understood, notes: list[str]) -> list[Any]:
    role = {"choice": "answer", "label": "label", "parallel": "target"}[task]
    kept = [example for example in file.examples if is_labelled(example)]
    if not kept or (task == "parallel" and not any(example.target for example in kept)):
        pair = ", or name two line-aligned files as `a.en+b.de`" if task == "parallel" else ""
        raise InputError(f"{path} has no {role}s, which a study needs. {HOW_TO_MAP.format(role)}{pair}.")
    if len(kept) < len(file.examples):
        notes.append(f"{path.name}: {len(file.examples) - len(kept):,} rows have no {role} and are left out.")
    return kept


def _split(path: Path, rows: Sequence[Any], wanted: Sequence[str], seed: int) -> dict[str, list[Any]]:
    """Draw the wanted splits. Rows with the same input stay together, and train keeps every class."""
    groups: dict[object, list[int]] = {}
    for i, row in enumerate(rows):
        groups.setdefault(_input_of(row), []).append(i)
    members = list(groups.values())
    order = [members[i] for i in shuffled(len(members), f"own {seed}")]
    keepers = {getattr(rows[i], "label", None): group[0] for group in order for i in group}
    kept = set(keepers.values())
    free = [group for group in order if group[0] not in kept]
    size = min(max(1, round(HELD_OUT_SHARE * len(order))), len(free) // len(wanted))
    if size == 0:
        raise InputError(
            f"{path} has too few rows to split: {len(order)} distinct inputs, "
            f"of which train needs {len(kept)}. Add rows, or give `dev_file` and `test_file`."
        )
    # Test is drawn first, so that giving a dev file doesn't change it.
    places = {i: wanted[-1 - n // size] for n, group in enumerate(free[: size * len(wanted)]) for i in group}
    return {
        split: [row for i, row in enumerate(rows) if places.get(i, "train") == split]
        for split in ("train", *wanted)
    }


@lru_cache(maxsize=8)
def load_own(own: OwnFiles, unchanged_since: Stamps) -> Splits[Any]:
    """The second argument only keys the cache."""
    given = {split: files for split in ("train", "dev", "test") if (files := getattr(own, split))}
    found = understand(list(given.values()), own.task, dict(own.columns), own.answer_format)
    notes = [note for file in found for note in file.notes]
    parts: dict[str, Any] = {
        split: _answered(files[0], own.task, file, notes)
        for (split, files), file in zip(given.items(), found, strict=True)
    }
    if wanted := [split for split in ("dev", "test") if split not in given]:
        parts |= _split(own.train[0], parts["train"], wanted, own.split_seed)
        sizes = ", ".join(f"{split} {len(parts[split]):,}" for split in ("train", *wanted))
        notes.append(f"{own.train[0].name} is split with seed {own.split_seed}: {sizes}.")
    splits = with_labels(Splits(**parts))
    if own.task == "label":
        trained = {row.label for row in splits.train}
        if len(trained) < 2:
            raise InputError(
                f"{own.train[0]} has the single label {trained.pop()!r}: a classifier needs two."
            )
        if unseen := sorted(set(splits.labels) - trained):
            notes.append(f"No training row has the label {', '.join(map(repr, unseen))}.")
    language = language_in(found[0].roles["target"][0]) if own.task == "parallel" else ""
    return Splits(splits.train, splits.dev, splits.test, splits.labels, tuple(notes), language)
