"""A folder or file of passages, for retrieval."""

import re
import sys
from pathlib import Path

from plmlab.data.formats import TABLE_SUFFIXES, read_table
from plmlab.data.table import as_text
from plmlab.data.text import decode, read_bytes, suffix
from plmlab.errors import InputError

COLUMNS = ("passage", "text", "context", "paragraph", "content", "contents", "fact", "body", "document")
TEXT_SUFFIXES = (".txt", ".md", ".rst", ".text", "")


def _passages(path: Path) -> tuple[list[str], tuple[str, ...]]:
    """And the notes on how they were read."""
    if suffix(path) not in TABLE_SUFFIXES:
        text, _, notes = decode(read_bytes(path), path)
        paragraphs = re.split(r"\n\s*\n", text.strip())
        parts = paragraphs if paragraphs[1:] else text.split("\n")
        return [as_text(" ".join(part.split())) for part in parts], notes
    table = read_table(path, expect=COLUMNS)
    names = [name for name in COLUMNS if name in table] or (table.header if len(table.header) == 1 else ())
    if not names:
        found = ", ".join(table.shown_names())
        raise InputError(f"{path} has no column of passages among: {found}. Call it `text` or `passage`.")
    return table.column(names[0]), table.notes


def read_passages(path: str | Path) -> list[str]:
    """The distinct passages of a file, or of all the files in and below a folder.

    A text file gives its paragraphs or, if it has no blank line, its lines. A table gives a column's cells.
    """
    path = Path(path).expanduser()
    files = [path]
    if path.is_dir():
        visible = (file for file in path.rglob("*") if "/." not in f"/{file.relative_to(path).as_posix()}")
        found = sorted(file for file in visible if file.is_file())
        files = [file for file in found if suffix(file) in TABLE_SUFFIXES + TEXT_SUFFIXES]
        if skipped := sorted(set(found) - set(files)):
            print(f"{path}: {len(skipped)} files such as {skipped[0].name} are not text.", file=sys.stderr)
    read = list(map(_passages, files))
    sys.stderr.writelines(f"{note}\n" for _, notes in read for note in notes)
    passages = list(dict.fromkeys(text for texts, _ in read for text in texts if text))
    if not passages:
        raise InputError(f"{path} holds no passages: the knowledge base is empty.")
    return passages
