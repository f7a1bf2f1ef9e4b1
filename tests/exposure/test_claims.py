"""Each claim of notebook 05 points the right way, and waits for its controls."""

import numpy as np
import pytest

from planting import judged_claims, with_arrays
from plmlab.exposure import SmallModel, scores
from plmlab.reporting import stats

ROWS = 30
THREE_SEEDS = {
    "seeds": [0, 1, 2],
    "small_cures": [
        *("sentence_coin", "token_coin", "constant", "always"),
        *("sequential", "sequential_always", "word_oracle", "sentence_oracle"),
    ],
    "other_cures": ["argmax"],  # with one seed, which must not silence the means over the cures
}
GAINS = {"teacher_forcing": 0, "sentence_coin": 3, "token_coin": 6, "sequential_always": -6}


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


def planter(sign, *, level=30, overfits=True, lead=8.5, always=-6):
    """Every effect as claimed or, with `sign` -1, reversed. The controls keep their own direction."""

    def checkpoint(run, part, late):
        """`late` runs from 0 at the middle checkpoint to 1 at the last."""
        cured = sign * (run.method != "teacher_forcing")
        free = run.domain.name == "koran" and part != "general_dev"
        bleu = level - 2 * cured - sign * late * (2 - cured) * free
        held_out_slope = 0.2 if overfits else -0.2
        loss = 2 + 0.5 * cured + late * (held_out_slope if part == "dev" else -0.2 * sign)
        approximate = level + lead - 2 * sign + sign * (late - 1) * free
        return counts(run.seed, bleu, approximate, loss, 50 - 5 * cured + sign * late)

    def plant(run, committed):
        if isinstance(run, SmallModel):
            return committed
        middle = run.checkpoints // 2
        lateness = [max(0, at / middle - 1) for at in range(run.checkpoints + 1)]
        arrays = {
            part: np.stack([checkpoint(run, part, late) for late in lateness], 1)
            for part in ("seen", "dev", "general_dev")
        }
        gain = always if run.method == "always" else sign * GAINS.get(run.method, 2)
        test = counts(run.seed, level + gain, distinct=50 + 5 * sign * (run.method != "teacher_forcing"))
        return with_arrays(committed, run, test=test, general_test=test, **arrays)

    return plant


def exceptions(claims, usual):
    return {
        text.removesuffix(", with t5-small"): c.verdict for text, c in claims.items() if c.verdict != usual
    }


HELD_OUT = "1. Every teacher-forced score improves late: the weakest gain in %, on held-out pairs"
AT_MOST = "2. With t5-small, approximate BLEU leads BLEU by at most 10: the lead minus 10"


def test_planted_effects_are_supported(tmp_path):
    claims = judged_claims("05", planter(1), tmp_path, **THREE_SEEDS)
    assert len(claims) == 30
    assert exceptions(claims, "supported") == {HELD_OUT: "contradicted"}  # a control has that loss rise
    assert claims["Word oracle beats teacher forcing, with small-marian"].ours == pytest.approx(2, abs=0.02)
    assert sum(claim.role == "primary" for claim in claims.values()) == 4


def test_reversed_effects_are_contradicted(tmp_path):
    claims = judged_claims("05", planter(-1, lead=5), tmp_path, **THREE_SEEDS)
    controls = {text.removesuffix(", with t5-small") for text, c in claims.items() if c.role == "control"}
    assert len(controls) == 4
    assert exceptions(claims, "contradicted") == dict.fromkeys([*controls, AT_MOST], "supported")


def test_no_claim_is_contradicted_where_its_control_fails(tmp_path):
    plant = planter(-1, level=10, overfits=False, lead=12)
    cures = {"small_cures": ["sentence_coin", "token_coin", "word_oracle"], "other_cures": []}
    claims = judged_claims("05", plant, tmp_path, **THREE_SEEDS | cures)
    primary = [(claim.verdict, claim.reading) for claim in claims.values() if claim.role == "primary"]
    assert primary == [("inconclusive", "control failed")] * 4
    assert {claim.verdict for claim in claims.values() if claim.role == "control" and claim.table} == {
        "contradicted"
    }
    assert claims[AT_MOST].verdict == "contradicted"


def test_every_score_can_improve_and_always_sampling_can_fail_as_a_control(tmp_path):
    cures = {"small_cures": ["always", "word_oracle"], "other_cures": [], "cures": []}
    claims = judged_claims("05", planter(1, overfits=False, always=6), tmp_path, **THREE_SEEDS | cures)
    assert claims[f"{HELD_OUT}, with t5-small"].verdict == "supported"
    assert claims["4. Always sampling is worse, in two passes, with small-marian"].verdict == "contradicted"
    assert claims["Word oracle beats teacher forcing, with small-marian"].reading == "control failed"
