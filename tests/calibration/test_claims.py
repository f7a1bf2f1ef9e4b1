"""Each claim of notebook 04 points the way that its words say."""

from dataclasses import replace
from unittest import mock

import numpy as np

from planting import ROOT, judged_claims, with_arrays
from plmlab.notebook import Lab
from plmlab.training.store.record import read_record

ROWS = 1500
# Each method's confidence in every row, then its accuracy on the dev, test and shifted rows.
# Scaling moves the confidence to the dev accuracy.
AS_CLAIMED = {
    "finetune": (0.95, 0.80, 0.80, 0.65),
    "smoothing": (0.50, 0.72, 0.72, 0.70),
    "mixup": (0.99, 0.70, 0.70, 0.55),
    "mixup_smoothing": (0.99, 0.78, 0.78, 0.62),
    "guided": (0.78, 0.78, 0.78, 0.62),
}
REVERSED = {
    "finetune": (0.90, 0.60, 0.80, 0.88),
    "smoothing": (0.91, 0.99, 0.91, 0.70),
    "mixup": (0.93, 0.60, 0.92, 0.95),
    "mixup_smoothing": (0.80, 0.60, 0.80, 0.80),
    "guided": (0.99, 0.80, 0.80, 0.80),
}
# It can't hold together with claims 3 and 7, so it is planted the other way round.
SMOOTHED_FIT = "New: a smoothed fit of T raises smoothed models' ECE in domain"


def arrays(seed, confidence, *accuracies):
    rng, found = np.random.default_rng(seed), {}
    row = np.log([confidence, (1 - confidence) / 2, (1 - confidence) / 2])
    chosen = np.arange(ROWS) % 3
    for part, accuracy in zip(("dev", "test", "shifted"), accuracies, strict=False):
        wrong = np.arange(ROWS) / ROWS >= accuracy + rng.normal(0, 0.001)
        found[f"{part}_logits"] = row[(np.arange(3) - chosen[:, None]) % 3]
        found[f"{part}_labels"] = (chosen + wrong) % 3
    return found


def cet_records(better):
    """The main runs with three seeds favour `better`. Every other run favours its rival, and by more."""
    for folder in sorted((ROOT / "results" / "cpu" / "records" / "cet").iterdir()):
        record = replace(read_record(folder))
        is_main = record.identity.variant == "" and "MiniLM" in record.identity.model
        wins = (record.identity.method == better) == is_main
        vars(record)["arrays"] = arrays(record.seed, 0.9, 0.9, 0.88 if wins else 0.8 if is_main else 0.3)
        yield record


def claims_of(world, out, better=None, **parameters):
    def plant(run, committed):
        return with_arrays(committed, run, **arrays(run.seed, *world[run.identity().method]))

    settings = {"dataset": ["snli"], "model": ["google-bert/bert-base-uncased"], "more_seeds": []}
    settings |= {"seeds": [0, 1, 2], "methods": list(world)} | parameters
    with mock.patch.object(Lab, "records_of", return_value=list(cet_records(better)) if better else []):
        return judged_claims("04", plant, out, **settings)


def test_planted_effects_are_supported(tmp_path):
    claims = claims_of(AS_CLAIMED, tmp_path, "cet")
    assert claims.pop(SMOOTHED_FIT).verdict == "contradicted"
    assert {text: claim.verdict for text, claim in claims.items()} == dict.fromkeys(claims, "supported")
    assert (len(claims), {claim.seeds for claim in claims.values()}) == (22, {3})


def test_reversed_effects_are_contradicted(tmp_path):
    claims = claims_of(REVERSED, tmp_path, "finetune")
    holding = {text for text, claim in claims.items() if claim.role == "control"} | {SMOOTHED_FIT}
    expected = {text: "supported" if text in holding else "contradicted" for text in claims}
    assert {text: claim.verdict for text, claim in claims.items()} == expected


def test_a_modest_model_fails_the_controls_and_leaves_the_claims_open(tmp_path):
    claims = claims_of({"finetune": (0.6, 0.8, 0.6, 0.4)}, tmp_path)
    assert [claim.verdict for claim in claims.values() if claim.role == "control"] == [
        "contradicted",
        "inconclusive",  # an ECE at its floor
    ]
    higher = claims["2. ECE is higher out of domain"]
    assert (higher.low > 0, higher.verdict, higher.reading) == (True, "inconclusive", "control failed")
