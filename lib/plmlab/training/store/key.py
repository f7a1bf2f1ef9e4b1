"""A run's key: a digest of its settings, its data and model, and the code that trains it."""

import ast
import dis
import hashlib
import inspect
import json
import sys
import textwrap
from collections.abc import Iterable, Iterator
from functools import cache
from pathlib import Path
from types import CodeType
from typing import Any

from plmlab.training.run import Run, parts_of

PACKAGE = Path(__file__).resolve().parents[2]
# These can't change a result, except through the examples, which are digested themselves.
INERT = ("data", "reporting", "errors", "events", "files", "options", "models.hub")


def run_key(run: Run) -> str:
    content = {
        "kind": type(run).__name__,
        # Each part by itself too: as a field, it shows only the settings of the field's declared class.
        "settings": [part.model_dump(mode="json") for part in [run, *parts_of(run)]],
        "inputs": [source.fingerprint() for source in run.inputs()],
        "parents": [run_key(parent) for parent in run.parents()],
        "code": code_digest(type(run)),
    }
    return hashlib.sha256(json.dumps(content, sort_keys=True).encode()).hexdigest()


def code_digest(kind: type) -> str:
    """Covers the module that defines `kind` and every module of ours that it imports, however indirectly."""
    if getattr(sys.modules[kind.__module__], "__file__", None):
        return module_digest(kind.__module__)
    return interactive_digest(kind)


@cache
def module_digest(name: str) -> str:
    """Read once, as Python reads the code once. A user's module brings the user's other modules along."""
    file = Path(inspect.getfile(sys.modules[name])).resolve()
    root = file.parents[name.count(".") + (file.stem == "__init__")]
    installed = root.name in ("site-packages", "dist-packages")
    own = [root / name.partition(".")[0]] if installed else [*root.iterdir()]
    return files_digest([file], {path.name.removesuffix(".py"): root for path in own})


def files_digest(files: Iterable[Path], roots: dict[str, Path]) -> str:
    """`roots` gives, for each top-level name to follow besides ours, the folder that it is imported from."""
    code: dict[Path, str] = {}
    pending = list(files)
    while pending:
        if (path := pending.pop()) not in code:
            tree = ast.parse(path.read_bytes())
            pending += imported_files(tree, path, roots)
            code[path] = ast.unparse(without_docstrings(tree))
    return hashlib.sha256("\0".join(sorted(code.values())).encode()).hexdigest()


def interactive_digest(kind: type) -> str:
    """For a class defined in a notebook: the functions, classes and constants that it refers to.

    Never cached, since running a cell again changes them.
    """
    code: set[str] = set()
    files: set[Path] = set()
    seen: dict[int, Any] = {}
    pending: list[tuple[str, Any]] = [(kind.__name__, kind)]
    while pending:
        name, value = pending.pop()
        if isinstance(value, property):
            value = value.fget
        module = value.__name__ if inspect.ismodule(value) else getattr(value, "__module__", None)
        if is_constant(value):
            code.add(f"{name} = {value!r}")
        elif module != kind.__module__:
            files.update(files_named(str(module), {}))
        elif id(value) not in seen:
            seen[id(value)] = value
            if inspect.isclass(value):
                members = [(n, v) for n, v in vars(value).items() if callable(v) or not n.startswith("__")]
                pending += [*members, *(("", base) for base in value.__bases__)]
            elif inspect.isfunction(function := inspect.unwrap(value)):
                tree = ast.parse(textwrap.dedent(inspect.getsource(function)))
                files.update(imported_files(tree, Path.cwd() / "cell", {}))
                code.add(ast.unparse(without_docstrings(tree)))
                pending += [(used, function.__globals__.get(used)) for used in globals_of(function.__code__)]
            else:
                pending.append((name, type(value)))
    return hashlib.sha256(json.dumps([sorted(code), files_digest(files, {})]).encode()).hexdigest()


def is_constant(value: object) -> bool:
    return all(map(is_constant, value)) if type(value) is tuple else isinstance(value, int | float | str)


def globals_of(code: CodeType) -> Iterator[str]:
    for instruction in dis.get_instructions(code):
        if instruction.opname == "LOAD_GLOBAL":
            yield instruction.argval
        elif isinstance(instruction.argval, CodeType):
            yield from globals_of(instruction.argval)


def imported_files(tree: ast.AST, importer: Path, roots: dict[str, Path]) -> Iterator[Path]:
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            for alias in node.names:
                yield from files_named(alias.name, roots)
        elif isinstance(node, ast.ImportFrom):
            module = node.module or ""
            for name in [module, *(f"{module}.{alias.name}" for alias in node.names)]:
                if node.level:
                    yield from files_under(importer.parents[node.level - 1], name)
                else:
                    yield from files_named(name, roots)


def files_named(name: str, roots: dict[str, Path]) -> list[Path]:
    top, _, inner = name.partition(".")
    if top == PACKAGE.name:
        inert = f"{inner}.".startswith(tuple(f"{part}." for part in INERT))
        return [] if inert else files_under(PACKAGE, inner)
    return files_under(roots[top], name) if top in roots else []


def files_under(folder: Path, name: str) -> list[Path]:
    path = folder.joinpath(*name.split("."))
    return [file for file in (path.with_name(f"{path.name}.py"), path / "__init__.py") if file.is_file()]


def without_docstrings(tree: ast.AST) -> ast.AST:
    def is_text(node: ast.AST) -> bool:
        return isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant)

    for node in ast.walk(tree):
        if isinstance(node, ast.Module | ast.ClassDef | ast.FunctionDef):
            node.body = [statement for statement in node.body if not is_text(statement)]
    return tree
