"""What a `ChoiceRun`'s settings do, and what older records are taken for."""

from types import SimpleNamespace

import numpy as np
import pytest
import torch
from torch import nn

from plmlab.cet import ChoiceRun, untrained
from plmlab.cet.analysis import held_out, scaled_nll, with_shared_start
from plmlab.cet.distance import distance_by_layer
from plmlab.cet.experiment import overlap_with_training
from plmlab.data import Choice, Data, resolve
from plmlab.errors import InputError
from plmlab.metrics.temperature import ABSENT
from plmlab.models.classifier import Classifier
from plmlab.models.inputs import Format
from plmlab.models.source import Model
from plmlab.options import Options
from plmlab.training.execute import execute
from plmlab.training.recipe import Recipe
from plmlab.training.store.upgrades import upgraded_settings

RUN = ChoiceRun(data=Data(name="obqa", sample=True, train=8), model=Model(name="tiny-bert"))


def test_a_multiple_choice_head_has_no_dropout():
    classifier = Classifier.pretrained(RUN.model, Format(kind="each_option")).train()
    items, pooled = classifier.encode([Choice("Why?", ("a", "b"), 0)]), torch.randn(2, 32)
    torch.testing.assert_close(classifier.logits(pooled, items), classifier.head(pooled).T)


def test_head_dropout_changes_the_training(tmp_path):
    plain, dropped = (execute(RUN.replace(head_dropout=on), Options(out=tmp_path)) for on in (False, True))
    assert plain.curve[0]["train_loss"] != dropped.curve[0]["train_loss"]


@pytest.mark.parametrize(
    ("changes", "old_values"),
    [
        ({}, {"head_dropout": True}),
        ({"input_format": "all_option"}, {"head_dropout": True, "separator": False}),
        ({"recipe": Recipe(dropout=False)}, {}),  # it had none before the head either
    ],
)
def test_an_older_record_has_the_older_head_and_input(changes, old_values):
    run = RUN.replace(**changes)
    stored = run.model_dump(mode="json", exclude={"head_dropout", "separator", "blind"})
    assert ChoiceRun(**upgraded_settings("ChoiceRun", stored, 2)) == run.replace(**old_values)
    assert ChoiceRun(**upgraded_settings("ChoiceRun", run.model_dump(mode="json"), 2)) == run


def test_the_dev_rows_are_scored_only_if_they_chose_nothing(tmp_path):
    recipe = Recipe(learning_rate=5e-3, steps=12, batch_size=8, evaluate_every=1)
    best, last = (
        execute(RUN.replace(recipe=recipe.replace(checkpoint=which)), Options(out=tmp_path))
        for which in ("best", "last")
    )
    on_dev = [point["dev_accuracy"] for point in last.curve]
    assert (best.scores[0].value, last.scores[0].value) == (max(on_dev), on_dev[-1])
    assert max(on_dev) > on_dev[-1]
    assert (len(held_out(best)), len(held_out(last))) == (13, 26)
    assert held_out(last).mean() == pytest.approx(50 * (last.scores[0].value + last.scores[1].value))
    with pytest.raises((InputError, ValueError), match="patience"):
        Recipe(checkpoint="last", patience=2)


def test_methods_go_on_from_one_shared_run(tmp_path):
    run, options = RUN.replace(recipe=Recipe(learning_rate=1e-2, batch_size=4)), Options(out=tmp_path)
    plain, cet = (with_shared_start(run.replace(method=name), 2) for name in ("finetune", "cet"))
    assert (
        plain.start == cet.start == with_shared_start(cet.replace(start=None, references={"k": 1}), 2).start
    )
    assert plain.name != plain.start.name
    standing_still = plain.replace(recipe=Recipe(learning_rate=1e-12))
    start, later = (execute(one, options).arrays["test_logits"] for one in (plain.start, standing_still))
    np.testing.assert_allclose(later, start, atol=1e-5)
    assert with_shared_start(run, 0) == run


def test_a_draw_changes_the_training_rows_alone():
    first, other = RUN.data.replace(test=5).load(), RUN.data.replace(test=5, draw=1).load()
    assert (len(other.train), other.dev, other.test) == (8, first.dev, first.test)
    assert other.train != first.train


def test_the_scaled_loss_ignores_overconfidence():
    """Nine of ten answers are right, so the best confidence is 0.9, however large the logits are."""
    labels = (np.arange(100) % 10 == 0).astype(int)
    arrays = {f"{split}_logits": np.tile([7.0, 0], (100, 1)) for split in ("dev", "test")}
    arrays |= {"dev_labels": labels, "test_labels": labels}
    record = SimpleNamespace(arrays=arrays, settings={"recipe": {"checkpoint": "last"}})
    np.testing.assert_allclose(scaled_nll(record), -np.log(np.where(np.tile(labels, 2), 0.1, 0.9)), atol=1e-5)


def test_distance_by_hand():
    before, after = (nn.ModuleList([nn.Linear(1, 1), nn.Linear(1, 1)]) for _ in range(2))
    nn.utils.vector_to_parameters(torch.tensor([3.0, 4, 1, 0]), before.parameters())
    nn.utils.vector_to_parameters(torch.tensor([3.0, 5, 1, 0]), after.parameters())
    np.testing.assert_allclose(distance_by_layer(after, before), [1 / 5, 0])


def test_too_few_references_are_said_before_training(tmp_path):
    held_out_files = {}
    for name in ("dev_file", "test_file"):
        (tmp_path / f"{name}.csv").write_text(f"question,A,B,answer\nIn the {name}?,yes,no,A")
        held_out_files[name] = str(tmp_path / f"{name}.csv")

    def run_on(answers):
        lines = [f"Question {n}?,{answer},none,A" for n, answer in enumerate(answers)]
        (path := tmp_path / f"{len(set(answers))}.csv").write_text("\n".join(["question,A,B,answer", *lines]))
        data = resolve(str(path), profile="quick", task="choice", **held_out_files)
        return RUN.replace(data=data, method="cet")

    few, many = run_on(["same", "same", *(f"word{n}" for n in range(38))]), run_on(["same"] * 40)
    assert few.warnings()[0].startswith("Only 2 of 40 training questions of 39.csv")
    assert many.warnings() == few.replace(method="finetune").warnings() == []


def test_the_untrained_baseline_takes_the_cosine_and_masks_missing_options(monkeypatch):
    vectors = {"q": [2, 0], "along": [5, 0], "oblique": [3, 4], "against": [-1, 0]}
    monkeypatch.setattr(
        untrained, "sentence_vectors", lambda encoder, texts: np.array([vectors[text] for text in texts])
    )
    rows = [Choice("q", ("oblique", "along", "against"), 1), Choice("q", ("against", "oblique"), 0)]
    np.testing.assert_allclose(untrained.option_cosines(None, rows), [[0.6, 1, -1], [-1, 0.6, ABSENT]])


def test_overlap_ignores_case_and_punctuation():
    training = [Choice("What melts ice?", ("The sun.", "snow"), 0)]
    test = [Choice("what melts  ICE", ("wind", "salt"), 1), Choice("What is hot?", ("ice", "the sun"), 1)]
    overlap = overlap_with_training(training, test)
    assert overlap["test_question_seen"].tolist() == [True, False]
    assert overlap["test_answer_seen"].tolist() == [False, True]


def test_the_all_option_format_can_learn(tmp_path):
    """The gold option is always the same word, at a random position."""
    lines = ["question,A,B,answer"]
    for row, first in enumerate(np.random.default_rng(0).random(200) < 0.5):
        lines.append(f"Q{row:03}?,x,o,A" if first else f"Q{row:03}?,o,x,B")
    (path := tmp_path / "marked.csv").write_text("\n".join(lines))
    run = RUN.replace(
        data=resolve(str(path), profile="quick", task="choice"),
        input_format="all_option",
        recipe=Recipe(learning_rate=3e-3, steps=120, batch_size=8, dropout=False, precision="float32"),
    )
    assert held_out(execute(run, Options(out=tmp_path))).mean() == 100
