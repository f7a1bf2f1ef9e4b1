"""The settings of notebook 04: the runs that they stand for, and those that are refused before training."""

from collections import Counter

import pytest

from plmlab.errors import InputError
from plmlab.notebook.configs.calibration import CalibrationConfig


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"methods": ["smoothin"]}, "Did you mean 'smoothing'"),
        ({"methods": ["finetune", "mixup"], "alpha": 0.2}, "`alpha` can't apply"),
        ({"methods": ["smoothing"], "mixup_a": 1.0}, "`mixup_a` can't apply"),
        ({"methods": ["guided"], "mixup_layer": "words"}, "`mixup_layer` can't apply"),
        ({"epochs": 3, "recipe": {"epochs": 2}}, "`epochs` can't apply"),
        ({"epochs": 3, "recipe.steps": 10}, "`epochs` can't apply"),
        ({"dataset": ["a.csv", "b.csv"], "test_file": "test.csv"}, "single `dataset`"),
        ({"seeds": [1, 1]}, "twice"),
        ({"methods": ["guided"], "more_seeds": [1]}, "`more_seeds` can't apply"),
        ({"larger_data": ["qqp"]}, "`larger_data` can't apply"),
        ({"dataset": ["mine.csv"], "bert_seeds": True}, "`bert_seeds` can't apply"),
        ({"columns": {"text": "body"}}, "`columns` can't apply"),
        ({"recipes": {"qqp": {"epochs": 2}}}, "key of recipes 'qqp'"),
        ({"shifted": {"snl": "mnli"}}, "key of shifted 'snl'"),
        ({"methods": ["mixup"], "seed_limits": {"guided": 1}}, "key of seed_limits 'guided'"),
        ({"dataset": ["snli", "qqp"], "shifted_file": "other.csv"}, "single `dataset`"),
    ],
)
def test_a_setting_that_cannot_apply_is_refused(settings, cause):
    with pytest.raises(InputError, match=cause):
        CalibrationConfig.load("quick", **settings)


def test_a_profiles_own_settings_may_go_unused():
    config = CalibrationConfig.load("cpu", dataset=["mine.csv"], methods=["finetune"])
    assert (config.larger_models, len(config.grid())) == ({}, 6)
    assert CalibrationConfig.load("paper", model=["m"]).recipe_for("m", "snli").batch_size == 16


def test_the_grid_by_hand():
    settings = {"methods": ["finetune", "guided"], "seeds": [0, 1], "seed_limits": {"guided": 1}}
    config = CalibrationConfig.load("quick", model=["m"], more_seeds=[1, 7], other_layer=True, **settings)
    words = "mixup:layer=words"
    expected = [("finetune", 0), ("finetune", 1), ("guided", 0), ("finetune", 7), (words, 0), (words, 1)]
    assert config.grid() == [("m", "snli", *run) for run in expected]


def test_the_lowest_seed_limit_of_a_runs_model_data_set_and_method_holds():
    settings = {"model": ["m", "n"], "dataset": ["snli", "qqp"], "methods": ["mixup"], "seeds": [5, 6, 7, 8]}
    config = CalibrationConfig.load("quick", seed_limits={"mixup": 3, "n": 2, "qqp": 1}, **settings)
    counts = Counter((model, dataset) for model, dataset, _, _ in config.grid())
    assert counts == {("m", "snli"): 3, ("m", "qqp"): 1, ("n", "snli"): 2, ("n", "qqp"): 1}


def test_the_larger_models_take_a_named_mixup_layer_but_no_numbered_one():
    configs = [CalibrationConfig.load("cpu", mixup_layer=layer) for layer in ("words", 4)]
    assert [config.for_larger_models().mixup_layer for config in configs] == ["words", "sentence"]


def test_a_data_sets_hyperparameters_win_over_a_models():
    recipes = {"m": {"epochs": 2, "batch_size": 4}, "snli": {"epochs": 5}}
    recipe = CalibrationConfig.load("quick", model=["m"], recipes=recipes).recipe_for("m", "snli")
    assert (recipe.epochs, recipe.batch_size, recipe.warmup) == (5, 4, 0.1)
