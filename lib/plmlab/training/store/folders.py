"""The run store: `runs/<study>/<name>-<key>/`. A folder gets that name only once the run in it is whole."""

import shutil
from datetime import datetime
from pathlib import Path

from filelock import FileLock
from pydantic import ValidationError

from plmlab.files import replace_folder
from plmlab.options import Options
from plmlab.training.run import Run
from plmlab.training.store.key import run_key
from plmlab.training.store.record import ARRAYS, RECORD, Record, read_record


def folder_of(run: Run, options: Options, key: str | None = None) -> Path:
    """`key` saves working the run's key out again, which reads all of its data."""
    return options.out / "runs" / run.study / f"{run.name}-{(key or run_key(run))[:12]}"


def finished_at(record: Record) -> float:
    return datetime.fromisoformat(record.provenance["finished"]).timestamp()


def find_finished(run: Run, options: Options, key: str | None = None) -> Record | None:
    """The record with exactly this run's key."""
    folder = folder_of(run, options, key)
    record = read_record(folder) if (folder / RECORD).exists() else None
    return record if record and finished_at(record) >= (options.force_before or 0) else None


def with_same_settings(run: Run, roots: list[Path]) -> list[Record]:
    """Records of this run under any key, newest first. Needs neither data nor model."""

    def matches(record: Record) -> bool:
        try:  # through the class, so that a setting added since takes its default
            return record.kind == type(run).__name__ and type(run).model_validate(record.settings) == run
        except ValidationError:
            return False

    paths = [path for root in roots for path in sorted((root / run.study).glob(f"{run.name}-*/{RECORD}"))]
    return sorted(
        filter(matches, (read_record(path.parent) for path in paths)), key=lambda r: -finished_at(r)
    )


def publish(run: Run, record: Record, root: Path) -> None:
    """Copy the record, without weights or text, to `root`, in place of any older one of the same run."""
    target = root / record.study / record.id
    root.mkdir(parents=True, exist_ok=True)
    with FileLock(root / ".publish.lock"):  # two processes that waited for one run arrive here together
        if target.resolve() != record.folder.resolve():
            scratch = target.with_name(f".partial-{target.name}")
            scratch.mkdir(parents=True, exist_ok=True)
            for name in (ARRAYS, RECORD):
                shutil.copyfile(record.folder / name, scratch / name)
            replace_folder(scratch, target)
        for older in with_same_settings(run, [root]):
            if older.id != record.id:
                shutil.rmtree(older.folder)
