"""Each claim of the notebooks on exposure bias points the right way, and waits for its controls."""

from collections import Counter
from pathlib import Path

import numpy as np
import pytest

from planting import judged_claims
from plmlab.exposure import SmallModel, scores
from plmlab.exposure.measures import overcorrection_rate, peak_bleu, score
from plmlab.exposure.students import OracleSamples
from plmlab.reporting import stats
from plmlab.training.store.record import Record

MITIGATIONS = "05_exposure_bias_mitigations"
ROWS = 30
THREE_SEEDS = {"seeds": [0, 1, 2], "checkpoints": 2, "dataset": ["koran", "law"], "small_model": None}
SMALL = {
    "small_model": {},
    "small_seeds": [0, 1, 2],
    "small_cures": [
        "gentle", "token_coin", "word_oracle", "always", "sentence_coin", "constant", "sequential",
        "sentence_oracle",
    ],
    "other_cures": ["argmax"],  # with one seed, which must not silence the means over the methods
}  # fmt: skip
GAINS = {"teacher_forcing": 0, "sentence_coin": 3, "token_coin": 6}
FALLS = "BLEU on the training pairs falls late in fine-tuning"
PEAK = "Sampling raises peak BLEU on the training pairs"
AT_MOST = "Approximate BLEU is no higher than BLEU, within a margin of 10"
ORACLE = "The word oracle beats teacher forcing"


@pytest.fixture(autouse=True)
def few_resamples(monkeypatch):
    """The planted rows are all alike, so more would only take time."""
    monkeypatch.setattr(stats, "RESAMPLES", 5)
    monkeypatch.setattr(stats, "times_drawn", stats.times_drawn.__wrapped__)


def counts(seed, bleu=30, approximate=40, loss=2, accuracy=50, distinct=50):
    """Rows with these scores, give or take 0.1% a seed. Where all four precisions agree, they are BLEU."""
    rows = np.full((ROWS, scores.COLUMNS), 10_000.0)
    planted = {scores.LOSS: 100 * loss, scores.CORRECT: accuracy, scores.NEW_BIGRAMS: distinct}
    for columns, value in ((scores.BLEU, bleu), (scores.APPROXIMATE_BLEU, approximate)):
        planted |= dict.fromkeys(range(columns.start + 2, columns.start + 6), value)
    for column, value in planted.items():
        rows[:, column] = round(100 * value * (1 + seed / 1000))
    return rows


def record_of(run, **arrays):
    curve = [
        {"step": at} | {f"{part}_{name}": 1 for part in ("seen", "dev") for name in scores.METRICS}
        for at in range(3)
    ]
    splits = dict.fromkeys(["train", "dev", "test"], 0)
    info = {"pairs": splits, "truncated": splits, "in_training": {}, "prefix": "", "parameters": 1}
    settings = run.model_dump(mode="json")
    record = Record(
        Path(), run.name, run.study, "", run.identity(), settings, [], curve, info, {"commit": ""}
    )
    vars(record).update(arrays=arrays, texts={})
    return record


def planter(sign, *, level=30, overfits=True, memorised=3, always=-6):
    """Plant every effect as claimed or, with `sign` -1, reversed. The controls keep their own direction."""

    def checkpoint(run, part, late):
        """`late` runs from 0 at the middle checkpoint to 1 at the last."""
        sampled = sign * (run.method != "teacher_forcing")
        free = run.domain.name == "koran" and part != "general_dev"
        # Sampling starts slower on the small model, and peaks higher on the pre-trained one.
        shift = -2 if isinstance(run.model, SmallModel) else 3
        bleu = level + shift * sampled - sign * late * (2 - sampled) * free + memorised * (part == "seen")
        if part == "dev":
            loss = 2 - 0.5 * sampled + late * (0.2 if overfits else -0.2)
        else:
            loss = 2 + 0.5 * sampled - 0.2 * sign * late
        approximate = level + memorised + 10 - 4 * sign + sign * (late - 1) * free
        return counts(run.seed, bleu, approximate, loss, 50 - 5 * sampled + sign * late)

    def plant(run, committed):
        if isinstance(run, SmallModel):
            return record_of(run)
        arrays = {
            part: np.stack([checkpoint(run, part, late) for late in (0, 0, 1)], 1)
            for part in ("seen", "dev", "general_dev")
        }
        sampled = sign * (run.method != "teacher_forcing")
        gain = always if run.method == "always" else sign * GAINS.get(run.method, 2)
        test = counts(run.seed, level + gain, distinct=50 + 5 * sampled)
        return record_of(run, test=test, overcorrections=np.full(ROWS, 1 + sampled), **arrays)

    return plant


def notes_claims(plant, out):
    """The notebook judges the notes' 16 claims first, and then the papers'."""
    return dict(list(judged_claims(MITIGATIONS, plant, out, **THREE_SEEDS).items())[:16])


def papers_claims(plant, out, **settings):
    return dict(list(judged_claims(MITIGATIONS, plant, out, **SMALL | settings).items())[16:])


def exceptions(claims, usual):
    return {text: claim.verdict for text, claim in claims.items() if claim.verdict != usual}


def test_the_notes_planted_effects_are_supported(tmp_path):
    claims = notes_claims(planter(1), tmp_path)
    assert exceptions(claims, "supported") == {}
    assert (claims[PEAK].ours, claims[PEAK].published) == pytest.approx((3, 0.51), abs=0.02)
    assert claims["Sampling raises test BLEU"].published is None  # the notes have no held-out score


def test_the_notes_reversed_effects_are_contradicted(tmp_path):
    claims = notes_claims(planter(-1), tmp_path)
    assert exceptions(claims, "contradicted") == {
        "The held-out loss rises late in fine-tuning": "supported",
        "BLEU ends higher on training pairs than on held-out pairs": "supported",
        "Approximate BLEU is higher than BLEU": "supported",
    }


@pytest.mark.parametrize("regime", [{"memorised": 20}, {"overfits": False}])
def test_outside_the_notes_regime_their_claims_on_bleu_are_not_tested(regime, tmp_path):
    claims = notes_claims(planter(-1, **regime), tmp_path)
    assert {text for text, claim in claims.items() if claim.verdict == "not tested here"} == {
        FALLS,
        PEAK,
        AT_MOST,
    }
    assert claims[FALLS].ours == pytest.approx(2, abs=0.02)


@pytest.mark.parametrize(("sign", "verdict"), [(1, "supported"), (-1, "contradicted")])
def test_the_claims_on_mitigations_follow_the_planted_effects(sign, verdict, tmp_path):
    claims = papers_claims(planter(sign), tmp_path)
    assert [claim.verdict for claim in claims.values() if claim.role == "control"] == ["supported"] * 2
    assert [claim.verdict for claim in claims.values() if claim.role != "control"] == [verdict] * 9
    assert claims[ORACLE].ours == pytest.approx(2 * sign, abs=0.02)


@pytest.mark.parametrize("fault", [{"level": 10}, {"always": 6}])
def test_a_claim_on_a_mitigation_stays_open_if_either_control_fails(fault, tmp_path):
    methods = {"small_cures": ["always", "word_oracle"], "other_cures": []}
    claims = papers_claims(planter(1, **fault), tmp_path, **methods)
    assert Counter(c.verdict for c in claims.values() if c.role == "control")["contradicted"] == 1
    assert (claims[ORACLE].verdict, claims[ORACLE].reading) == ("inconclusive", "control failed")


def kl_planter(sign, bleu=30):
    """Plant each model's KL after the oracle's prefixes and its own: as claimed or, with -1, reversed."""
    planted = {"two_pass": (0.1, 0.2), "random": (0.1, 0.4)}

    def plant(run, committed):
        if isinstance(run, SmallModel | OracleSamples):
            return record_of(run, test=counts(0))
        method = run.identity().method
        totals = np.ones((ROWS, 2, 2, 3))
        totals[:, :, 0] += sign * np.array(planted.get(method, (0, 0.5)))[:, None]
        test = counts(run.seed, bleu + sign * (method == "two_pass"))
        return record_of(run, sampled=totals, greedy=totals, test=test)

    return plant


@pytest.mark.parametrize(
    ("sign", "bleu", "verdict"), [(1, 30, "supported"), (-1, 30, "contradicted"), (1, 10, "inconclusive")]
)
def test_the_claims_on_the_kl_follow_the_planted_effects_and_their_controls(sign, bleu, verdict, tmp_path):
    released, *claims = judged_claims("05_exposure_bias", kl_planter(sign, bleu), tmp_path).values()
    assert (released.ours, released.seeds) == (pytest.approx(0.5 * sign), 0)
    assert {claim.verdict for claim in claims if claim.role != "control"} == {verdict}
    primary = [claim.ours * sign for claim in claims if claim.role == "primary"]
    assert primary == pytest.approx([0.5, -0.4, -0.2])


def test_the_peak_is_each_seeds_own_and_never_step_0():
    runs = [SmallModel(data=[{"name": "koran"}], seed=seed) for seed in (0, 1)]
    curves = [(50, 20, 10), (50, 10, 30)]
    records = {
        run: record_of(run, seen=np.stack([counts(0, bleu) for bleu in curve], 1))
        for run, curve in zip(runs, curves, strict=True)
    }
    assert peak_bleu(records, "seen").value == pytest.approx(25)


def test_a_record_of_the_release_can_be_one_of_the_seeds():
    runs = [SmallModel(data=[{"name": "koran"}], seed=seed) for seed in (0, 1)]
    released = record_of(runs[0], test=np.pad(counts(0), [(0, 0), (0, 2)]))
    records = {runs[0]: released, runs[1]: record_of(runs[1], test=counts(0), overcorrections=np.ones(ROWS))}
    assert score(records, "test", "bleu").value == pytest.approx(30)
    assert overcorrection_rate(records) is None
