"""The layout of a pair, the warm-up of new modules, the shuffled control, and records from before those."""

from itertools import chain

import numpy as np
import pytest
import torch
from torch.nn import functional as F

from plmlab.crosslingual import ContinuationRun, LayoutRun, continuation, warm_up
from plmlab.crosslingual.layouts import pair_losses
from plmlab.crosslingual.mixture import JOINING, WITH_NEW_MODULE, Name, SameMasks
from plmlab.crosslingual.network import Network
from plmlab.crosslingual.objective import NewModule
from plmlab.crosslingual.views import IGNORED, Pair, masked
from plmlab.models.source import Model
from plmlab.training.checkpoint import History, tensors_of
from plmlab.training.recipe import Recipe
from plmlab.training.run import Work
from plmlab.training.store.upgrades import upgraded_settings

TINY = Model(name="tiny-xlm-roberta")
SHORT = Recipe(steps=2, batch_size=8, precision="float32")


def test_each_layouts_loss_is_the_stock_models(tiny):
    model, pairs, vocabulary, kept = tiny()
    rng = np.random.default_rng(0)
    first, second = ([masked(pair[side], vocabulary, rng) for pair in pairs[:3]] for side in (0, 1))
    stock = tiny().model

    @torch.no_grad()
    def by_hand(*views, skip=0, restart=False):
        """Each view's loss when they are one input. `skip` tokens are left off the second."""
        parts = [[part[skip * place :] for part in view[:3]] for place, view in enumerate(views)]
        ids, positions, targets = (
            torch.tensor(np.concatenate(column)) for column in zip(*parts, strict=True)
        )
        ids, positions = torch.tensor(kept)[ids][None], 2 + positions[None] if restart else None
        # Without a mask, transformers takes restarted positions for two packed sequences.
        logits = stock(ids, torch.ones_like(ids), position_ids=positions).logits
        losses = F.cross_entropy(logits[0][:, kept], targets, reduction="none")
        return [part.sum().item() for part in losses.split([len(part[0]) for part in parts])]

    expected = {
        "alone": by_hand(first[1])[0] + by_hand(second[1])[0],
        "continued": sum(by_hand(first[1], second[1], skip=1)),
        "restarted": sum(by_hand(first[1], second[1], restart=True)),
        "mismatched": by_hand(first[1], second[2], skip=1)[0] + by_hand(first[0], second[1], skip=1)[1],
    }
    losses = pair_losses(Network(model, kept), first, second)
    assert {name: sums[1] for name, sums in losses.items()} == pytest.approx(expected, rel=1e-4)
    assert len({round(loss, 2) for loss in expected.values()}) == 4


def test_a_random_encoder_loses_the_logarithm_of_its_vocabulary_in_any_layout(bitext, tmp_path):
    result = LayoutRun(model=TINY, corpus={"es": bitext.corpus["es"].replace(train=5)}).execute(
        Work(0, tmp_path)
    )
    assert result.arrays["masks"].shape == result.arrays["restarted"].shape == (5,)
    assert [score.value for score in result.scores] == pytest.approx(
        [np.log(TINY.config().vocab_size)] * 4, abs=0.1
    )


@pytest.mark.parametrize("name", Name.__args__)
def test_an_old_record_gets_the_old_layout_and_no_warm_up_where_those_matter(mixture, bitext, name):
    method = mixture({name: 1})
    objective, pair = method.objectives[0], method.pairs[0]
    continued, restarted = (
        objective.views(pair._replace(layout=layout), method.vocabulary, np.random.default_rng(0))[
            -1
        ].positions
        for layout in ("continued", "restarted")
    )
    joins, is_new = continued.tolist() != restarted.tolist(), isinstance(objective, NewModule)
    assert (name in JOINING, name in WITH_NEW_MODULE) == (joins, is_new)

    run = ContinuationRun(model=TINY, bitext=bitext, objectives={name: 1})
    today = run.model_dump(mode="json")
    stored = {key: value for key, value in today.items() if key not in ("layout", "warm_up")}
    old = ContinuationRun(**upgraded_settings("ContinuationRun", stored, 1))
    assert (old.layout == "restarted", old.warm_up == 0, old == run) == (
        joins,
        is_new,
        not joins and not is_new,
    )
    assert upgraded_settings("ContinuationRun", today, 2) == today


@pytest.mark.parametrize("name", sorted(WITH_NEW_MODULE))
def test_a_warm_up_trains_the_new_module_alone(mixture, tmp_path, monkeypatch, name):
    monkeypatch.setattr(warm_up, "MAX_ROUNDS", 1)
    method = mixture({name: 1, "xlco": 1})
    before = {key: tensor.clone() for key, tensor in tensors_of(method).items()}
    check = warm_up.warm_up(method, {"es": method.pairs}, SHORT, Work(0, tmp_path))
    moved = {key for key, tensor in tensors_of(method).items() if not torch.equal(tensor, before[key])}
    assert {key[: len("objectives.1")] for key in moved} == {"objectives.1"}
    assert check["lead"] != 0
    assert all(parameter.requires_grad for parameter in method.network.parameters())
    assert not any(parameter.requires_grad for parameter in method.objectives[0].slow.parameters())


def test_the_check_passes_once_a_decoder_reads_and_never_if_it_cannot(mixture, tmp_path, monkeypatch):
    """Each sentence repeats one word, which the encoder's states give away."""
    monkeypatch.setattr(warm_up, "LEARNING_RATE", 1e-2)
    monkeypatch.setattr(warm_up, "MAX_ROUNDS", 2)
    pairs = [Pair(*[np.array([0, *[30 + n % 5] * 6, 2])] * 2) for n in range(60)]
    recipe = SHORT.replace(steps=30)
    check = warm_up.warm_up(mixture({"mbart": 1}), {"es": pairs}, recipe, Work(0, tmp_path))
    assert (check["passed"], check["steps"]) == (True, 30)

    blind = mixture({"mbart": 1})
    blind.objectives[0].prepare = lambda network, examples: None
    for parameter in blind.objectives[0].decoder.multihead_attn.out_proj.parameters():
        parameter.requires_grad_(False).zero_()
    check = warm_up.warm_up(blind, {"es": pairs}, SHORT, Work(0, tmp_path))
    assert (check["passed"], check["steps"], check["lead"]) == (False, 4, 0)


def test_the_check_is_on_held_out_pairs_and_the_wrong_one_has_the_same_language():
    taught, checked = warm_up.held_out({"de": list(range(10)), "fr": list(range(100, 115)), "it": [200]})
    assert checked == [(0, 1), (1, 0), (100, 101), (101, 102), (102, 100)]
    assert taught == [*range(2, 10), *range(103, 115), 200]


def test_the_shuffled_control_has_the_same_sentences_and_no_right_pair(bitext, tmp_path, monkeypatch):
    seen = []

    def note_pairs(method, *rest):
        seen.append([(tuple(pair.english), tuple(pair.foreign)) for pair in method.pairs])
        return History()

    monkeypatch.setattr(continuation, "train", note_pairs)
    run = ContinuationRun(model=TINY, bitext=bitext.replace(tests={}), objectives={"tlm": 1}, recipe=SHORT)
    for shuffled in (False, True):
        run.replace(shuffled=shuffled).execute(Work(0, tmp_path))
    right, wrong = seen
    assert [pair[0] for pair in wrong] == [pair[0] for pair in right]
    assert sorted(pair[1] for pair in wrong) == sorted(pair[1] for pair in right)
    assert not set(right) & set(wrong)
    assert run.replace(shuffled=True).name != run.name


def test_the_arms_show_each_sentence_at_the_same_step_with_the_same_masks(bitext, tmp_path, monkeypatch):
    draw, steps = SameMasks.examples, []

    def sentences_of(example):
        """Each one's corrupted words and targets. TLM's input is cut at its first end token."""
        words = [np.stack([view.ids, view.targets], 1)[1:].tolist() for view in example.views]
        if len(words) == 1:
            end = words[0].index(words[0][-1]) + 1
            words = [words[0][:end], words[0][end:]]
        return sorted(words)

    def note_examples(method, *rest):
        assert not method.training  # so there is no dropout
        examples = draw(method, *rest)
        steps.append([sentences_of(example) for example in examples])
        return examples

    monkeypatch.setattr(SameMasks, "examples", note_examples)
    recipe = SHORT.replace(dropout=False, batch_size=5)
    run = ContinuationRun(model=TINY, bitext=bitext.replace(tests={}), recipe=recipe, same_masks=True)
    for objective, shuffled in ("mlm", False), ("tlm", False), ("tlm", True):
        run.replace(objectives={objective: 1}, shuffled=shuffled).execute(Work(0, tmp_path))
    alone, right, wrong = steps[:2], steps[2:4], steps[4:]
    assert alone == right
    for true_pairs, wrong_pairs in zip(right, wrong, strict=True):
        sentences = sorted(chain(*true_pairs))
        assert sentences == sorted(chain(*wrong_pairs))
        assert any(target != IGNORED for _, target in chain(*sentences))
        assert not any(pair in true_pairs for pair in wrong_pairs)
