"""The kinds of run, from settings to record."""

import csv
import json
from unittest import mock

import numpy as np
import pytest
import torch
import transformers
from safetensors import safe_open
from safetensors.torch import save_file

from plmlab.crosslingual import ContinuationRun, RetrievalRun, TransferRun, retrieval_hits
from plmlab.crosslingual.continuation import trim_vocabulary
from plmlab.crosslingual.retrieval import hits_by_layer, layer_vectors
from plmlab.data import Data, resolve
from plmlab.errors import InputError
from plmlab.models.sentences import SentenceEncoder
from plmlab.models.source import Model
from plmlab.options import Options
from plmlab.training.execute import execute
from plmlab.training.planning import complete
from plmlab.training.recipe import Recipe
from plmlab.training.run import Work
from plmlab_tools.commands.predict import command as predict_file

pytestmark = pytest.mark.filterwarnings("ignore:The temperature stopped")
TINY = Model(name="tiny-xlm-roberta")
SHORT = Recipe(steps=3, batch_size=8, learning_rate=1e-2, evaluate_every=1, precision="float32")
INTENTS = {code: Data(name="massive", subset=code, sample=True) for code in ("en", "es")}


def test_retrieval_goes_by_cosine_not_by_dot_product():
    assert retrieval_hits([[1, 0], [1, 1], [1, 0.1]], [[1, 0], [9, 9], [0, 1]]).tolist() == [
        True,
        True,
        False,
    ]
    with pytest.raises(InputError, match="two"):
        retrieval_hits(np.ones((2, 3)), np.ones((3, 3)))


def test_a_sentence_vector_is_its_own_mean_whatever_shares_its_batch():
    encoder, tokenizer, texts = TINY.load(), TINY.tokenizer(), ["Hi.", "A far longer sentence than that."]
    states = encoder(**tokenizer(texts[0], return_tensors="pt"), output_hidden_states=True).hidden_states
    expected = torch.nn.functional.normalize(torch.cat(states).mean(1)).detach().numpy()
    vectors = layer_vectors(SentenceEncoder(encoder, tokenizer), texts, "float32")
    np.testing.assert_allclose(vectors[:, 0], expected, atol=1e-5)


def test_retrieval_takes_the_prefix_first_token_and_dense_layer_that_a_model_declares(bitext, tmp_path):
    encoder, tokenizer = TINY.load(transformers.AutoModelForMaskedLM, initializer_range=0.5), TINY.tokenizer()
    encoder.save_pretrained(tmp_path)
    tokenizer.save_pretrained(tmp_path)
    torch.manual_seed(0)
    dense = torch.nn.Linear(encoder.config.hidden_size, 4).requires_grad_(False)
    modules = {"Transformer": "", "Pooling": "1_Pooling", "Dense": "2_Dense"}
    declared = {
        "modules.json": [
            {"name": kind, "type": f"sentence_transformers.models.{kind}", "path": path}
            for kind, path in modules.items()
        ],
        "config_sentence_transformers.json": {"prompts": {"any": "query: "}, "default_prompt_name": "any"},
        "1_Pooling/config.json": {"embedding_dimension": 32, "pooling_mode": "cls"},
        "2_Dense/config.json": {"in_features": dense.in_features, "out_features": 4},
    }
    for name, content in declared.items():
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text(json.dumps(content))
    save_file(dense.state_dict(prefix="linear."), tmp_path / "2_Dense" / "model.safetensors")

    @torch.no_grad()
    def by_hand(texts):
        inputs = tokenizer([f"query: {text}" for text in texts], padding=True, return_tensors="pt")
        return dense(encoder.base_model(**inputs).last_hidden_state[:, 0]).tanh()

    hits = RetrievalRun(model=Model(name=str(tmp_path)), bitext=bitext).execute(Work(0, tmp_path)).arrays
    for language, pairs in bitext.load().test.items():
        expected = retrieval_hits(
            by_hand(pair.target for pair in pairs), by_hand(pair.source for pair in pairs)
        )
        assert hits[f"hits_{language}"][-1, 0].tolist() == expected.tolist()
    start = ContinuationRun(model=Model(name=str(tmp_path)), bitext=bitext)
    with mock.patch("plmlab.training.devices.dtype_for", return_value=torch.float32):
        np.testing.assert_equal(start.execute(Work(0, tmp_path)).arrays, hits)
    for name in declared:
        (tmp_path / name).unlink()
    plain = RetrievalRun(model=Model(name=str(tmp_path)), bitext=bitext).execute(Work(0, tmp_path)).arrays
    assert any((plain[name][-1, 0] != hits[name][-1, 0]).any() for name in hits)


def test_retrieval_scores_are_the_means_of_the_stored_hits(bitext, tmp_path):
    result = RetrievalRun(model=TINY, bitext=bitext).execute(Work(0, tmp_path))
    scores = {score.variant: score.value for score in result.scores if score.subset == "es"}
    hits, layer = result.arrays["hits_es"], result.info["layer"]
    assert hits.shape == (3, 2, 8)
    assert (scores[""], scores["layer=chosen,from=en"]) == (hits[2, 0].mean(), hits[layer, 1].mean())
    assert result.info["dev_by_layer"][layer] == max(result.info["dev_by_layer"])


@pytest.mark.parametrize(("language", "published"), [("ar", 0.906), ("yue", 0.761)])
def test_minilm_retrieves_as_published(real_data, language, published):
    model = Model(name="sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2")
    try:
        encoder, pairs = SentenceEncoder.pretrained(model), Data(name="tatoeba", subset=language).load().test
    except InputError as error:
        pytest.skip(str(error))
    english, foreign = [pair.source for pair in pairs], [pair.target for pair in pairs]
    hits = hits_by_layer(*(layer_vectors(encoder, texts, "float32") for texts in (english, foreign)))
    assert hits[-1, 0].mean() == pytest.approx(published, abs=0.0005)


@pytest.mark.parametrize("frozen", [True, False])
def test_frozen_words_stay_as_they_are_and_out_of_checkpoints(tmp_path, frozen):
    run = TransferRun(
        model=TINY, train=[INTENTS["en"]], tests=INTENTS, recipe=SHORT, freeze_words=frozen, keep=True
    )
    run.execute(Work(0, tmp_path, keyed=True))
    with safe_open(tmp_path / "train.safetensors", "pt") as checkpoint:
        assert any("word_embeddings" in name for name in list(checkpoint.keys())) != frozen
    before, after = TINY.load(), Model(name=str(tmp_path / "finished" / "model")).load()
    assert torch.equal(before.get_input_embeddings().weight, after.get_input_embeddings().weight) == frozen
    assert not torch.equal(before.pooler.dense.weight, after.pooler.dense.weight)


def test_a_file_of_intents_is_learnt_kept_and_used_to_predict(tmp_path):
    file, answers = tmp_path / "intents.csv", tmp_path / "answers.csv"
    rows = [f"{text} {i},{label}" for i in range(20) for text, label in (("開燈", "on"), ("go dark", "off"))]
    file.write_text("\n".join(["text,label", *rows]), encoding="utf-8")
    data = resolve(str(file), profile="quick", task="label")
    recipe = SHORT.replace(steps=60, learning_rate=5e-3, evaluate_every=30)
    run = TransferRun(model=TINY, train=[data], tests={"": data}, recipe=recipe, keep=True)
    record = execute(run, Options(out=tmp_path))
    assert record.identity.trained_on == "intents.csv"
    assert [score[:5] for score in record.scores] == [
        ("intents.csv", "test", metric, 1, "") for metric in ("accuracy", "macro_f1")
    ]

    predict_file(record.id, file, out=tmp_path, output=answers)
    with answers.open(encoding="utf-8-sig") as lines:
        assert [row["prediction"] for row in csv.DictReader(lines)] == ["on", "off"] * 20


def test_pooled_languages_are_all_trained_on_and_named(tmp_path):
    run = TransferRun(model=TINY, train=tuple(INTENTS.values()), tests=INTENTS, recipe=SHORT)
    assert run.identity().trained_on == "massive/en+es"
    assert run.execute(Work(0, tmp_path)).info["rows"] == 2 * len(INTENTS["en"].load().train)


def test_continuation_changes_the_corpus_words_alone_and_exports_them(bitext, tmp_path):
    settings = {"layers": 1, "left_out": ["ar", "ja"], "intents": INTENTS, "export": True}
    run = ContinuationRun(
        model=TINY,
        bitext=bitext,
        objectives={"tlm": 0.5, "mlm": 1},
        recipe=SHORT.replace(batch_size=13),
        **settings,
    )
    record = execute(run, Options(out=tmp_path))
    assert record.identity[1:] == ("mlm+0.5*tlm", "tatoeba_train", "layers=1,without=ar+ja")
    assert record.info["drawn"] == {"es": 13, "yue": 13, "zh": 13}
    assert record.arrays["intents_es"].shape == (len(INTENTS["es"].load().test),)

    before = TINY.load(transformers.AutoModelForMaskedLM, num_hidden_layers=1)
    after = Model(name=str(record.kept)).load(transformers.AutoModelForMaskedLM, complete=True)
    moved = (before.get_input_embeddings().weight != after.get_input_embeddings().weight).any(1)
    corpus = [pair for code in record.info["drawn"] for pair in bitext.load().train[code]]
    assert moved.nonzero()[:, 0].tolist() == sorted(trim_vocabulary(TINY.tokenizer(), corpus)[2])
    assert after.config.num_hidden_layers == 1


def test_scoring_fewer_layers_changes_no_score_and_no_export(bitext, tmp_path):
    run = ContinuationRun(model=TINY, bitext=bitext, objectives={"mlm": 1}, recipe=SHORT, export=True)
    whole, cut = (execute(run.replace(scored_layers=n), Options(out=tmp_path)) for n in (None, 1))
    np.testing.assert_equal(cut.arrays, {name: hits[:2] for name, hits in whole.arrays.items()})
    Model(name=str(cut.kept)).load(transformers.AutoModelForMaskedLM, complete=True)


def test_step_0_is_the_released_encoder(bitext, tmp_path, monkeypatch):
    monkeypatch.setattr("plmlab.training.devices.dtype_for", lambda precision: torch.float32)
    folder = tmp_path / "model"
    TINY.load(transformers.AutoModelForMaskedLM).save_pretrained(folder)
    TINY.tokenizer().save_pretrained(folder)
    start, released = (
        kind(model=Model(name=str(folder)), bitext=bitext).execute(Work(0, tmp_path))
        for kind in (ContinuationRun, RetrievalRun)
    )
    np.testing.assert_equal(start.arrays, released.arrays)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"left_out": ["fr"]}, "Unknown language 'fr'.*Known: ar, es, ja, yue, zh"),
        ({"left_out": ["zh", "ja", "ar", "es", "yue"]}, "nothing to train on"),
        ({"recipe": SHORT.replace(batch_size=3)}, "too small"),
        ({"same_masks": True}, "takes one objective"),
        ({"intents": {"es": INTENTS["es"]}}, "needs the language en"),
        ({"intents": INTENTS | {"es": INTENTS["es"].replace(test=0)}}, r"massive/es \(test\) has no rows"),
        ({"model": Model(name="tiny-t5")}, "is a t5 model, but this needs an encoder"),
    ],
)
def test_a_continuation_that_cannot_work_is_refused_untrained(
    bitext, tmp_path, monkeypatch, changes, message
):
    monkeypatch.delattr("plmlab.crosslingual.continuation.train")
    run = ContinuationRun(model=TINY, bitext=bitext, objectives={"mlm": 1, "tlm": 1}).replace(**changes)
    with pytest.raises(InputError, match=message):
        run.execute(Work(0, tmp_path))


def test_two_processes_train_as_one_does(bitext, tiny, tmp_path, monkeypatch):
    """XLCO's loss from the second step on shows that each process has the other's keys in its queue."""
    monkeypatch.setenv("PLMLAB_DEVICE", "cpu")
    monkeypatch.setenv("OMP_NUM_THREADS", "1")
    tiny().model.save_pretrained(tmp_path / "model")  # without dropout, whose draws depend on the cut
    TINY.tokenizer().save_pretrained(tmp_path / "model")
    run = ContinuationRun(
        model=Model(name=str(tmp_path / "model")),
        bitext=bitext,
        objectives={"xlco": 1, "ranking": 0.1, "trtd": 0.1},
        contrast={"momentum": 0.5, "queue": 12},
        recipe=SHORT.replace(batch_size=12, steps=4, learning_rate=1e-3),
    )
    one, two = (complete([run], Options(out=tmp_path / str(n), devices=n), [])[run] for n in (1, 2))
    assert two.provenance["hardware"]["processes"] == 2
    assert [p["train_loss"] for p in two.curve] == pytest.approx(
        [p["train_loss"] for p in one.curve], rel=1e-3
    )


def test_languages_that_share_their_english_side_have_it_encoded_once(bitext, tmp_path):
    news = {code: Data(name="ntrex", subset=code, sample=True) for code in ("es", "zh", "ja")}
    with mock.patch("plmlab.crosslingual.retrieval.layer_vectors", wraps=layer_vectors) as encode:
        RetrievalRun(model=TINY, bitext=bitext.replace(news=news)).execute(Work(0, tmp_path))
    encoded = [call.args[1] for call in encode.call_args_list]
    english = tuple(pair.source for pair in news["es"].load().test)
    assert encoded[-4:] == [english, *(tuple(p.target for p in data.load().test) for data in news.values())]
