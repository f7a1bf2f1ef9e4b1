"""Executing one run in this process, under its lock."""

import shutil
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from filelock import FileLock
from tqdm.auto import tqdm

from plmlab import events
from plmlab.files import replace_folder, write_text
from plmlab.options import Options
from plmlab.training import devices
from plmlab.training.key import code_digest, run_key
from plmlab.training.provenance import commit, provenance
from plmlab.training.record import Record, read_record, write_record
from plmlab.training.run import Run, Work
from plmlab.training.step import seed_torch
from plmlab.training.store import find_finished, folder_of


def execute(run: Run, options: Options) -> Record:
    """The run's record, training or resuming only if it isn't finished. Its parents are executed first."""
    parents = {parent: execute(parent, options).folder for parent in run.parents()}
    accelerator, folder = devices.accelerator(), folder_of(run, options)
    scratch = folder.with_name(f".partial-{folder.name}")
    commit()  # read now: the checkout may move on while the run trains
    with ExitStack() as stack:
        if accelerator.is_main_process:
            folder.parent.mkdir(parents=True, exist_ok=True)
            stack.enter_context(FileLock(folder.with_name(f".{folder.name}.lock")))
        done = devices.gather([find_finished(run, options) is not None])[0]
        if not done:
            if accelerator.is_main_process:
                prepare(scratch, options)
            accelerator.wait_for_everyone()
            with tracked(run, scratch, parents, options) as work:
                seed_torch(run.seed)
                result = run.execute(work)
            if accelerator.is_main_process:
                write_record(scratch / "finished", header(run, folder.name, seconds_spent(scratch)), result)
                replace_folder(scratch / "finished", folder)
                events.emit("finish", run=run.name)
        if accelerator.is_main_process:
            shutil.rmtree(scratch, ignore_errors=True)
    accelerator.wait_for_everyone()
    return read_record(folder)


def prepare(scratch: Path, options: Options) -> None:
    """Clear what a killed attempt left half written and, under --force, its checkpoints too."""
    shutil.rmtree(scratch / "finished", ignore_errors=True)
    for path in scratch.glob("*"):
        if path.name.startswith(".") or path.stat().st_mtime < (options.force_before or 0):
            path.unlink()
    scratch.mkdir(exist_ok=True)


def seconds_spent(scratch: Path) -> float:
    path = scratch / "seconds"
    return float(path.read_text()) if path.exists() else 0.0


@contextmanager
def tracked(run: Run, scratch: Path, parents: dict[Run, Path], options: Options) -> Iterator[Work]:
    """Work whose progress is shown, and whose time is added up over all attempts."""
    is_main = devices.accelerator().is_main_process
    started = time.monotonic() - seconds_spent(scratch)
    reported = 0.0
    bar = tqdm(desc=run.name, unit="step", leave=False, disable=bool(options.events) or not is_main)

    def progress(step: int, steps: int) -> None:
        nonlocal reported
        if is_main and (step == steps or time.monotonic() - reported > 1):
            reported, bar.total = time.monotonic(), steps
            bar.update(step - bar.n)
            events.emit("progress", run=run.name, step=step, steps=steps)
            write_text(scratch / "seconds", str(reported - started))

    if is_main:
        events.emit("start", run=run.name)
    with bar:
        yield Work(run.seed, scratch, progress, parents, is_main)
    if is_main:
        write_text(scratch / "seconds", str(time.monotonic() - started))


def header(run: Run, run_id: str, seconds: float) -> dict[str, object]:
    digests = {
        "key": run_key(run),
        "code": code_digest(type(run)),
        "inputs": {source.label: source.fingerprint() for source in run.inputs()},
    }
    return {
        "id": run_id,
        "study": run.study,
        "kind": type(run).__name__,
        "identity": run.identity()._asdict(),
        "settings": run.model_dump(mode="json"),
        "provenance": provenance(seconds) | digests,
    }
