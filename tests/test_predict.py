import csv
import io
import json
import shutil

import pytest
from scipy.special import softmax

from plmlab.calibration.experiment import CalibrationRun
from plmlab.commands.predict import predict_file
from plmlab.data import Data
from plmlab.errors import InputError
from plmlab.models.source import Model
from plmlab.options import Options
from plmlab.training.execute import execute
from plmlab.training.recipe import Recipe

SNLI, SWAG = Data(name="snli", sample=True), Data(name="swag", sample=True)


@pytest.fixture(scope="module")
def store(tmp_path_factory):
    out = tmp_path_factory.mktemp("out")
    recipe = Recipe(epochs=2, batch_size=6, learning_rate=1e-2, precision="float32")
    runs = {
        name: CalibrationRun(
            data=data, model=Model(name="tiny-bert"), recipe=recipe, keep=name != "dropped", seed=seed
        )
        for seed, (name, data) in enumerate({"label": SNLI, "choice": SWAG, "dropped": SNLI}.items())
    }
    with pytest.warns(UserWarning, match="bound"):  # a handful of dev rows
        records = {name: execute(run, Options(out=out)) for name, run in runs.items()}
    for name in ("label", "choice"):  # a temperature whose effect shows
        description = records[name].kept / "classifier.json"
        description.write_text(json.dumps(json.loads(description.read_text()) | {"temperature": 0.2}))
    return out, records


@pytest.fixture
def predict(store, tmp_path, capsys):
    def run(name, rows, **options):
        with (tmp_path / "in.csv").open("w", newline="", encoding="utf-8") as file:
            csv.writer(file).writerows(rows)
        predict_file(str(name), tmp_path / "in.csv", out=store[0], **options)
        printed = capsys.readouterr()
        return list(csv.DictReader(io.StringIO(printed.out))), printed.err

    return run


def test_labels_and_confidence_are_the_runs_own_at_its_temperature(store, predict):
    record, splits = store[1]["label"], SNLI.load()
    rows, said = predict(
        record.id, [("text", "text_pair", "label"), *((r.text, r.text_pair, r.label) for r in splits.test)]
    )
    p = softmax(record.arrays["test_logits"] / 0.2, axis=1)
    assert [row["label"] for row in rows] == [splits.labels[i] for i in p.argmax(1)]
    assert [float(row["confidence"]) for row in rows] == pytest.approx(p.max(1), abs=1e-4)
    assert [row["gold"] for row in rows] == [row.label for row in splits.test]
    assert f"{(p.argmax(1) == record.arrays['test_labels']).mean():.1%}" in said


def test_unlabelled_questions_get_their_options_text(store, predict):
    record, questions = store[1]["choice"], SWAG.load().test
    table = [
        ("question", *"ABCD"),
        *((row.question, *row.options) for row in questions),
        ("Which?", "x", "y", "", ""),
    ]
    *rows, short = predict("swag", table)[0]
    chosen = record.arrays["test_logits"].argmax(1)
    assert list(short) == ["question", "option", "answer", "confidence"]
    assert [row["option"] for row in rows] == ["ABCD"[i] for i in chosen]
    assert [row["answer"] for row in rows] == [
        row.options[i] for row, i in zip(questions, chosen, strict=True)
    ]
    assert float(short["confidence"]) >= 0.5  # of two options, not four


def test_text_stays_text_and_an_unknown_label_does_no_harm(predict, tmp_path):
    table = [("Satz", "label"), ("=1+1", "new"), ("NA", ""), ("007", ""), ("猫", "")]
    assert predict("snli", table, columns={"text": "Satz"}, output=tmp_path / "out.csv")[0] == []
    rows = list(csv.DictReader(io.StringIO((tmp_path / "out.csv").read_text(encoding="utf-8"))))
    assert [(row["text"], row["gold"]) for row in rows] == [
        ("'=1+1", "new"),
        ("NA", ""),
        ("007", ""),
        ("猫", ""),
    ]


def test_a_run_is_found_by_id_part_or_folder(store, predict):
    record, table = store[1]["label"], [("text",), ("A dog runs.",)]
    names = [record.id, record.id[-12:], "SNLI", record.folder, record.kept]
    first, *others = (predict(name, table)[0] for name in names)
    assert len(first) == 1
    assert all(other == first for other in others)


@pytest.mark.parametrize(
    ("name", "cause"),
    [
        ("nothing", "No run 'nothing'.* Kept models: finetune-snli.*seed0.*, finetune-swag"),
        ("seed2", "kept no model.*keep=true"),
        ("tiny", "part of 2 kept runs"),
    ],
)
def test_a_wrong_run_says_what_to_do(name, cause, predict):
    with pytest.raises(InputError, match=cause):
        predict(name, [("text",), ("a",)])


def test_the_input_is_never_overwritten(predict, tmp_path):
    with pytest.raises(InputError, match="would overwrite"):
        predict("snli", [("text",), ("a",)], output=tmp_path / "in.csv")
    assert (tmp_path / "in.csv").read_text().split() == ["text", "a"]


def test_a_copied_model_warns_at_a_bound_and_is_refused_when_damaged(store, predict, tmp_path):
    folder, table = shutil.copytree(store[1]["label"].kept, tmp_path / "model"), [("text",), ("a",)]
    description = folder / "classifier.json"
    description.write_text(json.dumps(json.loads(description.read_text()) | {"temperature": 0.01}))
    assert "Don't trust the confidence" in predict(folder, table)[1]
    (folder / "head.safetensors").write_bytes(b"cut")
    with pytest.raises(InputError, match="damaged"):
        predict(folder, table)
    description.unlink()
    with pytest.raises(InputError, match="no kept classifier"):
        predict(folder, table)
