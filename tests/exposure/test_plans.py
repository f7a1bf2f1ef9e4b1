"""From the notebooks' settings to their runs, and the example that the first one opens with."""

from collections import Counter

import pytest
import torch

from planting import ROOT
from plmlab.errors import InputError
from plmlab.exposure import Sampling
from plmlab.exposure.mitigations import TITLES, mitigations
from plmlab.notebook import Lab
from plmlab.notebook.configs.exposure import METHODS, ExposureConfig, OracleConfig
from plmlab.notebook.plans.exposure import fine_tuning_runs, small_model_runs, student_runs


def lab_for(config):
    return Lab(config.notebook, "exposure", config, reuse=True)


def test_the_config_knows_every_mitigation_of_the_library():
    assert list(METHODS) == list(mitigations(0.5, 0.9)) == list(TITLES)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"cures": ["word_oracel"]}, "Did you mean 'word_oracle'"),
        ({"seeds": [1, 1]}, "twice"),
        ({"test_file": "test.csv"}, "a single `dataset`"),
        ({"columns": {"source": "de"}}, "`columns` can't apply"),
        ({"epochs": 7, "recipe.epochs": 2}, "`epochs` can't apply"),
        ({"samplings": {"gentle": {}}}, "redefine"),
        ({"seed_limits": {"teacher_forcing": 1}}, "baseline"),
        ({"auto_rows": {"tset": 5}}, "Did you mean 'test'"),
    ],
)
def test_a_setting_that_cannot_apply_is_refused(settings, message):
    with pytest.raises(InputError, match=message):
        ExposureConfig.load("smoke", settings=settings)


def test_a_mitigation_of_ones_own_runs_on_the_first_domain_only():
    config = ExposureConfig.load("smoke", cures=["mine"], samplings={"mine": {"mix": "argmax"}})
    runs = fine_tuning_runs(config, lab_for(config))
    assert [(run.domain.name, run.method) for run in runs] == [
        ("koran", "teacher_forcing"),
        ("koran", "mine"),
        ("law", "teacher_forcing"),
    ]
    assert runs[1].sampling == Sampling(mix="argmax")


def test_the_methods_of_a_seed_share_one_checkpoint_and_all_but_their_sampling():
    config = ExposureConfig.load("cpu")
    runs = small_model_runs(config, lab_for(config))
    assert Counter(run.method for run in runs) == {
        "teacher_forcing": 7,
        "gentle": 7,
        "word_oracle": 7,
        "always": 3,
    }
    alike = {run.replace(method="", sampling=runs[0].sampling) for run in runs}
    assert sorted((run.seed, run.model.seed) for run in alike) == [(seed, seed) for seed in range(10, 17)]
    assert {(run.domain, run.general, run.train_rows) for run in alike} == {
        (runs[0].model.data[0].replace(dev=200), (), None)
    }


def test_a_students_branches_share_their_start_and_replace_tokens_at_one_rate():
    config = OracleConfig.load("cpu")
    start, *branches = student_runs(config, lab_for(config))[:4]
    assert start.samples.oracle.label_smoothing == 0
    assert len({run.replace(method="", sampling=start.sampling) for run in branches}) == 1
    assert branches[0].start == start
    fed = [(run.sampling.kind, run.sampling.schedule.p(0, 1)) for run in branches]
    assert fed == [("two_pass", 1), ("two_pass", 0.75), ("uniform", 0.75)]


@torch.no_grad()
def test_the_opening_example_is_what_t5_small_does(downloaded):
    source = downloaded("google-t5/t5-small", kind="seq2seq")
    model, tokenizer = source.load(), source.tokenizer()
    english, german = "We ran out of milk this morning.", "Uns ist heute Morgen die Milch ausgegangen."
    batch = tokenizer(f"translate English to German: {english}", text_target=german, return_tensors="pt")
    written = tokenizer.decode(
        model.generate(batch.input_ids, max_new_tokens=20)[0], skip_special_tokens=True
    )
    guesses = model(**batch).logits.argmax(-1)[0]
    assert (guesses == batch.labels[0]).tolist() == [False] + [True] * 10
    page = (ROOT / "notebooks" / "05_exposure_bias.ipynb").read_text("utf-8").replace("*", "")
    assert all(text in page for text in (english, german, written))
