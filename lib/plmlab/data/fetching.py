"""Downloads of catalogue sets: from the Hub, from pinned addresses, or rebuilt from a pinned repository."""

import csv
import hashlib
import json
import os
import re
import tarfile
import tempfile
from collections.abc import Callable
from fnmatch import fnmatch
from functools import partial
from pathlib import Path
from urllib.parse import quote

import yaml

from plmlab.data.catalogue import CATALOGUE, HOME_ASSISTANT, TATOEBA, Copy
from plmlab.data.store import DATA_SUFFIXES, copy_folder, find_copy, read_files, stamps
from plmlab.data.text import read_bytes, read_lines, suffix
from plmlab.data.transfer import DownloadError, download
from plmlab.errors import InputError

GITHUB_FILES = "https://raw.githubusercontent.com"
GITHUB_ARCHIVES = "https://codeload.github.com"
ADDRESSES = Path(__file__).with_name("addresses.csv")
"""For each file that isn't taken from the Hub, the SHA-256 of its text and a copy at a fixed commit."""
INTENTS = "OHF-Voice/intents/tar.gz/3e74ab7ed8d4319293f3cc24e9895d593959e701"
TATOEBA_CHALLENGE = (
    "Helsinki-NLP/Tatoeba-Challenge/f559ddf01cf3bfcc32cddf7e940218eaebe7158a"
    "/data/release/test/v2021-08-07/tatoeba-test-v2021-08-07.{}.txt.gz"
)
Get = Callable[..., None]


def source_copy(name: str) -> Copy:
    """The copy that a download gives."""
    copies = CATALOGUE[name].copies
    return next((copy for copy in copies if copy.repository), copies[0])


def _from_hub(get: Get, copy: Copy, subset: str, folder: Path) -> None:
    endpoint = (os.environ.get("HF_ENDPOINT") or "https://huggingface.co").rstrip("/")
    revision, files = copy.revision, copy.names(subset)
    if not revision:
        get(f"{endpoint}/api/datasets/{copy.repository}", listing := folder / ".listing")
        about = json.loads(listing.read_bytes())
        listing.unlink()
        revision = about["sha"]
        held = sorted(file["rfilename"] for file in about["siblings"])
        held = [file for file in held if re.fullmatch(r"(\w[\w.-]*/)*\w[\w.-]*", file)]
        held = [file for file in held if suffix(Path(file)) in DATA_SUFFIXES]
        matches = [[file for file in held if fnmatch(file, pattern)] for pattern in files]
        if not all(matches):
            raise DownloadError(f"{copy.repository} holds no file like {files[matches.index([])]}")
        files = [found[0] for found in matches]
    for file in files:
        url = f"{endpoint}/datasets/{copy.repository}/resolve/{quote(revision)}/{quote(file)}"
        get(url, folder / file, from_hub=True)
    (folder / "revision.txt").write_text(f"{copy.repository} {revision}\n")


def _from_addresses(get: Get, copy: Copy, subset: str, folder: Path) -> None:
    addresses = {row["file"]: row for row in csv.DictReader(read_lines(ADDRESSES))}
    for file in copy.names(subset):
        address = addresses[f"{folder.name}/{file}"]
        get(f"{GITHUB_FILES}/{address['github']}", folder / file)
        if hashlib.sha256(read_bytes(folder / file)).hexdigest() != address["sha256"]:
            raise DownloadError(f"{file} has the wrong checksum")


def _rebuild_intents(get: Get, copy: Copy, subset: str, folder: Path) -> None:
    """Home Assistant's test sentences, each filed under its intent."""
    get(f"{GITHUB_ARCHIVES}/{INTENTS}", archive := folder / ".archive")
    rows: dict[str, list[tuple[str, int, str, str]]] = {code: [] for code in HOME_ASSISTANT.values()}
    with tarfile.open(archive) as tar:
        for member in tar:
            match = re.fullmatch(r"[^/]+/tests/([^/]+)/([^/]+)/[^/]+\.yaml", member.name)
            if match and match[1] in rows and (file := tar.extractfile(member)):
                tests = (yaml.safe_load(file) or {}).get("tests") or []
                texts = [str(text) for test in tests for text in test["sentences"]]
                rows[match[1]] += [(member.name, i, match[2], text) for i, text in enumerate(texts)]
    archive.unlink()
    for code, found in rows.items():
        distinct = dict.fromkeys((intent, text) for *_, intent, text in sorted(found))
        lines = (json.dumps({"intent": intent, "utt": text}) + "\n" for intent, text in distinct)
        (folder / f"{code}.jsonl").write_text("".join(lines))


def _rebuild_tatoeba(get: Get, copy: Copy, subset: str, folder: Path) -> None:
    """A row of the Tatoeba Challenge is two language codes and two sentences. `zho` holds Cantonese too."""
    code = TATOEBA[subset]
    pair = "-".join(sorted(["eng", "zho" if code in ("cmn", "yue") else code]))
    get(f"{GITHUB_FILES}/{TATOEBA_CHALLENGE.format(pair)}", whole := folder / ".whole")
    lines = []
    for first, second, *texts in (line.split("\t") for line in read_lines(whole) if line):
        sides = {first[:3]: texts[0], second[:3]: texts[1]}
        if code in sides:
            lines.append(f"{sides['eng']}\t{sides[code]}\n")
    whole.unlink()
    (folder / copy.names(subset)[0]).write_text("".join(lines), encoding="utf-8")


def fetch(name: str, subset: str, root: Path, *, retry: bool) -> None:
    """Download a set into the data folder `root`. Its files appear once all are whole and readable."""
    copy = source_copy(name)
    rebuild = {"ha_intents": _rebuild_intents, "tatoeba_train": _rebuild_tatoeba}
    take = _from_hub if copy.repository else rebuild.get(name, _from_addresses)
    try:
        root.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(prefix=".partial-", dir=root) as scratch:
            staged = Path(scratch)
            take(partial(download, retry=retry), copy, subset, copy_folder(staged, name, copy))
            read_files(name, stamps(find_copy(staged, name, subset, copy)))
            for file in [path for path in staged.rglob("*") if path.is_file()]:
                (target := root / file.relative_to(staged)).parent.mkdir(parents=True, exist_ok=True)
                file.replace(target)
    except DownloadError:
        raise
    except OSError as error:
        raise DownloadError(f"it can't be stored in {root}: {error.strerror or error}") from None
    except (
        InputError,
        LookupError,
        TypeError,
        ValueError,
        EOFError,
        tarfile.TarError,
        yaml.YAMLError,
    ) as error:
        raise DownloadError("what was sent is not in the expected format") from error
