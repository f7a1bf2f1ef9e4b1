import pytest
import sacrebleu
import torch

from plmlab.exposure.decoding import Encoded, beams_of_length, generate
from plmlab.exposure.overcorrection import overcorrections, substitutions
from plmlab.exposure.scores import METRICS, sentence_rows
from plmlab.models.seq2seq import make_batch, pad_sources, pair_losses


def test_greedy_is_transformers_own_while_rows_leave_the_batch(translator, pairs):
    model, limits = translator.model, [9, 3, 12, 1]
    options = {"forced_eos_token_id": None, "suppress_tokens": [model.config.pad_token_id]}
    written = model.generate(**pad_sources(model, [p.source for p in pairs]), max_new_tokens=12, **options)
    stock = [tuple(row[1:]) for row in written.tolist()]
    encoded = Encoded.of(model, make_batch(model, pairs))
    assert generate(encoded, limits) == [output[:limit] for output, limit in zip(stock, limits, strict=True)]

    model.config.eos_token_id = end = stock[0][5]
    assert generate(encoded, limits)[0] == stock[0][: stock[0].index(end) + 1]


def test_beams_are_those_of_a_plain_search_without_cache(translator, pairs):
    model, lengths = translator.model, [4, 0, 6, 2]
    banned = (model.config.pad_token_id, model.config.eos_token_id)

    def extensions(source, score, written):
        inputs = torch.tensor([[model.config.decoder_start_token_id, *written]])
        logits = model(torch.tensor([source]), decoder_input_ids=inputs).logits[0, -1]
        logits[model.config.pad_token_id] = -torch.inf
        scores = enumerate(logits.log_softmax(0).tolist())
        return [(score + log_p, (*written, token)) for token, log_p in scores if token not in banned]

    found = beams_of_length(Encoded.of(model, make_batch(model, pairs)), lengths, 3)
    for pair, length, candidates in zip(pairs, lengths, found, strict=True):
        beams = [(0.0, ())]
        for _ in range(length):
            beams = sorted((new for beam in beams for new in extensions(pair.source, *beam)), reverse=True)[
                :3
            ]
        assert list(dict.fromkeys(candidates)) == [written for _, written in beams]


def test_scores_by_hand():
    targets, guesses = [(1, 2, 3, 4, 5), (6, 7)], [(1, 2, 3, 4, 9), (6, 7)]
    outputs = ["We should abide with the rule .", "We should go"]
    references = [["We should comply with the rule ."], ["They must go now"]]
    rows = sentence_rows(targets, guesses, [3.0, 0.5], outputs, references)
    assert {name: metric(rows) for name, metric in METRICS.items()} == pytest.approx(
        {
            "loss": 3.5 / 7,
            "accuracy": 6 / 7,
            "approximate_bleu": 100 * (6 / 7 * 4 / 5 * 2 / 3 * 1 / 2) ** 0.25,
            "bleu": sacrebleu.corpus_bleu(outputs, [[row[0] for row in references]]).score,
            "distinct_2": 7 / 8,
        }
    )


def test_a_seam_needs_a_swap_and_a_word_after_it():
    assert substitutions("We must abide with it.", "We should comply with it.") == [
        ("abide", "comply", "with")
    ]
    assert substitutions("火车七点", "火车八点") == [("七", "八", "点")]
    assert (
        substitutions("a b", "a b")
        == substitutions("a x", "a y")
        == substitutions("a c", "a b c")
        == substitutions("", "a b")
        == []
    )


def test_overcorrection_is_a_seam_that_the_corpus_never_has():
    reference, corpus = "We comply with the rule.", ["They abide by it.", "Deal with it!"]
    outputs = [f"We {words} the rule." for words in ("abide with", "abide by", "deal with", "xyz with")]
    found = overcorrections(outputs, [reference] * 4, [*corpus, reference, "by the way"])
    assert found == [[("abide", "comply", "with")], [], [], []]


def test_padding_counts_in_no_teacher_forced_score(translator, corpus):
    rows, _ = translator.score(corpus)
    loss, count = pair_losses(translator.model, corpus.pairs).sum(), sum(len(p.target) for p in corpus.pairs)
    assert METRICS["loss"](rows) == pytest.approx(loss.item() / count, rel=1e-5)
    alone, _ = translator.score(corpus._replace(pairs=corpus.pairs[:1], references=corpus.references[:1]))
    assert len(corpus.pairs[0].target) < max(len(pair.target) for pair in corpus.pairs)
    assert rows[0, :23] == pytest.approx(alone[0, :23], rel=1e-4)
