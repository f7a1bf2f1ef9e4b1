"""A DataFrame or a Hub data set in place of a file."""

import io
import json
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from loopback import COMMIT
from plmlab.data import Choice, Data, Labelled, read_examples, read_table, resolve
from plmlab.errors import InputError

FRAME = pd.DataFrame({"text": [f"text {i}" for i in range(30)], "label": pd.Categorical(list("xyz") * 10)})


def test_a_frame_is_the_data_set_that_its_file_is_and_is_keyed_by_content(write):
    data = resolve(FRAME, test_file=FRAME[:3], profile="quick")
    saved, test = write("a.csv", FRAME.to_csv(index=False)), write("b.csv", FRAME[:3].to_csv(index=False))
    assert data.fingerprint() == resolve(saved, test_file=test, profile="quick").fingerprint()
    assert resolve(FRAME.copy(), test_file=FRAME[:3], profile="quick") == data
    changed = resolve(FRAME.replace("text 7", "other"), test_file=FRAME[:3], profile="quick")
    assert changed.fingerprint() != data.fingerprint()
    assert changed.label != data.label
    assert Data.model_validate_json(data.model_dump_json()).load() == data.load()  # as a worker gets it


def test_a_frames_cells_are_read_as_a_files_are():
    frame = pd.DataFrame({"question": ["Sum?", "Hue?"], "A": [1, "red"], "B": [2.5, "NA"], "C": [3, np.nan]})
    assert read_examples(frame.assign(answer=["B", None]).set_index("question"), "choice") == [
        Choice("Sum?", ("1", "2.5", "3"), 1),
        Choice("Hue?", ("red", "NA"), None),
    ]
    lists = pd.DataFrame({"question": ["Hue?"], "options": [np.array(["a", "b"])], "answer": [0]})
    assert read_examples(lists, "choice") == [Choice("Hue?", ("a", "b"), 0)]
    assert read_table(pd.DataFrame([[1e-14 / 3]])).numbers(["0"]) == 1e-14 / 3
    with pytest.raises(InputError, match="no rows"):
        read_examples(FRAME[:0], "label")


def test_the_manuals_recipe_runs():
    page = (Path(__file__).parents[2] / "docs" / "own-data.md").read_text("utf-8")
    exec(page.partition("## A DataFrame")[2].partition("```python")[2].partition("```")[0], names := {})
    assert resolve(*names["dataset"], profile="quick") == names["data"]
    assert len(names["data"].load().train) == 32


def publish(server, files):
    server.files = {f"/datasets/some/set/resolve/{COMMIT}/{name}": body for name, body in files.items()}
    server.lists = True


def shard(numbers, label=None):
    info = json.dumps({"info": {"features": {"label": {"names": ["no", "yes"]}}}})
    columns = {"text": [f"text {i}" for i in numbers], "label": [label or i % 2 for i in numbers]}
    pq.write_table(pa.table(columns, metadata={"huggingface": info}), content := io.BytesIO())
    return content.getvalue()


def test_a_hub_set_keeps_its_splits_but_for_one_with_hidden_answers(server, capsys):
    files = {f"data/train-0000{i}-of-00002.parquet": shard(range(10 * i, 10 * i + 10)) for i in range(2)}
    files["data/validation-00000-of-00001.parquet"] = shard([20, 21, 22])
    files["data/test-00000-of-00001.parquet"] = shard([30, 31], label=-1)
    publish(server, files | {"README.md": b"A set", "dataset_infos.json": b"{}"})
    data = resolve("some/set", profile="quick")
    splits = data.load()
    assert (data.label, splits.labels) == ("set", ("no", "yes"))
    assert [len(part) for part in (splits.train, splits.dev, splits.test)] == [18, 3, 2]
    assert "set.test.parquet has no answers" in capsys.readouterr().err
    server.requests.clear()
    assert read_examples(Path("hf://datasets/some/set"), "label")[19] == Labelled("text 19", None, "yes")
    assert server.requests == []


def test_one_of_several_parts_must_be_named(server):
    files = {
        f"data/{code}/{split}.tsv": f"text\tcategory\n{code} {split}\tx\nanother {split}\ty\n".encode()
        for code in ("eng_Latn", "deu_Latn")
        for split in ("train", "dev", "test")
    }
    publish(server, files | {"data/eng_Latn/labels.txt": b"x\ny\n"})
    with pytest.raises(InputError, match=r"2 parts, such as data/deu_Latn/\*\.tsv"):
        resolve("some/set", profile="quick")
    data = resolve("some/set/eng_Latn", test_file="some/set/deu_Latn", profile="quick")
    assert (data.label, data.load().dev[0].text) == ("set-eng_Latn", "eng_Latn dev")
    assert data.load().test[0].text == "deu_Latn test"
    assert read_table("hf://datasets/some/set/data/deu_Latn/dev.tsv").column("text")[0] == "deu_Latn dev"
    with pytest.raises(InputError, match=r"some/other is no file.*404"):
        resolve("some/other", profile="quick")


@pytest.mark.parametrize("name", ["data/train", "absent/train.csv"])
def test_a_slip_in_a_path_is_not_sent_to_the_hub(server, tmp_path, monkeypatch, name):
    (tmp_path / "data").mkdir()
    monkeypatch.chdir(tmp_path)
    with pytest.raises(InputError, match="does not exist"):
        resolve(name, profile="quick")
    assert server.requests == []


def test_a_frame_that_parquet_cannot_hold_is_read_as_text():
    texts = pd.Series(["half \ud83d", "whole"], dtype=object)
    frame = pd.DataFrame({"text": texts, "label": pd.cut([1, 5], [0, 2, 9]), "meta": [{}, {}]})
    rows = read_examples(frame, "label")
    assert [(row.text, row.label) for row in rows] == [("half ?", "(0, 2]"), ("whole", "(2, 9]")]


@pytest.mark.parametrize("source", [pd.Series(["a"]), [{"text": "a"}] * 100])
def test_what_is_no_frame_is_named(source):
    with pytest.raises(InputError, match=f"DataFrame, not a {type(source).__name__}"):
        read_examples(source, "label")
