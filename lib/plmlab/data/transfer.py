"""One file over HTTP, with time limits of our own.

huggingface_hub takes its time-outs from the environment and retries, so a silent Hub could cost minutes.
"""

import hashlib
import os
import re
import threading
import time
import urllib.request
from concurrent.futures import Future
from contextlib import suppress
from http.client import HTTPException
from pathlib import Path
from typing import Any
from urllib.error import HTTPError
from urllib.parse import urlsplit

from plmlab.data.store import cache_folder
from plmlab.data.text import MAX_BYTES

ANSWER_SECONDS = 5.0
SILENCE_SECONDS = 10.0
REMEMBER_SECONDS = 20 * 60
"""A host that gave no answer is spared for this long, by every process, so one run waits for it only once."""


class DownloadError(OSError):
    """The message is a clause that says why."""


def offline() -> bool:
    value = os.environ.get("HF_HUB_OFFLINE") or os.environ.get("TRANSFORMERS_OFFLINE", "")
    return value.upper() in ("1", "ON", "YES", "TRUE")


class _Redirects(urllib.request.HTTPRedirectHandler):
    """The Hub states a file's checksum in the reply that sends us on to its storage."""

    checksum = ""

    def redirect_request(self, *arguments: Any, **named: Any) -> urllib.request.Request | None:
        self.checksum = self.checksum or arguments[4].get("X-Linked-ETag", "")
        return super().redirect_request(*arguments, **named)


def _open(url: str, redirects: _Redirects) -> Any:
    """In a thread, as a socket's time-out covers no name look-up and starts afresh for each address."""
    reply: Future[Any] = Future()

    def ask() -> None:
        try:
            request = urllib.request.Request(url, headers={"User-Agent": "plmlab"})
            reply.set_result(urllib.request.build_opener(redirects).open(request, timeout=SILENCE_SECONDS))
        except Exception as error:
            reply.set_exception(error)

    threading.Thread(target=ask, daemon=True).start()
    return reply.result(ANSWER_SECONDS)


def _hub_checksum_holds(path: Path, stated: str) -> bool:
    """The Hub names a large file by its SHA-256, and a small one by its git object id."""
    stated = stated.removeprefix("W/").strip('"')
    if not re.fullmatch(r"[0-9a-f]{40}|[0-9a-f]{64}", stated):
        return True
    content = path.read_bytes()
    if len(stated) == 64:
        return hashlib.sha256(content).hexdigest() == stated
    return hashlib.sha1(b"blob %d\0" % len(content) + content).hexdigest() == stated


def download(url: str, path: Path, *, retry: bool, from_hub: bool = False) -> None:
    """Write `url` to `path`. Without `retry`, give up at once on a host that lately gave no answer."""
    if offline():
        raise DownloadError("downloads are switched off by HF_HUB_OFFLINE")
    host, name = urlsplit(url).netloc.rpartition("@")[2], url.rpartition("/")[2]
    mark = cache_folder().with_name("unreachable") / re.sub(r"\W", "_", host)
    with suppress(FileNotFoundError, NotADirectoryError, PermissionError):
        if not retry and 0 <= time.time() - mark.stat().st_mtime < REMEMBER_SECONDS:
            raise DownloadError(f"{host} gave no answer a short while ago")

    def unreachable(cause: object) -> DownloadError:
        with suppress(OSError):
            mark.parent.mkdir(parents=True, exist_ok=True)
            mark.touch()
        return DownloadError(f"{host} can't be reached: {str(cause) or 'no answer in time'}")

    redirects = _Redirects()
    try:
        reply = _open(url, redirects)
    except HTTPError as error:
        error.close()
        raise DownloadError(f"{host} answered {error.code} for {name}") from None
    except (OSError, HTTPException, ValueError) as error:
        raise unreachable(getattr(error, "reason", error)) from None
    with suppress(OSError):
        mark.unlink()

    path.parent.mkdir(parents=True, exist_ok=True)
    with reply, path.open("wb") as file:
        try:
            while file.tell() <= MAX_BYTES and (block := reply.read(1 << 20)):
                file.write(block)
        except TimeoutError:
            raise unreachable(f"it fell silent while sending {name}") from None
        except (ConnectionError, HTTPException):
            raise DownloadError(f"the transfer of {name} was cut off") from None
        if file.tell() > MAX_BYTES:
            raise DownloadError(f"{name} is larger than any of our data sets")
        if reply.length:  # the bytes that were promised and are still missing
            raise DownloadError(f"the transfer of {name} was cut off")
    # After a redirect, a plain ETag is the storage's own, and no checksum of the content.
    stated = redirects.checksum or reply.headers.get("X-Linked-ETag")
    stated = stated or (reply.headers.get("ETag", "") if reply.url == url else "")
    if from_hub and not _hub_checksum_holds(path, stated):
        raise DownloadError(f"{name} has the wrong checksum")
