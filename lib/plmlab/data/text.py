"""From a file's bytes to its text: compression, encodings and the limit on size."""

import codecs
import gzip
import io
import re
import zlib
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from itertools import chain, islice
from pathlib import Path
from typing import IO, Any, NamedTuple

from charset_normalizer import from_bytes

from plmlab.errors import InputError

MAX_BYTES = 1 << 30
BLOCK_BYTES = 1 << 18
JSON_SUFFIXES = (".json", ".jsonl", ".ndjson")
TABLE_SUFFIXES = (".csv", ".tsv", ".xlsx", ".parquet", *JSON_SUFFIXES)
WIDE = ["utf_16", "utf_16_le", "utf_16_be", "utf_32", "utf_32_le", "utf_32_be"]
LEGACY = ["cp1252", "gb18030", "cp932", "big5", "cp1256", "euc-kr", "cp1251", "cp1253", "cp1255"]
HOW_TO_DECODE = "give `--encoding` (in a notebook, `encoding` among the `columns`), or save it as UTF-8."


class Decoded(NamedTuple):
    text: str
    """With `\\n` line ends."""
    encoding: str
    notes: tuple[str, ...]


class Lines(NamedTuple):
    lines: list[str]
    """Without their ends. The last is what follows the last line end."""
    encoding: str
    notes: tuple[str, ...]


def broken(path: Path, row: int, cause: str) -> InputError:
    return InputError(f"{path}, row {row}: {cause}")


def too_large(path: Path) -> InputError:
    return InputError(f"{path} holds more than the limit of {MAX_BYTES / 2**30:g} GiB. Use a part of it.")


def suffix(path: Path) -> str:
    """The file's type by its name: `.csv` for `Questions.CSV.gz`."""
    return Path(path.name.lower().removesuffix(".gz")).suffix


@contextmanager
def opened(path: Path) -> Iterator[IO[bytes]]:
    """The file's content, unpacked if it is gzipped. One past the limit is refused before any is kept."""
    try:
        with path.open("rb") as file:
            stream: Any = file if file.seekable() else io.BytesIO(file.read(MAX_BYTES + 1))
            is_packed = stream.read(2) == b"\x1f\x8b"
            stream.seek(0)
            stream = gzip.GzipFile(fileobj=stream) if is_packed else stream
            stream.seek(MAX_BYTES)
            if stream.read(1):
                raise too_large(path)
            stream.seek(0)
            yield stream
    except (gzip.BadGzipFile, EOFError, zlib.error) as error:
        raise InputError(f"{path} is a damaged or cut-off gzip file ({error}).") from None
    except OSError as error:
        raise InputError(f"Can't read {path}: {error.strerror}.") from None


def read_bytes(path: Path) -> bytes:
    with opened(path) as stream:
        return stream.read()


def _blocks(stream: IO[bytes]) -> Iterator[bytes]:
    """From the start, in whole lines."""
    stream.seek(0)
    return iter(lambda: stream.read(BLOCK_BYTES) + stream.readline(), b"")


def guess_encoding(stream: IO[bytes], path: Path) -> str:
    """charset_normalizer's choice. Left to itself, it takes some UTF-8 and lone accents for Chinese."""
    damaged = beyond_ascii = 0
    for block in _blocks(stream):
        if b"\0" in block:
            return _likeliest(b"".join(_blocks(stream)), [["utf-8", *WIDE]], path)
        if not block.isascii():
            text = block.decode(errors="ignore")
            damaged += len(block) - len(text.encode())
            beyond_ascii += len(text) - len(text.encode("ascii", "ignore"))
    stream.seek(0)
    # A few damaged bytes must be refused, and not read as something else.
    if damaged <= beyond_ascii or stream.read(3) == codecs.BOM_UTF8:
        return "utf-8"
    # It looks at an excerpt only, so it gets the lines that can tell it something.
    telling = (line for block in _blocks(stream) for line in block.splitlines() if not line.isascii())
    content = b"\n".join(islice(telling, 10_000))
    spaced = re.search(rb"[\x80-\xff] [\x80-\xff]", content)  # a little Chinese also passes for Korean
    others = [name for name in (*LEGACY, "utf_16") if spaced or name != "euc-kr"]
    return _likeliest(content, [["cp1252"], others], path)


def _likeliest(content: bytes, choices: list[list[str]], path: Path) -> str:
    for among in choices:
        if best := from_bytes(content, steps=1, chunk_size=1 << 14, threshold=0.4, cp_isolation=among).best():
            return best.encoding.replace("_", "-")
    raise InputError(f"{path} is not text in an encoding that can be told: {HOW_TO_DECODE}")


def decode_lines(stream: IO[bytes], path: Path, given: str | None = None) -> Lines:
    """Cut at line feeds alone, since `str.splitlines` also cuts at characters that sentences hold."""
    encoding, lines = given or guess_encoding(stream, path), [""]
    try:
        b"0".decode(encoding, "ignore")  # refuses codecs such as hex too
        decoder = codecs.getincrementaldecoder(encoding)()
        for block in chain(_blocks(stream), [b""]):
            text = lines[-1] + decoder.decode(block, final=not block)
            if "\0" in text:
                row = len(lines) + text.count("\n", 0, text.index("\0"))
                raise broken(path, row, "a zero byte: this is not a text file.")
            lines[-1:] = text.replace("\r\r\n", "\n").replace("\r\n", "\n").split("\n")
    except UnicodeError as error:
        row = len(lines) + (
            error.object[: error.start].count(b"\n") if isinstance(error, UnicodeDecodeError) else 0
        )
        raise broken(path, row, f"its bytes are not valid {encoding.upper()}: {HOW_TO_DECODE}") from None
    except LookupError:
        raise InputError(f"Unknown encoding {encoding!r}. Some known ones: {', '.join(LEGACY)}.") from None
    lines[0] = lines[0].lstrip("\ufeff")
    lines[-1] = lines[-1].removesuffix("\x1a")
    # A lone carriage return ends lines only in a file that has no other line end.
    if not any(islice(lines, 1, None)):
        lines[:1] = lines[0].split("\r")
    note = f"{path.name} is read as {encoding}. If its letters come out wrong, {HOW_TO_DECODE}"
    return Lines(lines, encoding, (note,) if encoding in LEGACY and not given else ())


def decode(content: bytes, path: Path, given: str | None = None) -> Decoded:
    lines, encoding, notes = decode_lines(io.BytesIO(content), path, given)
    return Decoded("\n".join(lines), encoding, notes)


def read_decoded(path: Path, encoding: str | None = None) -> Lines:
    """No line follows the last line end."""
    with opened(path) as stream:
        found = decode_lines(stream, path, encoding)
    if len(found.lines) > 1 and not found.lines[-1]:
        found.lines.pop()
    return found


def read_lines(path: Path) -> list[str]:
    return read_decoded(path).lines


def side_by_side(files: Sequence[Path], first: list[str], second: list[str]) -> Iterator[tuple[str, str]]:
    """The lines of two files. A blank line keeps its place."""
    if any(map(str.strip, first[len(second) :] + second[len(first) :])):
        raise InputError(
            f"{files[0]} has {len(first):,} lines and {files[1]} has {len(second):,}: "
            "line-aligned files must have as many."
        )
    return zip(map(str.strip, first), map(str.strip, second), strict=False)
