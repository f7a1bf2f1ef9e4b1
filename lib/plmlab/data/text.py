"""From a file's bytes to its text: compression, encodings and the limit on size."""

import codecs
import gzip
import re
import zlib
from pathlib import Path

import charset_normalizer

from plmlab.errors import InputError

MAX_BYTES = 1 << 30
MAX_ROW_CHARACTERS = 10_000_000
WIDE = ["utf_16", "utf_16_le", "utf_16_be", "utf_32", "utf_32_le", "utf_32_be"]
LEGACY = ["cp1252", "gb18030", "cp932", "big5", "cp1256", "euc-kr", "cp1251", "cp1253", "cp1255"]
UTF8_BY_CHANCE = re.compile("[Éß][…’”“»\xa0]".encode("cp1252"))
OTHER_SCRIPT = re.compile(rb"([\x80-\xff])(?!\1)([\x80-\xff])(?!\2)[\x80-\xff]")
"""Three unlike bytes in a row that are not ASCII, which Western text seldom has."""
HOW_TO_DECODE = "give `--encoding` (in a notebook, `encoding` among the `columns`), or save it as UTF-8."


def broken(path: Path, row: int, cause: str) -> InputError:
    return InputError(f"{path}, row {row}: {cause}")


def too_large(path: Path) -> InputError:
    return InputError(f"{path} holds more than the limit of {MAX_BYTES / 2**30:g} GiB. Use a part of it.")


def suffix(path: Path) -> str:
    """The file's type by its name: `.csv` for `Questions.CSV.gz`."""
    return Path(path.name.lower().removesuffix(".gz")).suffix


def read_bytes(path: Path) -> bytes:
    """The file's content, unpacked if it is gzipped."""
    try:
        if path.stat().st_size > MAX_BYTES:
            raise too_large(path)
        with path.open("rb") as file:
            stream = gzip.GzipFile(fileobj=file) if file.peek(2)[:2] == b"\x1f\x8b" else file
            blocks: list[bytes] = []
            size = 0
            while block := stream.read(1 << 24):
                if (size := size + len(block)) > MAX_BYTES:
                    raise too_large(path)
                blocks.append(block)
    except (gzip.BadGzipFile, EOFError, zlib.error) as error:
        raise InputError(f"{path} is a damaged or cut-off gzip file ({error}).") from None
    except OSError as error:
        raise InputError(f"Can't read {path}: {error.strerror}.") from None
    return b"".join(blocks)


def _is_utf8(content: bytes) -> bool:
    return content.isascii() or len(content.decode(errors="ignore").encode()) == len(content)


def guess_encoding(content: bytes, path: Path) -> str:
    """charset_normalizer's choice. Left to itself, it takes some UTF-8 and lone accents for Chinese."""
    sample, candidates = content, WIDE
    wide_line_ends = b"\0" in content and max(content.count(b"\n\0"), content.count(b"\0\n"))
    if content[:2] not in (b"\xff\xfe", b"\xfe\xff") and 2 * wide_line_ends <= content.count(b"\n"):
        if content.startswith(codecs.BOM_UTF8) or _is_utf8(content):
            return "utf-8"
        # It looks at an excerpt only, so it gets the lines that can tell it something.
        lines = [line for line in content.splitlines() if not line.isascii()]
        if 4 * sum(_is_utf8(line) and not UTF8_BY_CHANCE.search(line) for line in lines) >= len(lines):
            return "utf-8"  # with a damaged row, which `decode` names
        runs = [OTHER_SCRIPT.search(line.translate(None, "«\xa0…»".encode("cp1252"))) for line in lines]
        if 4 * sum(map(bool, runs)) < len(lines):
            return "cp1252"
        sample, candidates = b"\n".join(lines), LEGACY
    best = charset_normalizer.from_bytes(
        sample, steps=1, chunk_size=1 << 14, cp_isolation=candidates, preemptive_behaviour=False
    ).best()
    if best is None:
        raise InputError(f"{path} is not text in an encoding that can be told: {HOW_TO_DECODE}")
    return best.encoding.replace("_", "-")


def guess_note(path: Path, guessed: str) -> tuple[str, ...]:
    note = f"{path.name} is read as {guessed}. If its letters come out wrong, {HOW_TO_DECODE}"
    return (note,) if guessed in LEGACY else ()


def decode(content: bytes, path: Path, encoding: str | None = None) -> str:
    """Text with `\\n` line ends."""
    encoding = encoding or guess_encoding(content, path)
    try:
        text = content.decode(encoding)
    except UnicodeDecodeError as error:
        row = content[: error.start].count(b"\n") + 1
        raise broken(path, row, f"its bytes are not valid {encoding.upper()}: {HOW_TO_DECODE}") from None
    except (LookupError, ValueError):
        raise InputError(f"Unknown encoding {encoding!r}. Some known ones: {', '.join(LEGACY)}.") from None
    if "\0" in text:
        raise broken(path, text.count("\n", 0, text.index("\0")) + 1, "a zero byte: this is not a text file.")
    text = text.lstrip("\ufeff").removesuffix("\x1a")
    if "\r" in text:
        text = re.sub("\r+\n", "\n", text) if "\r\r\n" in text else text.replace("\r\n", "\n")
        # A lone carriage return ends lines only in a file that has no other line end.
        if "\n" not in text.rstrip("\n"):
            text = text.replace("\r", "\n")
    return text


def split_lines(text: str, path: Path) -> list[str]:
    """Cut at line feeds alone, since `str.splitlines` also cuts at characters that sentences hold."""
    lines = text.split("\n")
    if not lines[-1]:
        lines.pop()
    if max(map(len, lines), default=0) > MAX_ROW_CHARACTERS:
        row = next(row for row, line in enumerate(lines, 1) if len(line) > MAX_ROW_CHARACTERS)
        raise broken(path, row, f"longer than the limit of {MAX_ROW_CHARACTERS:,} characters.")
    return lines


def read_text(path: Path, encoding: str | None = None) -> str:
    return decode(read_bytes(path), path, encoding)


def read_lines(path: Path, encoding: str | None = None) -> list[str]:
    return split_lines(read_text(path, encoding), path)


def read_aligned(source: Path, target: Path, encoding: str | None = None) -> list[tuple[str, str]]:
    """The lines of two files, side by side. A blank line keeps its place."""
    sides = [[line.strip() for line in read_lines(path, encoding)] for path in (source, target)]
    shorter = min(map(len, sides))
    if any(line for side in sides for line in side[shorter:]):
        raise InputError(
            f"{source} has {len(sides[0]):,} lines and {target} has {len(sides[1]):,}: "
            "line-aligned files must have as many."
        )
    return list(zip(*sides, strict=False))
