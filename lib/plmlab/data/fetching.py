"""Downloads of catalogue sets: from the Hub, from pinned addresses, or rebuilt from a pinned repository."""

import csv
import gzip
import hashlib
import io
import json
import os
import re
import shutil
import tarfile
import tempfile
import time
from contextlib import suppress
from fnmatch import fnmatch
from multiprocessing.pool import ThreadPool
from pathlib import Path
from urllib.parse import urlsplit

import huggingface_hub as hub
import yaml
from huggingface_hub import constants

from plmlab.data.catalogue import CATALOGUE, HOME_ASSISTANT, REVISIONS, TATOEBA, Copy
from plmlab.data.store import DATA_SUFFIXES, cache_folder, copy_folder, find_copy, read_files, stamps
from plmlab.data.text import read_bytes, read_lines, suffix
from plmlab.errors import InputError

ANSWER_SECONDS = 5.0
SILENCE_SECONDS = 10.0
REMEMBER_SECONDS = 20 * 60
"""A host that gave no answer is spared for this long, by every process, so one run waits for it only once."""
GITHUB_FILES = "https://raw.githubusercontent.com"
GITHUB_ARCHIVES = "https://codeload.github.com"
ADDRESSES = Path(__file__).with_name("addresses.csv")
"""For each file that isn't taken from the Hub, the SHA-256 of its text and a copy at a fixed commit."""
INTENTS = "OHF-Voice/intents/tar.gz/3e74ab7ed8d4319293f3cc24e9895d593959e701"
TATOEBA_CHALLENGE = (
    "Helsinki-NLP/Tatoeba-Challenge/f559ddf01cf3bfcc32cddf7e940218eaebe7158a"
    "/data/release/test/v2021-08-07/tatoeba-test-v2021-08-07.{}.txt.gz"
)


class DownloadError(OSError):
    """The message is a clause that says why."""


def _check_reachable(server: str, *, retry: bool) -> None:
    """Ask once and briefly, since huggingface_hub would try a silent host for minutes."""
    if os.environ.get("HF_HUB_OFFLINE") == "1" or hub.is_offline_mode():  # which is fixed at its import
        raise DownloadError("downloads are switched off by HF_HUB_OFFLINE")
    host = urlsplit(server).netloc.rpartition("@")[2]
    mark = cache_folder().with_name("unreachable") / re.sub(r"\W", "_", host)
    if not retry and mark.exists() and time.time() - mark.stat().st_mtime < REMEMBER_SECONDS:
        raise DownloadError(f"{host} gave no answer a short while ago")
    head = hub.get_session().head
    try:
        # In a thread, as a socket's time-out covers no name look-up and starts afresh for each address.
        with ThreadPool(1) as pool:
            pool.apply_async(head, [server], {"follow_redirects": False}).get(ANSWER_SECONDS)
    except Exception as error:
        with suppress(OSError):
            mark.parent.mkdir(parents=True, exist_ok=True)
            mark.touch()
        raise DownloadError(f"{host} can't be reached: {str(error) or 'no answer in time'}") from None
    mark.unlink(missing_ok=True)


def _get(url: str) -> bytes:
    return hub.get_session().get(url, timeout=SILENCE_SECONDS).raise_for_status().content


def _from_hub(copy: Copy, subset: str, folder: Path) -> None:
    from huggingface_hub.utils.sha import git_hash

    revision, files = REVISIONS.get(copy.repository), copy.names(subset)
    if not revision:
        about = hub.HfApi().dataset_info(copy.repository, timeout=SILENCE_SECONDS)
        listed = sorted(file.rfilename for file in about.siblings or ())
        held = [file for file in listed if suffix(Path(file)) in DATA_SUFFIXES]
        revision = str(about.sha)
        # A pattern that nothing fits is asked for as it is, so that the error names it.
        files = [next((file for file in held if fnmatch(file, pattern)), pattern) for pattern in files]
    for file in files:
        url = hub.hf_hub_url(copy.repository, file, repo_type="dataset", revision=revision)
        stated = hub.get_hf_file_metadata(url, timeout=ANSWER_SECONDS).etag or ""
        hub.hf_hub_download(copy.repository, file, repo_type="dataset", revision=revision, local_dir=folder)
        # It checks the size alone. The Hub names a large file by its SHA-256, and a small one by git's id.
        content = (folder / file).read_bytes()
        if len(stated) in (40, 64) and stated not in (hashlib.sha256(content).hexdigest(), git_hash(content)):
            raise DownloadError(f"{file} has the wrong checksum")
    shutil.rmtree(folder / ".cache")
    (folder / "revision.txt").write_text(f"{copy.repository} {revision}\n")


def _from_addresses(copy: Copy, subset: str, folder: Path) -> None:
    addresses = {row["file"]: row for row in csv.DictReader(read_lines(ADDRESSES))}
    for file in copy.names(subset):
        address = addresses[f"{folder.name}/{file}"]
        (folder / file).write_bytes(_get(f"{GITHUB_FILES}/{address['github']}"))
        if hashlib.sha256(read_bytes(folder / file)).hexdigest() != address["sha256"]:
            raise DownloadError(f"{file} has the wrong checksum")


def _rebuild_intents(copy: Copy, subset: str, folder: Path) -> None:
    """Home Assistant's test sentences, each filed under its intent."""
    rows: dict[str, list[tuple[str, int, str, str]]] = {code: [] for code in HOME_ASSISTANT.values()}
    with tarfile.open(fileobj=io.BytesIO(_get(f"{GITHUB_ARCHIVES}/{INTENTS}"))) as tar:
        for member in tar:
            match = re.fullmatch(r"[^/]+/tests/([^/]+)/([^/]+)/[^/]+\.yaml", member.name)
            if match and match[1] in rows and (file := tar.extractfile(member)):
                tests = (yaml.safe_load(file) or {}).get("tests") or []
                texts = [str(text) for test in tests for text in test["sentences"]]
                rows[match[1]] += [(member.name, i, match[2], text) for i, text in enumerate(texts)]
    for code, found in rows.items():
        distinct = dict.fromkeys((intent, text) for *_, intent, text in sorted(found))
        lines = (json.dumps({"intent": intent, "utt": text}) + "\n" for intent, text in distinct)
        (folder / f"{code}.jsonl").write_text("".join(lines))


def _rebuild_tatoeba(copy: Copy, subset: str, folder: Path) -> None:
    """A row of the Tatoeba Challenge is two language codes and two sentences. `zho` holds Cantonese too."""
    code = TATOEBA[subset]
    pair = "-".join(sorted(["eng", "zho" if code in ("cmn", "yue") else code]))
    whole = gzip.decompress(_get(f"{GITHUB_FILES}/{TATOEBA_CHALLENGE.format(pair)}")).decode()
    rows = (line.split("\t") for line in whole.split("\n") if line)
    sides = ({first[:3]: texts[0], second[:3]: texts[1]} for first, second, *texts in rows)
    lines = (f"{side['eng']}\t{side[code]}\n" for side in sides if code in side)
    (folder / copy.names(subset)[0]).write_text("".join(lines), encoding="utf-8")


def fetch(name: str, subset: str, root: Path, *, retry: bool) -> None:
    """Download a set into the data folder `root`. Its files appear once all are whole and readable.

    Without `retry`, give up at once on a host that lately gave no answer.
    """
    copy = CATALOGUE[name].downloaded
    if copy.repository:
        server, take = constants.ENDPOINT, _from_hub
    elif name == "ha_intents":
        server, take = GITHUB_ARCHIVES, _rebuild_intents
    else:
        server, take = GITHUB_FILES, _rebuild_tatoeba if name == "tatoeba_train" else _from_addresses
    try:
        _check_reachable(server, retry=retry)
        root.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(prefix=".partial-", dir=root) as scratch:
            (folder := copy_folder(Path(scratch), name, copy)).mkdir(parents=True)
            take(copy, subset, folder)
            read_files(name, stamps(find_copy(Path(scratch), name, subset, copy)))
            for file in [path for path in folder.rglob("*") if path.is_file()]:
                (target := root / file.relative_to(scratch)).parent.mkdir(parents=True, exist_ok=True)
                file.replace(target)
    except InputError as error:
        raise DownloadError("what was sent is not in the expected format") from error
    except Exception as error:  # of the network, the disk, or an archive's reader
        raise DownloadError(" ".join(str(error).split())) from error
