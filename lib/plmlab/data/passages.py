"""A folder or file of passages, for retrieval."""

import re
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import regex

from plmlab.data.formats import TABLE_SUFFIXES, read_table
from plmlab.data.table import Table, as_text, listed
from plmlab.data.text import decode, read_bytes, suffix
from plmlab.errors import InputError

COLUMNS = ("passage", "text", "context", "paragraph", "content", "contents", "fact", "body", "document")
TEXT_SUFFIXES = (".txt", ".md", ".markdown", ".rst", ".text", "")
MOST_CHARACTERS = 800
PARAGRAPH = re.compile(r"\S.*(?:\n[^\S\n]*\S.*)*")
HEADING = re.compile(r"#+ .*|.{1,60}(?<![.!?。！？])(\n[-=~]{3,})?")
# As much as fits, up to a sentence's end, else a line's, else a word's, else anywhere.
CUTS = (r"\Z", r"(?<=\p{Sentence_Terminal})\s|(?<=[。！？])", r"\n", r"\s", "")
PIECE = regex.compile("|".join(rf"\S.{{0,{MOST_CHARACTERS - 1}}}(?={cut})" for cut in CUTS), regex.DOTALL)


class Excerpt(NamedTuple):
    file: Path
    place: str
    """As `line 3`, `lines 3-7` or `row 12`."""
    text: str


def _files(path: Path) -> tuple[list[Path], list[str]]:
    """The file itself, or a folder's visible texts and tables, with a note on what else it holds."""
    if not path.is_dir():
        return [path], []
    visible = (file for file in path.rglob("*") if "/." not in f"/{file.relative_to(path).as_posix()}")
    found = sorted(file for file in visible if file.is_file())
    files = [file for file in found if suffix(file) in TABLE_SUFFIXES + TEXT_SUFFIXES]
    if not (skipped := sorted(set(found) - set(files))):
        return files, []
    names = ", ".join(file.name for file in skipped[:3]) + (
        f" and {len(skipped) - 3:,} more" * bool(skipped[3:])
    )
    return files, [f"Left out, since only plain text and tables are read: {names}."]


def _tidy(text: str) -> str:
    return as_text(" ".join(text.split()))


def _passages(path: Path) -> tuple[list[str], tuple[str, ...]]:
    """And the notes on how they were read."""
    if suffix(path) not in TABLE_SUFFIXES:
        text, _, notes = decode(read_bytes(path), path)
        paragraphs = re.split(r"\n\s*\n", text.strip())
        return list(map(_tidy, paragraphs if paragraphs[1:] else text.split("\n"))), notes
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
    files, skipped = _files(path := Path(path).expanduser())
    read = list(map(_passages, files))
    sys.stderr.writelines(f"{note}\n" for _, notes in [([], skipped), *read] for note in notes)
    passages = list(dict.fromkeys(text for texts, _ in read for text in texts if text))
    if not passages:
        raise InputError(f"{path} holds no passages: the knowledge base is empty.")
    return passages


def _text_excerpts(path: Path, text: str) -> Iterator[Excerpt]:
    """Paragraphs, each with the headings above it. A long one is cut into pieces."""
    paragraphs, start = list(PARAGRAPH.finditer(text)), None
    line, counted = 1, 0
    for paragraph in paragraphs:
        start = paragraph.start() if start is None else start
        if HEADING.fullmatch(paragraph[0].rstrip()) and paragraph is not paragraphs[-1]:
            continue
        for piece in PIECE.finditer(text, start, paragraph.end()):
            line, counted = line + text.count("\n", counted, piece.start()), piece.start()
            last = line + piece[0].rstrip().count("\n")
            yield Excerpt(path, f"lines {line}-{last}" if last > line else f"line {line}", _tidy(piece[0]))
        start = None


def _table_excerpts(path: Path, table: Table) -> Iterator[Excerpt]:
    """A row's passage or, where no column is named as one, all its cells under their headings."""
    named = [table.index(name) for name in COLUMNS if name in table][:1]
    headings = [f"{name}: " if name and not named else "" for name in table.header]  # some may repeat
    columns = {j: list(map(as_text, listed(table.cells[j]))) for j in named or range(len(headings))}
    for i, row in enumerate(table.rows):
        cells = (headings[j] + column[i] for j, column in columns.items() if column[i])
        yield from (Excerpt(path, f"row {row}", _tidy(piece)) for piece in PIECE.findall("; ".join(cells)))


def read_excerpts(path: Path, encoding: str | None = None) -> tuple[list[Excerpt], list[str]]:
    """Short passages that know their place, and notes on the reading.

    A folder is taken as people keep it: a file that can't be read is named in a note, and passed over.
    """
    if not path.exists():
        raise InputError(f"There is no file or folder {path}.")
    files, notes = _files(path)
    excerpts: list[Excerpt] = []
    for file in files:
        try:
            if suffix(file) in TABLE_SUFFIXES:
                table = read_table(file, expect=COLUMNS, encoding=encoding)
                excerpts += _table_excerpts(file, table)
                notes += table.notes
            else:
                decoded = decode(read_bytes(file), file, encoding)
                excerpts += _text_excerpts(file, decoded.text)
                notes += decoded.notes
        except InputError as error:
            if file == path:
                raise
            notes.append(f"{file.name} is left out. {error}")
    if not excerpts:
        raise InputError(" ".join([f"{path} holds no text to search.", *notes[:3]]))
    return excerpts, notes
