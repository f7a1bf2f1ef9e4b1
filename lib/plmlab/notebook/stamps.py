"""What stands behind a table or figure, in words: its models, data, seeds and machines."""

import re
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from plmlab.data import Data
from plmlab.settings import Input
from plmlab.training.run import Run, with_parents
from plmlab.training.store.record import Record

SPLIT_NAME = re.compile(r"train(ing)?|dev|val(id(ation)?)?|test|data", re.IGNORECASE)


def stamp_of(profile: str, sources: Sequence[Run | Input]) -> str:
    runs = [source for source in sources if isinstance(source, Run)]
    models = [run.identity().model for run in runs]
    models += [source.label for source in sources if not isinstance(source, Run | Data)]
    parts = {
        "profile": [profile],
        "model": models,
        "data": describe_data(data_of(sources)),
        "seeds": describe_seeds([run for run in runs if run.trains] or runs),
    }
    return " · ".join(
        f"{name}: {', '.join(dict.fromkeys(values))}" for name, values in parts.items() if values
    )


def describe_seeds(runs: Sequence[Run]) -> list[str]:
    """Where set-ups differ in their seeds, how many have which, the commonest first."""
    by_setup: dict[object, set[int]] = {}
    for run in runs:
        by_setup.setdefault((type(run), run.identity()), set()).add(run.seed)
    counts = Counter(span_of(sorted(seeds)) for seeds in by_setup.values())
    if len(counts) < 2:
        return list(counts)
    return ["; ".join(f"{seeds} in {n} of {len(by_setup)} set-ups" for seeds, n in counts.most_common())]


def span_of(seeds: list[int]) -> str:
    if len(seeds) == 1 and seeds[0] > 1:  # "seeds: 10" would pass for a count
        return f"number {seeds[0]} alone"
    unbroken = len(seeds) > 3 and seeds[-1] - seeds[0] == len(seeds) - 1
    return f"{seeds[0]} to {seeds[-1]}" if unbroken else ", ".join(map(str, seeds))


def data_of(sources: Sequence[Run | Input]) -> list[Data]:
    runs = with_parents(source for source in sources if isinstance(source, Run))
    inputs = [*sources, *(source for run in runs for source in run.inputs())]
    return [source for source in inputs if isinstance(source, Data)]


def name_of(data: Data, split: str = "train") -> str:
    """What a reader calls a split's rows. A file such as `train.tsv` is known by its folder."""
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
        limits = [f"{split} ≤ {rows}" for split in ("train", "test") if (rows := getattr(data, split))]
        rows = ", ".join(filter(None, [data.caveat, *limits])) or "all rows"
        remark = "built-in sample, model-written" if data.sample else rows
        by_remark.setdefault(remark, {})[name_of(data)] = None
    return [f"{', '.join(labels)} ({remark})" for remark, labels in by_remark.items()]


def describe_hardware(hardware: dict[str, Any]) -> str:
    threads = f", threads: {hardware['threads']}" if hardware["device"] == "cpu" else ""
    return f"{hardware['processes']} × {hardware['name']} ({hardware['auto_precision']}{threads})"


def mixed_clocks(timed: Mapping[str, Iterable[Record]]) -> str:
    """A sentence to append to a caption, if the named rows were not all timed on one kind of machine."""
    by_machine: dict[str, dict[str, None]] = {}
    for name, records in timed.items():
        for record in records:
            by_machine.setdefault(describe_hardware(record.provenance["hardware"]), {})[name] = None
    if len(by_machine) < 2:
        return ""
    where = "; ".join(f"{', '.join(names)} on {machine}" for machine, names in by_machine.items())
    return f" Times from unlike machines do not compare: {where}."


def mixed_arithmetic(records: dict[Run, Record]) -> list[str]:
    """A remark if precision `auto` meant one thing for some runs and another for the rest."""
    counts = Counter(
        record.provenance["hardware"]["auto_precision"]
        for run, record in records.items()
        if (recipe := getattr(run, "recipe", None)) and recipe.precision == "auto"
    )
    if len(counts) < 2:
        return []
    shares = " and ".join(f"{count} in {name}" for name, count in sorted(counts.items()))
    return [f"The runs come from unlike machines, {shares}, so two compared runs may differ in rounding too."]
