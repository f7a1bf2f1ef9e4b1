"""A notebook that runs without the runner, whose reader may edit any cell and rerun only some."""

from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager
from copy import deepcopy
from itertools import chain
from pathlib import Path
from typing import Any

from IPython.core.getipython import get_ipython

from plmlab.options import COMMITTED_PROFILES
from plmlab.runner import places
from plmlab.runner.notebooks import Notebook, notebook_folder, resolve

State = tuple[dict[str, Any], Sequence[object]]


class Session:
    """Where there is no kernel or saved notebook to ask, the parameters are unknown, and match nothing."""

    def __init__(self, name: str, profile: str, out: Path) -> None:
        self._name, self._profile, self._out = name, profile, out
        self._shell: Any = get_ipython()
        path = notebook_folder() / f"{name}.ipynb"
        self._saved = Notebook.read(path) if self._shell and path.exists() else None
        self._values = resolve(path.parent, [self._saved], profile, [])[name] if self._saved else {}
        self._states: dict[str, State] = {}
        self._edited = False

    def fill_in_profile(self) -> dict[str, Any]:
        """Give each parameter that stands at its saved default the profile's value. Returns those."""
        filled = {
            name: self._values[name]
            for name, parameter in (self._saved.parameters if self._saved else {}).items()
            if name not in places.NO_SETTINGS
            and self._shell.user_ns.get(name) == parameter.default != self._values[name]
        }
        if filled:
            self._shell.user_ns.update(deepcopy(filled))
        return filled

    def chosen(self, name: str, otherwise: object) -> object:
        """A parameter's value now."""
        return self._shell.user_ns.get(name, otherwise) if name in self._values else otherwise

    def made(self, what: str, planned: Sequence[object]) -> None:
        """Note the parameters and the plan under which something was made."""
        self._states[what] = self._parameters(), planned
        if self._saved:
            saved = {cell.source.strip() for cell in self._saved.document.cells}
            executed = {source.strip() for source in self._shell.history_manager.input_hist_raw}
            self._edited = not executed <= saved | {""}

    def setup(self, planned: Sequence[object], records: Sequence[str]) -> places.Setup:
        now = self._parameters()
        steady = all(then == now and plan in ([], planned) for then, plan in self._states.values())
        known = now if self._saved and steady else None
        return places.Setup(known, places.storable(self._values, self._out), records=records)

    def place_for(self, setup: places.Setup) -> AbstractContextManager[str]:
        names: Iterator[str] = places.numbered(places.name_for(self._profile, [setup]) + "-jupyter")
        untouched = setup.parameters is not None and not setup.changes and not self._edited
        if untouched and self._profile not in COMMITTED_PROFILES:
            names = chain([self._profile], names)
        return places.first_with_room(self._out, names, {self._name: setup})

    def _parameters(self) -> dict[str, Any]:
        return places.storable({name: self.chosen(name, None) for name in self._values}, self._out)
