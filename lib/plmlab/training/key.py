"""A run's key: a digest of its settings, its data and model, and the code that trains it."""

import ast
import hashlib
import inspect
import json
import sys
from collections.abc import Iterator
from functools import cache
from pathlib import Path

from plmlab.training.run import Run

PACKAGE = Path(__file__).resolve().parents[1]
# These can't change a result, except through the examples, which are digested themselves.
INERT = ("data", "reporting", "errors", "events", "files", "options", "models.hub")


def run_key(run: Run) -> str:
    content = {
        "kind": type(run).__name__,
        "settings": run.model_dump(mode="json"),
        "inputs": [source.fingerprint() for source in run.inputs()],
        "parents": [run_key(parent) for parent in run.parents()],
        "code": code_digest(type(run)),
    }
    return hashlib.sha256(json.dumps(content, sort_keys=True).encode()).hexdigest()


@cache
def code_digest(kind: type) -> str:
    """Covers the module that defines `kind` and every module of ours that it imports, however indirectly."""
    if file := getattr(sys.modules[kind.__module__], "__file__", None):
        return files_digest(Path(file), PACKAGE)
    return interactive_digest(kind)


def files_digest(first: Path, package: Path) -> str:
    code: dict[Path, str] = {}
    pending = [first]
    while pending:
        if (path := pending.pop()) not in code:
            tree = ast.parse(path.read_text(encoding="utf-8"))
            pending += imported_files(tree, package)
            code[path] = ast.unparse(without_docstrings(tree))
    return hashlib.sha256("\0".join(sorted(code.values())).encode()).hexdigest()


def interactive_digest(kind: type) -> str:
    """For a class defined in a notebook: every function that the notebook defines, and the loop."""
    defined = [value for value in vars(sys.modules[kind.__module__]).values() if inspect.isclass(value)]
    members = [
        *vars(sys.modules[kind.__module__]).values(),
        *(m for c in [kind, *defined] for m in vars(c).values()),
    ]
    functions = [m for m in members if inspect.isfunction(m) and m.__module__ == kind.__module__]
    own = sorted({inspect.getsource(function) for function in functions})
    library = [files_digest(path, PACKAGE) for path in sorted(PACKAGE.glob("training/*.py"))]
    return hashlib.sha256(json.dumps([own, library]).encode()).hexdigest()


def imported_files(tree: ast.AST, package: Path) -> Iterator[Path]:
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            names = [alias.name for alias in node.names]
        elif isinstance(node, ast.ImportFrom) and node.module:
            names = [node.module, *(f"{node.module}.{alias.name}" for alias in node.names)]
        else:
            continue
        for name in names:
            top, _, inner = name.partition(".")
            if top == package.name and not f"{inner}.".startswith(tuple(f"{part}." for part in INERT)):
                path = package.joinpath(*inner.split("."))
                yield from (
                    file for file in (path.with_suffix(".py"), path / "__init__.py") if file.is_file()
                )


def without_docstrings(tree: ast.AST) -> ast.AST:
    def is_text(node: ast.AST) -> bool:
        return isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant)

    for node in ast.walk(tree):
        if isinstance(node, ast.Module | ast.ClassDef | ast.FunctionDef):
            node.body = [statement for statement in node.body if not is_text(statement)]
    return tree
