from types import SimpleNamespace
from typing import ClassVar

import numpy as np
import pytest

from plmlab.errors import InputError
from plmlab.notebook import Pooled, Results
from plmlab.training.run import Identity, Run

ROWS = 50


class Planted(Run):
    study: ClassVar[str] = "toy"
    method: str
    data: str = "a"
    variant: str = ""
    right: int
    """How many rows it gets right, besides one more for each step of the seed."""

    def identity(self):
        return Identity("model", self.method, self.data, self.variant)


def results_of(*arms):
    def record(run):
        right = np.arange(ROWS) < run.right + run.seed
        return SimpleNamespace(arrays={"test_logits": np.c_[right, ~right], "test_labels": np.zeros(ROWS)})

    runs = [Planted(**settings, seed=seed) for settings, seeds in arms for seed in seeds]
    return Results({run: record(run) for run in runs})


RESULTS = results_of(
    ({"method": "plain", "right": 20}, [0, 1, 2, 3]),
    ({"method": "new", "right": 30}, [3, 2, 1]),
    ({"method": "plain", "data": "b", "right": 10}, [1, 2, 3]),
    ({"method": "new", "data": "b", "right": 40}, [1, 2, 3]),
    ({"method": "plain", "data": "c", "right": 0}, [0]),
)


def test_a_table_has_a_row_for_each_group():
    table = RESULTS.where(method="plain").table("accuracy", by="trained_on")
    assert table[["trained_on", "ours", "seeds"]].to_numpy().tolist() == [
        ["a", 43, 4],
        ["b", 24, 3],
        ["c", 0, 1],
    ]
    assert table["low"].isna().tolist() == [False, False, True]


def test_methods_meet_on_their_shared_seeds_and_training_sets():
    assert RESULTS.where(trained_on="a").compare("new", "plain").value == pytest.approx(20)
    gain = RESULTS.compare("new", "plain")
    assert (gain.value, gain.seeds, gain.verdict) == (pytest.approx(40), 3, "supported")
    assert RESULTS.compare("new", "absent") is None


def test_any_runs_compare_on_any_metric():
    doubled = Pooled(lambda record: record.arrays["test_logits"], lambda rows: 2 * rows.sum(0)[0])
    plain = RESULTS.where(method="plain").by("trained_on")
    assert RESULTS.compare(plain["a"], plain["b"], doubled).value == pytest.approx(20)


def test_labels_rename_and_add_columns():
    named = RESULTS.labelled(method=lambda run: run.method.title(), easy=lambda run: run.data == "a")
    assert named.where(easy=True).compare("New", "Plain").value == pytest.approx(20)
    assert named.where(easy=True).table()["method"].tolist() == ["Plain", "New"]


def test_what_is_ambiguous_is_refused():
    results = results_of(({"method": "new", "right": 1}, [0]), ({"method": "new", "right": 2}, [0]))
    with pytest.raises(InputError, match="Two different runs"):
        results.estimate()
    results = results_of(*(({"method": "new", "variant": v, "right": 1}, [0]) for v in ("", "k=1")))
    with pytest.raises(InputError, match="has the variants"):
        results.compare("new", "plain")
    with pytest.raises(InputError, match="Unknown column 'methd'"):
        results.where(methd="new")
