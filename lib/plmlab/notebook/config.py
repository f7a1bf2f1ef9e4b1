"""The base of each notebook's settings: one typed, frozen object that everything below its cell reads."""

import html
import pkgutil
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Annotated, Any, ClassVar, Literal, Self

from pydantic import AfterValidator, ConfigDict, Field, InstanceOf, NonNegativeInt, ValidationError

import plmlab
from plmlab.errors import InputError, check_known
from plmlab.logs import one_line
from plmlab.notebook.kernel import set_up_kernel
from plmlab.notebook.values import Bare, as_typed, convert, parse, type_name
from plmlab.options import notebook_folder
from plmlab.profiles import find_profile
from plmlab.settings import Input, Settings
from plmlab.training.recipe import Recipe
from plmlab.training.store.upgrades import upgraded_section


def _check_recipe(changes: dict[str, Any]) -> dict[str, Any]:
    Recipe(**changes)
    return changes


Method = str | type | InstanceOf[Input]
"""A short name such as "mixout:p=0.5", a class, or what its `using` returns."""
RowLimit = int | Literal["auto"] | None
"""The most rows to take from a split. `Lab.data` says what "auto" means, and None takes all."""
Seeds = Annotated[list[NonNegativeInt], Field(min_length=1)]
RecipeChanges = Annotated[dict[str, Any], AfterValidator(_check_recipe)]
"""Some fields of `Recipe`."""


class Config(Settings):
    """A subclass declares each setting with its value in the `quick` profile, and a docstring as help."""

    model_config = ConfigDict(use_attribute_docstrings=True, validate_default=True)

    notebook: ClassVar[str]
    """The notebook's file name without its suffix, which chooses its sections of a profile."""
    pretrained: ClassVar[tuple[str, ...]] = ("model",)
    """The settings that name pre-trained models. `plmlab run` checks those names before it starts."""

    profile: str = "quick"
    """The profile that gives every setting that you don't."""

    @classmethod
    def load(cls, profile: str = "quick", variables: Mapping[str, Any] | None = None, **values: Any) -> Self:
        """Start from the defaults, then apply the profile, the values that aren't None, and `settings`.

        A notebook passes `globals()` as `variables`. Each variable that is named after a setting then counts
        as a value, whether its parameters cell, papermill or the reader assigned it.
        Text such as "0,1" or "1e-5" is read by the setting's type. In the dict `settings`, None is a value
        like any other, and a key such as "recipe.warmup" changes one entry of a dict.
        """
        set_up_kernel()
        names = [*cls.setting_names(), "settings"]
        values = {name: value for name, value in (variables or {}).items() if name in names} | values
        settings = _read_settings(values.pop("settings", None) or {})
        given = {name: value for name, value in values.items() if value is not None}

        chosen = cls._values_in(profile)
        for key, value in [*given.items(), *settings.items()]:
            cls._assign(chosen, key, as_typed(value))
        try:
            config = cls(profile=profile, **chosen)
        except ValidationError as error:
            raise InputError(one_line(str(error)).removeprefix(f"{cls.__name__}: ")) from None
        if given or settings:
            config.check_changes(config.changes())
        return config

    @classmethod
    def setting_names(cls) -> list[str]:
        return [name for name in cls.model_fields if name != "profile"]

    def check_changes(self, changed: Mapping[str, Any]) -> None:
        """Raise InputError if a setting that the user changed from the profile's value can't apply."""

    def nothing_to_run(self) -> str:
        """Say why the notebook doesn't apply to these settings, if so. `plmlab run` then leaves it out."""
        return ""

    def as_dict(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in self.setting_names()}

    def changes(self) -> dict[str, Any]:
        """Return the settings that differ from the profile."""
        usual = self.load(self.profile).as_dict()
        return {name: value for name, value in self.as_dict().items() if value != usual[name]}

    @classmethod
    def _values_in(cls, profile: str) -> dict[str, Any]:
        sections = read_profile(profile)
        values: dict[str, Any] = {}
        for section in sorted(name for name in sections if serves(name, cls.notebook)):
            for name, typed in sections[section].items():
                # The other keys are for the section's other notebooks. `plmlab run` checks them all.
                if name in cls.setting_names():
                    try:
                        cls._assign(values, name, typed)
                    except InputError as error:
                        raise InputError(f"{profile}.yaml, {section}: {error}") from None
        return values

    @classmethod
    def _assign(cls, values: dict[str, Any], key: str, typed: Any) -> None:
        name, dotted, entry = key.partition(".")
        check_known("setting", [name], cls.setting_names())
        field = cls.model_fields[name]
        if dotted:
            before = values.get(name, field.get_default(call_default_factory=True))
            values[name] = _with_entry(name, field.annotation, before, entry, typed)
        else:
            values[name] = _read(name, typed, field.annotation)

    def _repr_html_(self) -> str:
        changed, rows = self.changes(), []
        for name, field in type(self).model_fields.items():
            value = html.escape(repr(getattr(self, name)))
            value = f"<mark><b>{value}</b> (changed)</mark>" if name in changed else value
            rows.append([f"<code>{name}</code>", value, html.escape(field.description or "")])
        left = 'style="text-align: left"'
        head = "".join(f"<th {left}>{title}</th>" for title in ("Setting", "Value", "Meaning"))
        body = "".join("<tr>" + "".join(f"<td {left}>{cell}</td>" for cell in row) + "</tr>" for row in rows)
        return f'<table class="mathjax_ignore"><thead><tr>{head}</tr></thead><tbody>{body}</tbody></table>'


def check_methods(methods: Iterable[Method], study: str, also: Iterable[str] = ()) -> None:
    """Refuse a name that is neither a file of the study's `methods/` nor among `also`, importing none."""
    folder = Path(plmlab.__file__).parent / study / "methods"
    known = [*also, *(module.name for module in pkgutil.iter_modules([str(folder)]))]
    names = [method.partition(":")[0].strip() for method in methods if isinstance(method, str)]
    check_known("method", names, known)


def read_profile(profile: str) -> dict[str, dict[str, Any]]:
    """Return a profile's sections, with their values as they were typed."""
    find_profile(profile)
    path = notebook_folder() / "profiles" / f"{profile}.yaml"
    if not path.is_file():
        raise InputError(f"The profile {profile} needs the file {path}.")
    try:
        sections = parse(path.read_text(encoding="utf-8-sig")) or {}
    except ValueError as error:
        raise InputError(f"{path.name}: {error}") from None
    if not isinstance(sections, dict) or not all(isinstance(one or {}, dict) for one in sections.values()):
        raise InputError(f"{path.name} must map each notebook's name to its settings.")
    return {name: upgraded_section(section or {}) for name, section in sections.items()}


def serves(section: str, notebook: str) -> bool:
    """A profile's section serves every notebook whose name begins with its own, and the longest one wins."""
    return f"{notebook}_".startswith(f"{section}_")


def read_flag(name: str, value: object) -> bool:
    """Read True or False, which papermill passes as text if it is typed in lower case."""
    return _read(name, as_typed(value), bool)


def _read(name: str, typed: Any, annotation: Any) -> Any:
    try:
        return convert(typed, annotation)
    except InputError as error:
        raise InputError(f"{name}: {error}") from None
    except ValueError:
        raise InputError(f"{name} must be {type_name(annotation)}, not {typed!r}.") from None


def _read_settings(settings: Any) -> dict[str, Any]:
    try:
        settings = parse(settings) if isinstance(settings, str) else settings
    except ValueError as error:
        raise InputError(f"settings: {error}") from None
    if not isinstance(settings, dict) or not all(isinstance(key, str) for key in settings):
        raise InputError(f'settings must be a dict such as {{"epochs": 2}}, not {settings!r}.')
    return settings


def _with_entry(name: str, annotation: Any, before: Any, key: str, typed: Any) -> dict[str, Any]:
    """Return the dict `before` after `name.key=typed` or, in a dict of dicts, `name.key.inner=typed`."""
    depth = type_name(annotation).count("dict")
    if not depth or not key:
        raise InputError(f"{name} is {type_name(annotation)}, so it has no key {key!r}.")
    kept = before if isinstance(before, dict) else {}
    outer, _, inner = key.rpartition(".")  # the outer key may be a file's name, with dots of its own
    is_whole_entry = isinstance(typed, dict) or (isinstance(typed, Bare) and typed.lstrip().startswith("{"))
    if depth == 1 or not outer or is_whole_entry:
        return kept | _read(name, {key: typed}, annotation)
    changed = _read(name, {outer: {inner: typed}}, annotation)
    return kept | {outer: kept.get(outer, {}) | changed[outer]}
