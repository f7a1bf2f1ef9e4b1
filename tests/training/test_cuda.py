import os
from dataclasses import replace

import numpy as np
import pytest
import torch

from plmlab.cet import CET
from plmlab.cet.experiment import reference_items
from plmlab.data import Choice
from plmlab.models.classifier import Classifier
from plmlab.models.inputs import Format
from plmlab.models.source import Model
from plmlab.training import devices, planning
from plmlab.training.finetuning import FineTuning
from plmlab.training.loop import train
from plmlab.training.method import Step
from plmlab.training.recipe import Recipe
from plmlab.training.scoring import predict_logits
from plmlab.training.step import make_optimizer, make_scaler, take_step
from training.toys import Toy, weights_of

GPUS = 0 if os.environ.get("PLMLAB_DEVICE") == "cpu" else torch.cuda.device_count()
pytestmark = pytest.mark.skipif(not GPUS, reason="needs a CUDA GPU")

ROWS = [
    Choice("Which one is it" + ", then" * length + "?", tuple(np.roll(["yes", "no", "never"], n).tolist()), n)
    for length in (0, 1, 4, 9)
    for n in range(3)
]


def classifier(name="tiny-roberta", fast=True):
    torch.manual_seed(0)
    return Classifier.pretrained(Model(name=name, fast=fast), Format(kind="each_option")).to(devices.device())


def fine_tuning(model):
    return FineTuning(model, model.encode(ROWS))


def cet(model):
    references = reference_items(model, ROWS, np.array([[(row + 3) % 12, -1] for row in range(12)]))
    return CET.using().build(model, model.encode(ROWS), references=references)


@pytest.mark.parametrize("name", ["tiny-bert", "tiny-roberta", "tiny-xlm-roberta", "tiny-distilbert"])
def test_the_fast_path_gives_the_stock_logits_and_gradients(name):
    def logits_and_gradients(fast):
        model = classifier(name, fast).eval()
        assert model.fast_path == fast
        items = model.encode(ROWS)
        logits = model(items)
        torch.nn.functional.cross_entropy(logits, model.labels(items)).backward()
        return logits, {name: parameter.grad for name, parameter in model.named_parameters()}

    torch.testing.assert_close(logits_and_gradients(True), logits_and_gradients(False), atol=1e-5, rtol=1e-3)


@pytest.mark.parametrize("optimizer", ["adamw", "radam"])
@pytest.mark.parametrize("precision", ["bfloat16", "float16"])
def test_mixed_precision_learns_with_float32_weights(precision, optimizer, work):
    if precision == "bfloat16" and not devices.has_bfloat16():
        pytest.skip("this GPU has no bfloat16")
    model = classifier()
    recipe = Recipe(optimizer=optimizer, learning_rate=2e-2 if optimizer == "radam" else 3e-3, steps=60)
    history = train(fine_tuning(model), len(ROWS), recipe.replace(precision=precision), work)
    assert bool(history.scaler) == (precision == "float16")
    assert {parameter.dtype for parameter in model.parameters()} == {torch.float32}
    assert predict_logits(model, model.encode(ROWS), precision).argmax(1).tolist() == [0, 1, 2] * 4


def test_an_overflow_in_float16_skips_the_step_and_lowers_the_scale(work):
    model = classifier()
    model.head.bias.register_hook(lambda gradient: gradient + torch.inf)
    before = weights_of(model)
    history = train(fine_tuning(model), len(ROWS), Recipe(steps=2, precision="float16"), work)
    assert history.scaler["scale"] == 256 / 4
    np.testing.assert_array_equal(weights_of(model), before)


@pytest.mark.parametrize(
    ("first", "then"), [("float32", "float32"), ("float16", "float16"), ("float32", "float16")]
)
def test_resume(first, then, work, monkeypatch):
    monkeypatch.setenv("PLMLAB_CHECKPOINT_SECONDS", "0")

    def attempt(precision, own):
        method = cet(classifier())
        recipe = Recipe(optimizer="radam", learning_rate=0.02, batch_size=4, steps=5, precision=precision)
        train(method, len(ROWS), recipe, own)
        return weights_of(method)

    def stop(step, steps):
        if step == 4:
            raise KeyboardInterrupt

    unbroken = attempt(first, replace(work, scratch=work.scratch / "unbroken"))
    with pytest.raises(KeyboardInterrupt):
        attempt(first, replace(work, progress=stop))
    # Not bit for bit: some CUDA kernels add in an order that varies.
    np.testing.assert_allclose(attempt(then, work), unbroken, atol=1e-6 if then == "float32" else 2e-3)


@pytest.mark.parametrize("make", [fine_tuning, cet])
@pytest.mark.parametrize("precision", ["auto", "float16"])
def test_no_step_makes_the_host_wait(make, precision):
    method, recipe = make(classifier()).train(), Recipe(precision=precision)
    step = Step(0, 1, 0, np.random.default_rng(0), 300)
    arguments = method, list(range(12)), step, recipe, 0, make_optimizer(method, recipe), make_scaler(recipe)
    take_step(*arguments)  # the first step sets libraries up
    torch.cuda.set_sync_debug_mode("error")
    try:
        report = take_step(*arguments)
    finally:
        torch.cuda.set_sync_debug_mode("default")
    assert report[1].item() == 12


@pytest.mark.skipif(GPUS < 2, reason="needs two CUDA GPUs")
def test_two_gpus_give_what_one_gives(options, tmp_path):
    one = planning.complete([Toy()], options, [])[Toy()]
    two = planning.complete([Toy()], options.replace(out=tmp_path / "two", devices=2), [])[Toy()]
    assert (two.provenance["hardware"]["device"], two.provenance["hardware"]["processes"]) == ("cuda", 2)
    np.testing.assert_allclose(two.arrays["weights"], one.arrays["weights"], atol=1e-4)
