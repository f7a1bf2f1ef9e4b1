import errno
import itertools
import json
import os
import resource
import shutil
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest

from plmlab.errors import InputError
from plmlab.training import planning
from plmlab.training.execute import execute
from plmlab.training.run import Identity, Score
from plmlab.training.store import folders as store
from plmlab.training.store.forcing import force_marker, forced_since
from plmlab.training.store.record import read_record
from training.toys import LocalText, Text, Toy, diary

STORED = Path(__file__).parent / "stored"


def complete(run, options, committed=()):
    return planning.complete([run], options, list(committed))[run]


def trained():
    return [entry["began"] for entry in diary("began")]


def forced(options):
    time.sleep(0.02)  # a file's time can lag the clock by a tick
    return options.replace(force_before=time.time())


def contents(folder):
    files = (path for path in folder.rglob("*") if path.is_file() and path.suffix != ".lock")
    return {path.relative_to(folder).as_posix(): path.read_bytes() for path in files}


@pytest.fixture
def text(tmp_path):
    (tmp_path / "rows.txt").write_text("one")
    return Text(path=str(tmp_path / "rows.txt"))


def interrupt(run, options, monkeypatch):
    """Leave the checkpoint of step 2 behind."""

    def emit(kind, **fields):
        if fields.get("step") == 3:
            raise KeyboardInterrupt

    with monkeypatch.context() as patch:
        patch.setenv("PLMLAB_CHECKPOINT_SECONDS", "0")
        patch.setattr("time.monotonic", itertools.count(step=2.0).__next__)  # so that every step is reported
        patch.setattr("plmlab.events.emit", emit)
        with pytest.raises(KeyboardInterrupt):
            execute(run, options)


def test_a_finished_run_is_not_trained_again(options):
    first, second = complete(Toy(), options), complete(Toy(), options)
    assert first == second == execute(Toy(), options)
    assert trained() == [0]


def test_a_record_says_what_was_run_and_where(options, text):
    run = Toy(seed=4, text=text)
    record = complete(run, options)
    assert record.folder == options.out / "runs" / "toy" / f"toy-linear-seed4-{record.provenance['key'][:12]}"
    assert Toy(**record.settings) == run
    assert record.texts == {"said": ["ça va"]}
    assert record.provenance["inputs"] == {"rows.txt": text.fingerprint()}
    assert record.provenance["packages"]["numpy"] == np.__version__
    assert record.provenance["hardware"]["processes"] == 1
    assert "/" not in json.dumps(record.provenance | {"hardware": None})


@pytest.mark.parametrize("keep", [False, True])
def test_a_finished_run_holds_no_optimiser_state_or_pickle_and_weights_only_when_asked(keep, options):
    record = complete(Toy(keep=keep), options)
    names = ["record.json", "arrays.npz", "texts.json", *(["model/model.safetensors"] if keep else [])]
    assert set(contents(options.out)) == {f"runs/toy/{record.id}/{name}" for name in names}
    assert (record.kept is not None) == keep
    with np.load(record.folder / "arrays.npz", allow_pickle=False) as arrays:
        assert [array.dtype for array in arrays.values()] == [np.float32]


def test_force_trains_again_but_only_once(options):
    child = Toy(seed=1, parent=Toy(keep=True))
    old, again = complete(child, options), forced(options)
    new = complete(child, again)
    assert complete(child, again) == new
    assert trained() == [0, 1, 0, 1]
    assert new.id == old.id
    assert store.finished_at(new) > store.finished_at(old)


@pytest.mark.parametrize(("force", "first_step"), [("never", 2), ("before", 2), ("after", 0)])
def test_force_drops_only_the_checkpoints_from_before_it(force, first_step, options, monkeypatch):
    if force == "before":
        options = forced(options)
        time.sleep(0.02)
    interrupt(Toy(), options, monkeypatch)
    taken = len(diary("step"))
    complete(Toy(), forced(options) if force == "after" else options)
    assert diary("step")[taken]["step"] == first_step


def test_reuse_accepts_other_data_but_no_other_settings(options, text):
    old = complete(Toy(text=text), options)
    Path(text.path).write_text("two")
    reuse = options.replace(reuse=True)
    assert complete(Toy(text=text), reuse) == old
    assert complete(Toy(text=text, dropout=0.1), reuse).id != old.id
    assert complete(Toy(text=text, recipe=Toy().recipe.replace(micro_batch_tokens=9)), reuse) == old
    new = complete(Toy(text=text), options)
    assert new.id != old.id
    assert complete(Toy(text=text), reuse) == new


@pytest.mark.parametrize("as_parent", [False, True])
def test_reuse_takes_a_users_file_by_its_rows_and_commits_no_path(as_parent, options, tmp_path):
    def run_on(path, rows):
        path.parent.mkdir(exist_ok=True)
        path.write_text(rows)
        run = Toy(text=LocalText(path=str(path)), keep=True)
        return Toy(seed=1, parent=run) if as_parent else run

    run, committed = run_on(tmp_path / "here" / "rows.txt", "one"), tmp_path / "committed"
    for each, record in planning.complete([run], options, []).items():
        store.publish(each, record, committed)
    assert not any(str(tmp_path).encode() in content for content in contents(committed).values())

    moved = run_on(tmp_path / "there" / "rows.txt", "one")
    assert store.find_reusable(moved, [committed]).id == record.id
    changed = run_on(tmp_path / "here" / "rows.txt", "two")
    assert store.find_reusable(changed, [committed, options.out / "runs"]) is None


@pytest.mark.parametrize("name", ["record.json", "arrays.npz", "texts.json"])
@pytest.mark.parametrize("damage", ["emptied", "halved", "flipped"])
def test_a_damaged_file_is_named_and_force_trains_it_again(name, damage, options, tmp_path):
    again = forced(options)
    record = complete(Toy(), again)
    store.publish(Toy(), record, tmp_path / "committed")
    weights, whole = record.arrays["weights"], (record.folder / name).read_bytes()
    middle = len(whole) // 2
    broken = {
        "emptied": b"",
        "halved": whole[:middle],
        "flipped": whole[:middle] + b"\xff" * 9 + whole[middle + 9 :],
    }
    for folder in (record.folder, tmp_path / "committed" / "toy" / record.id):
        (folder / name).write_bytes(broken[damage])
    for asked in (options, options.replace(reuse=True)):
        with pytest.raises(InputError, match=f"{record.id}/{name} is damaged.*--force"):
            complete(Toy(), asked)
    store.publish(Toy(), complete(Toy(), again), tmp_path / "committed")
    np.testing.assert_array_equal(
        store.find_reusable(Toy(), [tmp_path / "committed"]).arrays["weights"], weights
    )


def test_an_interrupted_force_goes_on_where_it_stopped(options, monkeypatch):
    def as_forced():
        return options.replace(force_before=forced_since(marker, dry_run=False))

    runs, marker = [Toy(seed=seed) for seed in range(3)], force_marker(options.out, "quick")
    planning.complete(runs, options, [])
    forced_since(marker, dry_run=True)
    assert not marker.exists()
    complete(runs[0], as_forced())
    interrupt(runs[1], as_forced(), monkeypatch)
    taken = len(diary("step"))
    planning.complete(runs, as_forced(), [])
    assert trained() == [0, 1, 2, 0, 1, 1, 2]
    assert diary("step")[taken]["step"] == 2


def test_kept_weights_are_as_readable_as_the_record(options):
    record = complete(Toy(keep=True), options)
    assert (record.kept / "model.safetensors").stat().st_mode == (
        record.folder / "record.json"
    ).stat().st_mode


def test_reuse_keeps_to_a_committed_record_though_the_store_has_a_newer_one(options, text, tmp_path):
    run, committed = Toy(text=text), tmp_path / "committed"
    store.publish(run, old := complete(run, options), committed)
    Path(text.path).write_text("two")
    assert complete(run, options).id != old.id
    reused = complete(run, options.replace(reuse=True), [committed])
    assert (reused.id, reused.texts) == (old.id, {"said": ["ça va"]})


def test_reuse_needs_no_store_weights_or_inputs(options, text, tmp_path):
    child = Toy(seed=1, text=text, parent=Toy(text=text, keep=True))
    made = planning.complete([child], options, [])
    for run, record in made.items():
        store.publish(run, record, tmp_path / "committed")
    assert {Path(name).name for name in contents(tmp_path / "committed")} == {"record.json", "arrays.npz"}
    weights = made[child].arrays["weights"]
    shutil.rmtree(options.out)
    Path(text.path).unlink()

    reused = planning.complete([child], options.replace(reuse=True), [tmp_path / "committed"])
    assert trained() == [0, 1]
    assert [record.id for record in reused.values()] == [record.id for record in made.values()]
    np.testing.assert_array_equal(reused[child].arrays["weights"], weights)
    assert (reused[child.parent].kept, reused[child].texts) == (None, {})


def test_reuse_trains_a_parent_whose_weights_a_new_child_needs(options, tmp_path):
    parent = Toy(keep=True)
    store.publish(parent, complete(parent, options), tmp_path / "committed")
    shutil.rmtree(options.out)
    complete(Toy(seed=1, parent=parent), options.replace(reuse=True), [tmp_path / "committed"])
    assert trained() == [0, 0, 1]


def test_publishing_replaces_the_older_record_of_that_run_alone(options, text, tmp_path):
    run, other = Toy(text=text), Toy(text=text, dropout=0.1)
    store.publish(other, untouched := complete(other, options), tmp_path / "committed")
    store.publish(run, complete(run, options), tmp_path / "committed")
    Path(text.path).write_text("two")
    store.publish(run, new := complete(run, options), tmp_path / "committed")
    assert set(os.listdir(tmp_path / "committed" / "toy")) == {untouched.id, new.id}


@pytest.mark.parametrize("force", [False, True])
def test_a_disk_that_fills_at_any_write_loses_no_finished_run(force, options, monkeypatch):
    finished = complete(Toy(keep=True, dropout=0.2), options)
    before, weights = contents(finished.folder), finished.arrays["weights"]
    run = Toy(keep=True, dropout=0.2, gate_after=None if force else 99)
    monkeypatch.setenv("PLMLAB_CHECKPOINT_SECONDS", "0")

    def fsync(_):
        if next(writes) >= room:
            raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(os, "fsync", fsync)
    for room in itertools.count():  # noqa: B007 - fsync reads it
        writes = itertools.count()
        for partial in (options.out / "runs" / "toy").glob(".partial-*"):
            shutil.rmtree(partial)
        try:
            record = complete(run, forced(options) if force else options)
            break
        except OSError:
            assert contents(finished.folder) == before
            assert store.find_finished(run, options) == (finished if force else None)
    assert room >= 9  # six checkpoints and the record's three files
    np.testing.assert_array_equal(record.arrays["weights"], weights)


def test_a_checkpoint_that_does_not_fit_leaves_the_last_one(options, monkeypatch, tmp_path):
    run = Toy(dropout=0.2)
    interrupt(run, options, monkeypatch)
    (tmp_path / "diary").unlink()
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (900, limits[1]))
    try:
        with pytest.raises(OSError, match=r"Could not write .*train\.safetensors"):
            execute(run, options)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    resumed = execute(run, options)
    assert [entry["step"] for entry in diary("step")] == [2, 3, 4, 5] * 2
    assert resumed.curve == execute(run, options.replace(out=tmp_path / "unbroken")).curve


@pytest.mark.parametrize(
    ("written", "message"),
    [
        ("", "is damaged"),
        ("[]", "is damaged"),
        ('{"format": 1}', "is damaged"),
        ('{"format": "1"}', "is damaged"),
        ('{"format": 3}', r"newer plmlab \(format 3\)"),
    ],
)
def test_an_unreadable_record_is_named(written, message, tmp_path):
    (tmp_path / "record.json").write_text(written)
    with pytest.raises(InputError, match=message):
        read_record(tmp_path)


# What lies under stored/ was written by plmlab 0.1.0. It must always open: add to it, and never change it.


def test_a_format_1_record_opens():
    record = read_record(STORED / "format-1")
    assert (record.study, record.kind, record.seed) == ("cet", "ChoiceRun", 1)
    assert record.identity == Identity("tiny-bert", "cet", "obqa", "rows=8")
    accuracy = (record.arrays["test_logits"].argmax(1) == record.arrays["test_labels"]).mean()
    assert record.scores[1] == Score("obqa", "test", "accuracy", accuracy)
    assert [point["step"] for point in record.curve] == [2]
    assert store.finished_at(record) > 0


def test_a_format_1_record_is_reused_without_its_data_or_model(options, tmp_path, monkeypatch):
    from plmlab.cet import ChoiceRun
    from plmlab.data import Data
    from plmlab.models.source import Model

    record = read_record(STORED / "format-1")
    shutil.copytree(record.folder, tmp_path / "committed" / "cet" / record.id)
    for source in (Data, Model):
        monkeypatch.setattr(source, "fingerprint", lambda self: pytest.fail("an input was looked for"))
    assert record.settings["method"] == {"name": "cet", "settings": {"w0": 0.9}}
    reused = complete(ChoiceRun(**record.settings), options.replace(reuse=True), [tmp_path / "committed"])
    assert reused.scores == record.scores


def test_a_format_1_kept_model_opens(tmp_path):
    from plmlab.models.kept import load_kept
    from plmlab.models.source import Model

    folder = shutil.copytree(STORED / "format-1" / "model", tmp_path / "model")
    Model(name="tiny-bert").load().save_pretrained(folder)  # the rest of the folder is transformers' format
    Model(name="tiny-bert").tokenizer().save_pretrained(folder)
    classifier, temperature = load_kept(folder)
    assert (classifier.form.kind, classifier.form.options, classifier.form.max_length) == (
        "each_option",
        5,
        128,
    )
    assert temperature == 1  # stored as 0.01, the bound of a fit that had no mistake to learn from
    assert classifier.head.bias.item() == pytest.approx(-0.09923178)


def test_several_may_publish_one_record_at_once(options, tmp_path):
    record = complete(Toy(), options)
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda _: store.publish(Toy(), record, tmp_path / "records"), range(60)))
    assert [path.name for path in (tmp_path / "records" / "toy").iterdir()] == [record.id]
