"""The 03 notebooks over planted records: each claim points the way that its words do."""

from dataclasses import replace

import numpy as np
import pytest

from planting import ROOT, judged_claims, with_arrays
from plmlab.cet import ChoiceRun
from plmlab.cet.analysis import overfitted, paper_table, whole_curve, with_shared_start
from plmlab.cet.published import published_gain
from plmlab.data import Data
from plmlab.models.source import Model
from plmlab.notebook import Lab
from plmlab.notebook.configs.cet import BaselinesConfig, FineTuningConfig
from plmlab.training.store.record import read_record

FIVE_SEEDS = {"seeds": [0, 1, 2, 3, 4], "further_seeds": None, "seed_limits": {}}
ALL_ARMS = FIVE_SEEDS | {
    "dataset": ["csqa", "obqa"],
    "methods": ["finetune", "cet", "blind", "half"],
    "controls": ["random", "augmentation"],
    "auto_rows": {},
    "shared_epochs": 0,
    "redraw": False,
}
LARGE = "CET beats fine-tuning on OpenBookQA with roberta-large"
RECORDS = ROOT / "results/cpu/records/cet"
ROWS = 400
FALLING, RISING = [1.3, 1.2, 1.1], [1.3, 1.0, 1.2]


def with_dev_losses(losses):
    point = {"dev_accuracy": 0.5, "train_loss": 1.0}
    curve = [point | {"epoch": epoch, "dev_loss": loss} for epoch, loss in enumerate(losses)]
    return replace(read_record(next(RECORDS.glob("cet-obqa-all-*"))), curve=curve)


def planted(favoured, handicap=0.15, dev_losses=RISING):
    """CET gets 70% right where `favoured(run)`, and else 50%. A rival gets 60%, less a control's handicap."""
    any_record = with_dev_losses(dev_losses)

    def plant(run, committed):
        is_cet = run.trains and run.method.name == "cet" and not run.references.random
        is_control = not run.trains or run.blind or run.data.train not in (None, 1700)
        share = (0.7 if favoured(run) else 0.5) if is_cet else 0.6 - handicap * is_control
        rng, labels = np.random.default_rng([run.seed, is_cet, is_control]), np.arange(ROWS) % 4
        arrays = {
            "cloze_before": labels < 3,
            "cloze_after": rng.random(ROWS) < share,
            "distance": np.array([0.01, 0.02]),
        }
        for part in ("dev", "test", "arc_easy", "arc_challenge"):
            answers = np.where(rng.random(ROWS) < share, labels, (labels + 1) % 4)
            arrays |= {f"{part}_logits": np.eye(4)[answers], f"{part}_labels": labels}
        return with_arrays(any_record, run, **arrays)

    return plant


@pytest.mark.parametrize(("favoured", "verdict"), [(True, "supported"), (False, "contradicted")])
def test_every_claim_follows_a_planted_effect(favoured, verdict, tmp_path):
    plant = planted(lambda run: favoured)
    claims = judged_claims("03_cet_training", plant, tmp_path, **ALL_ARMS)
    claims |= judged_claims("03_cet_training_analysis", plant, tmp_path, **FIVE_SEEDS)
    claims |= judged_claims("03_cet_baselines", plant, tmp_path, seeds=FIVE_SEEDS["seeds"])
    large = claims.pop(LARGE)  # it has one seed by design
    assert (large.reading, large.ours > 0) == ("too few seeds", favoured)
    verdicts = {}
    for claim in claims.values():
        verdicts.setdefault(claim.role, []).append(claim.verdict)
    assert verdicts == {
        "primary": [verdict] * 3,
        "control": ["supported"] * 6,
        "exploratory": [verdict] * 5,
    }
    assert claims["CET beats R3F on OpenBookQA"].published == pytest.approx(70.76 - 68.47)


def test_each_claim_reads_its_own_runs(tmp_path):
    claims = judged_claims(
        "03_cet_training", planted(lambda run: run.data.name == "obqa"), tmp_path, **ALL_ARMS
    )
    supported = [
        text for text, claim in claims.items() if (claim.role, claim.verdict) == ("primary", "supported")
    ]
    assert supported == ["CET beats fine-tuning on OpenBookQA"]


def test_each_weight_of_cet_meets_fine_tuning_and_the_augmentation_of_that_weight(tmp_path):
    claims = judged_claims("03_cet_training", planted(lambda run: run.method.settings["w0"] == 0.7), tmp_path)
    judged = {
        text: (claim.role, claim.verdict) for text, claim in claims.items() if claim.table == "cet_gain.csv"
    }
    assert judged == {
        "CET w0=0.7 beats fine-tuning on CommonsenseQA": ("primary", "supported"),
        "CET w0=0.7 beats augmentation w0=0.7 on CommonsenseQA": ("primary", "supported"),
        "CET beats fine-tuning on CommonsenseQA": ("exploratory", "contradicted"),
    }


def test_the_large_model_is_judged_on_each_set_that_has_both_methods(tmp_path):
    plant = planted(lambda run: run.data.name == "obqa")
    both = ["finetune", "cet"]
    large_methods = {"csqa": both, "obqa": both, "piqa": ["cet"]}
    claims = judged_claims("03_cet_training", plant, tmp_path, large_methods=large_methods)
    large = {text: (claim.ours > 0, claim.published) for text, claim in claims.items() if "large" in text}
    assert large == {LARGE: (True, 2.64), LARGE.replace("OpenBookQA", "CommonsenseQA"): (False, 1.08)}


def test_a_curve_goes_on_from_its_shared_start():
    run = with_shared_start(ChoiceRun(data=Data(name="obqa", sample=True), model=Model(name="tiny-bert")), 2)
    start, own = with_dev_losses([1.4, 1.3, 1.2]), with_dev_losses([1.2, 1.5])
    curve = whole_curve(run, {run.start: start, run: replace(own, curve=own.curve[1:])})
    assert [(point["epoch"], point["dev_loss"]) for point in curve] == [
        (0, 1.4),
        (1, 1.3),
        (2, 1.2),
        (3, 1.5),
    ]


def test_no_primary_claim_stands_on_a_failed_control(tmp_path):
    plant = planted(lambda run: True, handicap=-0.15)
    claims = judged_claims("03_cet_training", plant, tmp_path, **ALL_ARMS).values()
    assert {claim.verdict for claim in claims if claim.role == "control"} == {"contradicted"}
    assert {claim.reading for claim in claims if claim.role == "primary"} == {"control failed"}


def test_the_papers_claims_are_not_tested_by_models_that_did_not_overfit(tmp_path):
    plant = planted(lambda run: False, dev_losses=FALLING)
    claims = judged_claims("03_cet_training", plant, tmp_path, **ALL_ARMS).values()
    primary = [claim for claim in claims if claim.role == "primary"]
    assert [claim.verdict for claim in primary] == ["not tested here"] * 3
    assert all(claim.high < 0 for claim in primary)


def test_overfitting_is_a_clear_rise_of_the_dev_loss_in_most_seeds():
    falling, rising, flat = map(with_dev_losses, [FALLING, RISING, [1.3, 1.0, 1.01]])
    assert overfitted([rising, rising, falling])
    assert not overfitted([rising, falling])
    assert not overfitted([flat])
    assert not overfitted([])


def test_the_papers_table_has_our_test_accuracy_under_the_published_row():
    records = [read_record(folder) for folder in RECORDS.glob("cet-rows=1700-*")]
    on_test = [score.value for record in records for score in record.scores if score.split == "test"]
    table = paper_table(records).set_index(["method", "source"])
    assert len(table) == 20
    assert table.loc["CET", "paper"].tolist()[:2] == [76.82, 70.76]
    *accuracies, seeds = table.loc["CET", "ours: roberta-base, 1,700 rows, 8 frozen layers"]
    assert accuracies == pytest.approx([100 * np.mean(on_test), *[np.nan] * 6], nan_ok=True)
    assert seeds == "5"
    assert table.loc["BSS", "ours"].isna().sum() == 7
    assert (published_gain("CommonsenseQA", "Fine-tuning"), published_gain("own.csv", "BSS")) == (1.08, None)


def test_the_papers_table_takes_the_baselines_of_the_same_recipe_only(tmp_path, monkeypatch):
    bss, r3f = (read_record(next(RECORDS.glob(f"{name}-obqa-all-*"))) for name in ("bss", "r3f"))
    longer = replace(r3f, settings=r3f.settings | {"recipe": r3f.settings["recipe"] | {"epochs": 2}})
    monkeypatch.setattr(Lab, "records_of", lambda lab, notebook: [bss, longer])
    tables = {}
    monkeypatch.setattr(Lab, "show", lambda lab, frame: tables.setdefault(frame.columns[1], frame))
    same = {name: getattr(BaselinesConfig.load("cpu"), name) for name in FineTuningConfig.setting_names()}
    judged_claims(
        "03_cet_training", planted(lambda run: True), tmp_path, **same, shared_epochs=0, redraw=False
    )
    cells = tables["source"].set_index(["method", "source"])["OpenBookQA"]
    assert cells["BSS", "ours: all-MiniLM-L6-v2"] == pytest.approx(49.2)
    assert np.isnan(cells["R3F", "ours"])
