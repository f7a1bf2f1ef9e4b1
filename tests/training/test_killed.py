import subprocess
from pathlib import Path

import numpy as np
import pytest

from plmlab.cet import ChoiceRun
from plmlab.data import Data
from plmlab.models.source import Model
from plmlab.training import devices
from plmlab.training.execute import execute
from plmlab.training.job import write_job
from plmlab.training.recipe import Recipe
from plmlab.training.store.folders import find_finished
from training.processes import python


def test_a_killed_run_ends_bit_for_bit_as_an_unbroken_one_and_needs_no_jupyter(
    options, tmp_path, monkeypatch
):
    if devices.device().type != "cpu":
        pytest.skip("exact on a CPU only: set PLMLAB_DEVICE=cpu")
    monkeypatch.setenv("PLMLAB_CHECKPOINT_SECONDS", "0")
    run = ChoiceRun(
        data=Data(name="csqa", sample=True, train=16, dev=6, test=6),
        model=Model(name="tiny-roberta"),
        recipe=Recipe(learning_rate=3e-3, batch_size=4, epochs=2, warmup=2, micro_batch_tokens=500),
        method="cet",
        references={"threshold": 0.5, "encoder": "tiny-bert", "k": 2},
        keep=True,
    )
    assert run.model.config().hidden_dropout_prob > 0
    write_job(tmp_path / "job.json", run, options)
    victim = Path(__file__).with_name("victim.py")
    with python(victim, tmp_path / "job.json", options.out, stdout=subprocess.PIPE) as process:
        # Each attempt was killed, and got further than the last.
        assert process.communicate()[0].splitlines() == ["-9 2", "-9 5", "-9 8"]
    assert find_finished(run, options) is None

    resumed, unbroken = execute(run, options), execute(run, options.replace(out=tmp_path / "unbroken"))
    assert unbroken.info["references"] > 0
    assert (resumed.curve, resumed.scores, resumed.info) == (unbroken.curve, unbroken.scores, unbroken.info)
    np.testing.assert_equal(resumed.arrays, unbroken.arrays)
    for path in unbroken.kept.iterdir():
        assert (resumed.kept / path.name).read_bytes() == path.read_bytes()
    assert not list(options.out.rglob(".partial-*"))
