"""From a file's bytes to its text: compression, encodings and the limit on size."""

import codecs
import gzip
import re
import zlib
from pathlib import Path

from plmlab.errors import InputError

MAX_BYTES = 1 << 30
MAX_ROW_CHARACTERS = 10_000_000
MARKS = (
    (codecs.BOM_UTF32_LE, "utf-32"),
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
    (codecs.BOM_UTF8, "utf-8"),
)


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


def _encoding(content: bytes) -> str | None:
    for mark, encoding in MARKS:
        if content.startswith(mark):
            return encoding
    # Without a mark, UTF-16 shows in the zero bytes of its line feeds and separators.
    even, odd = content[0:4096:2].count(0), content[1:4096:2].count(0)
    if len(content) % 2 == 0 and max(even, odd) > max(4 * min(even, odd), min(len(content), 4096) / 40):
        return "utf-16-le" if odd > even else "utf-16-be"
    return None


def decode(content: bytes, path: Path, encoding: str | None = None) -> str:
    """Text with `\\n` line ends, from UTF-8, UTF-16, UTF-32 or Windows-1252."""
    encoding = encoding or _encoding(content)
    try:
        text = content.decode(encoding or "utf-8")
    except UnicodeDecodeError as error:
        row = content[: error.start].count(b"\n") + 1
        # Read as Windows-1252, a UTF-8 file with one bad byte would have all its other accents garbled.
        # Left out: ß before a closing quote, which is valid UTF-8 by chance, and blanks of dots or dashes.
        telling = re.sub(rb"\xdf(?=[\x85\x91-\x94\xab\xbb])|([\x85\x96\x97\xa0\xb7])\1{2,}", b" ", content)
        readable = telling.decode("utf-8", errors="replace")
        bad = readable.count("\ufffd")
        good = len(readable) - len(readable.encode("ascii", errors="ignore")) - bad
        other_script = re.search(rb"[\x81\x8d\x8f\x90\x9d]|[\x80-\xff]{6}", telling)
        if encoding or (good and good * 4 >= bad) or other_script:
            cause = f"its bytes are not valid {(encoding or 'utf-8').upper()}. Save the file as UTF-8."
            raise broken(path, row, cause) from None
        text = content.decode("cp1252")
    except LookupError:
        raise InputError(f"Unknown encoding {encoding!r}.") from None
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


def read_lines(path: Path) -> list[str]:
    return split_lines(read_text(path), path)


def read_aligned(source: Path, target: Path) -> list[tuple[str, str]]:
    """The lines of two files, side by side. A blank line keeps its place."""
    sides = [[line.strip() for line in read_lines(path)] for path in (source, target)]
    shorter = min(map(len, sides))
    if any(line for side in sides for line in side[shorter:]):
        raise InputError(
            f"{source} has {len(sides[0]):,} lines and {target} has {len(sides[1]):,}: "
            "line-aligned files must have as many."
        )
    return list(zip(*sides, strict=False))
