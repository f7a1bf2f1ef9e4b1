"""`frozen_layers` holds the embeddings and the lowest layers still, and trains the rest."""

import numpy as np
import pytest
import torch
from torch import nn

from plmlab.cet import ChoiceRun
from plmlab.data import Data
from plmlab.errors import InputError
from plmlab.models import fast, frozen
from plmlab.models.classifier import Classifier
from plmlab.models.inputs import Format
from plmlab.models.source import Model
from plmlab.options import Options
from plmlab.training.execute import execute
from plmlab.training.finetuning import FineTuning
from plmlab.training.freezing import freeze_lower_layers
from plmlab.training.loop import train
from plmlab.training.recipe import Recipe
from plmlab.training.run import Work

DATA = Data(name="obqa", sample=True, train=4, dev=2, test=2)
RECIPE = Recipe(frozen_layers=1, learning_rate=1e-4, batch_size=2)


@pytest.mark.parametrize("model", ["tiny-bert", "tiny-distilbert", "tiny-gpt2", "tiny-llama"])
def test_only_the_upper_layers_and_the_head_change(model, tmp_path):
    classifier = Classifier.pretrained(Model(name=model), Format(kind="each_option"))
    before = {weight: weight.detach().clone() for weight in classifier.parameters()}
    train(FineTuning(classifier, classifier.encode(DATA.load().train)), 4, RECIPE, Work(0, tmp_path))

    def changed(module):
        return [not torch.equal(weight, before[weight]) for weight in module.parameters() if weight.ndim > 1]

    tables = nn.ModuleList(part for part in classifier.modules() if isinstance(part, nn.Embedding))
    assert not any(changed(tables) + changed(classifier.layers[0]))
    assert all(changed(classifier.layers[1]) + changed(classifier.head))


@pytest.mark.parametrize("method", ["cet", "mixout", "recadam", "childtune_d", "r3f", "lora"])
def test_no_method_trains_a_frozen_layer(method, tmp_path):
    run = ChoiceRun(data=DATA, model=Model(name="tiny-bert"), method=method, recipe=RECIPE)
    lower, upper = execute(run, Options(out=tmp_path)).arrays["distance"]
    assert lower == 0 < upper


def test_a_translator_keeps_training_its_decoder():
    model = Model(name="tiny-t5", kind="seq2seq").load()
    freeze_lower_layers(model, 1)
    trained = {name for name, weight in model.named_parameters() if weight.requires_grad}
    assert not any(name.startswith(("shared", "encoder.block.0")) for name in trained)
    assert "decoder.block.0.layer.0.SelfAttention.q.weight" in trained


def test_more_layers_than_the_model_has_are_refused():
    with pytest.raises(InputError, match="only 2 layers"):
        freeze_lower_layers(Model(name="tiny-bert").load(), 3)


@pytest.fixture
def cache(monkeypatch):
    monkeypatch.setattr(frozen, "CACHE", frozen.StateCache())
    return frozen.CACHE


def logits_after(folder, method="finetune", model="tiny-bert", fast_path=True, **changes):
    recipe = RECIPE.replace(**{"epochs": 2, "precision": "float32", "dropout": False} | changes)
    run = ChoiceRun(data=DATA, model=Model(name=model, fast=fast_path), method=method, recipe=recipe)
    return execute(run, Options(out=folder)).arrays["test_logits"]


@pytest.mark.parametrize("layers", [1, 2])
@pytest.mark.parametrize("method", ["finetune", "cet"])
def test_cached_layers_give_what_the_stock_encoder_does(method, layers, cache, tmp_path):
    cached = logits_after(tmp_path, method, frozen_layers=layers)
    assert cache.states
    stock = logits_after(tmp_path, method, fast_path=False, frozen_layers=layers)
    np.testing.assert_allclose(cached, stock, atol=1e-4)


@pytest.mark.parametrize("precision", ["float32", "bfloat16"])
def test_a_result_is_the_same_whatever_the_cache_holds(precision, cache, monkeypatch, tmp_path):
    settings = {"precision": precision, "dropout": "unfrozen"}
    monkeypatch.setattr(frozen, "MAX_BYTES", 0)
    uncached = logits_after(tmp_path / "a", **settings)
    assert not cache.states

    monkeypatch.setattr(frozen, "MAX_BYTES", 2**30)
    logits_after(tmp_path / "b", batch_size=3, **settings)
    monkeypatch.setattr(fast, "lower_states", None)  # the earlier run has left every state
    np.testing.assert_array_equal(logits_after(tmp_path / "c", **settings), uncached)


def test_other_weights_do_not_get_the_cached_states(cache, tmp_path):
    alone = logits_after(tmp_path / "a", "noisytune")
    logits_after(tmp_path / "b")
    np.testing.assert_array_equal(logits_after(tmp_path / "c", "noisytune"), alone)


def test_dropout_in_frozen_layers_is_drawn_anew(cache, tmp_path):
    logits_after(tmp_path, dropout=True)
    assert {training for _, training, _ in cache.states} == {False}


def test_a_hook_on_the_word_embeddings_is_not_skipped(cache):
    classifier = Classifier.pretrained(Model(name="tiny-bert"), Format(kind="each_option")).eval()
    items = classifier.encode(DATA.load().train)
    with classifier.caching_lower_layers(1), torch.no_grad():
        plain = classifier(items)
        classifier.encoder.get_input_embeddings().register_forward_hook(lambda module, ids, words: -words)
        assert not torch.equal(classifier(items), plain)


def test_unfrozen_dropout_is_on_above_the_frozen_layers_alone(tmp_path):
    classifier = Classifier.pretrained(Model(name="tiny-bert"), Format(kind="each_option"))
    active = set()

    class Watching(FineTuning):
        def after_step(self, step):
            parts = classifier.encoder.named_modules()
            active.update(name for name, part in parts if isinstance(part, nn.Dropout) and part.training)

    method = Watching(classifier, classifier.encode(DATA.load().train))
    train(method, 4, RECIPE.replace(dropout="unfrozen"), Work(0, tmp_path))
    assert len(active) == 3
    assert all(name.startswith("encoder.layer.1.") for name in active)
