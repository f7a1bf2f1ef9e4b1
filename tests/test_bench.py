import json
from pathlib import Path

import pytest

from plmlab.bench import run_benchmarks, timing
from plmlab.errors import InputError


@pytest.mark.parametrize(
    ("name", "figure"),
    [
        ("cet_step", "speedup_over_float32"),
        ("sentence_pairs", "speedup"),
        ("large_memory", "peak_gigabytes"),
        ("two_pass", "two_pass_over_teacher_forcing"),
    ],
)
def test_a_benchmark_prints_one_object(name, figure, capsys):
    run_benchmarks([name], as_json=True, repeats=1, tiny=True)
    result = json.loads(capsys.readouterr().out)
    assert result["benchmark"] == name
    assert result[figure] > 0
    if name == "cet_step":
        assert result["tokens_per_second"] == pytest.approx(result["tokens"] / result["seconds"]["fast"])


def test_the_plain_recipe_computes_the_same_gradient():
    import torch

    from plmlab.bench import cet_step, workloads
    from plmlab.models.inputs import Format

    classifier, _ = workloads.roberta("base", Format(kind="each_option"), tiny=True)
    method, step = (
        workloads.cet_method(classifier.eval(), workloads.data_set("csqa", True)),
        workloads.first_step(),
    )
    groups = method.groups(list(range(cet_step.PLAIN_BATCH)), step)
    cet_step.plain_recipe(classifier, groups, "float32")
    total, count = method.loss(groups, step)
    weight = classifier.encoder.encoder.layer[0].output.dense.weight
    torch.testing.assert_close(
        torch.autograd.grad(total / count, weight)[0], weight.grad, atol=1e-9, rtol=1e-2
    )


def test_without_the_hub_t5_small_has_random_weights_of_its_shape(monkeypatch):
    from plmlab.bench import workloads
    from plmlab.models import hub
    from plmlab.models.source import Model

    def local_only(name, revision):
        if not Path(name).is_dir():
            raise InputError("The Hub can't be reached.")
        return Path(name)

    monkeypatch.setattr(hub, "fetch", local_only)
    with workloads.t5_small(tiny=False) as (name, label):
        assert label == "t5-small (random weights, byte tokenizer)"
        assert Model(name=name, kind="seq2seq").load().num_parameters() == 60_506_624  # the real model's
    assert not Path(name).exists()


def test_contenders_take_turns_and_get_their_medians(monkeypatch):
    monkeypatch.setattr(timing, "seconds", lambda function: function())
    clock = iter([0, 0, 1, 10, 9, 20, 2, 90])
    assert timing.interleaved(dict.fromkeys("ab", lambda: next(clock)), 3) == {"a": 2, "b": 20}


def test_an_unknown_benchmark_is_refused():
    with pytest.raises(InputError, match="Did you mean 'cet_step'"):
        run_benchmarks(["cet_stp"], as_json=False, repeats=1, tiny=True)
