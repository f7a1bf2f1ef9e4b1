"""Stored runs as the seeds of one system: their test predictions, and the data that they saw."""

import json
import logging
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from plmlab.errors import InputError
from plmlab.training.store.folders import finished_at
from plmlab.training.store.listing import find_runs, finished_in, listed, published_in
from plmlab.training.store.record import Record, read_record
from plmlab_tools.predictions.reading import from_arrays
from plmlab_tools.predictions.rows import Predictions

logger = logging.getLogger(__name__)


def without_seeds(settings: Any) -> Any:
    """Drop the seeds, and the draws of a named data set. A file's draws would hide a change of the file."""
    if not isinstance(settings, dict):
        return settings
    dropped = ("seed", "draw") if settings.get("own") is None else ("seed",)
    return {name: without_seeds(value) for name, value in settings.items() if name not in dropped}


def draws_of(record: Record) -> list[int]:
    return [data.get("draw", 0) for data in data_settings(record.settings)]


def data_settings(settings: Any) -> Iterator[dict[str, Any]]:
    """Yield the settings of every `Data` in a run's settings, however deep."""
    if isinstance(settings, dict) and {"name", "own"} <= settings.keys():
        yield settings
    elif isinstance(settings, dict | list):
        for value in settings.values() if isinstance(settings, dict) else settings:
            yield from data_settings(value)


def data_versions(record: Record) -> dict[str, str]:
    """Return the digest of each data set's rows, by its name, as they were when the run trained."""
    names = tuple(data["name"] for data in data_settings(record.settings))
    return {
        name: digest for name, digest in record.provenance.get("inputs", {}).items() if name.startswith(names)
    }


def changed_data(first: Record, second: Record) -> list[str]:
    """Name the data sets of which two runs saw different versions."""
    versions = data_versions(second)
    return [name for name, digest in data_versions(first).items() if versions.get(name, digest) != digest]


def seeds_of(name: str, folders: Sequence[Path]) -> list[Record]:
    """Return the newest run of each seed. They must differ in nothing else, and have seen the same data."""
    records = sorted(map(read_record, folders), key=finished_at)
    setups = {run.kind + json.dumps(without_seeds(run.settings), sort_keys=True): run.id for run in records}
    if len(setups) > 1:
        raise InputError(
            f"{name!r} names runs that differ in more than their seeds: {listed(setups.values())}. "
            "Give more of the id."
        )
    newest = {record.seed: record for record in records}
    same_draw = [record for record in newest.values() if draws_of(record) == draws_of(records[-1])]
    stale = [record for record in same_draw if changed_data(record, records[-1])]
    if stale:
        raise InputError(
            f"The seeds of {name!r} saw different versions of {listed(changed_data(stale[0], records[-1]))}: "
            f"{records[-1].id} is newer than {listed(record.id for record in stale)}. "
            "Train those again, or remove the runs that you don't want with `plmlab runs remove`."
        )
    return [newest[seed] for seed in sorted(newest)]


def find_seeds(names: str, out: Path) -> list[Record]:
    """Find the runs that `names` lists, with commas between them."""
    stored, folders = [*finished_in(out / "runs"), *published_in(out)], []
    for name in map(str.strip, names.split(",")):
        found = find_runs(name, stored)
        if not found:
            raise InputError(
                f"{name!r} is no file, and no run stored in {out} (`--out` names another folder)."
            )
        folders += found
    records = seeds_of(names, folders)
    logger.info(f"{names}: read {listed(record.id for record in records)}.")
    return records


def stored_predictions(name: str, records: Sequence[Record]) -> Predictions:
    if "test_logits" not in records[0].arrays:
        raise InputError(f"The run {records[0].id} stored no test logits. Only classifiers can be compared.")
    logits = [record.arrays["test_logits"] for record in records]
    labels = [record.arrays["test_labels"] for record in records]
    if any(not np.array_equal(other, labels[0]) for other in labels):
        raise InputError(f"The seeds of {name!r} were not all tested on the same rows.")
    seeds = np.repeat([record.seed for record in records], len(labels[0]))
    return from_arrays(name, np.concatenate(logits), np.concatenate(labels), seeds)


def data_difference(a: Record, b: Record) -> str | None:
    """Say how the data of two sides differ, if they do."""
    changed = changed_data(a, b)
    if changed:
        return f"A and B saw different rows of {listed(changed)}"
    if a.identity.trained_on != b.identity.trained_on:
        return f"A was trained on {a.identity.trained_on} and B on {b.identity.trained_on}"
    return None
