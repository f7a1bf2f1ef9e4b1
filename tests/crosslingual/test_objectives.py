"""What defines each objective once there is a model."""

import copy
import math

import numpy as np
import pytest
import torch
from torch.nn import functional as F

from plmlab.crosslingual import ranking_loss
from plmlab.crosslingual.methods import rtd
from plmlab.crosslingual.network import Network
from plmlab.crosslingual.objective import Example, views_of
from plmlab.crosslingual.views import plain


def parts(method, count=4):
    """The method's network, its one objective, and that objective's examples."""
    objective, rng = method.objectives[0], np.random.default_rng(0)
    examples = [
        Example(objective.views(pair, method.vocabulary, rng), pair.meaning) for pair in method.pairs[:count]
    ]
    return method.network, objective, examples


def logits_of(network, view):
    batch = network.batch([view])
    return network.word_logits(network(batch), batch)


def changed(view, places):
    ids = view.ids.copy()
    ids[places] = np.where(ids[places] == 30, 31, 30)
    return view._replace(ids=ids)


@pytest.mark.parametrize("name", ["tiny-bert", "tiny-xlm-roberta", "tiny-distilbert"])
def test_trimmed_network_gives_the_stock_logits(tiny, name):
    model, pairs, _, kept = tiny(name)
    stock, sentences = copy.deepcopy(model), [pairs[0].english, pairs[1].foreign]
    network = Network(model, kept).eval()
    batch = network.batch([plain(ids)._replace(targets=ids) for ids in sentences])
    expected = torch.cat([stock(torch.tensor(kept[ids])[None]).logits[0][:, kept] for ids in sentences])
    torch.testing.assert_close(network.word_logits(network(batch), batch), expected, atol=1e-4, rtol=1e-4)


def test_clm_cannot_see_ahead(mixture):
    network, _, examples = parts(mixture({"clm": 1}))
    view = examples[0].views[0]
    before, after = logits_of(network, view), logits_of(network, changed(view, [5]))
    torch.testing.assert_close(before[:5], after[:5])
    assert ((before[5:] - after[5:]).abs().amax(1) > 1e-4).all()


def test_camlm_reads_only_the_other_sentence(mixture):
    method = mixture({"camlm": 1})
    network, _, examples = parts(method)
    (view,) = examples[0].views
    english = np.arange(len(view.ids)) < len(method.pairs[0].english)
    for side in (english, ~english):
        masks = side[view.predicted]
        before, after = logits_of(network, view), logits_of(network, changed(view, side & ~view.predicted))
        assert masks.any()
        torch.testing.assert_close(before[masks], after[masks])
        assert (before[~masks] - after[~masks]).abs().max() > 0.01


def test_btmlm_restores_beside_its_own_translation(mixture):
    method = mixture({"btmlm": 1})
    network, objective, examples = parts(method, 1)
    asking, restoring = examples[0].views
    first, ids = method.vocabulary.first_word, restoring.ids.copy()
    ids[asking.predicted] = first + logits_of(network, asking)[:, first:].argmax(1).numpy()
    targets = torch.tensor(restoring.targets[restoring.predicted])
    expected = F.cross_entropy(logits_of(network, restoring._replace(ids=ids)), targets, reduction="sum")
    torch.testing.assert_close(objective.loss(network, examples)[0], expected)


def test_ranking_loss_by_hand():
    first, second = torch.tensor([[2.0, 0], [0, 1]]), torch.tensor([[3.0, 0], [0.6, 0.8]])
    # 10 × (cosine − 0.3 I) is [[7, 6], [0, 5]]: the rows win by 1 and 5, the columns by 7 and −1.
    expected = sum(math.log1p(math.exp(-lead)) for lead in (1, 5, 7, -1)) / 4
    assert ranking_loss(first, second, scale=10).item() == pytest.approx(expected)


def test_another_translation_of_the_same_sentence_is_no_negative():
    same = torch.ones(2, 3)
    assert ranking_loss(same, same).item() == pytest.approx(30, abs=1e-3)
    assert ranking_loss(same, same, torch.tensor([7, 7])).item() == 0


def test_xlco_queue_holds_the_newest_keys(mixture):
    network, xlco, examples = parts(mixture({"xlco": 1}, queue=6))
    for turn in (examples[:2], examples[2:]):
        keys = xlco.vectors(xlco.slow, xlco.slow_projection, network.batch(views_of(turn)))
        xlco.loss(network, turn)
        xlco.after_step(network)
    assert xlco.queued_meanings.tolist() == [2, 2, 3, 3, 0, 0]
    assert torch.cdist(keys, xlco.queue[:4], p=1).amin(1).max() < 1e-4


def test_xlco_is_infonce_against_the_queue_without_false_negatives(mixture):
    network, xlco, examples = parts(mixture({"xlco": 1}, queue=3, pooling="first"))
    xlco.queue.normal_()
    xlco.queued_meanings.copy_(torch.tensor([5, examples[0].meaning, -1]))  # another, its own, an empty slot
    batch = network.batch(examples[0].views)
    english, foreign = xlco.projection(network(batch, 1)[batch.firsts])
    expected = sum(
        F.softplus((query @ xlco.queue[0] - english @ foreign) / 0.25) for query in (english, foreign)
    )
    torch.testing.assert_close(xlco.loss(network, examples[:1])[0], expected)


def test_xlco_slow_encoder_follows_by_its_momentum(mixture):
    network, xlco, examples = parts(mixture({"xlco": 1}, momentum=0.9))
    xlco.loss(network, examples)[0].backward()
    slow = [*xlco.slow.parameters(), xlco.slow_projection]
    before = [parameter.clone() for parameter in slow]
    for parameter in (*network.parameters(), xlco.projection.weight):
        parameter.data += 1
    xlco.after_step(network)
    for old, new in zip(before, slow, strict=True):
        torch.testing.assert_close(new, old + 0.1)
        assert new.grad is None


def test_generator_samples_follow_its_distribution():
    logits = torch.tensor([[0.2, 0.5, 0.3]]).log().expand(5, 3)
    assert rtd.sample(logits, torch.tensor([0.1, 0.21, 0.69, 0.71, 1.0])).tolist() == [0, 1, 1, 2, 2]


@pytest.mark.parametrize("name", ["mrtd", "trtd"])
def test_only_a_changed_token_is_labelled_replaced(mixture, monkeypatch, name):
    network, objective, examples = parts(mixture({name: 1}), 1)
    batch = network.batch(examples[0].views)
    filled = batch.targets.clone()
    filled[0] = filled[0] + 1  # the generator gets one wrong, and the others right
    monkeypatch.setattr(rtd, "sample", lambda logits, uniform: filled)
    batch.ids[batch.predicted] = filled
    marks = objective.detector.mark(network(batch))[:, 0]
    signs = torch.ones_like(marks).index_fill(0, batch.predicted[:1], -1)
    torch.testing.assert_close(objective.loss(network, examples)[1], 50 * F.softplus(signs * marks).sum())


def test_the_generator_is_small_shared_and_no_adversary(mixture):
    method = mixture({"mrtd": 1, "trtd": 1})
    network, objective, examples = parts(method)
    generator = objective.detector.generator
    objective.loss(network, examples)[1].backward()
    assert all(parameter.grad is None for parameter in generator.layers.parameters())
    assert len(generator.layers) < len(network.layers)
    assert generator.words is network.words
    assert method.objectives[1].detector is objective.detector


def test_veco_reads_its_partner_only_through_the_added_module(mixture):
    network, veco, examples = parts(mixture({"veco": 1}), 2)
    views = views_of(examples)

    def first_view(views):
        batch = network.batch(views)
        alone = network(batch)
        return [states[: len(views[0].ids)] for states in (alone, veco.crossed(network, batch, alone))]

    torch.testing.assert_close(*first_view(views))  # the module starts as nothing
    for attention in veco.attentions:
        torch.nn.init.normal_(attention.out_proj.weight)
    alone, crossed = first_view(views)
    new_alone, new_crossed = first_view([views[0], changed(views[1], [1, 2]), *views[2:]])
    torch.testing.assert_close(alone, new_alone)
    assert (crossed - new_crossed).abs().max() > 0.01
    torch.testing.assert_close(crossed, first_view(views[:2])[1], atol=1e-4, rtol=1e-4)


@pytest.mark.parametrize("name", ["mass", "mbart"])
def test_the_decoder_reads_the_encoder_and_cannot_see_ahead(mixture, name):
    network, objective, examples = parts(mixture({name: 1}))
    source, target = examples[0].views[:2]

    def decoded(source, target):
        return objective.decoded(network, network.batch([source]), network.batch([target]))

    torch.testing.assert_close(decoded(source, target)[:3], decoded(source, changed(target, [3]))[:3])
    assert (decoded(source, target) - decoded(changed(source, [1]), target))[0].abs().max() > 1e-3
