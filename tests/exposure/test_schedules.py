import math
from itertools import pairwise

import pytest
from hypothesis import given
from hypothesis import strategies as st

from plmlab.exposure import Schedule
from plmlab.exposure.schedules import exponential, inverse_sigmoid, linear

DECAYS = ["linear", "exponential", "inverse_sigmoid"]


def test_formulas_by_hand():
    assert [linear(i, k=1, c=0.125, floor=0.25) for i in (0, 4, 99)] == [1, 0.5, 0.25]
    assert exponential(3, k=0.5) == 0.125
    assert inverse_sigmoid(20, k=10) == pytest.approx(10 / (10 + math.exp(2)))
    assert inverse_sigmoid(10**6, k=1) == 0


@pytest.mark.parametrize("kind", DECAYS)
def test_a_decay_reaches_its_end_when_told(kind):
    schedule = Schedule(kind=kind, end=0.3, reach=0.5)
    assert schedule.p(0, 1000) > 0.98
    assert schedule.p(500, 1000) == pytest.approx(0.3)
    assert (schedule.p(999, 1000) == 0.3) == (kind == "linear")


@given(st.sampled_from(DECAYS), st.floats(0, 1), st.floats(0.01, 1), st.integers(1, 10**6))
def test_any_decay_is_a_probability_that_never_rises(kind, end, reach, total):
    values = [Schedule(kind=kind, end=end, reach=reach).p(total * i // 10, total) for i in range(11)]
    assert all(1 >= earlier >= later >= 0 for earlier, later in pairwise(values))
