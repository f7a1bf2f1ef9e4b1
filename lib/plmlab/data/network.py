"""Every download goes through huggingface_hub, which retries, resumes, follows redirects and sends the token.

This adds a short wait for a host that isn't there, and a cause that can be read.
"""

import os
import re
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from multiprocessing import TimeoutError as NoAnswer
from multiprocessing.pool import ThreadPool
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

import huggingface_hub as hub
from huggingface_hub import errors
from huggingface_hub.utils import build_hf_headers, hf_raise_for_status, http_backoff

from plmlab.data.store import cache_folder

ANSWER_SECONDS = 5.0
SILENCE_SECONDS = 15.0
REMEMBER_SECONDS = 20 * 60
PAUSES = (0.5, 2.0)


class DownloadError(OSError):
    """The message is a clause that says why. `status` is that of the host's answer, or 0."""

    status = 0


def _refusal(url: str, status: int) -> DownloadError:
    host = urlsplit(url).hostname
    if status == 429:
        error = DownloadError(f"the rate limit of {host} is reached (429): wait, or for the Hub set HF_TOKEN")
    elif status >= 500:
        error = DownloadError(f"{host} is out of order ({status}): try again later")
    else:
        error = DownloadError(f"{host} does not serve {urlsplit(url).path} ({status})")
    error.status = status
    return error


@contextmanager
def explained() -> Iterator[None]:
    """Whatever goes wrong becomes a DownloadError. huggingface_hub calls a rate limit a bad connection."""
    try:
        yield
    except DownloadError:
        raise
    except Exception as error:  # of the network, the disk, or an archive's reader
        cause = error.__cause__ if isinstance(error, errors.LocalEntryNotFoundError) else error
        if isinstance(cause, errors.HfHubHTTPError):
            raise _refusal(str(cause.response.url), cause.response.status_code) from error
        raise DownloadError(" ".join(str(cause or error).split())) from error


def _ask(url: str, headers: dict[str, str], seconds: float) -> int:
    how = {"headers": headers, "follow_redirects": False, "timeout": 2 * seconds}
    # In a thread, as a socket's time-out covers no name look-up and starts afresh for each address.
    with ThreadPool(1) as pool:
        return pool.apply_async(hub.get_session().head, [url], how).get(seconds).status_code


def check_host(url: str, headers: dict[str, str], *, patient: bool) -> None:
    """Fail within seconds where huggingface_hub would try a silent host for minutes.

    Unless `patient`, also where it is busy or lately failed any process, so that a whole run waits only once.
    """
    if os.environ.get("HF_HUB_OFFLINE") == "1" or hub.is_offline_mode():  # which is fixed at its import
        raise DownloadError("downloads are switched off by HF_HUB_OFFLINE")
    host = urlsplit(url).netloc.rpartition("@")[2]
    mark = cache_folder().with_name("unreachable") / re.sub(r"\W", "_", host)
    if not patient and mark.exists() and time.time() - mark.stat().st_mtime < REMEMBER_SECONDS:
        raise DownloadError(f"a short while ago, {mark.read_text() or host + ' gave no answer'}")
    for pause in (0, *PAUSES):
        time.sleep(pause)
        try:
            status = _ask(url, headers, SILENCE_SECONDS if patient else ANSWER_SECONDS)
        except Exception as error:
            failure = DownloadError(f"{host} can't be reached: {str(error) or 'no answer in time'}")
            if isinstance(error, NoAnswer):
                break
        else:
            if patient or (status != 429 and status < 500):
                with suppress(OSError):
                    mark.unlink()
                return
            failure = _refusal(url, status)
    with suppress(OSError):
        mark.parent.mkdir(parents=True, exist_ok=True)
        mark.write_text(str(failure))
    raise failure


@explained()
def get(url: str, *, patient: bool) -> bytes:
    """From another host than the Hub, so without its token."""
    check_host(url, {}, patient=patient)
    hf_raise_for_status(response := http_backoff("GET", url, timeout=SILENCE_SECONDS))
    return response.content


@explained()
def hub_file(repository: str, file: str, *, patient: bool, into: Path | None = None, **version: Any) -> Path:
    """Download a file into a folder, or else the Hub's cache. `version` is `repo_type` and `revision`."""
    check_host(hub.hf_hub_url(repository, file, **version), build_hf_headers(), patient=patient)
    for pause in PAUSES:
        try:
            return Path(hub.hf_hub_download(repository, file, local_dir=into, **version))
        except errors.HfHubHTTPError as error:
            if error.response.status_code < 500:  # a 5xx to the transfer itself is all that it doesn't retry
                raise
        time.sleep(pause)
    return Path(hub.hf_hub_download(repository, file, local_dir=into, **version))
