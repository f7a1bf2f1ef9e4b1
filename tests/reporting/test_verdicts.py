import numpy as np
import pytest
from scipy import stats

from plmlab.reporting.claims import judge
from plmlab.reporting.stats import Estimate, average, estimate

RNG = np.random.default_rng(0)
SCORES = RNG.normal(size=(1, 400))


def spanning(low, high):
    return Estimate((low + high) / 2, np.linspace(low, high, 1000), seeds=3)


def test_one_seed_gives_scipys_interval():
    ours = estimate(SCORES)
    theirs = stats.bootstrap(SCORES, np.mean, method="percentile", rng=0).confidence_interval
    assert (ours.value, ours.low, ours.high) == pytest.approx((SCORES.mean(), *theirs), abs=0.012)


def test_a_difference_of_estimates_is_paired():
    difference = estimate(SCORES + 0.01) - estimate(SCORES)
    assert (difference.low, difference.high) == pytest.approx((0.01, 0.01))


def test_seeds_that_disagree_widen_the_interval():
    spread = estimate(np.array([[0.0], [1.0], [2.0]]).repeat(50, axis=1))
    assert (spread.value, spread.seeds) == (1, 3)
    assert spread.low < 0.4 < 1.6 < spread.high


def test_a_statistic_sees_the_same_resamples_as_the_mean():
    values = RNG.normal(size=(2, 30, 2))
    np.testing.assert_allclose(
        estimate(values, lambda rows: rows[:, 1].mean()).draws, estimate(values[..., 1]).draws
    )


def test_values_without_a_seed_axis_are_refused():
    with pytest.raises(ValueError, match="seeds, examples"):
        estimate([1, 0, 1])


@pytest.mark.parametrize(
    ("low", "high", "sign", "verdict"),
    [
        (1, 2, 1, "supported"),
        (-2, -1, 1, "contradicted"),
        (-1, 2, 1, "inconclusive"),
        (0, 0, 1, "inconclusive"),
        (-2, -1, -1, "supported"),
        (1, 2, -1, "contradicted"),
    ],
)
def test_the_verdict_follows_the_interval(low, high, sign, verdict):
    claim = judge("A", spanning(low, high), table="t", sign=sign)
    assert (claim.verdict, claim.ours, claim.table) == (verdict, (low + high) / 2, "t.csv")


def test_cells_are_judged_on_their_mean_and_counted():
    cells = [spanning(3, 5), spanning(-2, -1)]
    claim = judge("A", cells, table="t")
    assert (claim.claim, claim.ours, claim.verdict) == ("A (1 of 2 cells agree)", 1.25, "supported")
    assert claim.low == average(cells).low
    assert judge("A", [], table="t").verdict == "not tested"


def test_a_test_set_too_small_for_the_published_effect_is_named():
    assert "too few" in judge("A", spanning(-4, 4), table="t", published=2.6).claim
    assert judge("A", spanning(-1, 1), table="t", published=2.6).claim == "A"


@pytest.mark.parametrize(("rows", "verdict"), [(1, "inconclusive"), (19, "inconclusive"), (20, "supported")])
def test_a_handful_of_test_rows_settles_nothing(rows, verdict):
    gain = (estimate(np.ones((3, rows))) - estimate(np.zeros((3, rows)))) * 100
    claim = judge("A", [gain, gain], table="t")
    assert (claim.verdict, "too few" in claim.claim) == (verdict, verdict == "inconclusive")


def test_cells_near_chance_are_named_in_the_claim():
    some = judge("It helps", estimate(np.ones((1, 50))), table="toy", near_chance=2)
    assert (some.claim, some.verdict) == ("It helps, without 2 near chance", "supported")
    none = judge("It helps", [], table="toy", near_chance=2)
    assert (none.claim, none.verdict) == ("It helps (the models stayed near chance)", "not tested")
