import pytest
import sacrebleu
import torch

from plmlab.metrics.text import bleu_rows, bleu_signature, corpus_bleu, distinct_rows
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


def test_summed_loss_is_the_stock_loss_of_each_pair_alone(loaded):
    model, tokenizer = loaded
    pairs, _ = encoded(tokenizer)
    total, count = seq2seq.summed_loss(model, pairs)
    alone = [model(torch.tensor([s]), labels=torch.tensor([t])).loss.item() * len(t) for s, t in pairs]
    assert total.item() == pytest.approx(sum(alone), rel=1e-5)
    assert count == sum(len(pair.target) for pair in pairs)


def test_decoding_does_not_depend_on_the_batch(loaded):
    model, tokenizer = loaded
    sources = [pair.source for pair in encoded(tokenizer)[0]]
    together = seq2seq.generate(model, sources, 6)
    assert together == [seq2seq.generate(model, [source], 6)[0] for source in sources]
    assert all(1 <= len(output) <= 6 for output in together)


def test_corpus_bleu_and_signature_are_sacrebleus_with_uneven_references():
    outputs = ["The cat sat on a mat.", "It rains, and we stay in.", ""]
    first = ["The cat sat on the mat.", "It is raining, so we stay in.", "Nothing."]
    second = ["A cat sat on a mat today.", None, None]
    references = [[text for text in own if text] for own in zip(first, second, strict=True)]
    metric = sacrebleu.BLEU()
    expected = metric.corpus_score(outputs, [first, second]).score
    assert corpus_bleu(bleu_rows(outputs, references).astype(float)) == pytest.approx(expected)
    assert bleu_signature(references) == metric.get_signature().format()


@pytest.mark.parametrize("references", [["a b", "c d"], [["a b", "c d"]], [["a b"], []]])
def test_references_of_the_wrong_shape_are_refused(references):
    with pytest.raises(ValueError, match="references"):
        bleu_rows(["a b", "c d"], references)


def test_distinct_counts_ngrams_within_sentences():
    assert distinct_rows(["a b a b", "a b", "a"], 2).tolist() == [
        [pytest.approx(5 / 3), 3],
        [1 / 3, 1],
        [0, 0],
    ]
