"""Models from a mirror on loopback."""

import hashlib
import json
import os
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest

COMMIT = "c" * 40
FILES = {"config.json": b"{}", "vocab.txt": b"word", "model.safetensors": b"weights"}


class Handler(BaseHTTPRequestHandler):
    def do_HEAD(self):
        name = self.path.partition("/resolve/")[2].partition("/")[2]
        content = self.server.files.get(name) if "/resolve/" in self.path else None
        if "/tree/" in self.path and self.server.lists:
            entries = [{"type": "file", "path": file, "size": 1, "oid": "0"} for file in self.server.files]
            content = json.dumps(entries).encode()
        self.send_response(403 if name in self.server.refused else 200 if content else 404)
        if content:
            self.send_header("ETag", f'"{hashlib.sha256(content).hexdigest()}"')
        elif name not in self.server.refused:
            self.send_header("X-Error-Code", "EntryNotFound")
        self.send_header("X-Repo-Commit", COMMIT)
        self.send_header("Content-Length", str(len(content or b"")))
        self.end_headers()
        return content or b""

    def do_GET(self):
        self.wfile.write(self.do_HEAD())

    def log_message(self, *_):
        pass


def fetch(cache, files, refused=(), lists=False, then=""):
    """In a process of its own, since huggingface_hub reads its settings on import."""
    code = f"from plmlab.models import hub; folder = hub.fetch('some/model', None); print(folder); {then}"
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.files, server.refused, server.lists = files, refused, lists
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        settings = {
            "HF_ENDPOINT": f"http://127.0.0.1:{server.server_port}",
            "HF_HUB_CACHE": str(cache),
            "HF_HUB_OFFLINE": "0",
            "TRANSFORMERS_OFFLINE": "0",
            "no_proxy": "127.0.0.1",
        }
        result = subprocess.run(
            [sys.executable, "-c", code],
            env=os.environ | settings,
            capture_output=True,
            text=True,
            timeout=90,
        )
        server.shutdown()
    return result


def contents(result):
    assert result.returncode == 0, result.stderr
    folder = Path(result.stdout.strip())
    return {
        path.relative_to(folder).as_posix(): path.read_bytes() for path in folder.rglob("*") if path.is_file()
    }


def test_unlisted_files_are_fetched_by_name_and_only_the_preferred_weights(tmp_path):
    assert contents(fetch(tmp_path, FILES | {"pytorch_model.bin": b"older"})) == FILES


def test_listed_files_may_have_any_name(tmp_path):
    wanted = {"config.json": b"{}", "odd.model": b"pieces"}
    wanted |= {f"model-{shard}-of-2.safetensors": shard.encode() for shard in "12"}
    shards = {shard: f"model-{shard}-of-2.safetensors" for shard in "12"}
    wanted["model.safetensors.index.json"] = json.dumps({"weight_map": shards}).encode()
    assert contents(fetch(tmp_path, wanted | {"tf_model.h5": b"unused"}, lists=True)) == wanted
    # With a shard short, as after Ctrl-C, the download is not taken for complete.
    (shard,) = tmp_path.rglob("snapshots/*/model-2-of-2.safetensors")
    shard.unlink()
    assert contents(fetch(tmp_path, wanted)) == wanted


@pytest.mark.parametrize("refused", ["vocab.txt", "model.safetensors"])
def test_a_failed_download_is_named_and_the_next_completes_it(tmp_path, refused):
    assert "InputError: The download of model 'some/model' failed" in fetch(tmp_path, FILES, [refused]).stderr
    assert contents(fetch(tmp_path, FILES)) == FILES


def test_a_model_without_weights_is_refused(tmp_path):
    assert "has no weights on the Hub" in fetch(tmp_path, {"config.json": b"{}"}).stderr


MODULES = [
    {"type": f"sentence_transformers.models.{kind}", "path": path}
    for kind, path in [("Transformer", ""), ("Pooling", "1_Pooling"), ("Dense", "2_Dense")]
]
SENTENCE_FILES = FILES | {"modules.json": json.dumps(MODULES).encode(), "2_Dense/pytorch_model.bin": b"dense"}
SENTENCE_FILES |= dict.fromkeys(
    ["sentence_bert_config.json", "1_Pooling/config.json", "2_Dense/config.json"], b"{}"
)
COMPLETE = "hub.complete_modules('some/model', folder)"


def test_a_sentence_encoders_modules_are_fetched_also_into_an_earlier_download(tmp_path):
    assert contents(fetch(tmp_path, SENTENCE_FILES)) == SENTENCE_FILES
    for name in SENTENCE_FILES.keys() - FILES.keys():
        (tmp_path / "models--some--model" / "snapshots" / COMMIT / name).unlink()
    assert "Can't get the files" in fetch(tmp_path, SENTENCE_FILES, ["modules.json"], then=COMPLETE).stderr
    assert contents(fetch(tmp_path, SENTENCE_FILES, then=COMPLETE)) == SENTENCE_FILES
    # Once complete, it needs the Hub no more, not even for the files that it lacks.
    everything = [*SENTENCE_FILES, "config_sentence_transformers.json", "2_Dense/model.safetensors"]
    assert contents(fetch(tmp_path, {}, everything, then=COMPLETE)) == SENTENCE_FILES
