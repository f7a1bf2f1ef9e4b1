"""Notebook 06 over planted records: which way each claim points, and what a user's file gets."""

import numpy as np
import pytest

from planting import judged_claims, with_arrays
from plmlab.crosslingual import ContinuationRun, RetrievalRun

ROWS = 400
RECIPES = ["mlm", "mlm+tlm", "ranking", "mlm+tlm+xlco", "mlm+tlm+camlm+btmlm"]
# Steps above the middle, if every claim holds.
VARIANTS = {"alpha=0.0": 1, "alpha=1.0": -1, "without=ja": 1, "pairs=200": 1, "start=random": -1}
METHODS = {"mlm": -1, "mlm+tlm": 0, "ranking": 1, "mlm+tlm+xlco": 1, "mlm+tlm+camlm+btmlm": 2}
XNLI = "XLM-R transfers better than mBERT: XNLI, after short training"
VARIED = "XLM-R's and mBERT's most frequent XNLI answer stays under 90% in each language"
MIDDLE = "XLM-R and mBERT retrieve better in a middle layer"


def steps_of(run):
    model, method, trained_on, variant = run.identity()
    if isinstance(run, ContinuationRun):
        return VARIANTS.get(variant.removeprefix("layers=4,"), 0) if variant else METHODS.get(method, 0)
    if trained_on.startswith("ha_intents"):
        return "zh" in trained_on
    return model == "xlm-roberta-base"


def planter(direction, collapse=False):
    first_seeds = {}

    def plant(run, committed):
        committed = first_seeds.setdefault(run.identity(), committed)  # one first seed alone has `keep`
        rng = np.random.default_rng(list(run.name.encode()))

        def right(steps, *shape):
            return rng.random((*shape, ROWS)) < 0.55 + 0.2 * direction * steps

        arrays = {}
        for name, array in committed.arrays.items():
            kind, _, language = name.partition("_")
            if isinstance(run, RetrievalRun):
                arrays[name] = np.concatenate([right(1, len(array) - 1, 2), right(0, 1, 2)])
            elif kind in ("hits", "intents"):
                arrays[name] = right(steps_of(run), *array.shape[:-1])
            elif kind == "answers":
                arrays[f"labels_{language}"] = labels = np.arange(ROWS) % 3
                arrays[name] = np.where(right(steps_of(run)), labels, (labels + 1) % 3)
                if collapse and language == "ar" and not steps_of(run):
                    arrays[name] = np.zeros(ROWS, int)
        return with_arrays(committed, run, **arrays)

    return plant


@pytest.mark.parametrize(("direction", "verdict"), [(1, "supported"), (-1, "contradicted")])
def test_every_claim_follows_the_planted_effect(direction, verdict, tmp_path):
    parts = ["retrieval", "intents", "cantonese", "xnli", "objectives", "ablations"]
    claims = judged_claims(
        "06", planter(direction), tmp_path, seeds=[0, 1, 2], parts=parts, objectives=RECIPES
    )
    assert claims.pop(VARIED).verdict == "supported"
    tested = {text: claim for text, claim in claims.items() if claim.verdict != "not tested"}
    assert {text: claim.verdict for text, claim in tested.items()} == dict.fromkeys(tested, verdict)
    assert len(tested) == 14
    assert [claim.role for claim in tested.values()].count("primary") == 4
    assert [text for text, claim in tested.items() if claim.seeds != 3] == [MIDDLE]
    assert tested[XNLI].ours == pytest.approx(direction * 20, abs=5)


def test_answers_that_collapse_in_one_language_leave_xnli_open(tmp_path):
    claims = judged_claims("06", planter(1, collapse=True), tmp_path, seeds=[0, 1, 2], parts=["xnli"])
    assert claims[VARIED].verdict == "contradicted"
    assert claims[XNLI].low > 0
    assert (claims[XNLI].verdict, claims[XNLI].reading) == ("inconclusive", "control failed")


def test_with_two_seeds_only_what_involves_no_training_is_judged(tmp_path):
    claims = judged_claims("06", planter(1), tmp_path, seeds=[0, 1], parts=["retrieval", "intents"])
    assert claims["XLM-R transfers better than mBERT: intents"].reading == "too few seeds"
    assert (claims[MIDDLE].verdict, claims[MIDDLE].seeds) == ("supported", 0)


class Planned(Exception):
    pass


@pytest.mark.parametrize(
    ("parameters", "rows", "steps"),
    [
        ({}, 4000, 3 * 125),
        ({"auto_steps": 500}, 4000, 500),
        ({"recipe": {"batch_size": 40, "epochs": 1}, "auto_steps": 500}, 4000, 100),
        ({"recipe": {"steps": 7}, "train_rows": 50}, 50, 7),
    ],
)
def test_a_file_is_trained_on_whole_unless_the_user_asks_for_less(parameters, rows, steps, tmp_path):
    def stop(run, committed):
        raise Planned(run)

    file = tmp_path / "intents.csv"
    file.write_text("text,label\n" + "".join(f"lamp {n},{'ab'[n % 2]}\n" for n in range(5000)))
    with pytest.raises(Planned) as planned:
        judged_claims("06", stop, tmp_path, dataset=str(file), **{"auto_steps": 60} | parameters)
    (run,) = planned.value.args
    splits = run.train[0].load()
    assert (len(splits.train), len(splits.dev), len(splits.test), run.recipe.steps) == (rows, 500, 500, steps)
