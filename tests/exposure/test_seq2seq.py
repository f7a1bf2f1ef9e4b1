import string
import unicodedata

import pytest
import torch
import transformers

from plmlab.errors import InputError
from plmlab.models import seq2seq
from plmlab.models.source import Model

SOURCES = ["A dog runs.", "Two children are playing in the old garden.", "Hello </s> there"]
TARGETS = ["Ein Hund rennt durch das hohe Gras.", "Zwei Kinder spielen.", "Hallo"]


@pytest.fixture(scope="module", params=["tiny-t5", "tiny-marian"])
def loaded(request):
    source = Model(name=request.param, kind="seq2seq")
    return source.load(), source.tokenizer()


def encoded(tokenizer, limit=99):
    return seq2seq.encode_pairs(tokenizer, SOURCES, TARGETS, max_source=limit, max_target=limit)


def test_truncated_pairs_are_counted_and_still_end_in_the_end_token(loaded):
    _, tokenizer = loaded
    whole, none = encoded(tokenizer)
    longest = max(len(side) for pair in whole for side in pair)
    assert (none, encoded(tokenizer, longest)[1], encoded(tokenizer, longest - 1)[1]) == (0, 0, 1)
    cut, count = encoded(tokenizer, 3)
    assert count == 3
    assert [pair.source for pair in cut] == [(*pair.source[:2], tokenizer.eos_token_id) for pair in whole]
    assert seq2seq.to_texts(tokenizer, [pair.source for pair in whole]) == SOURCES


def test_a_pairs_loss_is_its_stock_loss_alone(loaded):
    model, tokenizer = loaded
    pairs, _ = encoded(tokenizer)
    alone = [model(torch.tensor([s]), labels=torch.tensor([t])).loss.item() * len(t) for s, t in pairs]
    assert seq2seq.pair_losses(model, pairs).tolist() == pytest.approx(alone, rel=1e-5)


@pytest.fixture(scope="module")
def latin():
    """Like T5's, it knows some of the Latin letters."""
    pieces = ["<pad>", "</s>", "<unk>", "▁", *string.ascii_letters, *".äöüé"]
    return transformers.T5Tokenizer(vocab=[(piece, -1.0) for piece in pieces], extra_ids=0)


@pytest.mark.parametrize(
    ("text", "named"),
    [
        ("火车七点出发。", "火"),
        ("Поезд уходит в семь.", "о"),
        ("Vlak odjíždí v sedm.", "ž"),
        ("Pociąg odjedzie o godzinie siedem z dworca na wschodzie miasta.", "ą"),
        ("{train}", "{"),
    ],
)
def test_text_that_a_model_cannot_spell_is_refused_on_either_side(latin, text, named):
    plain, foreign = ["The train leaves."] * 8, [text, text, text, "Der Zug."] * 2
    with pytest.raises(
        InputError, match=rf"t5 has no token for .*'{named}'.* 6 of 8 targets \(75.0%\).*byt5"
    ):
        seq2seq.check_characters(latin, "t5", sources=plain, targets=foreign)
    with pytest.raises(InputError, match="6 of 8 sources"):
        seq2seq.check_characters(latin, "t5", sources=foreign, targets=plain)
    assert (
        seq2seq.check_characters(transformers.ByT5Tokenizer(), "byt5", sources=foreign, targets=foreign) == ""
    )


def test_stray_characters_are_counted_and_let_through(latin):
    plain = ["Der Zug fährt um sieben."] * 19
    remark = seq2seq.check_characters(latin, "t5", sources=plain, targets=[*plain, "Die Änderung."])
    assert remark == "t5 has no token for 'Ä', and drops them from 1 of 20 targets (5.0%)."
    assert "9 of 9 sources" in seq2seq.check_characters(latin, "t5", sources=["Ein Wort. " * 200 + "~"] * 9)
    assert seq2seq.check_characters(latin, "t5", sources=[unicodedata.normalize("NFD", "Café")]) == ""
    with pytest.raises(InputError, match="1 of 20 targets"):
        seq2seq.check_characters(latin, "t5", sources=plain, targets=[*plain, "Поезд уходит в семь."])
