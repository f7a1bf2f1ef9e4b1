"""From a file's bytes to its text: compression, encodings and the limit on size."""

import codecs
import gzip
import re
import zlib
from pathlib import Path
from typing import NamedTuple

from charset_normalizer import from_bytes

from plmlab.errors import InputError

MAX_BYTES = 1 << 30
WIDE = ["utf_16", "utf_16_le", "utf_16_be", "utf_32", "utf_32_le", "utf_32_be"]
LEGACY = ["cp1252", "gb18030", "cp932", "big5", "cp1256", "euc-kr", "cp1251", "cp1253", "cp1255"]
HOW_TO_DECODE = "give `--encoding` (in a notebook, `encoding` among the `columns`), or save it as UTF-8."


class Decoded(NamedTuple):
    text: str
    """With `\\n` line ends."""
    encoding: str
    notes: tuple[str, ...]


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
        with path.open("rb") as file:
            stream = gzip.GzipFile(fileobj=file) if file.peek(2)[:2] == b"\x1f\x8b" else file
            content = stream.read(MAX_BYTES + 1)
    except (gzip.BadGzipFile, EOFError, zlib.error) as error:
        raise InputError(f"{path} is a damaged or cut-off gzip file ({error}).") from None
    except OSError as error:
        raise InputError(f"Can't read {path}: {error.strerror}.") from None
    if len(content) > MAX_BYTES:
        raise too_large(path)
    return content


def _is_utf8(content: bytes) -> bool:
    """Also with a few damaged bytes, which must be refused and not read as something else."""
    text = content.decode(errors="ignore")
    damaged, beyond_ascii = len(content) - len(text.encode()), len(text) - len(text.encode("ascii", "ignore"))
    return content.startswith(codecs.BOM_UTF8) or damaged <= beyond_ascii


def guess_encoding(content: bytes, path: Path) -> str:
    """charset_normalizer's choice. Left to itself, it takes some UTF-8 and lone accents for Chinese."""
    if b"\0" in content:
        choices = [["utf-8", *WIDE]]
    elif _is_utf8(content):
        return "utf-8"
    else:  # it looks at an excerpt only, so it gets the lines that can tell it something
        content = b"\n".join(line for line in content.splitlines() if not line.isascii())
        spaced = re.search(rb"[\x80-\xff] [\x80-\xff]", content)  # a little Chinese also passes for Korean
        choices = [["cp1252"], [name for name in (*LEGACY, "utf_16") if spaced or name != "euc-kr"]]
    for among in choices:
        if best := from_bytes(content, steps=1, chunk_size=1 << 14, threshold=0.4, cp_isolation=among).best():
            return best.encoding.replace("_", "-")
    raise InputError(f"{path} is not text in an encoding that can be told: {HOW_TO_DECODE}")


def decode(content: bytes, path: Path, given: str | None = None) -> Decoded:
    encoding = given or guess_encoding(content, path)
    try:
        text = content.decode(encoding).lstrip("\ufeff").removesuffix("\x1a")
    except UnicodeDecodeError as error:
        row = content[: error.start].count(b"\n") + 1
        raise broken(path, row, f"its bytes are not valid {encoding.upper()}: {HOW_TO_DECODE}") from None
    except LookupError:
        raise InputError(f"Unknown encoding {encoding!r}. Some known ones: {', '.join(LEGACY)}.") from None
    if "\0" in text:
        raise broken(path, text.count("\n", 0, text.index("\0")) + 1, "a zero byte: this is not a text file.")
    text = text.replace("\r\r\n", "\n").replace("\r\n", "\n")
    # A lone carriage return ends lines only in a file that has no other line end.
    text = text if "\n" in text.rstrip("\n") else text.replace("\r", "\n")
    note = f"{path.name} is read as {encoding}. If its letters come out wrong, {HOW_TO_DECODE}"
    return Decoded(text, encoding, (note,) if encoding in LEGACY and not given else ())


def split_lines(text: str) -> list[str]:
    """Cut at line feeds alone, since `str.splitlines` also cuts at characters that sentences hold."""
    return text.removesuffix("\n").split("\n")


def read_text(path: Path) -> str:
    return decode(read_bytes(path), path).text


def read_lines(path: Path) -> list[str]:
    return split_lines(read_text(path))
