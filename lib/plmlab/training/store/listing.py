"""What the run store holds, finding a run in it by name, and removing one."""

import json
import re
import shutil
from collections.abc import Iterable, Sequence
from contextlib import ExitStack, suppress
from fnmatch import fnmatchcase
from pathlib import Path

from filelock import FileLock, Timeout

from plmlab.errors import InputError
from plmlab.training.store.record import RECORD

PARTIAL = ".partial-"
"""Before the id, in the name of an unfinished run's folder. That holds these two beside its checkpoints:"""
CURVE, PARENTS = "curve.json", "parents.json"
LISTED = 20


def finished_in(store: Path) -> list[Path]:
    return sorted(path.parent for path in store.glob(f"*/[!.]*/{RECORD}"))


def unfinished_in(store: Path) -> list[Path]:
    return sorted(store.glob(f"*/{PARTIAL}*/"))


def published_in(*homes: Path) -> list[Path]:
    """The records that lie with results, which lack weights and texts."""
    return [
        folder
        for home in homes
        for records in sorted(home.glob("results/*/records"))
        for folder in finished_in(records)
    ]


def id_of(folder: Path) -> str:
    return folder.name.removeprefix(PARTIAL)


def named(name: str, folders: Sequence[Path]) -> list[Path]:
    """The run with this id or folder; else those whose ids contain `name`, in which `*` is any text."""
    if ((given := Path(name).expanduser()) / RECORD).is_file():
        return [given]
    pattern = re.sub(r"(seed\d+)\*+$", r"\1-*", f"*{name.casefold()}*")  # seed1 is not seed10
    exact = [folder for folder in folders if id_of(folder) == name]
    return exact or [folder for folder in folders if name and fnmatchcase(id_of(folder).casefold(), pattern)]


def one_named(name: str, folders: Sequence[Path], out: Path) -> Path:
    """Of several copies of the run, the first."""
    ids = dict.fromkeys(map(id_of, found := named(name, folders)))
    if not ids:
        raise InputError(f"No run {name!r} in {out} (`--out` names another folder). See `plmlab runs list`.")
    if len(ids) > 1:
        raise InputError(f"{name!r} is part of {len(ids)} runs' ids. Choose one: {listed(ids)}.")
    return found[0]


def listed(names: Iterable[str]) -> str:
    names = list(names)
    return ", ".join(names[:LISTED]) + (f" and {len(names) - LISTED} more" if len(names) > LISTED else "")


def lock_of(folder: Path) -> FileLock:
    """Whoever trains the run holds it."""
    return FileLock(folder.with_name(f".{id_of(folder)}.lock"))


def is_running(folder: Path) -> bool:
    try:
        with lock_of(folder).acquire(blocking=False):
            return False
    except Timeout:
        return True


def curve_so_far(unfinished: Path) -> list[dict[str, float]]:
    with suppress(FileNotFoundError):  # it may finish at any moment
        return json.loads((unfinished / CURVE).read_bytes())
    return []


def remove(names: Sequence[str], store: Path) -> list[str]:
    """Delete the runs with these ids or keys, and return their ids. If one can't be deleted, none is."""
    folders = [*finished_in(store), *unfinished_in(store)]
    doomed = list(dict.fromkeys(folder for name in names for folder in named_in_full(name, folders, store)))
    ids = list(dict.fromkeys(map(id_of, doomed)))
    with ExitStack() as locks:
        for run_id, folder in {id_of(folder): folder for folder in doomed}.items():
            try:
                locks.enter_context(lock_of(folder).acquire(blocking=False))
            except Timeout:
                raise InputError(f"{run_id} is in progress, so nothing was removed.") from None
        for child in set(unfinished_in(store)) - set(doomed):
            with suppress(FileNotFoundError):
                needed = set(json.loads((child / PARENTS).read_bytes())).intersection(ids)
                if needed and is_running(child):
                    raise InputError(
                        f"{id_of(child)} is in progress and builds on {min(needed)}, so nothing was removed."
                    )
        for folder in doomed:
            if folder.is_symlink():
                folder.unlink()
            elif folder.exists():  # renamed first, so that half a run never passes for a whole one
                shutil.rmtree(old := folder.with_name(f".old-{folder.name}"), ignore_errors=True)
                shutil.rmtree(folder.rename(old))
    return ids


def named_in_full(name: str, folders: Sequence[Path], store: Path) -> list[Path]:
    """No part of an id will do: it may name more runs than were meant."""
    found = [folder for folder in folders if name in (id_of(folder), folder.name.rpartition("-")[2])]
    if not found:
        similar = listed(map(id_of, named(name, folders)))
        raise InputError(
            f"No run in {store} has the id or key {name!r}, so nothing was removed."
            + (f" Give it in full: {similar}." if similar else "")
        )
    if len({(folder.parent, id_of(folder)) for folder in found}) > 1:
        raise InputError(f"Several runs go by {name!r}, so nothing was removed: {listed(map(str, found))}.")
    return found
