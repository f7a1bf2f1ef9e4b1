"""Find the notebooks, and work out the settings that each will run with."""

import json
import re
import typing
from collections.abc import Iterator
from contextlib import contextmanager
from copy import deepcopy
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from pkgutil import resolve_name
from typing import TYPE_CHECKING, Any

from pydantic import create_model

from plmlab.errors import InputError, check_known, unknown
from plmlab.notebook.config import Config, read_profile, serves

if TYPE_CHECKING:
    from nbformat import NotebookNode

PLAIN = (bool, int, float, str, list, dict, type(None))


@contextmanager
def blaming(place: str) -> Iterator[None]:
    """Say where the bad input in this block came from."""
    try:
        yield
    except ValueError as error:
        raise InputError(f"{place}: {error}") from None


def tagged(document: dict[str, Any], tag: str) -> list[int]:
    return [index for index, cell in enumerate(document["cells"]) if tag in cell["metadata"].get("tags", [])]


def _parse(text: str) -> dict[str, Any]:
    """Read a notebook without nbformat, whose import takes two seconds that a refusal should not wait."""
    document = json.loads(text)
    if not isinstance(document, dict) or not {"cells", "metadata"} <= document.keys():
        raise InputError("It is not a notebook of format 4.")
    return document


def _text_of(document: dict[str, Any], kind: str) -> str:
    return "\n".join("".join(cell["source"]) for cell in document["cells"] if cell["cell_type"] == kind)


@dataclass(frozen=True)
class Notebook:
    name: str
    text: str
    """The file as it was when it was checked. An edit that is saved later does not slip into a run."""
    variables: dict[str, Any]
    """What its parameters cell assigns."""
    declared: type[Config] | None
    """The config class that its metadata names, as in `"plmlab": {"config": "module:Class"}`."""

    @classmethod
    def read(cls, path: Path) -> "Notebook":
        with blaming(path.name):
            text = path.read_text(encoding="utf-8")
            document = _parse(text)
            variables = _run_parameters_cell(document)
            code = _text_of(document, "code")
            if re.search(r"\bLab\(", code) and ".finish(" not in code:
                raise InputError("It must end with `lab.finish()`, which stores its results.")
            return cls(path.stem, text, variables, _declared_config(document))

    @cached_property
    def document(self) -> "NotebookNode":
        import nbformat

        return nbformat.reads(self.text, as_version=4)

    @cached_property
    def config_class(self) -> type[Config]:
        """A notebook that declares no class has the variables of its parameters cell as its settings."""
        if self.declared:
            return self.declared
        types = self.variables.get("__annotations__", {})
        fields: dict[str, Any] = {
            name: (types.get(name, Any if value is None else type(value)), value)
            for name, value in self.variables.items()
            if isinstance(value, PLAIN) and not name.startswith("_") and name not in ("profile", "reuse")
        }
        made = create_model("Parameters", __base__=Config, **fields)
        made.notebook = self.name
        return made

    @property
    def setting_names(self) -> set[str]:
        return set(self.config_class.setting_names())

    def configure(self, profile: str, assignments: list[tuple[str, str]]) -> Config:
        """Return the config that the notebook will make for itself, or refuse what doesn't fit."""
        with blaming(self.name):
            variables = self.variables if self.declared else {}
            return self.config_class.load(profile, variables, settings=self._settings(assignments))

    def parameters(self, config: Config, assignments: list[tuple[str, str]], reuse: bool) -> dict[str, Any]:
        """Return what papermill is to inject."""
        values = {"settings": self._settings(assignments)} if self.declared else config.as_dict()
        return {"profile": config.profile, "reuse": reuse, **values}

    def without_outputs(self) -> "NotebookNode":
        document = deepcopy(self.document)
        for cell in document.cells:
            if cell.cell_type == "code":
                cell.outputs, cell.execution_count = [], None
        return document

    def _settings(self, assignments: list[tuple[str, str]]) -> dict[str, Any]:
        settings = dict(self.variables.get("settings") or {}) if self.declared else {}
        for key, text in assignments:
            if key.partition(".")[0] in self.setting_names:
                settings.pop(key, None)  # they apply in order, so a repeated key goes last
                settings[key] = text
        return settings


def _run_parameters_cell(document: dict[str, Any]) -> dict[str, Any]:
    cells = tagged(document, "parameters")
    if len(cells) != 1:
        raise InputError(f"It needs exactly one cell tagged `parameters`, and has {len(cells)}.")
    variables = {name: getattr(typing, name) for name in ("Any", "Literal")}
    source = "".join(document["cells"][cells[0]]["source"])
    try:
        exec(source, variables)  # the notebook's own code, which is about to run anyway
    except Exception as error:
        raise InputError(f"Its parameters cell must run by itself. {type(error).__name__}: {error}") from None
    return variables


def _declared_config(document: dict[str, Any]) -> type[Config] | None:
    name = document["metadata"].get("plmlab", {}).get("config")
    try:
        return resolve_name(name) if name else None
    except (ImportError, AttributeError) as error:
        raise InputError(f"Its metadata names the config {name}, which can't be imported: {error}") from None


def notebook_paths(folder: Path) -> list[Path]:
    """List the numbered notebooks in order. Others, such as `Untitled.ipynb`, are the user's scratch."""
    return sorted(folder.glob("[0-9]*.ipynb"))


def titles(folder: Path) -> dict[str, str]:
    """Return the first heading of each notebook that plans runs, and so leaves results."""
    found = {}
    for path in notebook_paths(folder):
        with blaming(path.name):
            document = _parse(path.read_text(encoding="utf-8"))
        if tagged(document, "runs"):
            heading = re.search(r"^# +(.+)", _text_of(document, "markdown"), re.MULTILINE)
            found[path.stem] = heading[1] if heading else path.stem
    return found


def profile_paths(folder: Path) -> dict[str, Path]:
    return {path.stem: path for path in sorted((folder / "profiles").glob("*.yaml"))}


def select(folder: Path, only: list[str]) -> list[Notebook]:
    """Read the notebooks that `only` names by number or by part of the name, or all if it is empty."""
    paths = notebook_paths(folder)
    if not paths:
        raise InputError(f"{folder} holds no numbered notebook.")
    chosen = set()
    for word in (word.strip() for words in only for word in words.split(",")):
        matches = [path for path in paths if _names(word, path.stem)]
        if not matches:
            raise unknown("notebook", word, [path.stem for path in paths])
        # A whole word wins, so that "training" doesn't select a notebook on pretraining too.
        chosen.update([path for path in matches if word.lower() in path.stem.split("_")] or matches)
    return [Notebook.read(path) for path in paths if path in chosen or not only]


def _names(word: str, stem: str) -> bool:
    if word.isdecimal():
        return stem.partition("_")[0].lstrip("0") == word.lstrip("0")
    if word.endswith(".ipynb"):
        return Path(word).stem == stem
    part = Path(word).name.lower().replace("_", "").replace("-", "")
    return bool(part) and part in stem.lower().replace("_", "").replace("-", "")


def beside_the_data(notebooks: list[Notebook], only: list[str], keys: set[str]) -> list[Notebook]:
    """List the chosen notebooks that a command with `--set dataset=` is not for.

    They lack one of the `keys`, another of their number takes them all, and `only` doesn't single them out.
    """
    words = [word.strip() for words in only for word in words.split(",")]
    left_out = []
    for notebook in notebooks:
        number = notebook.name.partition("_")[0]
        siblings = [other for other in notebooks if _names(number, other.name)]
        given = keys & {name for sibling in siblings for name in sibling.setting_names}
        takers = [sibling for sibling in siblings if given <= sibling.setting_names]
        selections = [[sibling for sibling in siblings if _names(word, sibling.name)] for word in words]
        singled_out = [notebook] in selections
        # A side notebook is named after its main one, which runs with it if it can read the data.
        takes_data = "dataset" in notebook.setting_names
        is_needed = takes_data and any(serves(notebook.name, taker.name) for taker in takers)
        if "dataset" in given and takers and not is_needed and not singled_out:
            left_out.append(notebook)
    return left_out


def check_profile(folder: Path, profile: str) -> None:
    """Check every section's name, keys and values, whichever notebooks are about to run."""
    paths = notebook_paths(folder)
    for section, values in read_profile(profile).items():
        number = section.partition("_")[0]
        if number.isdecimal() and not any(_names(number, path.stem) for path in paths):
            continue  # the user has removed that notebook
        try:
            served = [Notebook.read(path) for path in paths if serves(section, path.stem)]
        except InputError:
            continue  # the notebook's own fault, which is told when it is chosen
        if not served:
            raise InputError(f"{profile}.yaml: {unknown('notebook', section, [path.stem for path in paths])}")
        with blaming(f"{profile}.yaml, {section}"):
            check_known("setting", values, {name for notebook in served for name in notebook.setting_names})
        for notebook in served:
            notebook.config_class.load(profile)
