"""A user's pairs are taken whole, and in their own language."""

import string

import pytest
import transformers

from plmlab.data import Data, Parallel, resolve
from plmlab.errors import InputError
from plmlab.exposure import DomainRun, translator
from plmlab.exposure.rows import take, with_row_limits
from plmlab.models.source import Model
from plmlab.training.recipe import Recipe
from plmlab.training.run import Work

AUTO = dict.fromkeys(["train_rows", "watched_rows", "test_rows", "short_first"], "auto") | {"general": ()}
AUTO_ROWS = {"train": 6, "dev": 1, "test": 2}
ONE_STEP = {"recipe": Recipe(batch_size=2, steps=1, precision="float32"), "checkpoints": 1, "max_length": 8}
GERMAN = "translate English to German: "


def pairs_file(folder, header="en,de", target="Zug", rows=10):
    path = folder / "pairs.csv"
    path.write_text("\n".join([header, *(f"Train {i},{target} {i}" for i in range(rows))]), encoding="utf-8")
    return resolve(str(path), profile="smoke", task="parallel", columns={"source": header.split(",")[0]})


def small_t5(folder, tokenizer):
    tasks = {"translation_en_to_de": {"prefix": GERMAN}}
    shape = {"d_model": 8, "d_kv": 4, "d_ff": 8, "num_layers": 1, "num_heads": 1}
    config = transformers.T5Config(
        vocab_size=len(tokenizer), decoder_start_token_id=0, task_specific_params=tasks, **shape
    )
    transformers.T5ForConditionalGeneration(config).save_pretrained(folder)
    tokenizer.save_pretrained(folder)
    return Model(name=str(folder), kind="seq2seq")


@pytest.fixture(scope="module")
def byt5(tmp_path_factory):
    return small_t5(tmp_path_factory.mktemp("byt5"), transformers.ByT5Tokenizer())


def info_of(folder, **settings):
    return DomainRun(**ONE_STEP | settings).execute(Work(0, folder / "work")).info


def test_take_is_nested_and_prefers_short_pairs_without_running_out():
    rows = [Parallel("a " * words, "b") for words in range(1, 21)]
    assert take(rows, 9)[:4] == take(rows, 4) != rows[:4]
    assert set(take(rows, 3, longest=8)) <= set(rows[:8])
    assert set(take(rows, 3, longest=8)) != set(rows[:3])
    assert set(take(rows, 10, longest=8)) == set(rows[:10])
    chinese = [Parallel("a", "字" * characters) for characters in range(1, 21)]
    assert set(take(chinese, 10, longest=8)) == set(chinese[:10])


def test_auto_takes_all_of_a_file_and_a_number_cuts_it(tmp_path, byt5):
    settings = AUTO | {"domain": pairs_file(tmp_path, rows=50), "model": byt5}
    whole = with_row_limits(settings, AUTO_ROWS)
    assert whole["short_first"] is None
    assert info_of(tmp_path / "a", **whole)["pairs"] == {"train": 40, "dev": 5, "test": 5, "seen": 5}
    fewer = with_row_limits(settings | {"train_rows": 7, "test_rows": 3}, AUTO_ROWS)
    assert info_of(tmp_path / "b", **fewer)["pairs"] == {"train": 7, "dev": 5, "test": 3, "seen": 5}


def test_held_out_pairs_that_the_general_text_trains_on_are_not_scored(tmp_path, byt5, caplog):
    domain = pairs_file(tmp_path, rows=50)
    leaked = domain.load().test[:2]
    files = {
        "general": [f"{row.source.upper()}!,Zug" for row in leaked],
        "dev": ["Bus,Bus"],
        "test": ["Car,Auto"],
    }
    for name, rows in files.items():
        (tmp_path / f"{name}.csv").write_text("\n".join(["en,de", *rows]))
    path, dev, test = (str(tmp_path / f"{name}.csv") for name in files)
    general = resolve(path, profile="smoke", task="parallel", dev_file=dev, test_file=test)
    info = info_of(tmp_path, domain=domain, general=(general,), general_share=0.9, model=byt5)
    assert (info["pairs"]["dev"], info["pairs"]["test"]) == (5, 3)
    assert "pairs.csv (test): 2 of 5 pairs are trained on" in caplog.text


def test_another_language_than_a_named_sets_is_refused(byt5):
    with pytest.raises(ValueError, match="koran translates en into de"):
        DomainRun(domain=Data(name="koran", sample=True), model=byt5, language="fr")
    assert DomainRun(domain=Data(name="koran", sample=True), model=byt5, language="deu_Latn")


def test_a_run_made_in_python_trains_on_all_of_a_file(tmp_path, byt5):
    info = info_of(tmp_path, domain=pairs_file(tmp_path, rows=2600), model=byt5, watched_rows=2, test_rows=2)
    assert info["pairs"]["train"] == 2080


def test_auto_limits_named_sets_alone(tmp_path):
    named, file = Data(name="koran", sample=True), pairs_file(tmp_path)
    alone = with_row_limits(AUTO | {"domain": named}, AUTO_ROWS)
    assert [alone[name] for name in AUTO] == [6, 1, 2, 14, ()]
    mixed = with_row_limits(AUTO | {"domain": named, "general": (file,)}, AUTO_ROWS)
    assert (mixed["domain"].train, mixed["test_rows"], mixed["general"]) == (6, None, (file,))
    mixed = with_row_limits(AUTO | {"domain": file, "general": (named,)}, AUTO_ROWS)
    assert (mixed["domain"], mixed["general"][0].test) == (file, 2)


def test_the_general_text_can_be_scored_on_fewer_rows_than_the_domain():
    domain, general = (Data(name=name, sample=True) for name in ("koran", "wmt_news"))
    settings = AUTO | {"domain": domain, "general": (general,), "short_first": None}
    chosen = with_row_limits(settings, {"dev": 5, "test": 9, "general": 3})
    assert [(data.dev, data.test) for data in (chosen["domain"], *chosen["general"])] == [(5, 9), (3, 3)]


@pytest.mark.parametrize(
    ("header", "target", "language", "prefix", "tokenizer"),
    [
        ("en,de", "Zug", "", GERMAN, "13a"),
        ("en,zh", "火车", "", "", "zh"),
        ("de,en", "Train", "", "", "13a"),
        ("fr,de", "Zug", "", "", "13a"),
        ("source,target", "火车", "", "", "zh"),
        ("source,target", "Zug", "de", GERMAN, "13a"),
    ],
)
def test_prefix_and_bleu_follow_the_languages(tmp_path, byt5, header, target, language, prefix, tokenizer):
    info = info_of(tmp_path, domain=pairs_file(tmp_path, header, target), model=byt5, language=language)
    assert info["prefix"] == prefix
    assert f"|tok:{tokenizer}|" in info["signature"]


def test_a_model_without_the_letters_is_refused_before_it_trains(tmp_path):
    pieces = ["<pad>", "</s>", "<unk>", "▁", *string.ascii_letters, *string.digits]
    latin = small_t5(
        tmp_path / "t5", transformers.T5Tokenizer(vocab=[(p, -1.0) for p in pieces], extra_ids=0)
    )
    with pytest.raises(InputError, match=r"'火', '车'.* 10 of 10 targets"):
        info_of(tmp_path, domain=pairs_file(tmp_path, "en,zh", "火车"), model=latin)
    assert not (tmp_path / "work").exists()


def test_decoding_has_room_for_targets_far_longer_than_their_sources(byt5, monkeypatch):
    monkeypatch.setattr(translator, "generate", lambda encoded, limits: [(100,) * n for n in limits])
    bytewise = translator.Translator(byt5.load(), byt5.tokenizer(), 200, "float32")
    hindi = "ट्रेन सात बजे निकलती है"
    _, (longest,) = bytewise.score(bytewise.encode([Parallel("It leaves at 7", hindi)]))
    assert len(longest) > len(hindi.encode())
