"""Run the chosen notebooks one after another, and say what came of each."""

import os
import re
import shlex
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field
from itertools import chain
from pathlib import Path
from typing import Any

import nbformat
from nbformat import NotebookNode

from plmlab.errors import InputError
from plmlab.files import write_text
from plmlab.options import CHECKOUT, COMMITTED_PROFILES, Options, is_project, project_folder
from plmlab.runner import places
from plmlab.runner.executed import machine_paths, tidy
from plmlab.runner.kernel import Execution, Failure, Stopped
from plmlab.runner.messages import duration
from plmlab.runner.notebooks import Notebook, notebook_folder, resolve, select, tagged
from plmlab.runner.parameters import literal
from plmlab.runner.progress import Display, Tracker


def run_notebooks(
    profile: str,
    only: list[str],
    assignments: list[tuple[str, str]],
    data: Path | None,
    options: Options,
    *,
    out_given: bool = False,
    replace: bool = False,
) -> int:
    """Check everything, then run. Returns the exit status."""
    folder = notebook_folder()
    notebooks = select(folder, only)
    values, defaults = (resolve(folder, notebooks, profile, changes) for changes in (assignments, []))
    setups = {
        name: places.Setup(
            places.storable(values[name], options.out),
            places.storable(defaults[name], options.out),
            [f"{key}={text}" for key, text in assignments if key.partition(".")[0] in values[name]],
        )
        for name in values
    }
    names = candidates(profile, list(setups.values()), options, out_given=out_given, replace=replace)
    _check_writable(options.out, options.dry_run)
    with places.first_with_room(
        options.out, names, setups, replace=replace, hold=not options.dry_run
    ) as place:
        if place != profile and not options.place:
            _say_why(place, profile, changed=any(setup.changes for setup in setups.values()))
        return Batch(profile, setups, data, options.replace(place=place)).run_all(notebooks, values)


def candidates(
    profile: str, setups: list[places.Setup], options: Options, *, out_given: bool, replace: bool
) -> Iterable[str]:
    """The places that this command may write to, best first."""
    changed = any(setup.changes for setup in setups)
    name = places.name_for(profile, setups)
    if profile in COMMITTED_PROFILES and is_project(options.out):
        # A file that the profile itself names is the user's too, and has no place in our repository.
        private = options.out == CHECKOUT and any(map(places.names_a_file, setups))
        admitted = not changed and not private
        name = f"{profile}-files" if private and not changed else name
    else:
        admitted = out_given or not changed
    if options.place == profile and not admitted:
        raise InputError(f"results/{profile} is for the profile's own settings and data. Leave out --place.")
    if options.place is not None:
        if not re.fullmatch(rf"{re.escape(profile)}(-[^/\\]+)?", options.place):
            raise InputError(
                f"--place takes a folder's name that starts with its --profile, here {profile}-."
            )
        return [options.place]
    names = chain([profile] if admitted and changed else [], places.numbered(name))
    return [next(names)] if replace else names


def _say_why(place: str, profile: str, *, changed: bool) -> None:
    why = f"These are not the settings of results/{profile}" if changed else f"results/{profile} is taken"
    hint = "" if changed else " (--replace overwrites what other settings made there)"
    print(f"{why}{hint}, so the results go to results/{place}.", file=sys.stderr)


@dataclass
class Batch:
    profile: str
    setups: dict[str, places.Setup]
    data: Path | None
    options: Options
    noted: set[str] = field(default_factory=set)
    began: int = field(default_factory=lambda: int(time.time()))

    @property
    def results(self) -> Path:
        return self.options.out / "results" / str(self.options.place)

    def run_all(self, notebooks: list[Notebook], values: dict[str, dict[str, Any]]) -> int:
        failures = {}
        try:
            for number, notebook in enumerate(notebooks, 1):
                title = f"[{number}/{len(notebooks)}] {notebook.name}"
                if failure := self.run(notebook, values[notebook.name], title):
                    failures[notebook.name] = failure
        except Stopped:
            print("Stopped. Finished runs are kept, and the same command resumes.", file=sys.stderr)
            return 1
        if not self.options.dry_run and len(failures) < len(notebooks):
            self.say_where()
        if failures and len(notebooks) > 1:
            print(f"{len(failures)} of {len(notebooks)} notebooks failed: {', '.join(failures)}")
        if not failures:
            return 0
        return 2 if all(failure.bad_input for failure in failures.values()) else 1

    def run(self, notebook: Notebook, values: dict[str, Any], title: str) -> Failure | None:
        started = time.monotonic()
        if "reuse" in values and self.options.reuse:
            values = values | {"reuse": True}
        document = notebook.with_values(values)
        if self.options.dry_run:
            plans = tagged(document, "runs")
            if not plans:
                print(_describe_plan(notebook.name, values, [], []), flush=True)
                return None
            del document.cells[plans[-1] + 1 :]
        options = self.options.replace(parameters=self.setups[notebook.name].parameters)
        document, tracker, failure = self._execute(document, title, options)
        if failure:
            print(f"{notebook.name}, cell {failure.cell}: {failure.cause}", file=sys.stderr)
        if not self.options.dry_run:
            copy = self._keep(notebook.name, document, values, failed=failure is not None)
            outcome = f"failed: see {_short(copy)}" if failure else _describe_work(tracker, started)
            print(f"{notebook.name}: {outcome}", flush=True)
        elif not failure:
            print(_describe_plan(notebook.name, values, tracker.runs, tracker.downloads), flush=True)
        return failure

    def say_where(self) -> None:
        paths = {
            "Tables": self.results,
            "Figures": self.options.out / "figures" / self.results.name,
            "Notebooks": self.results / "notebooks",
            "Report": self.results / "README.md",
            "Site": self.results / "site" / "index.html",
        }
        print()
        for label, path in paths.items():
            # A report from an earlier command does not show what this one made.
            if path.is_dir() or (path.exists() and path.stat().st_mtime >= self.began):
                print(f"{label + ':':<11}{_short(path)}")
            elif label == "Report" and self.results.name != self.profile:
                flags = ["--profile", self.profile, "--only", "report", "--place", self.results.name]
                flags += [] if self.options.out == project_folder() else ["--out", str(self.options.out)]
                print(f"{'Report:':<11}make it with `plmlab run {shlex.join(flags)}`")

    def _execute(
        self, document: NotebookNode, title: str, options: Options
    ) -> tuple[NotebookNode, Tracker, Failure | None]:
        # Slurm's nodes share the output folder with us, but not the temporary one.
        shared = self.options.out if self.options.slurm is not None and not self.options.dry_run else None
        with (
            tempfile.TemporaryDirectory(prefix="plmlab-") as scratch,
            tempfile.TemporaryDirectory(prefix=".events-", dir=shared or scratch) as mailbox,
        ):
            events = Path(mailbox) / "events.jsonl"
            events.touch()
            tracker = Tracker(events)
            execution = Execution(
                document, self._environment(options.replace(events=events), Path(scratch)), Path(scratch)
            )
            with Display(title, len(document.cells), tracker, self.noted) as display:
                failure = execution.run(lambda: display.update(execution.cell))
        return execution.document, tracker, failure

    def _environment(self, options: Options, scratch: Path) -> dict[str, str]:
        environment = {
            **os.environ,
            **options.environment(),
            "IPYTHONDIR": str(scratch),  # none of the user's start-up files
            "HF_HUB_DISABLE_PROGRESS_BARS": "1",
        }
        environment.pop("MPLBACKEND", None)  # any other backend leaves the figures out of the notebook
        if self.data:
            environment["PLMLAB_DATA"] = str(self.data)
        if self.profile == "smoke":
            environment["HF_HUB_OFFLINE"] = "1"
        return environment

    def _keep(self, name: str, document: NotebookNode, values: dict[str, Any], *, failed: bool) -> Path:
        """Save the executed copy. A failed one does not replace the last good one."""
        good, bad = (self.results / "notebooks" / f"{name}{end}" for end in (".ipynb", ".failed.ipynb"))
        setup = self.setups[name]
        assignments = list(setup.assignments) if setup.changes else []  # for the report's command
        document.metadata["plmlab"] = {"set": assignments, "parameters": setup.parameters}
        tidy(document, self.profile, machine_paths(self.options.out, self.data, values))
        bad.unlink(missing_ok=True)
        write_text(bad if failed else good, nbformat.writes(document) + "\n")
        return bad if failed else good


def _check_writable(out: Path, dry_run: bool) -> None:
    nearest = next(folder for folder in (out, *out.parents) if folder.exists())
    if not nearest.is_dir():
        raise InputError(f"--out: {nearest} is not a folder.")
    if not dry_run:
        try:
            out.mkdir(parents=True, exist_ok=True)
            tempfile.TemporaryFile(dir=out).close()
        except OSError as error:
            raise InputError(f"--out: can't write to {out}: {error.strerror}.") from None


def _describe_plan(
    name: str, values: dict[str, Any], runs: list[dict[str, str]], downloads: list[str]
) -> str:
    lines = [name, "  Parameters", *(f"    {key} = {literal(value)}" for key, value in values.items())]
    states = ", ".join(f"{count} {state}" for state, count in Counter(run["state"] for run in runs).items())
    lines.append(f"  Runs: {states or 'none'}")
    for settings in dict.fromkeys(run["settings"] for run in runs):
        lines.append(f"    {settings}")
        lines += [f"      {run['state']:<6}  {run['name']}" for run in runs if run["settings"] == settings]
    lines.append("  Downloads" if downloads else "  Downloads: none")
    lines += [f"    {download}" for download in downloads]
    return "\n".join(lines) + "\n"


def _describe_work(tracker: Tracker, started: float) -> str:
    outcome = f"done in {duration(time.monotonic() - started)}"
    kept = Counter(run["state"] for run in tracker.runs if run["state"] != "to run")
    if tracker.runs or tracker.finished:
        counts = [f"{tracker.finished} made", *(f"{count} {state}" for state, count in kept.items())]
        outcome += f" (runs: {', '.join(counts)})"
    return outcome


def _short(path: Path) -> Path:
    return path.relative_to(Path.cwd()) if path.is_relative_to(Path.cwd()) else path
