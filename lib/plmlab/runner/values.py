"""Turn what was typed, in a profile or after `--set`, into a value of a parameter's type.

YAML's own guesses are switched off, since they make `1e-5` text and `no` false. The annotation decides.
"""

import os
import re
from contextlib import suppress
from types import NoneType, UnionType
from typing import Any, ClassVar, Literal, Union, get_args, get_origin

import yaml
from pydantic import ConfigDict, TypeAdapter

NOTHING = ("none", "null", "~")


class Bare(str):
    """Text typed without quotes, which may stand for a number, a flag, None or a list."""


class _Loader(yaml.SafeLoader):
    yaml_implicit_resolvers: ClassVar[dict] = {"<": [("tag:yaml.org,2002:merge", re.compile("^<<$"))]}  # type: ignore[misc]

    def construct_text(self, node: yaml.ScalarNode) -> str:
        return node.value if node.style else Bare(node.value)

    def compose_mapping_node(self, anchor: Any) -> yaml.MappingNode:
        node = super().compose_mapping_node(anchor)
        keys = [key.value for key, _ in node.value]
        if twice := [key for key in keys if keys.count(key) > 1]:
            raise ValueError(f"the key {twice[0]!r} is there twice")
        return node


_Loader.add_constructor("tag:yaml.org,2002:str", _Loader.construct_text)


def parse(text: str) -> Any:
    """YAML as lists, dicts, quoted text and `Bare` text. Raises ValueError, with one line."""
    try:
        return yaml.load(text, _Loader)
    except yaml.YAMLError as error:
        raise ValueError(" ".join(str(error).replace('in "<unicode string>",', "at").split())) from None


def check(value: Any, annotation: Any) -> Any:
    """`value`, if it has the type already. Raises ValueError."""
    return TypeAdapter(annotation, config=ConfigDict(strict=True, allow_inf_nan=False)).validate_python(value)


def convert(typed: Any, annotation: Any) -> Any:
    """The value of type `annotation` that `typed` stands for. Raises ValueError if there is none."""
    return check(_read(typed, annotation), annotation)


def members(annotation: Any) -> tuple[Any, ...]:
    """The alternatives of a union, or the one type."""
    return get_args(annotation) if get_origin(annotation) in (Union, UnionType) else (annotation,)


def _read(typed: Any, annotation: Any) -> Any:
    kind, arguments = get_origin(annotation) or annotation, get_args(annotation)
    if annotation is Any:
        return _guess(typed)
    if len(members(annotation)) > 1:
        return _first_that_fits(typed, arguments)
    if kind in (list, tuple):
        items = _items(typed)
        fixed = kind is tuple and arguments and arguments[-1] is not ...
        types = arguments if fixed else [arguments[0] if arguments else Any] * len(items)
        return kind(_read(item, item_type) for item, item_type in zip(items, types, strict=True))
    if kind is dict:
        entries = parse(typed) if isinstance(typed, Bare) else typed
        if not isinstance(entries, dict):
            raise ValueError("not a mapping")
        key_type, value_type = arguments or (str, Any)
        return {_read(key, key_type): _read(value, value_type) for key, value in entries.items()}
    if not isinstance(typed, Bare):
        return typed
    if kind is Literal:
        return next((choice for choice in arguments if str(choice).lower() == typed.lower()), str(typed))
    if kind is NoneType and typed.lower() in NOTHING:
        return None
    return TypeAdapter(annotation).validate_python(str(typed))


def _first_that_fits(typed: Any, alternatives: tuple[Any, ...]) -> Any:
    bracketed = isinstance(typed, str) and typed.startswith(("[", "{"))
    # Text and lists accept nearly anything, so they come last.
    order = [Literal, NoneType, int, float, bool, dict, *((list, tuple, str) if bracketed else (str,))]
    ranks = {kind: rank for rank, kind in enumerate(order)}
    for annotation in sorted(alternatives, key=lambda one: ranks.get(get_origin(one) or one, len(ranks))):
        with suppress(ValueError):
            return convert(typed, annotation)
    raise ValueError("no alternative fits")


def _items(typed: Any) -> list[Any]:
    if isinstance(typed, Bare) and not os.path.isfile(typed):  # a file's name may hold a comma
        if not typed.startswith("["):
            return [Bare(part.strip()) for part in typed.split(",") if part.strip()]
        typed = parse(typed)
    return typed if isinstance(typed, list) else [typed]


def _guess(typed: Any) -> Any:
    """With no type to go by: None, a flag, a number, a list or mapping in brackets, else text."""
    if isinstance(typed, Bare) and typed.startswith(("[", "{", '"', "'")):
        typed = parse(typed)
    if isinstance(typed, list):
        return [_guess(item) for item in typed]
    if isinstance(typed, dict):
        return {str(key): _guess(value) for key, value in typed.items()}
    if isinstance(typed, Bare) and typed.lower() in ("true", "false"):
        return typed.lower() == "true"
    return _first_that_fits(typed, (NoneType, int, float, str))
