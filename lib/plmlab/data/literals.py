"""A list or dict in a cell, as Python, JSON, NumPy or torch prints it.

`ast.literal_eval` won't do: it joins NumPy's `['a' 'b']` into one text, and respells 1.50.
"""

import ast
import json
import re
import warnings
from typing import Any

START = re.compile(r"""[\[{]|\(['"]|(?:array|tensor)\(""")
TOKEN = re.compile(
    r"""
    (?P<text>'(?:[^'\\]|\\.)*+'|"(?:[^"\\]|\\.)*+")
    | (?P<number>(?:[+-]?(?:(?:\d+\.?\d*|\.\d+)(?:[eE][+-]?\d+)?|nan|NaN|inf|Infinity)|[Tt]rue|[Ff]alse)
        (?=[\s,:)\]}]))
    | (?P<none>None|null)
    | (?P<opening>[\[{(]|(?:array|tensor|np\.\w+)\()
    | (?P<closing>[\]})])
    | (?P<cut>\.\.\.)
    | [\s,:]+ | (?:dtype|device|grad_fn|shape)=(?:\([^)]*\)|[^,)]*)
    | (?P<other>.)
    """,
    re.VERBOSE | re.DOTALL,
)


def _unescaped(literal: str) -> str:
    if "\\" not in literal:
        return literal[1:-1]
    try:
        text = json.loads(literal, strict=False)
    except ValueError:
        with warnings.catch_warnings(action="ignore"):  # about unknown escapes, which stay as they are
            text = ast.literal_eval(literal.replace("\n", "\\n"))
    return str(text.encode().decode())  # refuses half a character


def _closed(opening: str, items: list[Any]) -> Any:
    if opening == "{":
        return dict(zip(map(str, items[::2]), items[1::2], strict=True))
    if opening in "[(":
        return items
    (argument,) = items
    return argument


def parse_literal(text: str) -> Any:
    """The list or dict that `text` spells, else None. Numbers come as text, and a gap `...` as Ellipsis."""
    if not START.match(text := text.strip()):
        return None
    stack: list[tuple[str, list[Any]]] = [("", [])]
    try:
        for token in TOKEN.finditer(text):
            kind, items = token.lastgroup, stack[-1][1]
            if kind == "other":
                return None
            if kind == "opening":
                stack.append((token[0], []))
            elif kind == "closing":
                value = _closed(*stack.pop())
                stack[-1][1].append(value)
            elif kind == "text":
                items.append(_unescaped(token[0]))
            elif kind:
                items.append({"number": token[0], "none": None, "cut": ...}[kind])
        ((_, (value,)),) = stack
    except (ValueError, SyntaxError, IndexError):
        return None
    return value if isinstance(value, list | dict) else None


def parse_list(cell: Any) -> list[Any] | None:
    """The items of a cell that is a list or spells one, else None."""
    value = parse_literal(cell) if isinstance(cell, str) else cell
    return value if isinstance(value, list) else None
