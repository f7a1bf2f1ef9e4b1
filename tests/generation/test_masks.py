"""Segments that meet in some of T5's own layers, against the stock model under a mask."""

from itertools import chain

import pytest
import torch
from torch.nn import functional as F

from plmlab.data import Data
from plmlab.generation.design import T5, Design
from plmlab.generation.inputs import encode_sentences
from plmlab.generation.knowledge import Distance, KnowledgeBase
from plmlab.generation.masks import MaskRun, answer_greedily, choose_masks, split_segments, swept_masks
from plmlab.generation.methods.meeting_layers import encode_meeting_in
from plmlab.models.tiny import EOS
from plmlab.options import Options
from plmlab.training.execute import execute

TINY = T5(name="tiny-t5")
# The first input is longer than the 128 tokens past which T5's position bias stays the same.
BATCH = [[range(40, 47), range(100, 240), [50], range(60, 79)], [range(70, 75), [80, 81, EOS]]]


@pytest.fixture(scope="module")
def stock():
    """With a position bias that is strong enough to show a wrong position."""
    model = TINY.load().eval()
    torch.manual_seed(0)
    model.encoder.block[0].layer[0].SelfAttention.relative_attention_bias.weight.data.normal_(std=2)
    return model


def under_masks(encoder, segments, layers):
    """Run transformers' own forward pass, with the whole square masked outside `layers`."""
    owners = torch.tensor([number for number, segment in enumerate(segments) for _ in segment])
    mask = torch.where(owners[:, None] == owners, 0.0, -torch.inf)[None, None]
    hooks = [
        block.register_forward_pre_hook(lambda _, given: (given[0], mask, *given[2:]))
        for number, block in enumerate(encoder.block, 1)
        if number not in layers
    ]
    states = encoder(torch.tensor([[*chain(*segments)]])).last_hidden_state[0]
    for hook in hooks:
        hook.remove()
    return states


@pytest.mark.parametrize("layers", swept_masks(2))
def test_a_segment_at_a_time_equals_the_masked_stock_model(stock, layers):
    expected = [under_masks(stock.encoder, segments, layers) for segments in BATCH]
    torch.testing.assert_close(encode_meeting_in(layers, stock.encoder, BATCH), expected, atol=1e-4, rtol=0)
    for other in set(swept_masks(2)) - {layers}:
        assert (under_masks(stock.encoder, BATCH[0], other) - expected[0]).abs().max() > 0.01


def test_no_square_wider_than_a_segment_is_computed_where_segments_do_not_meet(stock, monkeypatch):
    widths, attend = [], F.scaled_dot_product_attention

    def counted(queries, keys, *rest, **options):
        widths.append(keys.shape[2])
        return attend(queries, keys, *rest, **options)

    monkeypatch.setattr(F, "scaled_dot_product_attention", counted)
    encode_meeting_in([2], stock.encoder, BATCH)
    assert widths == [7, 140, 1, 19, 5, 3, *[167, 8]]


@pytest.mark.parametrize("sentences", [["A.", "", "Bob owns it."], []])
def test_the_segments_spell_the_stock_models_input(sentences):
    tokenizer = TINY.tokenizer()
    segments = split_segments(encode_sentences(tokenizer, "Who?", sentences, "independent"))
    assert [tokenizer.decode(segment) for segment in segments] == (
        ["question: Who? context:", "A.", "Bob owns it.</s>"]
        if sentences
        else ["question: Who? context:</s>"]
    )


@torch.no_grad()
def test_dropping_finished_rows_changes_no_answer():
    model = TINY.load().eval()
    torch.manual_seed(0)
    for name, weight in model.named_parameters():  # as initialised, it only repeats one token
        if weight.ndim == 2:
            weight.normal_(std=1 if "shared" in name else 0.3)
    model.shared.weight[EOS] *= 3  # so that some answers end
    batch = [[range(40, 41 + n), [100 + 7 * n, EOS]] for n in range(16)]
    expected = [model.generate(torch.tensor([[*chain(*text)]]), max_new_tokens=6)[0] for text in batch]
    assert len({len(answer) for answer in expected}) > 1
    padded = [
        F.pad(answer, (0, 7 - len(answer)), value=model.config.pad_token_id).tolist() for answer in expected
    ]
    assert answer_greedily(model, (1, 2), 6, batch) == padded


def test_the_rule_by_hand():
    scores = {(): 25, (1,): 30, (2,): 55, (3,): 55, (4,): 40, (1, 2, 3, 4): 75, (2, 3, 4): 70, (3, 4): 60}
    assert list(scores) == swept_masks(4)
    expected = {"none": (), "top layer": (4,), "best layer": (2,), "band": (2, 3, 4), "all": (1, 2, 3, 4)}
    assert choose_masks(scores) == expected


def test_masks_are_chosen_on_dev_and_scored_on_test(tmp_path, monkeypatch):
    """A stand-in for the model is right on dev only with layer 1 alone, and on test only with layer 2."""
    data = Data(name="squad", sample=True, dev=2, test=3)
    splits, tokenizer = data.load(), TINY.tokenizer()
    best = dict.fromkeys(splits.dev, (1,)) | dict.fromkeys(splits.test, (2,))

    def answer(model, layers, limit, batch):
        rows = [next(row for row in best if row.source in tokenizer.decode(text[0])) for text in batch]
        return [tokenizer(row.target if best[row] == layers else "?").input_ids for row in rows]

    monkeypatch.setattr("plmlab.generation.masks.answer_greedily", answer)
    design, texts = Design(model=TINY, reading="independent"), Distance(base=KnowledgeBase(data=data))
    sweep = MaskRun(experiment="masks", data=data, design=design, reads=texts)
    record = execute(sweep.replace(sweep=sweep, timed=2), Options(out=tmp_path))
    assert (record.info["chosen"]["best layer"], record.info["masks"]) == ([1], [[], [2], [1], [1, 2]])
    assert record.arrays["exact_match"].tolist() == [[0, 0, 0], [1, 1, 1], [0, 0, 0], [0, 0, 0]]
    assert record.arrays["costs"].shape == (4, 2, 2)
