"""`plmlab notebooks`: copy the notebooks and profiles out for editing."""

import json
from pathlib import Path
from typing import Any

import nbformat

from plmlab.errors import InputError
from plmlab.files import write_text
from plmlab.runner.notebooks import Notebook, notebook_folder, notebook_paths, profile_paths, resolve, select

Values = dict[str, dict[str, Any]]


def copy_notebooks(destination: Path, profile: str) -> None:
    """Write them to `destination/notebooks`, with `profile` as their defaults. Existing files are kept."""
    source, target = notebook_folder(), destination / "notebooks"
    if any(folder.is_file() for folder in (target, *target.parents)):
        raise InputError(f"{target} can't be a folder: a file is in the way.")
    notebooks = select(source, [])
    defaults = resolve(source, notebooks, profile, [])
    _refuse_mixing(target, list(defaults), profile)

    files = {}
    for notebook in notebooks:
        document = notebook.with_values(defaults[notebook.name] | {"reuse": profile == "cpu"})
        files[target / f"{notebook.name}.ipynb"] = nbformat.writes(document) + "\n"
    unchanged = all(notebook.parameters["profile"].default == profile for notebook in notebooks)
    for name, path in profile_paths(source).items():
        files[target / "profiles" / path.name] = (
            path.read_text(encoding="utf-8")
            if unchanged
            else _rebased(name, resolve(source, notebooks, name, []), profile, defaults)
        )

    for path, text in files.items():
        if path.exists():
            print(f"kept   {path}")
        else:
            write_text(path, text)
            print(f"wrote  {path}")


def _refuse_mixing(target: Path, names: list[str], profile: str) -> None:
    for path in notebook_paths(target):
        if path.stem in names and (held := Notebook.read(path).parameters["profile"].default) != profile:
            raise InputError(f"{path} holds the profile {held}. Copy {profile} to another folder.")


def _rebased(name: str, values: Values, base: str, defaults: Values) -> str:
    """A profile as its differences from the new defaults, so that it still means what it meant."""
    sections = {
        notebook: {
            key: value
            for key, value in resolved.items()
            if key != "profile" and value != defaults[notebook][key]
        }
        for notebook, resolved in values.items()
    }
    lines = [f"# {name}: what differs from the parameters cells, which hold the profile {base}."]
    for notebook, section in sections.items():
        if section:
            lines.append(f"{notebook}:")
            lines += [f"  {key}: {json.dumps(value, ensure_ascii=False)}" for key, value in section.items()]
    return "\n".join(lines) + "\n"
