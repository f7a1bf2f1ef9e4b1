"""What stands behind a table or figure, in words: its models, data, seeds and machines."""

import re
from collections import Counter
from collections.abc import Collection, Sequence
from typing import Any

from plmlab.data import Data
from plmlab.data.catalogue import CATALOGUE
from plmlab.settings import Input
from plmlab.training.run import Run
from plmlab.training.store.key import inputs_of
from plmlab.training.store.record import Record

SPLIT_NAME = re.compile(r"train(ing)?|dev|val(id(ation)?)?|test|data", re.IGNORECASE)


def stamp_of(profile: str, sources: Sequence[Run | Input]) -> str:
    """Return the line under a table or figure that names its profile, models, data and number of seeds."""
    runs = [source for source in sources if isinstance(source, Run)]
    models = [describe_model(run) for run in runs]
    models += [source.label for source in sources if not isinstance(source, Run | Data)]
    parts = {"profile": [profile], "model": models, "data": describe_data(data_of(sources))}
    named = [f"{name}: {', '.join(dict.fromkeys(values))}" for name, values in parts.items() if values]
    trained = [run for run in runs if run.trains]
    return " · ".join([*named, count_seeds(trained)] if trained else named)


def describe_model(run: Run) -> str:
    frozen = getattr(getattr(run, "recipe", None), "frozen_layers", 0)
    return run.identity().model + (f" ({frozen} frozen layers)" if frozen else "")


def count_seeds(runs: Sequence[Run]) -> str:
    """Return "5 seeds" or, where the compared arms have different numbers of them, "1 to 5 seeds"."""
    seeds_of: dict[object, set[int]] = {}
    for run in runs:
        seeds_of.setdefault((type(run), run.identity()), set()).add(run.seed)
    counts = [len(seeds) for seeds in seeds_of.values()]
    if min(counts) < max(counts):
        return f"{min(counts)} to {max(counts)} seeds"
    return "1 seed" if counts[0] == 1 else f"{counts[0]} seeds"


def data_of(sources: Sequence[Run | Input]) -> list[Data]:
    runs = [source for source in sources if isinstance(source, Run)]
    return [source for source in [*sources, *inputs_of(runs)] if isinstance(source, Data)]


def name_of(data: Data, split: str = "train") -> str:
    """Name a split's rows for a reader. A file such as `train.tsv` is known by its folder."""
    if not data.own:
        return data.label
    file = (getattr(data.own, split) or data.own.train)[0]
    if SPLIT_NAME.fullmatch(file.name.partition(".")[0]):
        return f"{file.parent.name}/{file.name}"
    return data.label if file == data.own.train[0] else file.name


def describe_data(data_sets: list[Data]) -> list[str]:
    """Sets with the same limits share one remark."""
    by_remark: dict[str, dict[str, None]] = {}
    for data in data_sets:
        most = {"train": data.train, "test": data.test}
        limits = [f"{split} ≤ {rows}" for split, rows in most.items() if rows]
        rows = ", ".join(filter(None, [data.caveat, *limits])) or "all rows"
        remark = "built-in sample, model-written" if data.sample else rows
        by_remark.setdefault(remark, {})[name_of(data)] = None
    return [f"{', '.join(without_languages(labels))} ({remark})" for remark, labels in by_remark.items()]


def without_languages(labels: Collection[str]) -> list[str]:
    """Name a catalogue set alone if three or more of its languages are listed."""
    sets = [label.partition("/")[0] for label in labels]
    many = {name for name in sets if name in CATALOGUE and sets.count(name) > 2}
    return list(
        dict.fromkeys(name if name in many else label for name, label in zip(sets, labels, strict=True))
    )


def describe_hardware(hardware: dict[str, Any]) -> str:
    threads = f", threads: {hardware['threads']}" if hardware["device"] == "cpu" else ""
    return f"{hardware['processes']} × {hardware['name']} ({hardware['auto_precision']}{threads})"


def mixed_arithmetic(records: dict[Run, Record]) -> list[str]:
    """Return a remark if the precision `auto` meant one thing for some runs and another for the rest."""
    automatic = [record for run, record in records.items() if precision_of(run) == "auto"]
    counts = Counter(record.provenance["hardware"]["auto_precision"] for record in automatic)
    if len(counts) < 2:
        return []
    shares = " and ".join(f"{count} in {name}" for name, count in sorted(counts.items()))
    return [f"The runs come from different machines, {shares}, so compared runs may differ in rounding too."]


def precision_of(run: Run) -> Any:
    """Return the precision that a run's recipe asks for, or None if it has no recipe."""
    recipe = getattr(run, "recipe", None)
    return recipe.precision if recipe else None
