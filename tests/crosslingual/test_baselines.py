"""The two baselines that train no encoder: centring and the linear classifier."""

from dataclasses import replace

import numpy as np
import pytest

from plmlab.crosslingual import LinearRun, RetrievalRun, linear, retrieval, retrieval_hits
from plmlab.crosslingual.metrics import centred
from plmlab.data import resolve
from plmlab.errors import InputError
from plmlab.models.sentences import SentenceEncoder
from plmlab.models.source import Model
from plmlab.training.run import Work

TINY = Model(name="tiny-xlm-roberta")


def test_centring_by_hand():
    np.testing.assert_allclose(centred([[3, 4]], others=[[2, 0], [0, 5]]), [[0.6 - 0.5, 0.8 - 0.5]])


def test_each_side_is_centred_on_its_own_languages_dev_sentences(bitext, tmp_path):
    pairs, encoder = bitext.load(), SentenceEncoder.pretrained(TINY)

    def by_hand(side):
        texts = ([getattr(pair, side) for pair in split["ja"]] for split in (pairs.test, pairs.dev))
        test, dev = (retrieval.layer_vectors(encoder, some, "float32")[1] for some in texts)
        return test - dev.mean(0)

    arrays = RetrievalRun(model=TINY, bitext=bitext).execute(Work(0, tmp_path)).arrays
    english, japanese = by_hand("source"), by_hand("target")
    expected = [retrieval_hits(japanese, english), retrieval_hits(english, japanese)]
    np.testing.assert_equal(arrays["centred_hits_ja"][1], expected)


def test_centring_finds_the_translations_that_a_languages_offset_hides(bitext, monkeypatch):
    rng, pairs, vectors = np.random.default_rng(0), bitext.load(), {}
    made_up = [replace(pairs.test["es"][0], source=f"en {n}", target=f"es {n}") for n in range(200)]
    for pair, meaning in zip(made_up, rng.normal(size=(200, 16)), strict=True):
        vectors[pair.source], vectors[pair.target] = np.r_[meaning, 20, 0], np.r_[meaning + 3, 0, 16]
    monkeypatch.setattr(
        retrieval, "layer_vectors", lambda _, texts, precision: np.array([[vectors[text] for text in texts]])
    )
    pairs = pairs._replace(dev={"es": made_up[:100]}, test={"es": made_up[100:]})
    arrays = retrieval.score_retrieval(SentenceEncoder.pretrained(TINY), bitext, pairs).arrays
    assert arrays["hits_es"][0, 0].mean() < 0.7 < 0.95 < arrays["centred_hits_es"][0, 0].mean()


def intents(tmp_path, train, dev, test, header="text,label"):
    files = {}
    for name, rows in {"train": train, "dev": dev, "test": test}.items():
        files[name] = tmp_path / f"{name}.csv"
        files[name].write_text("\n".join([header, *rows]), encoding="utf-8")
    return resolve(
        files["train"], profile="quick", task="label", dev_file=files["dev"], test_file=files["test"]
    )


def test_dev_rows_choose_the_regularisation_and_an_unseen_label_counts_as_wrong(tmp_path, monkeypatch):
    """Strong regularisation always answers with the common label, which suits the test rows and not dev."""
    monkeypatch.setattr(
        linear,
        "sentence_vectors",
        lambda _, texts, **__: np.array([["lamp" in text] for text in texts], float),
    )
    train = [f"door {n},open" for n in range(18)] + ["lamp 1,on", "lamp 2,on"]
    data = intents(
        tmp_path, train, ["lamp 3,on", "door x,open"], ["lamp 4,open", "lamp 5,open", "door y,shut"]
    )
    result = LinearRun(model=TINY, train=[data], tests={"": data}).execute(Work(0, tmp_path))
    assert (result.info["dev_accuracy"][0], result.info["dev_accuracy"][-1]) == (0.5, 1)
    assert result.info["C"] == 1
    assert result.arrays["answers_"].tolist() == [0, 0, 1]
    assert result.scores[0].value == 0


def test_pairs_of_texts_are_refused(tmp_path):
    splits = ([f"a {n},b {n},{'xy'[n % 2]}" for n in range(start, start + 4)] for start in (0, 4, 8))
    data = intents(tmp_path, *splits, header="text,text_pair,label")
    with pytest.raises(InputError, match="need fine-tuning"):
        LinearRun(model=TINY, train=[data], tests={"": data}).execute(Work(0, tmp_path))
