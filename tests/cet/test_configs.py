"""A setting that can't apply is refused before anything trains."""

from functools import partial
from types import SimpleNamespace

import pytest

from plmlab.data import Data
from plmlab.errors import InputError
from plmlab.notebook.configs.cet import AnalysisConfig, BaselinesConfig, CetConfig, RetrievalConfig

OWN = {"dataset": ["questions.csv"]}


@pytest.mark.parametrize(
    ("kind", "name", "value", "beside"),
    [
        (AnalysisConfig, "transfer", ["arc_easy"], OWN),
        (AnalysisConfig, "cloze_model", "tiny-roberta", OWN),
        (AnalysisConfig, "cloze_model", "tiny-roberta", {"dataset": ["csqa"]}),
        (AnalysisConfig, "cloze_recipe", {"epochs": 2}, {}),
        (AnalysisConfig, "cloze_head_dropout", True, {}),
        (AnalysisConfig, "ablation_rows", 100, {}),
        (CetConfig, "large_model", "tiny-bert", OWN),
        (CetConfig, "large_recipe", {"epochs": 2}, {}),
        (CetConfig, "large_methods", {"csqa": ["cet"]}, {}),
        (CetConfig, "encoder", "tiny-bert", {}),
        (CetConfig, "w0", 0, {"methods": ["finetune", "bss"], "controls": []}),
        (CetConfig, "epochs", 7, {"recipe": {"steps": 5}}),
        (CetConfig, "batch_size", 4, {"recipe": {"batch_size": 8}}),
        (BaselinesConfig, "rivals", ["bss"], OWN),
        (RetrievalConfig, "sentence_encoder", "tiny-bert", {"similarity": "spacy"}),
    ],
)
def test_a_setting_that_cannot_apply_is_refused(kind, name, value, beside):
    kind.load("quick", **beside)
    with pytest.raises(InputError, match=f"`{name}` can't apply"):
        kind.load("quick", **beside, **{name: value})


def test_what_only_the_profile_asks_for_does_not_stand_in_the_way_of_a_users_file():
    assert CetConfig.load("paper", **OWN).nothing_to_run() == ""
    assert CetConfig.load("cpu", large_model="").large_recipe
    assert "obqa" in AnalysisConfig.load("cpu", **OWN).nothing_to_run()
    assert "your own file" in BaselinesConfig.load("cpu", **OWN).nothing_to_run()


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"columns": {"question": "Q"}}, "`columns` can't apply"),
        ({"recipes.piqa.epochs": 2}, "Unknown key of recipes 'piqa'"),
        ({"large_recipes.snli.epochs": 2}, "Unknown data set of the paper 'snli'"),
        ({"seed_limits.r3f": 1}, "Unknown key of seed_limits 'r3f'"),
    ],
)
def test_a_setting_for_data_or_a_method_that_is_not_run_is_refused(settings, cause):
    lab = SimpleNamespace(data=lambda name, **how: Data(name=name, sample=True))
    load = partial(CetConfig.load, "cpu", dataset=["csqa"])
    assert list(load().data_sets(lab)) == ["csqa"]  # although the profile limits the seeds of obqa
    with pytest.raises(InputError, match=cause):
        load(settings=settings).data_sets(lab)


def test_epochs_reach_the_recipe_and_seed_limits_the_seeds():
    settings = {"recipes.obqa.batch_size": 8, "seed_limits": {"obqa": 6, "half": 5}}
    config = CetConfig.load("paper", epochs=7, batch_size=32, seeds=list(range(10, 20)), settings=settings)
    assert [(r.epochs, r.batch_size) for r in map(config.recipe_for, ["csqa", "obqa"])] == [(7, 32), (7, 8)]
    assert config.seeds_for("obqa", "cet") == [10, 11, 12, 13, 14, 15]
    assert config.seeds_for("obqa", "half") == [10, 11, 12, 13, 14]
