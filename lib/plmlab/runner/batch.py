"""Run the chosen notebooks one after another, and say what came of each."""

import os
import sys
import tempfile
import time
from collections import Counter
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import nbformat
from nbformat import NotebookNode

from plmlab.errors import InputError
from plmlab.files import write_text
from plmlab.options import Options
from plmlab.runner.executed import machine_paths, tidy
from plmlab.runner.kernel import Execution, Failure, Stopped
from plmlab.runner.messages import duration
from plmlab.runner.notebooks import Notebook, notebook_folder, resolve, select, tagged
from plmlab.runner.parameters import literal
from plmlab.runner.progress import Display, Tracker


def run_notebooks(
    profile: str, only: list[str], assignments: list[tuple[str, str]], data: Path | None, options: Options
) -> int:
    """Check everything, then run. Returns the exit status."""
    folder = notebook_folder()
    notebooks = select(folder, only)
    values = resolve(folder, notebooks, profile, assignments)
    _check_writable(options.out, options.dry_run)
    batch = Batch(profile, assignments, data, options)
    failures = {}
    try:
        for number, notebook in enumerate(notebooks, 1):
            title = f"[{number}/{len(notebooks)}] {notebook.name}"
            if failure := batch.run(notebook, values[notebook.name], title):
                failures[notebook.name] = failure
    except Stopped:
        advice = "Finished runs are kept, and the same command resumes the others."
        if options.force_before:
            advice = "Runs that were not remade keep their earlier records. --force starts all afresh again."
        print(f"Stopped. {advice}", file=sys.stderr)
        return 1
    if not options.dry_run:
        batch.say_where()
    if failures and len(notebooks) > 1:
        print(f"{len(failures)} of {len(notebooks)} notebooks failed: {', '.join(failures)}")
    if not failures:
        return 0
    return 2 if all(failure.bad_input for failure in failures.values()) else 1


@dataclass
class Batch:
    profile: str
    assignments: list[tuple[str, str]]
    data: Path | None
    options: Options
    noted: set[str] = field(default_factory=set)
    began: int = field(default_factory=lambda: int(time.time()))

    @property
    def results(self) -> Path:
        return self.options.out / "results" / self.profile

    def run(self, notebook: Notebook, values: dict[str, Any], title: str) -> Failure | None:
        started = time.monotonic()
        document = notebook.with_values(values)
        if self.options.dry_run:
            plans = tagged(document, "runs")
            if not plans:
                print(_describe_plan(notebook.name, values, [], []), flush=True)
                return None
            del document.cells[plans[-1] + 1 :]
        document, tracker, failure = self._execute(document, title)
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
        places = {
            "Tables": self.results,
            "Figures": self.options.out / "figures" / self.profile,
            "Notebooks": self.results / "notebooks",
            "Report": self.results / "README.md",
            "Site": self.results / "site" / "index.html",
        }
        print()
        for label, path in places.items():
            # A report from an earlier command does not show what this one made.
            if path.is_dir() or (path.exists() and path.stat().st_mtime >= self.began):
                print(f"{label + ':':<11}{_short(path)}")

    def _execute(self, document: NotebookNode, title: str) -> tuple[NotebookNode, Tracker, Failure | None]:
        # Slurm's nodes share the output folder with us, but not the temporary one.
        shared = self.options.out if self.options.slurm is not None and not self.options.dry_run else None
        with (
            tempfile.TemporaryDirectory(prefix="plmlab-") as scratch,
            tempfile.TemporaryDirectory(prefix=".events-", dir=shared or scratch) as mailbox,
        ):
            events = Path(mailbox) / "events.jsonl"
            events.touch()
            tracker = Tracker(events)
            execution = Execution(document, self._environment(events, Path(scratch)), Path(scratch))
            with Display(title, len(document.cells), tracker, self.noted) as display:
                failure = execution.run(lambda: display.update(execution.cell))
        return execution.document, tracker, failure

    def _environment(self, events: Path, scratch: Path) -> dict[str, str]:
        environment = {
            **os.environ,
            **self.options.replace(events=events).environment(),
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
        own = [f"{key}={text}" for key, text in self.assignments if key.partition(".")[0] in values]
        document.metadata["plmlab"] = {"set": own}  # for the report, which gives the command that remakes it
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
