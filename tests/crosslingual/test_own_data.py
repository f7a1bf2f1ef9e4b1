"""A user's pairs, intents and model."""

import re
import shlex
from typing import get_args

import pandas as pd
import pytest
import transformers

from planting import ROOT, code_cells, undrawn
from plmlab.crosslingual import Bitext, ContinuationRun, LayoutRun, LinearRun, RetrievalRun, TransferRun
from plmlab.crosslingual.metrics import macro_f1
from plmlab.crosslingual.mixture import Name
from plmlab.crosslingual.published import LANGUAGES
from plmlab.data import resolve
from plmlab.errors import InputError
from plmlab.models.source import Model
from plmlab.notebook.configs import crosslingual as configs
from plmlab.notebook.plans.crosslingual import log_lost_text
from plmlab.options import Options
from plmlab.training.recipe import Recipe
from plmlab.training.run import Work

SHORT = Recipe(steps=1, batch_size=24, precision="float32")


def write(path, header, rows):
    path.write_text("\n".join([header, *rows]), encoding="utf-8")
    return str(path)


def test_macro_f1_by_hand():
    assert macro_f1([0, 0, 0, 1], [0, 0, 1, 2]) == pytest.approx((4 / 5 + 0 + 0) / 3)


def test_a_users_pairs_lose_only_blanks_repeats_and_leaks_and_those_are_counted(tmp_path):
    lines = [(f"Line {n}.", f"Zeile {n}.") for n in range(20)]
    lines += [("", ""), ("Something.", "die PROBE"), ("Other.", "Dev eins.")]
    for side, name in enumerate(["a.en", "a.de"]):
        (tmp_path / name).write_text("\n".join(pair[side] for pair in lines))
    dev = write(tmp_path / "dev.csv", "en,de", ["Dev one.,Dev eins.", "Dev two.,Dev zwei."])
    test = write(tmp_path / "test.csv", "en,de", ["The test.,Der Test.", "the test,Die Probe.", "Yes.,Ja."])
    data = resolve(str(tmp_path / "a.en"), profile="quick", task="parallel", dev_file=dev, test_file=test)
    pairs = Bitext(corpus={"de": data}, tests={"de": data}).load()
    assert [(pair.source, pair.target) for pair in pairs.train["de"]] == lines[:20]
    assert [pair.source for pair in pairs.dev["de"]] == ["Dev one.", "Dev two."]
    assert [pair.source for pair in pairs.test["de"]] == ["the test", "Yes."]
    assert [note.split(" pairs")[0] for note in pairs.notes["de"][-2:]] == [
        "de: 1 of 3 test",
        "de: 3 of 23 training",
    ]


@pytest.mark.parametrize("name", ["tiny-xlm-roberta", "tiny-bert"])
def test_text_longer_than_the_models_positions_is_cut_and_counted(name, tmp_path, caplog):
    source, folder = Model(name=name), tmp_path / "model"
    source.load(transformers.AutoModelForMaskedLM, max_position_embeddings=24).save_pretrained(folder)
    source.tokenizer().save_pretrained(folder)  # which allows 510
    model, long = Model(name=str(folder)), "word " * 40
    pairs = write(tmp_path / "pairs.csv", "en,de", [f"{n} {long},{n}" for n in range(30)])
    intents = write(tmp_path / "intents.csv", "text,label", [f"{n} {long},{'ab'[n % 2]}" for n in range(30)])
    pairs, intents = resolve(pairs, profile="quick", task="parallel"), resolve(intents, profile="quick")
    bitext, objectives = Bitext(corpus={"de": pairs}, tests={"de": pairs}), ["tlm", "btmlm", "trtd", "mbart"]
    scored = {"dev pairs de": 3, "test pairs de": 3}
    continued = ContinuationRun(
        model=model,
        bitext=bitext,
        objectives=dict.fromkeys(objectives, 1),
        warm_up=0,
        recipe=SHORT,
        intents={"": intents},
    )
    expected = {
        RetrievalRun(model=model, bitext=bitext): scored,
        LayoutRun(model=model, corpus=bitext.corpus): {"train de": 24},
        TransferRun(model=model, train=[intents], tests={"": intents}, recipe=SHORT): {
            "train": 24,
            "dev": 3,
            "test": 3,
        },
        LinearRun(model=model, train=[intents], tests={"": intents}): {"train": 24, "dev": 3, "test": 3},
        continued: scored | {"training pairs": 24, "training intents": 24, "test intents": 3},
    }
    for run, cut in expected.items():
        result = run.execute(Work(0, tmp_path))
        assert result.info["cut"] == cut
    log_lost_text(configs.ObjectivesConfig(), [result])
    assert "24 (training pairs)" in caplog.text


def test_own_data_rules_out_the_parts_that_need_ours():
    parts = ["retrieval", "cantonese", "objectives"]
    assert configs.EncodersConfig(parts=parts).chosen == ["retrieval", "cantonese"]
    assert configs.EncodersConfig(parts=parts, dataset="a.csv").chosen == ["intents"]
    assert configs.EncodersConfig(parts=["linear"], dataset="a.csv").chosen == ["linear"]
    assert "`parallel`" in configs.ObjectivesConfig(parts=parts, dataset="a.csv").nothing_to_run()
    assert configs.ObjectivesConfig(parts=parts, parallel={"de": "b.csv"}).chosen == ["objectives"]


def test_the_configs_know_the_librarys_names():
    assert get_args(Name) == configs.OBJECTIVES
    assert tuple(LANGUAGES) == configs.LANGUAGES


@pytest.mark.parametrize(
    ("config", "settings", "message"),
    [
        (configs.EncodersConfig, {"test_files": {"es": "a.csv"}}, "goes with your own file"),
        (configs.EncodersConfig, {"parallel_tests": {"de": "a.csv"}}, "which `parallel` lacks"),
        (configs.EncodersConfig, {"skipped_parts": {"a": ["liner"]}}, "Did you mean 'linear'"),
        (configs.EncodersConfig, {"recipe.epochs": 2}, "not `epochs`"),
        (configs.ObjectivesConfig, {"objectives": ["mlm+0.5*rankng"]}, "Did you mean 'ranking'"),
        (configs.ObjectivesConfig, {"left_out": "fr"}, "`left_out`"),
    ],
)
def test_a_setting_that_cannot_apply_is_refused(config, settings, message):
    with pytest.raises(InputError, match=message):
        config.load("smoke", settings=settings)


def test_the_doc_pages_recipe_runs_the_notebooks_on_a_users_files(tmp_path, monkeypatch, caplog):
    monkeypatch.chdir(tmp_path)
    write(tmp_path / "pairs.csv", "en,de", [f"lamp {n},Lampe {n}" for n in range(40)])
    write(tmp_path / "intents.csv", "text,label", [f"lamp {n},{'ab'[n % 2]}" for n in range(40)])
    write(tmp_path / "test.de.csv", "text,label", [f"Lampe {n},{'ab'[n % 2]}" for n in range(6)])
    page = (ROOT / "docs" / "studies" / "crosslingual.md").read_text("utf-8")
    command = shlex.split(
        re.search(r"## Your own.*?```sh\n(.*?)\n\.venv", page, re.DOTALL)[1].replace("\\\n", "")
    )
    settings = dict(word.split("=", 1) for word in command[command.index("--set") + 1 :])
    settings |= {"model": "tiny-bert", "recipe.steps": 2, "pretraining.steps": 2, "shuffled": False}
    settings |= {"alphas": []}
    for name, value in Options(out=tmp_path, place="own").environment().items():
        monkeypatch.setenv(name, value)
    with undrawn():
        for config in (configs.EncodersConfig, configs.ObjectivesConfig):
            its_own = {
                key: value for key, value in settings.items() if key.split(".")[0] in config.model_fields
            }
            names = {"__name__": "notebook"}
            for source in code_cells(config.notebook, profile="smoke", **its_own):
                exec(source, names)

    results = tmp_path / "results" / "own"
    runs = pd.read_csv(results / "runs.csv").fillna("")
    assert set(runs.dataset) == {"pairs.csv", "intents.csv"}
    assert {"retrieval", "linear", "finetune", "layouts", "mlm+tlm", "ranking"} <= set(runs.method)
    assert set(runs[runs.metric == "macro_f1"].subset) == {"", "de"}
    assert (
        pd.read_csv(results / "crosslingual_intents.csv").language.tolist() == ["Training language", "de"] * 2
    )
    assert "other data than you gave: levelled, all_locales, cantonese" in caplog.text
