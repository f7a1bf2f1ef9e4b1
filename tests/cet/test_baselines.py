"""One step of each baseline, against the same step worked by hand."""

import math
from copy import deepcopy

import numpy as np
import pytest
import torch
from torch.nn.functional import cross_entropy

from plmlab.cet import ChoiceRun
from plmlab.cet.experiment import choice_method
from plmlab.data import Data
from plmlab.models.classifier import Classifier
from plmlab.models.inputs import Format
from plmlab.models.kept import load_kept
from plmlab.models.source import Model
from plmlab.options import Options
from plmlab.training.execute import execute
from plmlab.training.method import Step
from plmlab.training.recipe import Recipe
from plmlab.training.scoring import predict_logits

DATA = Data(name="obqa", sample=True, train=4)
NAMES = ["mixout", "recadam", "childtune_f", "childtune_d", "reinit", "noisytune"]


def step(index=0, learning_rate=0.0):
    return Step(index, 200, 0, np.random.default_rng(index), 10**6, learning_rate)


def built(name, **settings):
    """The method, and its classifier as it was before."""
    torch.manual_seed(0)
    classifier = Classifier.pretrained(Model(name="tiny-bert"), Format(kind="each_option")).eval()
    for weight in classifier.parameters():
        weight.data += 0.2 * torch.randn_like(weight)
    before = deepcopy(classifier)
    chosen = choice_method({"name": name, "settings": settings})
    return chosen.build(classifier, classifier.encode(DATA.load().train)), before


def with_gradients_of_one(method):
    for weight in method.parameters():
        weight.grad = torch.ones_like(weight)
    method.before_step(step())
    return {name: weight.grad for name, weight in method.classifier.named_parameters()}


def test_mixout_keeps_whole_columns_and_stretches_their_change():
    method, by_hand = built("mixout", p=0.75)
    for name in method.pretrained:
        method.classifier.get_parameter(name).data += 0.01
    torch.manual_seed(1)
    loss, _ = method.loss(method.items, step())
    loss.backward()

    kept = {}
    for name in method.pretrained:  # a column that was mixed out has no gradient
        kept[name] = method.classifier.get_parameter(name).grad.any(0)
        by_hand.get_parameter(name).data += 0.04 * kept[name]
    assert len(kept) == 2 * 6 + 1  # each layer's six, and the pooler
    assert torch.cat(list(kept.values())).float().mean() == pytest.approx(0.25, abs=0.06)
    expected = cross_entropy(by_hand(method.items), by_hand.labels(method.items), reduction="sum")
    torch.testing.assert_close(loss, expected)


@pytest.mark.parametrize(("index", "share"), [(99, 0.5), (104, 1 / (1 + math.exp(-1)))])
def test_recadam_scales_the_step_and_pulls_back_all_but_the_head(index, share):
    method, start = built("recadam")

    def move(by):
        for weight in method.parameters():
            weight.data += by

    move(2)
    method.before_step(step(index, 1e-5))
    move(1)  # the optimiser's step
    method.after_step(step(index, 1e-5))
    for (name, weight), before in zip(method.classifier.named_parameters(), start.parameters(), strict=True):
        moved = 3 if name.startswith("head") else 2 + share - 1e-5 * (1 - share) * 5000 * 2
        torch.testing.assert_close(weight, before + moved)


def test_childtune_f_keeps_three_entries_in_ten_and_the_same_on_every_process():
    first, again = (with_gradients_of_one(built("childtune_f")[0]) for _ in range(2))
    entries = torch.cat([gradient.flatten() for gradient in first.values()])
    assert entries.unique().tolist() == pytest.approx([0, 1 / 0.3])
    assert entries.mean() == pytest.approx(1, abs=0.03)
    torch.testing.assert_close(first, again)


def test_childtune_d_keeps_the_entries_with_the_largest_squared_gradients():
    method, plain = built("childtune_d", questions=1)
    plain.fast_path, squares = False, 0
    for item in method.items:
        loss = cross_entropy(plain([item]), plain.labels([item]))
        squares += (
            torch.cat([g.flatten() for g in torch.autograd.grad(loss, list(plain.layers.parameters()))]) ** 2
        )
    gradients = with_gradients_of_one(method)
    child = torch.cat(
        [gradient.flatten() for name, gradient in gradients.items() if ".layer." in name]
    ).bool()
    assert child.sum() == round(0.3 * len(child))
    assert squares[child].min() >= 0.999 * squares[~child].max()
    assert all(gradient.all() for name, gradient in gradients.items() if ".layer." not in name)


def test_reinit_draws_only_the_top_layer_and_the_pooler():
    method, before = built("reinit", layers=1)
    for (name, weight), old in zip(method.classifier.named_parameters(), before.parameters(), strict=True):
        if ".layer.1." not in name and "pooler" not in name:
            assert weight.equal(old)
        elif weight.ndim == 2:
            assert weight.std().item() == pytest.approx(0.02, rel=0.1)
        else:
            assert (weight == name.endswith("LayerNorm.weight")).all()


def test_noisytune_adds_noise_in_proportion_to_each_matrix():
    method, before = built("noisytune")
    for weight, old in zip(method.classifier.encoder.parameters(), before.encoder.parameters(), strict=True):
        reach = ((weight - old).abs().max() / old.std()).item()
        assert reach == (pytest.approx(0.075, rel=0.05) if weight.ndim == 2 else 0)


@pytest.mark.parametrize("name", NAMES)
def test_a_run_takes_it_by_name_and_keeps_an_ordinary_model(name, tmp_path):
    recipe = Recipe(learning_rate=1e-4, steps=2, batch_size=2, precision="float32")
    run = ChoiceRun(data=DATA, model=Model(name="tiny-bert"), method=name, recipe=recipe, keep=True)
    record = execute(run, Options(out=tmp_path))
    classifier, _ = load_kept(record.kept)
    logits = predict_logits(classifier, classifier.encode(DATA.load().test), "float32")
    np.testing.assert_allclose(logits, record.arrays["test_logits"], atol=1e-5)
