import numpy as np
import pytest
import sacrebleu
import torch
from pydantic import ValidationError

from plmlab.exposure import Sampling, Schedule, ScheduledSampling
from plmlab.exposure.decoding import Encoded, beams_of_length
from plmlab.exposure.methods.sentence_oracle import oracle_sentences
from plmlab.exposure.mixing import choose_tokens, embed_predictions
from plmlab.models.seq2seq import Pair, make_batch, token_losses
from plmlab.models.source import Model
from plmlab.training.method import Step
from plmlab.training.recipe import Recipe
from plmlab.training.step import accumulate, make_scaler

MODEL = Model(name="tiny-marian", kind="seq2seq").load()
KINDS = [
    *({"mix": mix} for mix in ("sample", "argmax", "gumbel", "softmax", "top_k")),
    *({"kind": kind} for kind in ("sequential", "sentence_oracle", "uniform")),
]


def constant(p, **settings):
    return Sampling(schedule=Schedule(kind="constant", end=p), **settings)


def step(index=0, total=1, token_limit=2048):
    return Step(index, total, 0, np.random.default_rng(index), token_limit)


def forced_logits(model, batch):
    return model(batch.input_ids, batch.attention_mask, labels=batch.labels).logits


def tossed(model, pairs, sampling):
    method = ScheduledSampling(model, pairs, sampling)
    return method, method.groups(list(range(len(pairs))), step())


def fed_tokens(model, pairs, sampling):
    """The decoder's inputs, read back from their embeddings, and the coins."""
    method, groups = tossed(model, pairs, sampling)
    batch = make_batch(model, pairs)
    inputs = method.decoder_inputs(Encoded.of(model, batch), batch, groups)
    matches = (inputs[:, :, None] == model.get_input_embeddings().weight).all(-1)
    assert (matches.sum(-1) == 1).all()
    return matches.int().argmax(-1), groups


def gradients(model, loss):
    return torch.autograd.grad(loss, [p for p in model.parameters() if p.requires_grad])


@pytest.mark.parametrize("settings", KINDS, ids=str)
def test_p_of_1_gives_exactly_the_teacher_forced_loss(translator, pairs, settings):
    def loss(sampling):
        method, groups = tossed(model, pairs, sampling)
        torch.manual_seed(1)
        return method.loss(groups, step())

    model, batch = translator.model.train(), make_batch(translator.model, pairs)
    assert loss(constant(1, **settings)) == loss(constant(1))  # dropout's draws included
    model.eval()
    stock = token_losses(forced_logits(model, batch), batch.labels).sum()
    torch.testing.assert_close(loss(constant(1, **settings)), (stock, batch.label_count))


@pytest.mark.parametrize("coin", ["token", "sentence"])
@pytest.mark.parametrize("index", [0, 30, 100])
def test_share_of_replaced_tokens_follows_the_schedule(coin, index):
    sampling = Sampling(schedule=Schedule(kind="linear", end=0.2), coin=coin)
    method = ScheduledSampling(MODEL, [Pair((5,), tuple(range(12)))], sampling)
    replaced = np.array([group.replaced for group in method.groups([0] * 4000, step(index, 100))])
    assert not replaced[:, 0].any()
    assert replaced[:, 1:].mean() == pytest.approx(0.8 * index / 100, abs=0.02)
    assert (replaced[:, 1:] == replaced[:, 1:2]).all() == (coin == "sentence" or index == 0)


@pytest.mark.parametrize("coin", ["token", "sentence"])
def test_two_pass_input_at_t_plus_1_is_the_prediction_at_t(translator, pairs, coin):
    model, batch = translator.model, make_batch(translator.model, pairs)
    fed, groups = fed_tokens(model, pairs, constant(0.5, mix="argmax", coin=coin))
    predicted, expected = forced_logits(model, batch).argmax(-1), batch.decoder_input_ids.clone()
    for row, group in enumerate(groups):
        for t in np.flatnonzero(group.replaced[1:]):
            expected[row, t + 1] = predicted[row, t]
    assert fed.equal(expected)  # the start token and padding included
    assert not fed.equal(batch.decoder_input_ids)
    assert (predicted[:, 1:] != predicted[:, :-1]).float().mean() > 0.1  # so the shift matters


@pytest.mark.parametrize("p", [0, 0.8])
def test_sequential_inputs_are_those_of_a_plain_loop_without_cache(translator, pairs, p):
    model = translator.model
    fed, groups = fed_tokens(model, pairs[:2], constant(p, kind="sequential", mix="argmax"))
    for row, ((source, target), replaced) in zip(fed.tolist(), groups, strict=True):
        inputs = [model.config.decoder_start_token_id]
        for t in range(1, len(target)):
            logits = model(torch.tensor([source]), decoder_input_ids=torch.tensor([inputs])).logits[0, -1]
            logits[model.config.pad_token_id] = -torch.inf
            inputs.append(logits.argmax().item() if replaced[t] else target[t - 1])
        assert row[: len(target)] == inputs


def test_sentence_oracle_has_the_references_length_and_is_fed_shifted(translator, pairs):
    model = translator.model
    pairs = [*pairs, Pair(pairs[0].source, (model.config.eos_token_id,))]
    targets = [pair.target for pair in pairs]
    oracles = oracle_sentences(Encoded.of(model, make_batch(model, pairs)), targets, 3)
    assert [len(oracle) for oracle in oracles] == [len(target) for target in targets]
    assert all(oracle.index(model.config.eos_token_id) == len(oracle) - 1 for oracle in oracles)
    fed, _ = fed_tokens(model, pairs, constant(0, kind="sentence_oracle"))
    assert fed.equal(make_batch(model, [Pair((5,), oracle) for oracle in oracles]).decoder_input_ids)


def test_sentence_oracle_is_the_candidate_with_the_best_bleu(translator, pairs):
    model = translator.model
    encoded = Encoded.of(model, make_batch(model, pairs[:1]))
    (candidates,) = beams_of_length(encoded, [8], 3)
    target = (*candidates[2], model.config.eos_token_id)
    texts = [" ".join(map(str, candidate)) for candidate in candidates]
    assert sacrebleu.sentence_bleu(texts[0], [texts[2]]).score < 100
    assert oracle_sentences(encoded, [target], 3) == [target]


@pytest.mark.parametrize("equal_widths", [False, True])
@pytest.mark.parametrize("settings", [{}, {"mix": "argmax"}, {"mix": "top_k"}])
def test_skipping_padding_gives_the_stock_loss_and_gradients(translator, settings, equal_widths, monkeypatch):
    lengths = [(9, 2), (3, 9 if equal_widths else 6), (5, 4)]
    pairs = [Pair((*range(30, 29 + m), 2), (*range(50, 49 + n), 2)) for m, n in lengths]

    def loss_and_gradients():
        method, groups = tossed(translator.model, pairs, constant(0.5 if settings else 1, **settings))
        method.label_smoothing = 0.1
        loss, count = method.loss(groups, step())
        return loss, count, gradients(translator.model, loss)

    ours = loss_and_gradients()
    monkeypatch.setattr("plmlab.models.unpadded.COVERED", ())
    torch.testing.assert_close(ours, loss_and_gradients(), atol=1e-4, rtol=1e-4)


def test_no_gradient_flows_through_the_first_pass(translator, pairs):
    """The softmax mix could pass one on: compare it with the same mix from constants."""
    model, batch = translator.model, make_batch(translator.model, pairs[:1])
    method, groups = tossed(model, pairs[:1], constant(0, mix="softmax"))
    ours = gradients(model, method.loss(groups, step())[0])

    def by_hand(first_pass):
        embedding = model.get_input_embeddings()
        inputs = torch.cat(
            [embedding(batch.decoder_input_ids[:, :1]), first_pass[:, :-1] @ embedding.weight], 1
        )
        loss = (
            model(batch.input_ids, decoder_inputs_embeds=inputs, labels=batch.labels).loss * batch.label_count
        )
        return gradients(model, loss)

    def same(theirs):
        return all((a - b).norm() <= 1e-3 * b.norm() + 1e-4 for a, b in zip(ours, theirs, strict=True))

    assert same(by_hand(forced_logits(model, batch).softmax(-1).detach()))
    assert not same(by_hand(forced_logits(model, batch).softmax(-1)))


@pytest.mark.parametrize("settings", KINDS, ids=str)
def test_every_weight_gets_a_gradient_under_bfloat16(translator, pairs, settings):
    """One autocast region spans the step, and its cache must not keep the first pass's casts."""
    short = [Pair(pair.source[-6:], pair.target[-6:]) for pair in pairs[:2]]
    method, recipe = (
        ScheduledSampling(translator.model, short, constant(0, **settings)),
        Recipe(precision="bfloat16"),
    )
    accumulate(method.train(), [0, 1], step(token_limit=12), recipe, 0, make_scaler(recipe))
    trained = {name: p.grad for name, p in method.named_parameters() if p.requires_grad}
    assert [name for name, gradient in trained.items() if gradient is None or not gradient.any()] == []
    assert all(module.training for module in method.modules())


@pytest.mark.parametrize("settings", [{"mix": "sample"}, {"mix": "gumbel", "noise": 1}], ids=str)
def test_sampling_and_gumbel_noise_at_scale_1_follow_the_softmax(settings):
    torch.manual_seed(0)
    probabilities = torch.tensor([0.0, 0.6, 0.3, 0.1, 0.0])
    tokens = choose_tokens(probabilities.log().expand(20_000, -1), Sampling(**settings))
    assert (tokens.bincount(minlength=5) / 20_000).tolist() == pytest.approx(probabilities.tolist(), abs=0.01)


def test_blends_by_hand():
    embedding = torch.nn.Embedding.from_pretrained(torch.tensor([[1.0, 0], [0, 1], [10, 10]]))
    logits = torch.tensor([[0.6, 0.3, 0.1]]).log()

    def blend(**settings):
        return embed_predictions(logits, embedding, Sampling(**settings))[0].tolist()

    assert blend(mix="argmax") == blend(mix="gumbel", noise=0) == [1, 0]
    assert blend(mix="softmax") == pytest.approx([1.6, 1.3])
    assert blend(mix="top_k", top_k=2) == pytest.approx([2 / 3, 1 / 3])
    with pytest.raises(ValidationError, match="only two_pass"):
        Sampling(kind="sequential", mix="softmax")


def test_all_methods_see_the_same_general_pairs():
    domain, general = [Pair((0,), (0, 0))], [Pair((i,), (i,) * i) for i in range(1, 50)]
    seen = [
        [
            group.pair
            for group in ScheduledSampling(MODEL, domain, s, general=general).groups([1, 0, 2, 3], step())
        ]
        for s in (constant(1), constant(0.5, coin="sentence"))
    ]
    assert seen[0] == seen[1]
    assert [pair in general for pair in seen[0]] == [True, False, True, True]
