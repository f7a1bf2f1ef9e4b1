"""One run with `score_last` gives the logits of both the best and the last checkpoint."""

import numpy as np

from plmlab.calibration.analysis import DEV, IN, Condition
from plmlab.calibration.experiment import CalibrationRun
from plmlab.data import Data
from plmlab.models.source import Model
from plmlab.options import Options
from plmlab.training.execute import execute
from plmlab.training.recipe import Recipe


def test_they_are_those_of_two_separate_runs(tmp_path):
    recipe = Recipe(learning_rate=1e-2, steps=16, batch_size=8, evaluate_every=2)  # which overfits
    run = CalibrationRun(
        data=Data(name="snli", sample=True, train=8), model=Model(name="tiny-bert"), recipe=recipe
    )
    runs = [run.replace(score_last=True), run, run.replace(recipe=recipe.replace(checkpoint="last"))]
    both, best, last = (Condition({0: execute(one, Options(out=tmp_path))}) for one in runs)
    assert both.first.info["best_step"] < 16
    for part in (DEV, IN):
        np.testing.assert_allclose(both.predictions(0, part)[0], best.predictions(0, part)[0], atol=1e-5)
        at_last = both.at_last_checkpoint().predictions(0, part)[0]
        np.testing.assert_allclose(at_last, last.predictions(0, part)[0], atol=1e-5)
