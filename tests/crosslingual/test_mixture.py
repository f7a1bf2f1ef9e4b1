"""Recipes under the training loop: gradients, learning and resume."""

from typing import get_args

import numpy as np
import pytest
import torch

from plmlab.crosslingual.mixture import Name
from plmlab.training.batching import micro_batches
from plmlab.training.checkpoint import tensors_of
from plmlab.training.loop import train
from plmlab.training.method import Step
from plmlab.training.recipe import Recipe
from plmlab.training.run import Work

NAMES = get_args(Name)
EVERYTHING = {name: 1 + number / 4 for number, name in enumerate(NAMES)}


def step():
    return Step(0, 1, 0, np.random.default_rng(0), 2048)


def gradients(method):
    found = {name: p.grad.clone() for name, p in method.named_parameters() if p.grad is not None}
    method.zero_grad()
    return found


def test_the_loss_is_the_weighted_sum_of_each_objectives_mean(mixture):
    method = mixture({"mlm": 2, "clm": 0.5})
    groups = method.groups(list(range(8)), step())
    expected = 0
    for weight, objective in zip((2, 0.5), method.objectives, strict=True):
        views = [view for g in groups if g.objective is objective for view in g.examples[0].views]
        batch = method.network.batch(views)
        logits = method.network.word_logits(method.network(batch), batch)
        expected += weight * torch.nn.functional.cross_entropy(logits, batch.targets)
    loss, count = method.loss(groups, step())
    torch.testing.assert_close(loss / count, expected)


def test_gradient_and_queue_do_not_depend_on_the_cut(mixture):
    outcomes = []
    for limit in (10**6, 200, 1):
        method = mixture(EVERYTHING)
        for _ in range(2):  # the second step has a queue to draw on
            groups, count = method.groups([row % 7 for row in range(36)], step()), 0
            for part in micro_batches([method.tokens(group) for group in groups], limit):
                loss, size = method.loss([groups[index] for index in part], step())
                (loss / 36).backward()
                count += size
            method.after_step(step())
        assert count == 36
        outcomes.append(gradients(method) | dict(method.named_buffers()))
    for outcome in outcomes[1:]:
        torch.testing.assert_close(outcome, outcomes[0], atol=2e-4, rtol=1e-3)


@pytest.mark.parametrize("name", NAMES)
def test_mixed_precision_reaches_the_same_weights(mixture, name):
    reached = []
    for mixed in (False, True):
        method = mixture({name: 1})
        with torch.autocast("cpu", torch.bfloat16, mixed):
            loss, _ = method.loss(method.groups([0, 1], step()), step())
        loss.backward()
        reached.append(gradients(method).keys())
    assert reached[0] == reached[1]


@pytest.mark.parametrize("name", NAMES)
def test_each_loss_falls_on_a_tiny_corpus(mixture, tmp_path, name):
    method = mixture({name: 1}, momentum=0.99, queue=8)
    recipe = Recipe(learning_rate=1e-2, batch_size=4, steps=80, evaluate_every=5, precision="float32")
    losses = [point["train_loss"] for point in train(method, 4, recipe, Work(0, tmp_path)).curve]
    assert losses[-1] < 0.8 * losses[0]


def test_resume_restores_the_queue_the_slow_encoder_and_the_generator(mixture, tmp_path, monkeypatch):
    monkeypatch.setenv("PLMLAB_CHECKPOINT_SECONDS", "0")
    weights = {"xlco": 1, "mrtd": 1, "trtd": 1, "mass": 1}
    recipe = Recipe(learning_rate=1e-2, batch_size=8, steps=5, precision="float32")
    whole, resumed, taken = mixture(weights), mixture(weights), []
    (tmp_path / "whole").mkdir()
    train(whole, 8, recipe, Work(0, tmp_path / "whole"))

    def die(step, steps):
        if step == 4:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        train(mixture(weights), 8, recipe, Work(0, tmp_path, die))
    train(resumed, 8, recipe, Work(0, tmp_path, lambda step, steps: taken.append(step)))
    assert taken == [4, 5]
    assert {"objectives.0.queue", "objectives.1.detector.generator.word_bias"} <= tensors_of(whole).keys()
    torch.testing.assert_close(tensors_of(resumed), tensors_of(whole), atol=0, rtol=0)
