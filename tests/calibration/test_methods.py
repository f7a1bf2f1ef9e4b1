import numpy as np
import pytest
import torch
from torch.nn import functional as F

from plmlab.calibration import smoothed_cross_entropy
from plmlab.calibration.experiment import CalibrationRun
from plmlab.calibration.margins import Plain, margins_of
from plmlab.calibration.methods.guided import Batch, GuidedMixup, easy_rows, guided_partners
from plmlab.calibration.methods.mixup import Mixup, Pair
from plmlab.calibration.methods.mixup_smoothing import SmoothedMixup
from plmlab.calibration.methods.smoothing import Smoothing
from plmlab.data import Choice, Data, Labelled
from plmlab.errors import InputError
from plmlab.metrics.temperature import ABSENT
from plmlab.models.classifier import Classifier, sequences_of
from plmlab.models.inputs import Format
from plmlab.models.source import Model
from plmlab.training import devices
from plmlab.training.method import Step
from plmlab.training.recipe import Recipe
from plmlab.training.run import Work

TEXTS = [Labelled(f"text {i}", f"pair {i * 7 % 10}", "abc"[i % 3]) for i in range(7)]
QUESTIONS = [Choice(f"Which {'one ' * i}?", tuple("wxyz"[: 2 + i % 3]), i % 2) for i in range(7)]


def step(seed=0):
    return Step(0, 1, 0, np.random.default_rng(seed), 2048)


def prepared(rows):
    torch.manual_seed(0)
    form = Format(kind="label", labels=tuple("abc")) if rows is TEXTS else Format(kind="each_option")
    classifier = Classifier.pretrained(Model(name="tiny-bert"), form).eval()
    with torch.no_grad():  # random weights would give every row nearly the same logits
        for parameter in classifier.parameters():
            parameter.mul_(8 if parameter.ndim > 1 else 1)
    return classifier, classifier.encode(rows)


def test_smoothed_loss_by_hand():
    logits = torch.tensor([[0.7, 0.2, 0.1]]).log()
    assert smoothed_cross_entropy(logits, torch.tensor([0])).item() == pytest.approx(0.51661, abs=1e-5)


@pytest.mark.parametrize("alpha", [0, 0.1, 0.3])
def test_smoothed_loss_is_torchs_with_a_larger_share(alpha):
    logits, labels = torch.randn(6, 5, generator=torch.Generator().manual_seed(0)), torch.arange(6) % 5
    expected = F.cross_entropy(logits, labels, label_smoothing=alpha * 5 / 4)
    torch.testing.assert_close(smoothed_cross_entropy(logits, labels, alpha), expected)


@pytest.mark.parametrize("masked", [ABSENT, -torch.inf])
def test_smoothing_gives_an_absent_option_nothing(masked):
    logits = torch.tensor([[*np.log([0.7, 0.2, 0.1]), masked]], requires_grad=True)
    loss = smoothed_cross_entropy(logits, torch.tensor([0]))
    loss.backward()
    assert loss.item() == pytest.approx(0.51661, abs=1e-5)
    assert logits.grad[0].tolist() == pytest.approx([0.7 - 0.9, 0.2 - 0.05, 0.1 - 0.05, 0])


@pytest.mark.parametrize("alpha", [-0.1, 1, float("nan")])
def test_bad_smoothing_is_refused(alpha):
    with pytest.raises(ValueError, match="smoothing"):
        smoothed_cross_entropy([[1.0, 0.0]], [0], alpha)


def test_smoothing_trains_on_its_alpha():
    classifier, items = prepared(TEXTS)
    loss, count = Smoothing.using(alpha=0.2).build(classifier, items).loss(items, step())
    expected = F.cross_entropy(classifier(items), classifier.labels(items), label_smoothing=0.3)
    torch.testing.assert_close(loss / count, expected)


def test_mixup_equals_mixing_sentence_vectors_and_targets():
    classifier, items = prepared(TEXTS)
    weights = torch.tensor([[0.7, 0.3], [0.4, 0.6]])
    mixed = classifier.head(weights @ classifier.pooled(sequences_of(items[:2])))
    targets = weights @ torch.tensor([[0.9, 0.05, 0.05], [0.05, 0.9, 0.05]])
    loss, count = SmoothedMixup(classifier, items).loss([Pair(items[:2], np.array([0.7, 0.6]))], step())
    torch.testing.assert_close(loss / count, F.cross_entropy(mixed, targets))


def test_word_mixup_equals_mixing_embeddings_by_hand():
    classifier, items = prepared(TEXTS)
    weights = torch.tensor([[0.7, 0.3], [0.4, 0.6]])
    batch = classifier.embedded(sequences_of(items[:2]))
    assert batch["attention_mask"].all()
    batch["inputs_embeds"] = torch.einsum("ij,jth->ith", weights, batch["inputs_embeds"])
    expected = F.cross_entropy(classifier.head(classifier.stock_pooled(batch)), weights @ torch.eye(3)[:2])
    method = Mixup.using(layer="words").build(classifier, items)
    loss, count = method.loss([Pair(items[:2], np.array([0.7, 0.6]))], step())
    torch.testing.assert_close(loss / count, expected)


def test_hidden_mixup_equals_mixing_a_stock_layers_output():
    classifier, items = prepared(TEXTS)
    weights = torch.tensor([[0.7, 0.3], [0.4, 0.6]])
    hook = classifier.layers[0].register_forward_hook(
        lambda _, __, x: torch.einsum("ij,jth->ith", weights, x)
    )
    logits = classifier.head(classifier.stock_pooled(classifier.embedded(sequences_of(items[:2]))))
    hook.remove()
    method = Mixup.using(layer=1).build(classifier, items)
    loss, count = method.loss([Pair(items[:2], np.array([0.7, 0.6]))], step())
    torch.testing.assert_close(loss / count, F.cross_entropy(logits, weights @ torch.eye(3)[:2]))


def test_mixing_above_the_last_layer_is_refused():
    classifier, items = prepared(TEXTS)
    method = Mixup.using(layer=2).build(classifier, items)
    with pytest.raises(InputError, match="after layer 2 needs"):
        method.loss(method.groups([0, 1], step()), step())


@pytest.mark.parametrize("layer", ["sentence", "words", 1])
def test_mixup_pairs_like_questions_and_ignores_how_a_batch_is_cut(layer):
    classifier, items = prepared(QUESTIONS)
    method = SmoothedMixup.using(layer=layer).build(classifier, items)
    pairs = method.groups(list(range(7)), step())
    assert sorted(item for pair in pairs for item in pair.items) == sorted(items)
    assert [[item.classes for item in pair.items] for pair in pairs] == [[2, 2], [2], [3, 3], [4, 4]]
    apart = sum(method.loss([pair], step())[0] for pair in pairs)
    torch.testing.assert_close(method.loss(pairs, step())[0], apart)


def test_margins_and_halves_by_hand():
    logits = torch.tensor([[3.0, 1.0, 2.0], [0.0, 2.0, ABSENT]])
    assert margins_of(logits, torch.tensor([0, 0])).tolist() == [1, -2]
    assert easy_rows(np.array([4, np.nan, -1, 2, 0])).tolist() == [True, False, False, True, False]


def test_guided_partners_by_hand():
    # |p − y| points along (1, 1, 0) in rows 0 and 1, along (1, 0, 1) in row 2, and along (2, 1, 1) in row 3.
    p = torch.tensor([[0.9, 0.1, 0], [0.3, 0.7, 0], [0.4, 0, 0.6], [0.2, 0.4, 0.4], [0.5, 0.5, 0]])
    allowed = torch.zeros(5, 5, dtype=torch.bool)
    allowed[0, 1:4] = allowed[1:4, 0] = True
    most, least = guided_partners(p.log(), torch.zeros(5, dtype=torch.long), allowed)
    assert (most.tolist(), least.tolist()) == ([1, 0, 0, 0, 4], [2, 0, 0, 0, 4])


def test_guided_partners_of_two_classes_go_by_the_size_of_the_error():
    errors = torch.tensor([0.2, 0.45, 0.9, 0.1, 0.6])
    logits = torch.stack([1 - errors, errors], 1).log()
    most, least = guided_partners(logits, torch.zeros(5, dtype=torch.long), ~torch.eye(5, dtype=torch.bool))
    assert (most.tolist(), least.tolist()) == ([3, 4, 4, 0, 1], [2, 2, 3, 2, 3])


def test_guided_loss_by_hand():
    classifier, items = prepared(TEXTS)
    logits, targets = classifier(items[:2]), torch.eye(3)[:2]
    weights = [torch.eye(2), torch.tensor([[0.7, 0.3], [0.8, 0.2]]), torch.tensor([[0.5, 0.5], [0.1, 0.9]])]
    plain, most, least = (F.cross_entropy(blend @ logits, blend @ targets) for blend in weights)
    batch = Batch([0, 1], np.array([[0.7, 0.2], [0.5, 0.9]], dtype=np.float32))
    method = GuidedMixup.using().build(classifier, items, margins=np.array([-1, 1]))
    loss, count = method.loss([batch], step())
    torch.testing.assert_close(loss / count, 0.8 * plain + 0.1 * most + 0.1 * least)


def test_guided_mixup_keeps_unlike_questions_apart():
    classifier, items = prepared(QUESTIONS)
    method = GuidedMixup.using().build(classifier, items, margins=np.arange(3))
    loss, count = method.loss(method.groups([0, 1, 2], step()), step())
    expected = F.cross_entropy(classifier(items[:3]), classifier.labels(items[:3]))
    torch.testing.assert_close(loss / count, expected)


def test_margins_are_averaged_and_take_in_other_processes(monkeypatch):
    classifier, items = prepared(TEXTS)
    method = Plain(classifier, items)
    margins = margins_of(classifier(items), classifier.labels(items)).tolist()
    method.loss([2, 0], step())
    method.after_step(step())
    monkeypatch.setattr(devices, "gather", lambda seen: [*seen, ([0], torch.tensor([5.0]))])
    method.loss([1], step())
    method.after_step(step())
    assert method.mean_margins()[:3] == pytest.approx([(margins[0] + 5) / 2, *margins[1:3]], abs=1e-4)
    assert np.isnan(method.mean_margins()[3:]).all()


def plain_run(**changes):
    recipe = Recipe(epochs=2, batch_size=6, learning_rate=1e-3, precision="float32")
    settings = {"data": Data(name="snli", sample=True), "model": Model(name="tiny-bert"), "recipe": recipe}
    return CalibrationRun(**settings | changes)


def test_margins_survive_a_resume(tmp_path, monkeypatch):
    monkeypatch.setenv("PLMLAB_CHECKPOINT_SECONDS", "0")

    def attempt(folder, stop=None):
        def progress(done, steps):
            if done == stop:
                raise InterruptedError

        torch.manual_seed(0)
        return plain_run().execute(Work(0, tmp_path / folder, progress)).arrays

    whole = attempt("whole")
    with pytest.raises(InterruptedError):
        attempt("resumed", stop=3)
    resumed = attempt("resumed")
    assert np.isfinite(whole["train_margins"]).all()
    np.testing.assert_equal(resumed, whole)


def test_guided_run_follows_its_plain_run():
    guided = plain_run(method="guided", guide=plain_run())
    assert guided.parents() == [plain_run()]
    assert CalibrationRun.model_validate(guided.model_dump(mode="json")) == guided
    with pytest.raises(ValueError, match="needs a `guide`"):
        plain_run(method="guided")
    with pytest.raises(ValueError, match="same data"):
        plain_run(method="guided", guide=plain_run(data=Data(name="qqp", sample=True)))


def test_a_runs_name_gives_its_methods_changed_settings():
    run = plain_run(method=SmoothedMixup.using(layer="words", a=1, alpha=0.2))
    assert run.name == "mixup-smoothing-alpha=0.2-a=1.0-layer=words-snli-tiny-bert-seed0"
    assert CalibrationRun.model_validate(run.model_dump(mode="json")) == run
