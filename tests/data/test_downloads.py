"""Downloads, against a server of our own on loopback."""

import gzip
import hashlib
import io
import json
import socket
import tarfile
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from huggingface_hub import constants

from plmlab.commands.data import fetch_data
from plmlab.data import Choice, Labelled, Parallel, available, fetching, resolve
from plmlab.data.catalogue import CATALOGUE, HOME_ASSISTANT, REVISIONS
from plmlab.data.store import cache_folder
from plmlab.errors import InputError

COMMIT = "abc123" * 6 + "abcd"


class Handler(BaseHTTPRequestHandler):
    """Like the Hub, it states a file's commit and checksum."""

    def do_HEAD(self):
        server = self.server
        server.requests.append((self.path, self.headers["Authorization"]))
        if server.faults.get(self.path) == "silent":
            server.released.wait()
        elif (content := server.files.get(self.path)) is None:
            self.send_error(404)
        else:
            self.send_response(200)
            self.send_header("X-Repo-Commit", COMMIT)
            self.send_header("ETag", f'"{hashlib.sha256(content).hexdigest()}"')
            self.send_header("Content-Length", str(len(content)))
            self.end_headers()
            return content

    def do_GET(self):
        if content := self.do_HEAD():
            fault = self.server.faults.get(self.path)
            self.wfile.write({"cut": content[:9], "wrong": content[::-1]}.get(fault, content))

    def log_message(self, *_):
        pass


@pytest.fixture
def server(monkeypatch, tmp_path):
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.files, server.faults, server.requests, server.released = {}, {}, [], threading.Event()
        address = f"http://127.0.0.1:{server.server_port}"
        template = constants.HUGGINGFACE_CO_URL_TEMPLATE.replace(constants.ENDPOINT, address)
        # huggingface_hub reads its environment once, when it is imported.
        monkeypatch.setattr(constants, "HUGGINGFACE_CO_URL_TEMPLATE", template)
        monkeypatch.setattr(constants, "ENDPOINT", address)
        monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path / "hub"))
        monkeypatch.setattr(constants, "HF_HUB_OFFLINE", False)
        monkeypatch.setattr(constants, "HF_HUB_DISABLE_TELEMETRY", True)
        monkeypatch.setenv("HF_TOKEN", "secret")
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        monkeypatch.setattr(fetching, "GITHUB_FILES", address)
        monkeypatch.setattr(fetching, "GITHUB_ARCHIVES", address)
        monkeypatch.delenv("HF_HUB_OFFLINE")
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.released.set()
        server.shutdown()


def encoded(file, records):
    if file.endswith(".parquet"):
        pq.write_table(pa.Table.from_pylist(records), content := io.BytesIO())
        return content.getvalue()
    if file.endswith(".csv"):
        return "\n".join(",".join(row) for row in [records[0], *(r.values() for r in records)]).encode()
    return gzip.compress("\n".join(map(json.dumps, records)).encode())


def publish(server, name, records, subset="", files=()):
    """Put the same records in each of the set's files, and return their addresses."""
    copy = CATALOGUE[name].downloaded
    listing = {
        "id": copy.repository,
        "sha": COMMIT,
        "siblings": [{"rfilename": file} for file in ("test.md", *files)],
    }
    server.files[f"/api/datasets/{copy.repository}"] = json.dumps(listing).encode()
    base = f"/datasets/{copy.repository}/resolve/{REVISIONS.get(copy.repository, COMMIT)}"
    published = {f"{base}/{file}": encoded(file, records) for file in files or copy.names(subset)}
    server.files |= published
    return list(published)


def files_in(folder):
    return sorted(path.name for path in folder.rglob("*"))


CHOICES = {"choices": {"label": ["1", "2"], "text": ["x", "y"]}, "answerKey": "2"}
QUESTION = Choice("Why?", ("x", "y"), 1)
OBQA = [{"question_stem": "Why?", "fact1": "So.", **CHOICES}]
INFERENCE = [{"premise": "a ", "hypothesis": "b", "label": label} for label in (2, -1)]
ANSWERS = {"title": "T", "question": "Why?", "context": "c", "answers": {"text": ["a", "a", "b"]}}
SUMMARIES = [{"id": f"test_0_{i}", "dialogue": "Hi", "summary": text} for i, text in enumerate("ab")]
ENDINGS = {"startphrase": "He", **{f"ending{i}": text for i, text in enumerate("abcd")}, "label": 3}
SITUATION = {"context": "Al ran.", "question": "Why?", "label": "3"}
SITUATION |= {"answerA": "a", "answerB": "b", "answerC": "c"}
HUB = {
    "csqa": ([{"question": "Why?", **CHOICES}], QUESTION),
    "arc_easy": ([{"question": "Why?", **CHOICES}], QUESTION),
    "qasc": ([{"question": "Why?", **CHOICES}], QUESTION),
    "piqa": ([{"goal": "Why?", "sol1": "x", "sol2": "y ", "label": 1}], QUESTION),
    "siqa": ([SITUATION], Choice("Al ran. Why?", tuple("abc"), 2)),
    "obqa": (OBQA, QUESTION),
    "obqa_facts": (OBQA, Labelled("So.", None, None)),
    "swag": ([ENDINGS], Choice("He", tuple("abcd"), 3)),
    "hellaswag": ([{"ctx": "He", "endings": list("abcd"), "label": "3"}], Choice("He", tuple("abcd"), 3)),
    "snli": (INFERENCE, Labelled("a", "b", "contradiction")),
    "mnli": (INFERENCE, Labelled("a", "b", "contradiction")),
    "xnli/zh": (INFERENCE[:1], Labelled("a", "b", "contradiction")),
    "qqp": ([{"question1": "a", "question2": "b", "label": 1}], Labelled("a", "b", "paraphrase")),
    "twitterppdb": ([{"sent1": ["a"], "sent2": ["b"], "labels": [0]}], Labelled("a", "b", "different")),
    "massive/zh": ([{"text": "早", "label": "greet"}], Labelled("早", None, "greet")),
    "squad": ([ANSWERS], Parallel("Why?", "a", ("b",), "c")),
    "dialogsum": (SUMMARIES, Parallel("Hi", "a", ("b",))),
}
LISTED = {
    "hellaswag": ["data/validation-00000-of-00001.parquet"],
    "twitterppdb": ["test.jsonl.gz"],
    "squad": ["plain_text/validation-00000-of-00001.parquet"],
    "dialogsum": ["train.csv", "validation.csv", "test.csv"],
}


@pytest.mark.parametrize("label", HUB)
def test_each_schema_of_the_hub_is_downloaded_once_and_understood(server, label):
    name, _, subset = label.partition("/")
    records, expected = HUB[label]
    publish(server, name, records, subset, LISTED.get(name, ()))
    assert resolve(name, subset=subset, profile="cpu", check=False).downloads() == [f"data set {label}"]
    assert server.requests == []
    data = resolve(name, subset=subset, profile="cpu")
    server.requests.clear()
    splits = resolve(name, subset=subset, profile="quick").load()
    assert {*splits.train, *splits.dev, *splits.test} == {expected}
    assert (server.requests, data.downloads()) == ([], [])
    (revision,) = cache_folder().rglob("revision.txt")
    assert revision.read_text().split()[1] == REVISIONS.get(CATALOGUE[name].downloaded.repository, COMMIT)


def test_the_hub_and_a_folder_give_the_same_splits(server, write, tmp_path, monkeypatch):
    publish(server, "csqa", [{"question": f"Why {i}?", **CHOICES} for i in range(9)])
    from_hub = resolve("csqa", profile="cpu", dev=4).fingerprint()
    choices = [{"label": "A", "text": "x"}, {"label": "B", "text": "y"}]
    records = [{"question": {"stem": f"Why {i}?", "choices": choices}, "answerKey": "B"} for i in range(9)]
    for split in ("train", "dev"):
        write(f"folder/csqa/{split}_rand_split.jsonl.gz", encoded("", records))
    monkeypatch.setenv("PLMLAB_DATA", str(tmp_path / "folder"))
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "empty"))
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")
    assert resolve("csqa", profile="cpu", dev=4).fingerprint() == from_hub


@pytest.mark.parametrize(
    ("fault", "message"),
    [("cut", "complete message"), ("wrong", "wrong checksum"), ("gone", "404"), ("html", "format")],
)
def test_a_failed_transfer_leaves_nothing_and_the_next_one_works(
    server, tmp_path, monkeypatch, fault, message
):
    monkeypatch.setattr("time.sleep", lambda seconds: None)  # between huggingface_hub's tries
    last = publish(server, "obqa", OBQA)[-1]
    server.faults[last] = fault
    server.files[last] = {"gone": None, "html": b"<html>"}.get(fault, server.files[last])
    with pytest.raises(OSError, match=f"Can't fetch obqa: .*{message}"):
        fetch_data(["obqa"], tmp_path / "data")
    assert files_in(tmp_path / "data") == []
    server.faults.clear()
    publish(server, "obqa", OBQA)
    fetch_data(["obqa"], tmp_path / "data")
    monkeypatch.setenv("PLMLAB_DATA", str(tmp_path / "data"))
    assert available("obqa")


def test_a_silent_hub_is_waited_for_once(server, monkeypatch):
    monkeypatch.setattr(fetching, "ANSWER_SECONDS", 0.3)
    server.faults = dict.fromkeys(["/", *publish(server, "obqa", OBQA)], "silent")
    assert resolve("obqa", profile="quick").sample
    assert resolve("snli", profile="quick").sample
    assert server.requests == [("/", None)]
    server.faults.clear()
    monkeypatch.setattr(fetching, "ANSWER_SECONDS", 5)
    assert not resolve("obqa", profile="cpu").sample  # which always tries


def test_a_refused_connection_names_the_host(server, monkeypatch):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        monkeypatch.setattr(constants, "ENDPOINT", f"http://127.0.0.1:{closed.getsockname()[1]}")
        with pytest.raises(InputError, match=r"127\.0\.0\.1:\d+ can't be reached"):
            resolve("obqa", profile="cpu")


def test_offline_switches_off_every_download(server, monkeypatch, tmp_path):
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")
    with pytest.raises(OSError, match="HF_HUB_OFFLINE"):
        fetch_data([], tmp_path / "data")
    assert (server.requests, files_in(tmp_path / "data")) == ([], [])


def test_a_pinned_address_must_match_its_checksum(server, write, monkeypatch):
    lines = ["file,sha256,github"]
    for file in CATALOGUE["law"].copies[0].files:
        server.files[f"/repo/{file}"] = gzip.compress(text := f"{file} 1\n{file} 2\n".encode())
        lines.append(f"law/{file},{hashlib.sha256(text).hexdigest()},repo/{file}")
    monkeypatch.setattr(fetching, "ADDRESSES", write("addresses.csv", "\n".join(lines)))
    right, server.files["/repo/law.test.de"] = server.files["/repo/law.test.de"], b"other\ntext\n"
    with pytest.raises(InputError, match=r"law\.test\.de has the wrong checksum"):
        resolve("law", profile="cpu")
    assert files_in(cache_folder()) == []
    server.files["/repo/law.test.de"] = right
    assert resolve("law", profile="cpu").load().train[1] == Parallel("law.dev.en 2", "law.dev.de 2")
    assert {token for _, token in server.requests} == {None}, "the Hub's token goes to the Hub alone"


def test_every_other_set_has_pinned_addresses():
    pinned = {line.split(",")[0] for line in fetching.ADDRESSES.read_text().splitlines()[1:]}
    needed = {
        f"{name}/{file}"
        for name, entry in CATALOGUE.items()
        if not entry.downloaded.repository and name not in ("ha_intents", "tatoeba_train")
        for subset in entry.subsets or [""]
        for file in entry.downloaded.names(subset)
    }
    assert pinned == needed


def test_the_pinned_checksums_are_those_of_the_real_files(real_data):
    for line in fetching.ADDRESSES.read_text().splitlines()[1:]:
        file, checksum, _ = line.split(",")
        (path,) = real_data.glob(f"{file}*")
        assert hashlib.sha256(fetching.read_bytes(path)).hexdigest() == checksum


def test_intents_are_rebuilt_from_their_repository(server):
    with tarfile.open(fileobj=(archive := io.BytesIO()), mode="w:gz") as tar:
        for code, intent in [*((code, "On") for code in HOME_ASSISTANT.values()), ("zh-HK", "Rare")]:
            content = f"tests:\n  - sentences: [{intent} {code}, {intent} {code}, again]\n".encode()
            member = tarfile.TarInfo(f"intents-abc/tests/{code}/{intent}/a.yaml")
            member.size = len(content)
            tar.addfile(member, io.BytesIO(content))
    server.files[f"/{fetching.INTENTS}"] = archive.getvalue()
    splits = resolve("ha_intents", subset="yue", profile="cpu").load()
    assert splits.test == [Labelled("On zh-HK", None, "On"), Labelled("again", None, "On")]
    assert splits.notes[0].startswith("2 rows are left out")


@pytest.mark.parametrize(("subset", "pair", "code"), [("yue", "eng-zho", "yue"), ("ar", "ara-eng", "ara")])
def test_training_pairs_are_rebuilt_with_english_first(server, tmp_path, subset, pair, code):
    rows = {
        "yue": "eng\tcmn_Hans\tHi\t你好\neng\tyue_Hant\tHi\tX\n",
        "ara": "ara\teng\tX\tHi\narz\teng\tY\tHi\n",
    }
    server.files[f"/{fetching.TATOEBA_CHALLENGE.format(pair)}"] = gzip.compress(rows[code].encode())
    fetching.fetch("tatoeba_train", subset, tmp_path, retry=True)
    assert (tmp_path / "tatoeba_train" / f"eng-{code}.tsv").read_text() == "Hi\tX\n"
