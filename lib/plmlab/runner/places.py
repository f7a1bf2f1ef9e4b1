"""Which folder of `results/` and `figures/` a run writes to, so that it replaces no other settings' results.

A place is named after the profile, then whatever differs from it: `cpu`, `cpu-dataset=qa.csv`, `quick-2`.
"""

import hashlib
import json
import os
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from itertools import chain, count
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from plmlab.errors import InputError

NO_SETTINGS = ("profile", "reuse")
LONGEST_NAME = 80
COPY_DELAY = 60  # seconds; the runner saves the executed copy as soon as a notebook has ended


@dataclass(frozen=True)
class Setup:
    """What one notebook is about to run with."""

    parameters: dict[str, Any] | None
    """As `storable` gives them. None if they aren't known."""
    profile: dict[str, Any]
    """The profile's own, likewise."""
    assignments: Sequence[str] = ()
    """As typed after `--set`."""
    records: Sequence[str] | None = None
    """The ids of its runs, where a reader may have chosen others than the parameters do."""

    @property
    def changes(self) -> dict[str, Any]:
        return {name: value for name, value in (self.parameters or {}).items() if value != self.profile[name]}


def storable(values: Mapping[str, Any], out: Path) -> dict[str, Any]:
    """Parameters as JSON. A file's path becomes its name and a digest, which tells namesakes apart."""

    def stored(value: Any) -> Any:
        if isinstance(value, dict):
            return {stored(str(key)): stored(item) for key, item in value.items()}
        if isinstance(value, list | tuple):
            return [stored(item) for item in value]
        if isinstance(value, str | Path) and (os.path.isabs(value) or os.path.isfile(value)):
            where = os.path.relpath(Path(value).resolve(), out.resolve())
            return f"{Path(value).name}#{hashlib.sha256(os.fsencode(where)).hexdigest()[:8]}"
        return value if isinstance(value, str | int | float | None) else repr(value)

    return {name: stored(value) for name, value in values.items() if name not in NO_SETTINGS}


def names_a_file(setup: Setup) -> bool:
    return bool(re.search(r'#[0-9a-f]{8}"', json.dumps(setup.parameters)))


def name_for(profile: str, setups: Iterable[Setup]) -> str:
    """The profile, then each change to it. Of a dict, only the changed entries."""

    def words(name: str, value: Any, before: Any) -> Iterator[str]:
        if isinstance(value, dict) and isinstance(before, dict) and value.keys() >= before.keys():
            for key in value:
                if key not in before or value[key] != before[key]:
                    yield from words(f"{name}.{key}", value[key], before.get(key, {}))
        else:
            text = json.dumps(value, ensure_ascii=False).replace('": ', "=")
            yield re.sub(r'#[0-9a-f]{8}|["\[\]{} ]', "", f"{name}={text}")

    changes = dict.fromkeys(  # in the order of the cells, which begin with the data
        word
        for setup in setups
        for name, value in setup.changes.items()
        for word in words(name, value, setup.profile[name])
    )
    name = re.sub(r"[^\w.,=+-]", "_", "-".join([profile, *changes]))
    return name[:LONGEST_NAME].rstrip(".")


def numbered(name: str) -> Iterator[str]:
    return chain([name], (f"{name}-{number}" for number in count(2)))


def has_room(results: Path, notebook: str, setup: Setup) -> bool:
    """Whether `results` holds nothing of this notebook, or only what the same setup made."""
    contents_file = results / "contents" / f"{notebook}.json"
    copy_file = results / "notebooks" / f"{notebook}.ipynb"
    if not contents_file.exists() and not copy_file.exists():
        return True
    contents = _read(contents_file)
    if setup.records is not None and set(contents.get("records", ())) != set(setup.records):
        return False
    if "parameters" in contents:
        return _agree(contents["parameters"], setup)
    noted = _read(copy_file).get("metadata", {}).get("plmlab", {})
    if noted and contents and contents_file.stat().st_mtime > copy_file.stat().st_mtime + COPY_DELAY:
        return False  # version 0.1 ran in JupyterLab, and left an older copy standing
    if "parameters" in noted:  # a notebook without a Lab
        return _agree(noted["parameters"], setup)
    if noted.get("set") == []:  # version 0.1 noted only the assignments
        return _agree({}, setup)
    return noted.get("set") == list(setup.assignments)


def _agree(stored: dict[str, Any] | None, setup: Setup) -> bool:
    """A parameter that has been added since counts as having had the profile's value."""
    if stored is None or setup.parameters is None:
        return False
    return all(value == stored.get(name, setup.profile[name]) for name, value in setup.parameters.items())


def _read(path: Path) -> dict[str, Any]:
    try:
        return json.loads(path.read_bytes())
    except (FileNotFoundError, ValueError):
        return {}


@contextmanager
def first_with_room(
    out: Path, names: Iterable[str], setups: Mapping[str, Setup], *, replace: bool = False, hold: bool = True
) -> Iterator[str]:
    """The first of the places `names` that has room for each notebook's setup, or is to be replaced.

    With `hold`, no other process gets it for these notebooks during the block.
    """
    for name in names:
        with ExitStack() as locks:
            try:
                for notebook in setups if hold else ():
                    path = out / "results" / ".locks" / f"{name}.{notebook}.lock"
                    locks.enter_context(FileLock(path, blocking=False))
            except Timeout:
                cause = "is being written by another command."
                continue
            if replace or all(has_room(out / "results" / name, *pair) for pair in setups.items()):
                yield name
                return
            cause = "holds results of other settings. --replace overwrites them."
    raise InputError(f"results/{name} {cause}")
