"""Each claim of notebook 04 points the way that its words say, and its tables hold the right cells."""

import numpy as np
import pytest

from planting import judged_claims
from plmlab.calibration.analysis import DEV, IN, OUT, conditions_of
from plmlab.calibration.bert_seeds import saved_runs
from plmlab.calibration.claims import differences_table, smoothing_verdicts, verdicts
from plmlab.calibration.experiment import CalibrationRun
from plmlab.calibration.tables import changes_table, report_table
from plmlab.data import Data, resolve
from plmlab.models.source import Model
from plmlab.training.recipe import Recipe
from plmlab.training.run import Score
from plmlab.training.store.record import Record

ROWS = 1500
DEFAULTS = {"alpha": 0.1, "a": 0.4, "layer": "sentence"}
OF_BERT = " (published: the report's BERT)"
# Each method's confidence in every row, then its accuracy on the dev, test and shifted rows.
# Scaling moves the confidence to the dev accuracy.
AS_CLAIMED = {
    "finetune": (0.95, 0.80, 0.80, 0.65),
    "smoothing": (0.50, 0.99, 0.72, 0.70),
    "mixup": (0.99, 0.70, 0.70, 0.55),
    "mixup_smoothing": (0.99, 0.78, 0.78, 0.62),
}
REVERSED = {
    "finetune": (0.90, 0.60, 0.80, 0.88),
    "smoothing": (0.96, 0.90, 0.91, 0.70),
    "mixup": (0.935, 0.60, 0.92, 0.93),
    "mixup_smoothing": (0.80, 0.60, 0.80, 0.80),
}


def record_of(run, confidence, *accuracies, tested_on=("snli", "mnli")):
    rng, arrays = np.random.default_rng(run.seed), {}
    row = np.log([confidence, (1 - confidence) / 2, (1 - confidence) / 2])
    chosen = np.arange(ROWS) % 3
    for part, accuracy in zip((DEV, IN, OUT), accuracies, strict=False):
        wrong = np.arange(ROWS) / ROWS >= accuracy + rng.normal(0, 0.001)
        arrays[f"{part}_logits"] = row[(np.arange(3) - chosen[:, None]) % 3]
        arrays[f"{part}_labels"] = (chosen + wrong) % 3
    scores = [Score(name, "test", "accuracy", x) for name, x in zip(tested_on, accuracies[1:], strict=False)]
    about = run.name, run.study, type(run).__name__, run.identity(), run.model_dump(mode="json")
    record = Record(None, *about, scores, [], {"rows": {"train": 100}}, {"commit": ""})
    vars(record)["arrays"] = arrays
    return record


def planted(world, model="m", tested_on=("snli", "mnli"), seeds=3):
    records = {}
    for method, values in world.items():
        for seed in range(seeds):
            run = CalibrationRun(
                data=Data(name=tested_on[0]), model=Model(name=model), method=method, seed=seed
            )
            records[run] = record_of(run, *values, tested_on=tested_on)
    return conditions_of(records, DEFAULTS)


def saved(*values):
    runs = saved_runs(reuse=True)
    return conditions_of({run: record_of(run, *values, tested_on=[run.logits.dataset]) for run in runs})


def by_text(claims):
    return {claim.claim: claim for claim in claims}


def test_planted_effects_are_supported():
    claims = verdicts(planted(AS_CLAIMED), saved(*AS_CLAIMED["finetune"][:3]))
    assert [claim.claim for claim in claims if claim.verdict != "supported"] == []
    assert (len(claims), sum(claim.role == "primary" for claim in claims)) == (23, 8)
    assert [claim.seeds for claim in claims] == [10] * 3 + [3] * 20


def test_reversed_effects_are_contradicted():
    claims = verdicts(planted(REVERSED), saved(*REVERSED["finetune"][:3]))
    expected = {c.claim: "supported" if c.role == "control" else "contradicted" for c in claims}
    assert {claim.claim: claim.verdict for claim in claims} == expected


@pytest.mark.parametrize("plain", [(0.6, 0.8, 0.6, 0.4), (0.8, 0.8, 0.8, 0.4)], ids=["under", "calibrated"])
def test_a_model_that_is_not_overconfident_tests_no_published_claim(plain):
    claims = by_text(verdicts(planted({"finetune": plain})))
    higher = claims[f"ECE is higher out of domain{OF_BERT}"]
    assert (higher.low > 0, higher.verdict) == (True, "not tested here")
    assert claims[f"Temperature scaling lowers ECE in domain{OF_BERT}"].role == "primary"


def test_one_seed_is_too_few_and_a_model_that_guesses_is_not_judged():
    one = verdicts(planted({"finetune": AS_CLAIMED["finetune"]}, seeds=1))
    assert {claim.reading for claim in one if claim.ours is not None} == {"too few seeds"}
    guessing = by_text(verdicts(planted({"finetune": (0.9, 0.34, 0.34, 0.34)})))
    assert guessing["ECE is higher out of domain"].reading == "the models did not learn the task"


def test_a_published_value_is_one_named_models_and_never_a_mean():
    world = {"finetune": AS_CLAIMED["finetune"]}
    small, roberta = planted(world), planted(world, "FacebookAI/roberta-base")
    claim = "ECE is higher out of domain"
    assert by_text(verdicts(small))[claim + OF_BERT].published == pytest.approx(6.51 - 2.47)
    of_roberta = by_text(verdicts(roberta))[f"{claim} (published: the report's RoBERTa)"]
    assert of_roberta.published == pytest.approx(3.89 - 1.95)
    assert {each.published for each in verdicts(small + roberta)} == {None}
    assert by_text(verdicts(planted(world, tested_on=("qqp", "mrpc"))))[claim].published is None
    row = differences_table(small).set_index("claim").loc[claim]
    assert [row["report's BERT"], row["report's RoBERTa"]] == pytest.approx([4.04, 1.94])


def test_the_plain_model_at_the_smoothed_ones_confidence_by_hand():
    plain, smoothed = conditions = planted(
        {"finetune": (0.95, 0.8, 0.8, 0.7), "smoothing": (0.7, 0.8, 0.8, 0.6)}
    )
    # The gold logit's lead is ln(2c / (1 − c)) at the confidence c.
    assert plain.at_confidence_of(smoothed).temperature == pytest.approx(np.log(38) / np.log(14 / 3))
    fit, matched = smoothing_verdicts(conditions, alpha=0.1)
    assert (matched.ours, matched.role, matched.verdict) == (
        pytest.approx(-10, abs=0.3),
        "primary",
        "supported",
    )
    # Smoothed labels ask for 0.8 · 0.9 + 0.2 · 0.05 = 73%, so the gap of 10 points shrinks to 7.
    assert (fit.ours, fit.verdict) == (pytest.approx(-3, abs=0.3), "contradicted")


def test_a_methods_change_is_from_plain_fine_tuning_in_the_same_domain():
    changes = changes_table(planted(AS_CLAIMED)).set_index(["method", "measure", "domain"])["gain"]
    assert changes["Mixup", "Accuracy", "in domain"] == pytest.approx(70 - 80, abs=0.3)
    assert changes["Mixup", "ECE", "out of domain"] == pytest.approx((99 - 55) - (95 - 65), abs=0.3)
    assert changes_table(planted({"mixup": AS_CLAIMED["mixup"]})).empty


def test_the_reports_tables_put_our_rows_under_the_published_ones():
    world = {"finetune": (0.95, 0.8, 0.8, 0.65)}
    ours = [
        one
        for pair, seeds in {("snli", "mnli"): 3, ("qqp", "mrpc"): 1}.items()
        for one in planted(world, "bert-base-uncased", pair, seeds)
    ]
    first, second, third = (report_table(n, saved(0.95, 0.9, 0.9), ours) for n in (1, 2, 3))
    assert second["source"][:4].tolist() == [
        "Desai and Durrett",
        "report",
        "Zhou et al.'s saved logits",
        "ours",
    ]
    assert second["SNLI"][:4].tolist() == pytest.approx([2.54, 2.47, 5, 15], abs=0.3)
    assert second.iloc[1, 2:8].tolist() == [2.47, 1.02, 2.78, 0.89, 3.12, 0.72]
    assert first.iloc[3, 2:9].tolist() == pytest.approx(
        [80, 80, np.nan, 65, np.nan, np.nan, 65], abs=0.3, nan_ok=True
    )
    assert first["note"][3] == "seeds: SNLI 3, QQP 1; training rows: SNLI 100, QQP 100"
    assert third["MNLI"][:4].tolist() == pytest.approx([7.03, 6.51, np.nan, 30], abs=0.3, nan_ok=True)
    assert [len(report_table(number)) for number in (1, 2, 3)] == [10, 12, 12]


def test_a_row_of_the_reports_tables_names_its_frozen_layers_and_what_mixup_blends():
    settings = {"method": "mixup:layer=3", "recipe": Recipe(frozen_layers=2)}
    run = CalibrationRun(data=Data(name="snli"), model=Model(name="m"), **settings)
    conditions = conditions_of({run: record_of(run, *AS_CLAIMED["mixup"])}, DEFAULTS | {"layer": 3})
    row = report_table(1, conditions).iloc[-1]
    assert (row["model"], row["source"]) == ("m + Mixup", "ours, 2 frozen layers")
    assert row["note"] == "seeds: SNLI 1; training rows: SNLI 100; Mixup layer: 3"


def test_in_the_notebook_the_larger_models_have_no_say_in_a_verdict(tmp_path):
    def plant(run, committed):
        world = REVERSED if run.model.name == "larger" else AS_CLAIMED
        return record_of(run, *world.get(run.method.name, world["mixup"]))

    settings = {"model": ["m"], "seeds": [0, 1, 2], "methods": ["finetune", "smoothing", "mixup"]}
    settings |= {"bert_seeds": False, "larger": {"larger": {}}, "larger_data": ["snli"]}
    claims = judged_claims("04_calibration", plant, tmp_path, **settings).values()
    of_the_report = [claim for claim in claims if claim.role == "primary" and claim.published is not None]
    assert [(claim.verdict, claim.seeds) for claim in of_the_report] == [("supported", 3)] * 7


def test_a_shifted_file_is_not_scored_on_training_rows_and_nothing_is_published_for_it(tmp_path):
    for name, rows in {"mine.csv": range(30), "other.csv": range(100, 130)}.items():
        (tmp_path / name).write_text("text,label\n" + "".join(f"row {i},{i % 3}\n" for i in rows))
    training = resolve(tmp_path / "mine.csv", profile="quick").load().train
    with (tmp_path / "other.csv").open("a") as other:
        other.writelines(f"{row.text.upper()}!,{row.label}\n" for row in training[:4])
    scored = []

    def plant(run, committed):
        scored.append(sorted(row.text for row in run.shifted.load().test))
        return record_of(run, *AS_CLAIMED["finetune"], tested_on=("mine.csv", "other.csv"))

    files = {"dataset": [str(tmp_path / "mine.csv")], "shifted_file": str(tmp_path / "other.csv")}
    grid = {"model": ["FacebookAI/roberta-base"], "methods": ["finetune"], "seeds": [0, 1, 2]}
    claims = judged_claims("04_calibration", plant, tmp_path, **grid, **files)
    assert scored == [[f"row {i}" for i in range(100, 130)]] * 3  # and no larger model or saved logits
    assert claims["ECE is higher out of domain"].verdict == "supported"
    assert {claim.published for claim in claims.values()} == {None}


def test_a_task_with_fewer_seeds_carries_no_verdict():
    alone = planted(AS_CLAIMED)
    assert verdicts(alone + planted(REVERSED, model="other", seeds=1)) == verdicts(alone)
