import copy
import math
from contextlib import suppress
from dataclasses import replace

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch import nn

from plmlab.errors import InputError
from plmlab.training import devices
from plmlab.training.batching import micro_batches, rows_of_step
from plmlab.training.loop import train
from plmlab.training.method import Method, Step
from plmlab.training.recipe import Recipe
from plmlab.training.run import Work
from plmlab.training.step import DivergedError, make_scaler, take_step
from training.toys import ROWS, Regression, weights_of

PLAIN = Recipe(clip_norm=None, schedule="constant", precision="float32")


class Slope(Method[float]):
    """Each row's loss is its value times (3, 4) · weight, so its gradient is known by heart."""

    def __init__(self, values=(1.0,)):
        super().__init__()
        self.values, self.weight = values, nn.Parameter(torch.zeros(2))
        self.seen = []

    def groups(self, rows, step):
        return [self.values[row] for row in rows]

    def tokens(self, group):
        return 1

    def loss(self, groups, step):
        return sum(groups) * (3 * self.weight[0] + 4 * self.weight[1]), len(groups)

    def after_step(self, step):
        self.seen.append(weights_of(self))


def gradient(method, rows, recipe):
    """What the optimiser is given, read off one step of plain descent at rate 1."""
    before = weights_of(method.to(devices.device()))
    descent = torch.optim.SGD([{"params": list(method.parameters()), "full_lr": 1.0}])
    step = Step(0, 1, 0, np.random.default_rng(0), recipe.micro_batch_tokens or 2048)
    take_step(method, rows, step, recipe, 0, descent, make_scaler(recipe))
    return before - weights_of(method)


@pytest.mark.parametrize("limit", [1, 7, 13, 30, 1000])
def test_accumulation_gives_the_gradient_of_one_large_batch(limit):
    torch.manual_seed(0)
    method, rows = Regression(), list(range(ROWS))
    whole = torch.autograd.grad(method.errors(rows).mean(), list(method.parameters()))
    expected = torch.cat([part.flatten() for part in whole])
    found = gradient(method, rows, PLAIN.replace(micro_batch_tokens=limit))
    np.testing.assert_allclose(found, expected, atol=1e-6)


@pytest.mark.parametrize(
    ("settings", "expected"),
    [
        ({}, [9, 12]),  # the mean of 1, 2, 3 and 6 is 3
        ({"sum_of_means": 2}, [18, 24]),  # 1.5 + 4.5
        ({"clip_norm": 5}, [3, 4]),  # from a norm of 15
        ({"clip_norm": 20}, [9, 12]),  # the mean is clipped, not the sum
        ({"clip_norm": 20, "sum_of_means": 2}, [12, 16]),  # from a norm of 30
    ],
)
def test_averaging_and_clipping_by_hand(settings, expected):
    recipe = PLAIN.replace(micro_batch_tokens=3, **settings)
    assert gradient(Slope([1, 2, 3, 6]), [0, 1, 2, 3], recipe) == pytest.approx(expected)


def test_a_pass_without_gradients_does_not_cut_off_the_next_one_under_autocast():
    class TwoPasses(Regression):
        def loss(self, groups, step):
            with torch.no_grad():
                self.errors(groups)
            return super().loss(groups, step)

    torch.manual_seed(0)
    once, twice = Regression(), TwoPasses()
    twice.load_state_dict(once.state_dict())
    recipe, rows = PLAIN.replace(precision="bfloat16", micro_batch_tokens=20), list(range(ROWS))
    found = gradient(twice, rows, recipe)
    assert found.all()
    np.testing.assert_array_equal(found, gradient(once, rows, recipe))


@pytest.mark.parametrize(
    ("settings", "factors"),
    [
        ({"schedule": "constant"}, [1, 1, 1, 1, 1]),
        ({"schedule": "constant", "warmup": 4}, [1 / 4, 2 / 4, 3 / 4, 1, 1]),
        ({"schedule": "linear"}, [1, 0.8, 0.6, 0.4, 0.2]),
        ({"schedule": "linear", "warmup": 0.4}, [1 / 2, 1, 1, 2 / 3, 1 / 3]),
        ({"schedule": "linear", "warmup": 10}, [0.1, 0.2, 0.3, 0.4, 0.5]),
        ({"schedule": "inverse_sqrt", "warmup": 2}, [1 / 2, 1, (2 / 3) ** 0.5, 0.5**0.5, 0.4**0.5]),
    ],
)
def test_schedules_by_hand(settings, factors, work):
    # Under a constant gradient, Adam moves each weight by exactly the learning rate.
    method = Slope()
    train(method, 1, PLAIN.replace(learning_rate=0.1, steps=5, **settings), work)
    moves = -np.diff([0, *(weight[0] for weight in method.seen)])
    assert moves == pytest.approx(0.1 * np.array(factors), rel=1e-4)


@pytest.mark.parametrize("dropout", [True, False])
def test_a_recipe_without_dropout_trains_as_a_model_without_any(dropout, work):
    torch.manual_seed(0)
    with_layer, without = Regression(dropout=0.5), Regression()
    without.load_state_dict(with_layer.state_dict())
    train(with_layer, ROWS, Recipe(dropout=dropout, steps=3), work, stage="with")
    train(without, ROWS, Recipe(steps=3), work, stage="without")
    assert np.array_equal(weights_of(with_layer), weights_of(without)) != dropout


def test_a_summary_names_beta2_and_dropout_only_where_they_are_unusual():
    usual = "adamw, rate 0.0001 linear, batch 32, epochs 1, decay 0.01"
    assert Recipe().summary() == f"{usual}, clip 1"
    assert Recipe(beta2=0.98, dropout=False).summary() == f"{usual}, beta2 0.98, clip 1, no dropout"


@pytest.mark.parametrize("optimizer", ["adamw", "radam"])
def test_training_equals_a_plain_torch_loop(optimizer, work):
    recipe = Recipe(
        optimizer=optimizer, learning_rate=0.02, head_learning_rate=0.05, weight_decay=0.5, beta2=0.98,
        batch_size=4, epochs=4, clip_norm=0.8, micro_batch_tokens=9, precision="float32",
    )  # fmt: skip
    torch.manual_seed(0)
    ours = Regression()
    plain = copy.deepcopy(ours)
    history = train(ours, ROWS, recipe, work)

    linear, norm = plain.body[:2]
    groups = [
        {"params": [linear.weight], "lr": 0.02, "weight_decay": 0.5},
        {"params": [linear.bias, norm.weight, norm.bias, plain.rare], "lr": 0.02, "weight_decay": 0},
        {"params": [plain.head.weight], "lr": 0.05, "weight_decay": 0.5},
        {"params": [plain.head.bias], "lr": 0.05, "weight_decay": 0},
    ]
    if optimizer == "radam":
        stock = torch.optim.RAdam(groups, betas=(0.9, 0.98), decoupled_weight_decay=True)
    else:
        stock = torch.optim.AdamW(groups, betas=(0.9, 0.98))
    schedule = torch.optim.lr_scheduler.LinearLR(stock, 1, 0, total_iters=12)
    losses, norms = [], []
    for step in range(12):
        errors = plain.errors(rows_of_step(ROWS, recipe, work.seed, step))
        errors.mean().backward()
        norms.append(nn.utils.clip_grad_norm_(plain.parameters(), 0.8))
        stock.step()
        schedule.step()
        stock.zero_grad()
        losses.append(errors.detach())

    assert min(norms) < 0.8 < max(norms)
    np.testing.assert_allclose(weights_of(ours), weights_of(plain), atol=2e-5)
    assert [point["step"] for point in history.curve] == [3, 6, 9, 12]
    assert history.curve[1]["train_loss"] == pytest.approx(torch.cat(losses[3:6]).mean().item(), rel=1e-4)


@pytest.mark.parametrize("optimizer", ["adamw", "radam"])
def test_biases_and_norms_do_not_decay(optimizer, work):
    class Flat(Regression):
        def errors(self, rows):
            return 0 * super().errors(rows)

    method = Flat()
    before = copy.deepcopy(method.state_dict())
    train(method, ROWS, PLAIN.replace(optimizer=optimizer, learning_rate=0.1, weight_decay=2), work)
    for name, value in method.cpu().state_dict().items():
        kept = 0.8 if name in ("body.0.weight", "head.weight") else 1
        torch.testing.assert_close(value, kept * before[name])


@pytest.mark.parametrize(
    ("scores", "patience", "steps", "best"),
    [
        ([1, 0, 3, 3, 2, 9], 2, 5, 3),  # a tie is no improvement
        ([1, 5, 2, 3, 4, 0], None, 6, 2),
        ([1, 2, 3, 4, 5, 6], 1, 6, 6),
    ],
)
def test_early_stopping_restores_the_best_weights(scores, patience, steps, best, work):
    method, given_scores = Slope(), iter(scores)
    recipe = PLAIN.replace(steps=6, patience=patience)
    history = train(
        method, 1, recipe, work, evaluate=lambda: {"dev": next(given_scores)}, select=lambda s: s["dev"]
    )
    assert (history.steps, history.best_step, history.best_score) == (steps, best, scores[best - 1])
    np.testing.assert_array_equal(weights_of(method), method.seen[best - 1])
    assert not method.training


@pytest.mark.parametrize("value", [math.nan, math.inf])
def test_a_non_finite_loss_stops_before_it_reaches_the_weights(value, work):
    method = Slope()
    method.groups = lambda rows, step: [value if step.index == 2 else 1.0]
    with pytest.raises(DivergedError, match=r"at step 3 of 5\. Try a learning rate below 0.0001"):
        train(method, 1, PLAIN.replace(steps=5), work)
    np.testing.assert_array_equal(weights_of(method), method.seen[1])


def test_a_non_finite_gradient_stops_too(work):
    method = Slope()
    method.loss = lambda groups, step: (method.weight.sqrt().sum(), 1)
    with pytest.raises(DivergedError, match=r"loss is 0\.0 \(gradient norm inf\)"):
        train(method, 1, PLAIN, work)


@pytest.mark.parametrize("change", ["nothing", "recipe", "seed", "rows", "weights", "class"])
@pytest.mark.parametrize("stopped", [False, True])
def test_a_folder_resumes_only_the_very_training_that_was_interrupted(change, stopped, tmp_path, monkeypatch):
    class Steeper(Slope):
        def loss(self, groups, step):
            return 9 * self.weight.sum(), 1

    def stop(step, steps):
        if stopped and step == 3:
            raise KeyboardInterrupt

    monkeypatch.setenv("PLMLAB_CHECKPOINT_SECONDS", "0")
    recipe = PLAIN.replace(steps=4)
    with suppress(KeyboardInterrupt):
        train(Slope(), 1, recipe, Work(0, tmp_path, stop))
    method = (Steeper if change == "class" else Slope)((2.0,) if change == "rows" else (1.0,))
    method.weight.data += change == "weights"
    recipe = recipe.replace(learning_rate=0.5) if change == "recipe" else recipe
    train(method, 1, recipe, Work(int(change == "seed"), tmp_path))
    assert len(method.seen) == (2 if stopped and change == "nothing" else 4)


def test_a_method_may_change_the_averaged_and_clipped_gradient():
    method = Slope()
    method.before_step = lambda step: method.weight.grad.sub_(1)
    np.testing.assert_allclose(gradient(method, [0, 0], PLAIN.replace(clip_norm=2.5)), [0.5, 1])


@pytest.mark.parametrize("keyed", [False, True])
@pytest.mark.parametrize("optimizer", ["adamw", "radam"])
def test_a_run_stopped_after_any_step_resumes_bit_for_bit(optimizer, keyed, work, monkeypatch):
    work = replace(work, keyed=keyed)
    monkeypatch.setenv("PLMLAB_CHECKPOINT_SECONDS", "0")
    recipe = PLAIN.replace(
        optimizer=optimizer, learning_rate=0.3, batch_size=4, steps=9, evaluate_every=2, micro_batch_tokens=9
    )

    def attempt(folder, stop_at=None):
        def progress(step, steps):
            if step == stop_at:
                raise KeyboardInterrupt

        torch.manual_seed(0)
        method, own = Regression(dropout=0.3), replace(work, scratch=work.scratch / folder, progress=progress)
        history = train(
            method, ROWS, recipe, own, evaluate_start=True,
            evaluate=lambda: {"dev": -method.errors([1, 2]).mean()}, select=lambda scores: scores["dev"],
        )  # fmt: skip
        return weights_of(method).tolist(), replace(history, step_seconds=0), torch.rand(()).item()

    unbroken = attempt("unbroken")
    for step in range(1, 10):
        with pytest.raises(KeyboardInterrupt):
            attempt("broken", step)
    assert attempt("broken") == unbroken
    if keyed:
        assert attempt("broken", stop_at=9) == unbroken  # finished: it takes no further step


def test_a_resumed_run_that_goes_another_way_still_has_its_checkpoints_best_weights(work, monkeypatch):
    def attempt(scores):
        method, given_scores = Slope(), iter(scores)
        history = train(
            method, 1, PLAIN.replace(steps=6), work,
            evaluate=lambda: {"dev": next(given_scores)}, select=lambda s: s["dev"],
        )  # fmt: skip
        return method, history

    for seconds, scores in [("0", [1, 2]), ("1000", [3, 4, 5])]:  # only the first attempt saves checkpoints
        monkeypatch.setenv("PLMLAB_CHECKPOINT_SECONDS", seconds)
        with pytest.raises(StopIteration):
            attempt(scores)
    assert len(list(work.scratch.glob("*.best-*"))) == 2  # the checkpoint's, and the latest
    method, history = attempt([0, 0, 0, 0])
    assert history.best_step == 2
    assert weights_of(method).tolist() == pytest.approx([-2 * PLAIN.learning_rate] * 2, rel=1e-5)
    assert len(list(work.scratch.glob("*.best-*"))) == 1


def test_bad_input_to_the_loop(work):
    with pytest.raises(InputError, match="no rows"):
        train(Slope(), 0, PLAIN, work)
    work.scratch.mkdir()
    (work.scratch / "train.safetensors").write_bytes(b"not a checkpoint")
    with pytest.raises(InputError, match=r"train\.safetensors is damaged"):
        train(Slope(), 1, PLAIN, work)


@given(st.lists(st.integers(1, 300), max_size=60), st.integers(1, 500), st.integers(1, 4))
def test_micro_batches_hold_each_group_once_and_keep_to_the_limit(tokens, limit, processes):
    batches = micro_batches(tokens, limit, processes)
    order = [index for batch in batches for index in batch]
    assert sorted(order) == list(range(len(tokens)))
    assert [tokens[index] for index in order] == sorted(tokens, reverse=True)
    assert all(len(batch) == 1 or 0 < sum(tokens[index] for index in batch) <= limit for batch in batches)


def test_micro_batches_are_even_and_feed_every_process():
    assert [len(batch) for batch in micro_batches([10] * 12, 100)] == [6, 6]
    assert [len(batch) for batch in micro_batches([10] * 12, 1000, processes=3)] == [4, 4, 4]


def test_each_epoch_shows_each_row_once_in_an_order_of_its_own():
    def epoch(number, seed=0, recipe=PLAIN.replace(batch_size=4)):  # noqa: B008
        steps = recipe.steps_per_epoch(ROWS)
        return [
            row for step in range(steps) for row in rows_of_step(ROWS, recipe, seed, number * steps + step)
        ]

    assert sorted(epoch(0)) == sorted(epoch(1)) == list(range(ROWS))
    assert epoch(0) != epoch(1) != epoch(1, seed=1)
    assert epoch(1, recipe=PLAIN.replace(batch_size=4, skip_short_batch=True)) == epoch(1)[:8]
