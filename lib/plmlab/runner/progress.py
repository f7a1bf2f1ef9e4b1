"""Follow a notebook's events, and show how far it is."""

import json
import time
from contextlib import suppress
from pathlib import Path
from typing import Any, Self

from rich.console import Console
from rich.progress import BarColumn, Progress, TextColumn
from rich.table import Column

from plmlab.runner.messages import duration

PLAIN_LINE_SECONDS = 30


class Tracker:
    """What the events in one file add up to."""

    def __init__(self, path: Path) -> None:
        self.runs: list[dict[str, str]] = []
        self.downloads: list[str] = []
        self.notes: list[str] = []
        self.latest = ""
        self._shares: dict[str, float] = {}  # how much of each run that has to be made is done
        self._first_step: tuple[float, float] | None = None  # when it was seen, and the work done by then
        self._path = path
        self._offset = 0

    def read(self, now: float) -> None:
        """Take in the whole lines that were added since the last call."""
        with self._path.open("rb") as events:
            events.seek(self._offset)
            lines, newline, _ = events.read().rpartition(b"\n")
        self._offset += len(lines) + len(newline)
        for line in lines.splitlines():
            with suppress(json.JSONDecodeError):  # appends from several nodes can collide
                self._take(json.loads(line), now)

    def _take(self, event: dict[str, Any], now: float) -> None:
        match event:
            case {"kind": "plan", "runs": runs, "downloads": downloads}:
                self.runs += [run for run in runs if run not in self.runs]
                self.downloads += [download for download in downloads if download not in self.downloads]
                self._shares = {run["name"]: 0.0 for run in runs if run["state"] == "to run"} | self._shares
            case {"kind": "start", "run": run}:
                self._shares[run], self.latest = 0.0, run
            case {"kind": "progress", "run": run, "step": step, "steps": steps}:
                self._shares[run] = min(step / max(steps, 1), 0.99)  # scoring follows the last step
                self.latest = f"{run}, step {step}/{steps}"
                self._first_step = self._first_step or (now, self._done)
            case {"kind": "finish", "run": run}:
                self._shares[run], self.latest = 1.0, ""
            case {"kind": "note", "text": text}:
                self.notes.append(text)

    @property
    def _done(self) -> float:
        return sum(self._shares.values())

    @property
    def finished(self) -> int:
        return sum(share == 1 for share in self._shares.values())

    @property
    def share(self) -> float | None:
        """How much of the training is done, while there is some to do."""
        return self._done / len(self._shares) if self._done < len(self._shares) else None

    def seconds_left(self, now: float) -> float | None:
        """At the pace so far, taking the runs to be equally long. Resumed steps don't count as pace."""
        if self._first_step is None or self._done <= self._first_step[1]:
            return None
        since, done_then = self._first_step
        return (len(self._shares) - self._done) * (now - since) / (self._done - done_then)

    def status(self, now: float) -> str:
        parts = [f"{self.finished}/{len(self._shares)} runs done"]
        if (left := self.seconds_left(now)) is not None:
            parts.append(f"about {duration(left)} left")
        return ", ".join([*parts, self.latest]).removesuffix(", ")


class Display:
    """On standard error: a live bar on a terminal, else a plain line now and then."""

    def __init__(self, title: str, cells: int, tracker: Tracker, noted: set[str]) -> None:
        self._title, self._cells, self._tracker, self._noted = title, cells, tracker, noted
        self._console = Console(stderr=True, markup=False, highlight=False, emoji=False)
        self._bar = Progress(
            TextColumn(title, markup=False),
            BarColumn(16),
            TextColumn("{task.description}", markup=False, table_column=Column(no_wrap=True, ratio=1)),
            console=self._console,
            transient=True,
            expand=True,
        )
        self._task = self._bar.add_task("starting", total=1)
        self._last_line = time.monotonic()

    def __enter__(self) -> Self:
        if self._console.is_interactive:
            self._bar.start()
        else:
            self._say(self._title)
        return self

    def __exit__(self, *_: object) -> None:
        if self._console.is_interactive:
            self._bar.stop()

    def update(self, cell: int) -> None:
        now, tracker = time.monotonic(), self._tracker
        tracker.read(now)
        for note in tracker.notes:
            if note not in self._noted:
                self._noted.add(note)
                self._say(f"Note: {note}")
        if tracker.share is not None and (tracker.latest or tracker.finished):
            share, status = tracker.share, tracker.status(now)
        else:
            share, status = cell / self._cells, f"cell {cell}/{self._cells}"
        self._bar.update(self._task, completed=share, description=status)
        if not self._console.is_interactive and now - self._last_line >= PLAIN_LINE_SECONDS:
            self._last_line = now
            self._say(f"{self._title}: {status}")

    def _say(self, line: str) -> None:
        self._console.print(line, soft_wrap=True)
