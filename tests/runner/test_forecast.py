from typing import ClassVar

import pytest

from plmlab.data import Data, Labelled, Splits
from plmlab.models.source import Model
from plmlab.notebook import forecast
from plmlab.training.recipe import Recipe
from plmlab.training.run import Run


class Training(Run):
    study: ClassVar[str] = "toy"
    data: Data = Data(name="snli", sample=True)
    model: Model = Model(name="tiny-bert")
    recipe: Recipe = Recipe(batch_size=10, epochs=2)


@pytest.fixture(autouse=True)
def known_machine(monkeypatch):
    rows = [Labelled("x" * 27, "y" * 27, "a")] * 100  # 15 tokens
    monkeypatch.setattr(Data, "load", lambda data: Splits(rows, rows[:10], rows[:30]))
    monkeypatch.setattr(forecast, "operations_a_second", lambda precision: 1e6 / forecast.EFFICIENCY)


def test_the_time_follows_from_rows_tokens_epochs_and_weights():
    # Two layers of width 32 have 24,576 weights. 200 rows go forward and back, and 2 × 10 + 30 forward.
    operations = 2 * 15 * 24_576 * (3 * 200 + 50)
    assert forecast.seconds_for(Training()) == pytest.approx(operations / 1e6 + 20 * forecast.SECONDS_A_STEP)
    assert "12 runs will take roughly 1.6 h" in forecast.forecast([Training(seed=seed) for seed in range(12)])


def test_an_input_counts_with_its_passages():
    class Reading(Training):
        padded_tokens: int = 150

    overhead = 20 * forecast.SECONDS_A_STEP
    plain, padded = (forecast.seconds_for(run) - overhead for run in (Training(), Reading()))
    assert padded == pytest.approx(10 * plain)


def test_a_model_that_is_not_here_is_left_out_and_not_fetched():
    absent = Training(model=Model(name="no/such-model"))
    assert forecast.forecast([Training(), absent]).endswith("8 min on this machine. That leaves out 1 more.")
    assert "once its data and model are here" in forecast.forecast([absent])
    assert forecast.forecast([]) == ""
