import tracemalloc
from pathlib import Path

import numpy as np
import pytest
import spacy
from hypothesis import given
from hypothesis import strategies as st

from plmlab.cet import References, find_references, neighbours, vectors
from plmlab.cet.experiment import gold_answers
from plmlab.cet.references import randomised
from plmlab.cet.vectors import PIPELINE, is_here, load_pipeline
from plmlab.data import Data
from plmlab.data.network import DownloadError
from plmlab.errors import InputError
from plmlab.options import Options
from plmlab.training.run import Work

WORDS = ["sun", "moon", "star", "rain", "snow", "rock", ","]
ANSWERS = st.lists(
    st.lists(st.sampled_from([*WORDS, "zzz", "qqq"]), max_size=3).map(" ".join), min_size=1, max_size=14
)
pytestmark = pytest.mark.filterwarnings("ignore:.*W008")  # spaCy's warning about a text with no vector


@pytest.fixture(scope="module")
def pipeline(tmp_path_factory):
    nlp, rng = spacy.blank("en"), np.random.default_rng(0)
    for word in WORDS:
        nlp.vocab.set_vector(word, rng.normal(size=6).astype("float32"))
    nlp.to_disk(folder := tmp_path_factory.mktemp("pipeline"))
    return str(folder)


def assert_as_spacy(answers, k, threshold, pipeline):
    documents = [load_pipeline(pipeline)(answer.strip().lower()) for answer in answers]
    indices, similarities = find_references(answers, k, threshold, pipeline=pipeline)
    for row, document in enumerate(documents):
        own = {other: document.similarity(documents[other]) for other in range(len(answers)) if other != row}
        best = sorted(
            (score for score in own.values() if threshold <= 0 or score >= threshold), reverse=True
        )[:k]
        chosen = [index for index in indices[row] if index >= 0]
        assert indices[row].tolist() == list(dict.fromkeys(chosen)) + [-1] * (k - len(best))
        assert [own[index] for index in chosen] == pytest.approx(best, abs=1e-5)
        assert similarities[row, : len(best)] == pytest.approx(best, abs=1e-5)


@given(answers=ANSWERS, k=st.integers(1, 5), threshold=st.sampled_from([-1, 0, 0.3, 0.8]))
def test_against_spacys_similarity(pipeline, answers, k, threshold):
    assert_as_spacy(answers, k, threshold, pipeline)


def test_against_spacys_similarity_with_real_vectors(real_data):
    if not is_here(PIPELINE):
        pytest.skip(f"needs a download: {PIPELINE}")
    assert_as_spacy(gold_answers(Data(name="csqa", train=150).load().train), 5, 0.6, PIPELINE)


def test_the_map_leaves_out_answers_without_a_vector(pipeline, tmp_path, monkeypatch):
    answers = ["zzz"] * 4 + ["sun"] * 3 + ["moon"] * 2 + ["rain", "qqq", "snow"]
    monkeypatch.setattr(neighbours, "PIPELINE", pipeline)
    monkeypatch.setattr(neighbours, "gold_answers", lambda rows: answers)
    run = neighbours.NeighbourRun(data=Data(name="obqa", sample=True, train=12), references=References())
    arrays = run.execute(Work(0, tmp_path)).arrays
    assert arrays["map_counts"].tolist() == [3, 2, 1, 1]
    assert arrays["map_points"].shape == (4, 2)


def test_only_identical_tokens_have_similarity_one(pipeline):
    _, similarities = find_references(["sun, zzz", "sun , zzz", "zzz, sun"], 2, 0.5, pipeline=pipeline)
    assert similarities[0, 0] == 1
    assert 0.999 < similarities[0, 1] < 1


def test_threshold_one_matches_text_and_needs_no_vectors():
    indices, similarities = find_references([" Sun", "moon", "sun\n", "SUN"], k=3, pipeline="not_installed")
    assert [sorted(row) for row in indices.tolist()] == [[-1, 2, 3], [-1, -1, -1], [-1, 0, 3], [-1, 0, 2]]
    assert (similarities == (indices >= 0)).all()


def test_openbookqa_has_the_known_counts(real_data):
    found = find_references(gold_answers(Data(name="obqa").load().train))[0] >= 0
    assert (len(found), found.any(1).sum(), found.sum()) == (4957, 892, 1853)


def test_ties_follow_the_seed_and_are_spread_evenly():
    first, again, other = (find_references(["same"] * 40, k=3, seed=seed)[0] for seed in (0, 0, 1))
    assert (first == again).all()
    assert (first != other).any()
    assert np.bincount(first.ravel()).tolist() == [3] * 40
    assert (find_references(["same"] * 40, k=2)[0] == first[:, :2]).all()


def test_blocks_bound_memory_and_change_nothing(pipeline, monkeypatch):
    rng = np.random.default_rng(0)
    answers = [" ".join(rng.choice(WORDS, 6)) for _ in range(2000)]
    whole = find_references(answers, 5, 0.5, pipeline=pipeline)
    monkeypatch.setattr("plmlab.cet.references.BLOCK_CELLS", 20_000)
    tracemalloc.start()
    blocked = find_references(answers, 5, 0.5, pipeline=pipeline)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    np.testing.assert_array_equal(whole, blocked)
    assert peak < len(answers) ** 2  # an eighth of the whole matrix


def test_a_sentence_encoder_finds_paraphrases(minilm):
    indices, _ = find_references(["a dog", "rainfall", "a puppy", "rain"], 1, 0.5, encoder=minilm.name)
    assert indices[:, 0].tolist() == [2, 3, 0, 1]


def test_the_papers_vectors_are_downloaded_where_they_are_not_installed(pipeline, monkeypatch):
    def serve(repository, file, **how):
        assert repository == "spacy/en_core_web_lg"
        assert (Path(pipeline) / file).is_file()
        return Path(pipeline) / file

    def refuse(*asked, **how):
        raise DownloadError("offline")

    monkeypatch.setattr(vectors, "find_spec", lambda name: None)
    monkeypatch.setattr(vectors, "hub_file", serve)
    wanted = References(threshold=0.8)
    assert wanted.obtainable(Options()) == wanted
    assert load_pipeline.__wrapped__(PIPELINE).vocab.has_vector("moon")
    monkeypatch.setattr(vectors, "hub_file", refuse)
    assert wanted.obtainable(Options()).label == "all-MiniLM-L6-v2"
    assert wanted.obtainable(Options(reuse=True)) == wanted
    with pytest.raises(InputError, match="can't be downloaded"):
        wanted.fingerprint()


def test_missing_vectors_are_an_error_not_a_fallback():
    with pytest.raises(InputError, match="python -m spacy download not_installed"):
        find_references(["a", "b"], threshold=0.8, pipeline="not_installed")


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (("text",), "one string"),
        ((["a", None],), "Answer 1"),
        ((["a"], -1), "k is"),
        ((["a"], 1, float("nan")), "NaN"),
    ],
)
def test_bad_input_is_named(arguments, cause):
    with pytest.raises(ValueError, match=cause):
        find_references(*arguments)


def test_nothing_to_search_gives_empty_arrays():
    assert find_references([])[0].shape == (0, 5)
    assert find_references(["a", "a"], k=0)[1].shape == (2, 0)


def test_the_random_control_keeps_each_rows_count():
    answers = [str(row % 30) for row in range(70)] + ["alone"]
    real, drawn = References().find(answers, 0), References(random=True).find(answers, 0)
    assert ((real >= 0) == (drawn >= 0)).all()
    assert (drawn != np.arange(71)[:, None]).all()
    assert (drawn != real)[real >= 0].mean() > 0.9
    assert randomised(np.array([[1], [0]]), 0).tolist() == [[1], [0]]
