"""Training only the used rows of the word table gives what dense training gives."""

import pkgutil
from contextlib import nullcontext

import numpy as np
import pytest
import torch

from plmlab.cet import methods
from plmlab.cet.experiment import choice_method, reference_items
from plmlab.data import Data
from plmlab.models.classifier import Classifier
from plmlab.models.inputs import Format
from plmlab.models.source import Model
from plmlab.training import loop
from plmlab.training.finetuning import FineTuning
from plmlab.training.recipe import Recipe
from plmlab.training.run import Work
from plmlab.training.scoring import predict_logits
from plmlab.training.used_words import training_used_words

SPLITS = Data(name="obqa", sample=True, train=3).load()


def method_named(name, model="tiny-roberta"):
    torch.manual_seed(0)
    classifier = Classifier.pretrained(Model(name=model), Format(kind="each_option"))
    references = reference_items(classifier, SPLITS.train, np.array([[1], [2], [-1]]))
    settings = {"pull": 10} if name == "recadam" else {}  # it is multiplied by this test's large rate
    return choice_method({"name": name, "settings": settings}).build(
        classifier, classifier.encode(SPLITS.train), references=references
    )


@pytest.mark.parametrize("optimizer", ["adamw", "radam"])
@pytest.mark.parametrize(
    "name", ["finetune", *(file.name for file in pkgutil.iter_modules(methods.__path__))]
)
def test_weights_and_dev_scores_equal_the_dense_ones(name, optimizer, tmp_path, monkeypatch):
    recipe = Recipe(
        optimizer=optimizer,
        learning_rate=1e-2,
        weight_decay=3,
        batch_size=2,
        steps=8,
        evaluate_every=2,
        precision="float32",
    )

    def trained():
        method, best_at_step_4 = method_named(name), iter([1, 3, 2, 0])
        dev = method.classifier.encode(SPLITS.dev)  # which has words that training lacks

        def evaluate():
            return {
                "dev": next(best_at_step_4),
                "spread": predict_logits(method.classifier, dev, "float32").std(),
            }

        history = loop.train(
            method, 3, recipe, Work(0, tmp_path), evaluate=evaluate, select=lambda s: s["dev"]
        )
        return method.classifier.encoder.get_input_embeddings().weight, history.curve

    table, curve = trained()
    monkeypatch.setattr(loop, "training_used_words", lambda method: nullcontext())
    dense_table, dense_curve = trained()
    start = method_named(name).classifier.encoder.get_input_embeddings().weight
    if name == "finetune":  # a word that no row has is only decayed, for four steps
        assert (table[3].norm() / start[3].norm()).item() == pytest.approx(
            np.prod(1 - 0.03 * np.arange(8, 4, -1) / 8)
        )
    torch.testing.assert_close(table, dense_table, atol=1e-5, rtol=1e-4)
    assert curve == [pytest.approx(point, rel=1e-3) for point in dense_curve]


def test_our_methods_train_a_smaller_table_and_a_users_the_whole():
    class Yours(FineTuning):
        pass

    ours = method_named("finetune")
    rows = ours.classifier.encoder.config.vocab_size
    with training_used_words(ours):
        assert len(ours.classifier.encoder.get_input_embeddings().weight) < rows / 3
    with training_used_words(Yours(ours.classifier, ours.items)):
        assert len(ours.classifier.encoder.get_input_embeddings().weight) == rows
