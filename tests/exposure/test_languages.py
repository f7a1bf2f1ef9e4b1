"""Models that must be told their languages, against what transformers does with them."""

import io
import json
import shlex
import shutil
import string

import numpy as np
import pandas as pd
import pytest
import sentencepiece
import torch
import transformers
from transformers.models.nllb.tokenization_nllb import FAIRSEQ_LANGUAGE_CODES as NLLB_CODES

from planting import ROOT
from plmlab.data import Data, Parallel, resolve
from plmlab.errors import InputError
from plmlab.exposure import DomainRun, Sampling, Schedule, ScheduledSampling
from plmlab.exposure.decoding import Encoded
from plmlab.exposure.languages import code_for, set_languages, usual_prefix
from plmlab.exposure.scores import LOSS, TOKENS
from plmlab.exposure.translator import Translator
from plmlab.models.seq2seq import make_batch
from plmlab.models.source import Model
from plmlab.notebook import Lab
from plmlab.notebook.configs.exposure import ExposureConfig
from plmlab.notebook.plans.exposure import fine_tuning_runs
from plmlab.options import Options
from plmlab.training.execute import execute
from plmlab.training.method import Step
from plmlab.training.recipe import Recipe
from plmlab.training.run import Work
from plmlab_tools.commands.predict import command as predict_file

CODES = {
    "m2m100": ("fr", "de"),
    "nllb": ("fra_Latn", "deu_Latn"),
    "mbart50": ("fr_XX", "de_DE"),
    "mbart": ("fr_XX", "de_DE"),
}
SPECIAL = ["<s>", "<pad>", "</s>", "<unk>"]
PIECES = ["▁", *string.ascii_letters, *string.digits, *".,"]
ROWS = [Parallel("Le train part.", "Der Zug geht."), Parallel("Oui", "Ja, sehr gerne doch.")]
TWO_STEPS = Recipe(batch_size=2, steps=2, precision="float32")
STEP = Step(0, 1, 0, np.random.default_rng(0), 2048)


def new_tokenizer(family, folder):
    ids = {piece: index for index, piece in enumerate(SPECIAL + PIECES)}
    if family == "nllb":
        return transformers.NllbTokenizer(vocab=ids, merges=[])
    if family != "m2m100":
        kind = transformers.MBart50Tokenizer if family == "mbart50" else transformers.MBartTokenizer
        return kind(vocab=[(piece, -1.0) for piece in [*ids, *kind().lang_code_to_id, "<mask>"]])
    with (folder / "letters.model").open("wb") as file:
        sentencepiece.SentencePieceTrainer.train(
            sentence_iterator=iter([" ".join(PIECES[1:])]),
            model_writer=file,
            model_type="char",
            minloglevel=2,
        )
    (folder / "vocab.json").write_text(json.dumps(ids))
    return transformers.M2M100Tokenizer(str(folder / "vocab.json"), str(folder / "letters.model"))


@pytest.fixture(scope="module")
def folders(tmp_path_factory):
    side = {"layers": 1, "attention_heads": 2, "ffn_dim": 32}
    shape = {f"{part}_{name}": size for part in ("encoder", "decoder") for name, size in side.items()}
    made = {family: tmp_path_factory.mktemp(family) for family in CODES}
    for family, folder in made.items():
        tokenizer = new_tokenizer(family, folder)
        kind = "mbart" if "mbart" in family else "m2m_100"
        config = transformers.AutoConfig.for_model(
            kind, vocab_size=len(tokenizer) + 100 * (family == "m2m100"), d_model=16, init_std=0.5, **shape
        )
        config.update({"scale_embedding": True, "max_position_embeddings": 64})
        torch.manual_seed(0)
        model = transformers.AutoModelForSeq2SeqLM.from_config(config)
        if kind == "mbart":  # or it would write language tokens alone, which leave no text to compare
            model.final_logits_bias[:, len(SPECIAL + PIECES) :] = -20
        model.save_pretrained(folder)
        tokenizer.save_pretrained(folder)
    return made


def source_of(folder):
    return Model(name=str(folder), kind="seq2seq")


@pytest.fixture(params=CODES)
def family(request):
    return request.param


@pytest.fixture
def ours(folders, family):
    model, tokenizer = source_of(folders[family]).load(), source_of(folders[family]).tokenizer()
    return Translator(
        model, tokenizer, 64, "float32", languages=set_languages(model, tokenizer, "fr", "German")
    )


@pytest.fixture
def stock(folders, family):
    """The model, the tokenizer and the options of `generate`, as transformers' manual has them."""
    source, target = CODES[family]
    tokenizer = transformers.AutoTokenizer.from_pretrained(folders[family], src_lang=source, tgt_lang=target)
    token = tokenizer.get_lang_id(target) if family == "m2m100" else tokenizer.convert_tokens_to_ids(target)
    options = {"decoder_start_token_id": 2, "forced_bos_token_id": token}
    options = {"decoder_start_token_id": token} if family == "mbart" else options
    model = transformers.AutoModelForSeq2SeqLM.from_pretrained(folders[family])
    return model, tokenizer, options | {"forced_eos_token_id": None, "suppress_tokens": [1]}


def test_training_and_scoring_are_on_transformers_own_inputs(ours, stock, family):
    model, tokenizer, _ = stock
    assert ours.languages == CODES[family]
    corpus = ours.encode(ROWS)
    scored, _ = ours.score(corpus)
    for row, pair, counts in zip(ROWS, corpus.pairs, scored, strict=True):
        batch = tokenizer(row.source, text_target=row.target, return_tensors="pt")
        losses = torch.nn.functional.cross_entropy(
            model(**batch).logits[0], batch.labels[0], reduction="none"
        )
        text = losses[:-1] if family == "mbart" else losses[1:]  # all but the language token
        method = ScheduledSampling(ours.model, [pair])
        trained, _ = method.loss(method.groups([0], STEP), STEP)
        assert trained.item() == pytest.approx((text if family == "mbart" else losses).sum().item(), rel=1e-4)
        assert counts[[LOSS, TOKENS]] == pytest.approx([text.sum().item(), len(text)], rel=1e-4)


def test_translations_are_those_of_generate(ours, stock, family):
    model, tokenizer, options = stock
    sources = [row.source for row in ROWS]
    batch = tokenizer(sources, padding=True, return_tensors="pt")
    written = model.generate(**batch, max_new_tokens=64 - 1, **options)[:, 1 if family == "mbart" else 2 :]
    expected = [text.strip() for text in tokenizer.batch_decode(written, skip_special_tokens=True)]
    translations, _ = ours.translate(sources)
    assert any(expected)
    assert [text[: len(start)] for text, start in zip(translations, expected, strict=True)] == expected


@pytest.mark.parametrize("kind", ["two_pass", "sequential", "sentence_oracle", "uniform"])
def test_no_method_replaces_the_language_token(ours, stock, family, kind):
    start = [
        token for name, token in stock[2].items() if name in ("decoder_start_token_id", "forced_bos_token_id")
    ]
    pairs = ours.encode(ROWS).pairs
    method = ScheduledSampling(
        ours.model, pairs, Sampling(schedule=Schedule(kind="constant", end=0), kind=kind)
    )
    groups, batch = method.groups([0, 1], STEP), make_batch(ours.model, pairs)
    encoded = Encoded.of(ours.model, batch)
    fed, gold = method.decoder_inputs(encoded, batch, groups), encoded.embedding(batch.decoder_input_ids)
    assert batch.decoder_input_ids[:, : len(start)].tolist() == [start, start]
    assert fed[:, : len(start)].equal(gold[:, : len(start)])
    assert all(group.replaced[len(start) :].all() for group in groups)
    assert not fed.equal(gold)


@pytest.mark.parametrize(
    ("language", "code"),
    [("sw", "swh_Latn"), ("ar", "arb_Arab"), ("Czech", "ces_Latn"), ("zho_Hant", "zho_Hant")],
)
def test_a_language_has_many_names(language, code):
    assert code_for(language, NLLB_CODES, "language") == code


def test_a_marian_model_with_several_targets_gets_its_mark():
    source = Model(name="tiny-marian", kind="seq2seq")
    model, tokenizer = source.load(), source.tokenizer()
    assert usual_prefix(model, tokenizer, "en", "fr") == ""
    tokenizer.supported_language_codes = [">>fra<<", ">>spa<<"]
    assert usual_prefix(model, tokenizer, "en", "fr") == ">>fra<< "


def pairs_file(folder, header):
    path = folder / "pairs.csv"
    path.write_text("\n".join([header, *(f"Train {i},Zug {i}" for i in range(10))]))
    return resolve(str(path), profile="smoke", task="parallel")


@pytest.mark.parametrize(
    ("header", "settings", "message"),
    [
        ("source,target", {}, "gives `language`"),
        ("source,target", {"language": "de"}, "gives `source_language`"),
        ("en,de", {"language": "klingon"}, "no token for the language 'klingon'"),
        ("en,zh", {}, "several tokens .* zho_Hans, zho_Hant"),
        (
            "fr,de",
            {"general": (Data(name="wmt_news", sample=True),)},
            "must translate fra_Latn into deu_Latn",
        ),
    ],
)
def test_an_unknown_language_is_refused_before_training(folders, tmp_path, header, settings, message):
    run = DomainRun(domain=pairs_file(tmp_path, header), model=source_of(folders["nllb"]), **settings)
    with pytest.raises(InputError, match=message):
        run.execute(Work(0, tmp_path / "work"))
    assert not (tmp_path / "work").exists()


def test_a_kept_model_keeps_its_languages_for_predict_and_for_generate(
    folders, stock, family, tmp_path, capsys
):
    run = DomainRun(
        domain=pairs_file(tmp_path, "fr,de"),
        model=source_of(folders[family]),
        sampling=Sampling(),
        recipe=TWO_STEPS,
        checkpoints=1,
        max_length=12,
        keep=True,
    )
    kept = execute(run, Options(out=tmp_path)).kept
    (tmp_path / "new.txt").write_text("Oui\n")
    predict_file(str(kept), tmp_path / "new.txt")
    (ours,) = pd.read_csv(io.StringIO(capsys.readouterr().out), dtype=str, keep_default_na=False)[
        "translation"
    ]

    tokenizer, options = transformers.AutoTokenizer.from_pretrained(kept), stock[2]
    batch = tokenizer("Oui", return_tensors="pt")
    assert batch.input_ids.tolist() == [stock[1]("Oui").input_ids]
    model = transformers.AutoModelForSeq2SeqLM.from_pretrained(kept)
    written = model.generate(**batch, max_new_tokens=12, forced_eos_token_id=None, suppress_tokens=[1])
    assert written.equal(model.generate(**batch, max_new_tokens=12, **options))
    assert ours.startswith(
        tokenizer.decode(written[0, 1 if family == "mbart" else 2 :], skip_special_tokens=True).strip()
    )


def test_the_manuals_recipe(folders, tmp_path, monkeypatch):
    page = (ROOT / "docs" / "studies" / "exposure.md").read_text("utf-8").replace("\\\n", "")
    block = page.partition("## Translating a file")[2].split("```")[1]
    train, predict = (shlex.split(line) for line in block.splitlines()[1:])
    monkeypatch.chdir(tmp_path)
    shutil.copytree(folders["nllb"], "facebook/nllb-200-distilled-600M")
    for name, word in {"manuals.fr": "page", "manuals.de": "Seite", "new.fr": "Train"}.items():
        (tmp_path / name).write_text("".join(f"{word} {number}.\n" for number in range(10)))
    settings = dict(word.split("=", 1) for word in train[train.index("--set") + 1 :])
    config = ExposureConfig.load("quick", max_length=12, settings=settings)
    (run,) = fine_tuning_runs(config, Lab(config.notebook, "exposure", config))
    assert execute(run, Options(out=tmp_path)).info["languages"] == ["fra_Latn", "deu_Latn"]
    _, _, name, file, _, output = predict
    predict_file(name, tmp_path / file, out=tmp_path, output=tmp_path / output)
    assert list(pd.read_csv("new.csv")["source"]) == [f"Train {number}." for number in range(10)]
