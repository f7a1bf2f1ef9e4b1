"""Models from a mirror on loopback."""

import json

import pytest

from loopback import COMMIT
from plmlab.data import network
from plmlab.errors import InputError
from plmlab.models import hub

NAME = "some/model"
FILES = {"config.json": b"{}", "vocab.txt": b"word", "spm.model": b"pieces", "model.safetensors": b"weights"}


def address(file):
    return f"/{NAME}/resolve/{COMMIT}/{file}"


def publish(server, files):
    server.files = {address(file): content for file, content in files.items()}
    server.faults.clear()


def fetched():
    folder = hub.fetch(NAME, None)
    files = filter(lambda path: path.is_file(), folder.rglob("*"))
    return {path.relative_to(folder).as_posix(): path.read_bytes() for path in files}


def test_unlisted_files_are_fetched_by_name_and_only_the_preferred_weights(server):
    publish(server, FILES | {"pytorch_model.bin": b"older"})
    assert fetched() == FILES


def test_listed_files_may_have_any_name(server):
    wanted = {"config.json": b"{}", "odd.model": b"pieces"}
    wanted |= {f"model-{shard}-of-2.safetensors": shard.encode() for shard in "12"}
    shards = {shard: f"model-{shard}-of-2.safetensors" for shard in "12"}
    wanted["model.safetensors.index.json"] = json.dumps({"weight_map": shards}).encode()
    publish(server, wanted | {"tf_model.h5": b"unused"})
    server.lists = True
    assert fetched() == wanted
    # With a shard short, as after Ctrl-C, the download is not taken for complete.
    (hub.find(NAME, None) / "model-2-of-2.safetensors").unlink()
    assert fetched() == wanted


def test_a_download_survives_passing_faults_and_is_then_found_beside_a_stale_part(server):
    publish(server, FILES)
    for file in FILES:
        server.faults["HEAD", address(file)] = ["drop", 503, 429, 502]
        server.faults["GET", address(file)] = [429, 500, "cut", "redirect"]
    assert fetched() == FILES
    assert {token for path, token in server.requests if "/resolve/" in path} == {"Bearer secret"}
    (hub.find(NAME, None).parents[1] / "blobs" / "abc.incomplete").touch()
    server.requests.clear()
    assert (fetched(), server.requests) == (FILES, [])


@pytest.mark.parametrize(
    ("file", "fault", "cause"),
    [
        ("config.json", 401, "Check the name, and log in"),
        ("config.json", 429, "rate limit"),
        ("config.json", 503, "out of order"),
        ("config.json", "silent", "no answer in time"),
        ("vocab.txt", 403, "does not serve .*vocab.txt"),
        ("model.safetensors", 429, "rate limit"),
    ],
)
def test_a_failed_download_is_named_and_the_next_completes_it(server, monkeypatch, file, fault, cause):
    publish(server, FILES)
    server.faults[address(file)] = fault
    with monkeypatch.context() as briefly:
        briefly.setattr(network, "SILENCE_SECONDS", 0.3 if fault == "silent" else 60)
        with pytest.raises(InputError, match=cause):
            fetched()
    publish(server, FILES)
    assert fetched() == FILES


def test_a_model_without_weights_is_refused(server):
    publish(server, {"config.json": b"{}"})
    with pytest.raises(InputError, match="has no weights on the Hub"):
        fetched()


MODULES = [
    {"type": f"sentence_transformers.models.{kind}", "path": path}
    for kind, path in [("Transformer", ""), ("Pooling", "1_Pooling"), ("Dense", "2_Dense")]
]
SENTENCE_FILES = FILES | {"modules.json": json.dumps(MODULES).encode(), "2_Dense/pytorch_model.bin": b"dense"}
SENTENCE_FILES |= dict.fromkeys(
    ["sentence_bert_config.json", "1_Pooling/config.json", "2_Dense/config.json"], b"{}"
)


def test_a_sentence_encoders_modules_are_fetched_also_into_an_earlier_download(server):
    publish(server, SENTENCE_FILES)
    assert fetched() == SENTENCE_FILES
    folder = hub.find(NAME, None)
    for name in SENTENCE_FILES.keys() - FILES.keys():
        (folder / name).unlink()
    server.faults[address("modules.json")] = 403
    with pytest.raises(InputError, match="Can't get the files"):
        hub.complete_modules(NAME, folder)
    server.faults.clear()
    hub.complete_modules(NAME, folder)
    # Once complete, it needs the Hub no more, not even for the files that it lacks.
    server.requests.clear()
    hub.complete_modules(NAME, folder)
    assert (fetched(), server.requests) == (SENTENCE_FILES, [])
