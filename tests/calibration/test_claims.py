"""Each claim of notebook 04 points the way that its words say."""

from unittest import mock

import numpy as np
import pytest

from planting import judged_claims
from plmlab.calibration.claims import BOTH, published_gap
from plmlab.cet import ChoiceRun
from plmlab.data import Data, resolve
from plmlab.models.source import Model
from plmlab.notebook import Lab
from plmlab.training.run import Score
from plmlab.training.store.record import Record

ROWS = 1500
# Each method's confidence in every row, then its accuracy on the dev, test and shifted rows.
# Scaling moves the confidence to the dev accuracy.
AS_CLAIMED = {
    "finetune": (0.95, 0.80, 0.80, 0.65),
    "smoothing": (0.50, 0.72, 0.72, 0.70),
    "mixup": (0.99, 0.70, 0.70, 0.55),
    "mixup_smoothing": (0.99, 0.78, 0.78, 0.62),
    "guided": (0.78, 0.78, 0.78, 0.62),
    "mixup:layer=words": (0.9, 0.60, 0.60, 0.60),
}
REVERSED = {
    "finetune": (0.90, 0.60, 0.80, 0.88),
    "smoothing": (0.91, 0.99, 0.91, 0.70),
    "mixup": (0.93, 0.60, 0.92, 0.95),
    "mixup_smoothing": (0.80, 0.60, 0.80, 0.80),
    "guided": (0.99, 0.80, 0.80, 0.80),
    "mixup:layer=words": (0.9, 0.98, 0.98, 0.98),
}
# It can't hold together with what is claimed of smoothing, so it is planted the other way round.
SMOOTHED_FIT = "A temperature fitted to smoothed labels raises smoothed models' ECE"


def record_of(run, confidence, *accuracies, train=100):
    rng, arrays = np.random.default_rng(run.seed), {}
    row = np.log([confidence, (1 - confidence) / 2, (1 - confidence) / 2])
    chosen = np.arange(ROWS) % 3
    for part, accuracy in zip(("dev", "test", "shifted"), accuracies, strict=False):
        wrong = np.arange(ROWS) / ROWS >= accuracy + rng.normal(0, 0.001)
        arrays[f"{part}_logits"] = row[(np.arange(3) - chosen[:, None]) % 3]
        arrays[f"{part}_labels"] = (chosen + wrong) % 3
    scores = [
        Score(name, "test", "accuracy", x) for name, x in zip(("snli", "mnli"), accuracies[1:], strict=False)
    ]
    about = run.name, run.study, type(run).__name__, run.identity(), run.model_dump(mode="json")
    record = Record(None, *about, scores, [], {"rows": {"train": train}}, {"commit": ""})
    vars(record)["arrays"] = arrays
    return record


def cet_records(better):
    """The main runs favour `better`. Those on fewer rows, or with one seed, favour its rival, and by more."""
    for name, rows, seeds in (("obqa", None, 3), ("obqa", 50, 3), ("csqa", None, 1)):
        is_main = (name, rows) == ("obqa", None)
        for method in ("finetune", "cet"):
            tested = 0.88 if (method == better) == is_main else 0.8 if is_main else 0.3
            for seed in range(seeds):
                run = ChoiceRun(
                    data=Data(name=name, train=rows), model=Model(name="m"), method=method, seed=seed
                )
                yield record_of(run, 0.9, 0.9, tested, train=rows or 100)


def claims_of(world, out, better=None, **parameters):
    def plant(run, committed):
        if not hasattr(run, "method"):  # one of the fully trained models
            return record_of(run, *world["finetune"][:3])
        if run.model.name == "larger":
            return record_of(run, *REVERSED[run.method.name])
        words = run.method.settings.get("layer") == "words"
        return record_of(run, *world["mixup:layer=words" if words else run.method.name])

    settings = {"dataset": ["snli"], "model": ["m"], "larger": {}, "seed_limits": {}}
    settings |= {"seeds": [0, 1, 2], "methods": list(world)} | parameters
    with mock.patch.object(Lab, "records_of", return_value=list(cet_records(better)) if better else []):
        return judged_claims("04", plant, out, **settings)


def primaries(claims):
    return [text for text, claim in claims.items() if claim.role == "primary"]


def test_planted_effects_are_supported(tmp_path):
    claims = claims_of(AS_CLAIMED, tmp_path, "cet")
    assert claims.pop(SMOOTHED_FIT).verdict == "contradicted"
    assert {text: claim.verdict for text, claim in claims.items()} == dict.fromkeys(claims, "supported")
    assert (len(claims), len(primaries(claims))) == (24, 4)
    assert all(claim.seeds == (10 if "BERT" in text else 3) for text, claim in claims.items())


def test_reversed_effects_are_contradicted(tmp_path):
    claims = claims_of(REVERSED, tmp_path, "finetune")
    holding = {text for text, claim in claims.items() if claim.role == "control"} | {SMOOTHED_FIT}
    expected = {text: "supported" if text in holding else "contradicted" for text in claims}
    assert {text: claim.verdict for text, claim in claims.items()} == expected


def test_the_larger_models_have_no_say_in_a_verdict(tmp_path):
    world = {method: AS_CLAIMED[method] for method in ("finetune", "smoothing", "mixup")}
    claims = claims_of(world, tmp_path, bert_seeds=False, larger={"larger": {}}, larger_data=["snli"])
    assert [(claims[text].verdict, claims[text].seeds) for text in primaries(claims)] == [
        ("supported", 3)
    ] * 4


def test_a_modest_model_fails_its_control_and_leaves_the_claims_open(tmp_path):
    claims = claims_of({"finetune": (0.6, 0.8, 0.6, 0.4)}, tmp_path, bert_seeds=False)
    assert claims["The plain model is too sure: its loss is more than it expects"].verdict == "contradicted"
    higher = claims["Calibration error is higher in another domain"]
    assert (higher.low > 0, higher.verdict, higher.reading) == (True, "inconclusive", "control failed")
    assert primaries(claims)[0] == "Temperature scaling lowers calibration error"


def test_an_error_at_its_floor_fails_the_other_control(tmp_path):
    claims = claims_of({"finetune": (0.8, 0.8, 0.8, 0.4)}, tmp_path, bert_seeds=False)
    assert claims["The plain model has more calibration error than chance gives"].verdict != "supported"


def test_the_published_gap_is_of_the_tasks_that_were_run():
    scaling = ("finetune", "scaled", BOTH), "<", ("finetune", "raw", BOTH)
    by_hand = np.mean([1.02 - 2.47, 3.98 - 6.51, 0.78 - 1.95, 2.06 - 3.89])
    assert published_gap(scaling, {"snli", "mine.csv"}) == pytest.approx(by_hand)
    assert published_gap(scaling, {"mine.csv"}) is None


def test_on_a_users_file_nothing_is_published_and_no_other_model_is_judged(tmp_path):
    (tmp_path / "mine.csv").write_text("text,label\n" + "".join(f"row {i},{i % 3}\n" for i in range(30)))
    world = {"finetune": AS_CLAIMED["finetune"][:3]}
    claims = claims_of(world, tmp_path, "cet", dataset=[str(tmp_path / "mine.csv")])
    tested = [claim for claim in claims.values() if claim.table]
    assert [(claim.role, claim.verdict) for claim in tested][2:] == [("primary", "supported")]
    assert {claim.published for claim in claims.values()} == {None}


def test_training_rows_in_the_other_domains_file_are_counted(tmp_path):
    for name, rows in {"mine.csv": range(30), "other.csv": range(100, 130)}.items():
        (tmp_path / name).write_text("text,label\n" + "".join(f"row {i},{i % 3}\n" for i in rows))
    training = resolve(tmp_path / "mine.csv", profile="quick").load().train
    with (tmp_path / "other.csv").open("a") as other:
        other.writelines(f"{row.text.upper()}!,{row.label}\n" for row in training[:4])
    files = {"dataset": [str(tmp_path / "mine.csv")], "shifted_file": str(tmp_path / "other.csv")}
    with mock.patch.object(Lab, "note") as note:
        claims_of({"finetune": AS_CLAIMED["finetune"]}, tmp_path, **files)
    note.assert_any_call("other.csv: 4 rows are also in train. Scores on them will be too high.")
