"""Which of a notebook's runs are done, what the others need, and where finished ones are looked for."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from plmlab.options import CHECKOUT, Options, project_folder
from plmlab.settings import Input
from plmlab.training.run import Run
from plmlab.training.store import planning


class Plan(NamedTuple):
    rows: list[dict[str, str]]
    downloads: list[str]
    pending: list[Run]


def results_folders(profile: str, options: Options) -> list[Path]:
    """Where other results are read from, nearest first. The committed ones count only under `reuse`."""
    homes = [options.out, *([project_folder(), CHECKOUT] if options.reuse else [])]
    nearest = options.out / "results" / (options.place or profile)
    return list(dict.fromkeys([nearest, *(home / "results" / profile for home in homes)]))


def make_plan(runs: list[Run], needs: Sequence[Input], options: Options, records: list[Path]) -> Plan:
    done = planning.find_done(runs, options, records)
    found = "reused" if options.reuse else "cached"
    rows = [
        {"name": run.name, "state": found if run in done else "to run", "settings": summary(run)}
        for run in runs
    ]
    pending = [run for run in runs if run not in done]
    downloads = [*planning.downloads_for(pending), *(text for source in needs for text in source.downloads())]
    return Plan(rows, list(dict.fromkeys(downloads)), pending)


def summary(run: Run) -> str:
    recipe = getattr(run, "recipe", None)
    return recipe.summary() if recipe else "no training"
