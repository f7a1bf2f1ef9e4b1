"""Retrieval, inputs, metrics and post-processing."""

import os
import subprocess
import sys

import numpy as np
import pytest

from plmlab.data import Data
from plmlab.errors import InputError
from plmlab.generation import Retriever, fix_spelling, recall_at, remove_repeats
from plmlab.generation.inputs import closed, with_passages
from plmlab.generation.knowledge import KnowledgeBase
from plmlab.generation.metrics import (
    answer_scores,
    repeats,
    rouge_scores,
    slots_covered,
)
from plmlab.models import tiny

PASSAGES = ["Owls hunt mice at night.", "Mice eat grain. Mice fear cats.", "Grain ripens in August."]
TOKENIZER = tiny.tokenizer("tiny-t5")


def test_bm25_ranks_by_shared_words_and_marks_what_has_no_match():
    found = Retriever(PASSAGES).search(["mice", "AUGUST grain?", "zebra", "the of", ""], 4)
    assert found.tolist() == [[1, 0, -1, -1], [2, 1, -1, -1], *[[-1] * 4] * 3]


def test_a_sentence_encoder_finds_a_passage_by_its_own_text():
    retriever = Retriever(PASSAGES, "tiny-bert")
    assert retriever.search([*PASSAGES[::-1], " "], 1)[:, 0].tolist() == [2, 1, 0, -1]


@pytest.mark.parametrize("passages", [[], ["", " ... "]])
def test_an_empty_knowledge_base_is_refused(passages):
    with pytest.raises(InputError, match="knowledge base is empty"):
        Retriever(passages)


def test_recall_by_hand():
    found, gold = [[3, 1], [0, 2], [5, -1], [4, 6]], [3, 2, -1, 0]
    assert [recall_at(found, gold, k) for k in (1, 2)] == [0.25, 0.5]


def test_bm25_finds_most_of_squads_paragraphs(real_data):
    passages = KnowledgeBase(data=Data(name="squad")).load()
    rows = Data(name="squad", test=300).load().test
    found = Retriever(passages).search([row.source for row in rows], 5)
    assert len(passages) == 2067
    assert recall_at(found, [passages.index(row.context) for row in rows], 5) > 0.85


def segments_of(ids):
    return TOKENIZER.decode(list(ids)).split("</s>")[:-1]


def test_each_passage_forms_a_segment_with_the_question():
    assert segments_of(with_passages(TOKENIZER, "Who?", ["Ann", "", "Bob"], 64)) == [
        "question: Who?context:Ann",
        "question: Who?context:Bob",
    ]
    assert segments_of(with_passages(TOKENIZER, "Who?", [], 64)) == ["question: Who?"]


@pytest.mark.parametrize("question", ["Who?", "Why " * 40])
def test_long_texts_lose_nothing_and_fit_their_segments(question):
    passage = "0123456789" * 20
    ids = with_passages(TOKENIZER, question, [passage], 48)
    segments = segments_of(ids)
    assert question in segments[0]
    assert "".join(filter(str.isdigit, "".join(segments))) == passage
    assert np.diff(np.flatnonzero(np.array(ids) == tiny.EOS)).max() == 48


def test_a_text_that_spells_the_end_token_is_one_segment():
    (ids,) = closed(TOKENIZER, ["a </s> b"])
    assert ids.count(tiny.EOS) == 1


def test_answer_scores_by_hand():
    assert answer_scores("The  Wren!", ["a bird", "wren"]) == {"exact_match": 1, "f1": 1}
    assert answer_scores("in chalk caves", ["caves", "deep chalk caves"]) == pytest.approx(
        {"exact_match": 0, "f1": 2 / 3}
    )
    assert answer_scores("", ["wren"]) == {"exact_match": 0, "f1": 0}


def test_rouge_stems_and_averages_over_references():
    scores = rouge_scores("cats chase mice", ["cat chases mice", "mice chase dogs"])
    assert scores == pytest.approx({"rouge_1": 5 / 6, "rouge_2": 1 / 2, "rouge_l": 2 / 3})


def test_repeats_and_slots_by_hand():
    assert repeats("It is cheap. It is cheap and near.") == 1
    source = "name[The Heron], eatType[pub], priceRange[high], familyFriendly[yes]"
    assert slots_covered("Heron is a highly rated pub.", source) == (2, 3)
    assert slots_covered("Anything", "plain text") == (0, 0)


@pytest.mark.parametrize(
    ("text", "cleaned"),
    [
        ("It is cheap. It is near. it is cheap", "It is cheap. It is near."),
        ("A pub near the river near the river near the river.", "A pub near the river."),
        ("The the pub is is open!", "The pub is open!"),
        ("Bora Bora costs 20 20 times.", "Bora Bora costs 20 20 times."),
        ("The pub by the river is the best.", "The pub by the river is the best."),
        ("", ""),
    ],
)
def test_remove_repeats(text, cleaned):
    assert remove_repeats(text) == cleaned


def test_spelling_leaves_names_and_the_inputs_words():
    text = "Varnholm's resturant in Highmere serves herrring and tessel, xqzvw."
    assert fix_spelling(text, source="Tessel cheese") == (
        "Varnholm's restaurant in Highmere serves herring and tessel, xqzvw."
    )
    assert fix_spelling("tessel") != "tessel"
    with pytest.raises(InputError, match="Unknown spelling language"):
        fix_spelling(text, language="klingon")


def test_retrieval_starts_jax_without_reserving_the_gpu(tmp_path):
    setting = "XLA_PYTHON_CLIENT_PREALLOCATE"
    (tmp_path / "jax").mkdir()
    (tmp_path / "jax" / "lax.py").write_text(f"import os\ntop_k = lambda *_: print(os.getenv({setting!r}))\n")
    code = "from plmlab.generation import Retriever; Retriever(['ferry'])"
    environment = {name: value for name, value in os.environ.items() if name != setting}
    output = subprocess.check_output([sys.executable, "-c", code], cwd=tmp_path, env=environment, text=True)
    assert output.split() == ["false"]
