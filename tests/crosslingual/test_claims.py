"""The two notebooks over planted records: which way each claim points, and what a user's file gets."""

from pathlib import Path
from unittest import mock

import matplotlib.pyplot as plt
import numpy as np
import pytest

from planting import judged_claims
from plmlab.crosslingual import ContinuationRun, LayoutRun, RetrievalRun
from plmlab.notebook import Lab
from plmlab.training.store.record import Record

ENCODERS, OBJECTIVES = "06_cross_lingual_encoders", "06_cross_lingual_objectives"
ROWS, SEEDS = 400, [0, 1, 2]
LANGUAGES = ["zh", "ja", "ar", "es", "yue"]
# Steps above the middle, if every claim holds.
VARIANTS = {"alpha=0.0": 1, "alpha=1.0": -1, "pairs=200": 1, "start=random": -1, "pairing=shuffled": -1.5}
METHODS = {"mlm": -1, "mlm+tlm": 0, "ranking": 1, "mlm+tlm+xlco": 1, "mlm+tlm+camlm+btmlm": 2}
RACE = {"seeds": SEEDS, "objectives": list(METHODS), "shuffled": True, "news_pairs": ROWS, "left_out": "ja"}
RACE |= {"parts": ["layouts", "objectives", "ablations"], "alphas": [0.0, 1.0], "pair_limits": [200]}
RACE |= {"fewer_seeds": {}}
XNLI = "XLM-R transfers better than mBERT: XNLI"
VARIED = "XLM-R and mBERT give no XNLI answer to 90% of the rows"
MIDDLE = "XLM-R and mBERT retrieve better in a middle layer"
SHUFFLED = "TLM on shuffled pairs gains nothing over MLM, within a margin of 1"
BEYOND_MLM = "A language left out gains more than by MLM on the same text"


@pytest.fixture(autouse=True)
def no_diagrams(monkeypatch):
    monkeypatch.setattr("plmlab.crosslingual.diagrams.draw_objectives", lambda *kinds: plt.figure())


def steps_of(run):
    model, method, trained_on, variant = run.identity()
    if isinstance(run, ContinuationRun):
        return VARIANTS.get(variant.removeprefix("layers=4,"), METHODS.get(method, 0))
    return "zh" in trained_on if trained_on.startswith("ha_intents") else model == "xlm-roberta-base"


def planter(direction, steps_of=steps_of, collapse=False):
    def plant(run, committed):
        rng, steps = np.random.default_rng(list(run.name.encode())), steps_of(run)

        def right(steps, *shape):
            return rng.random((*shape, ROWS)) < 0.55 + 0.2 * direction * steps

        arrays = {"plane": rng.random((6, 2, 2))}
        info = {"layer": 1, "dev_by_layer": [0.5 + steps / 10], "commonest": 0, "parameters": 1e8}
        info |= {"train_seconds": 60, "rows_per_second": 50, "sizes": dict.fromkeys(LANGUAGES, 9)}
        info |= {"notes": dict.fromkeys(LANGUAGES, ())}
        for code in ["en", *LANGUAGES]:
            layers = (1, 1, 0) if isinstance(run, RetrievalRun) else (steps,) * 3
            for test in ("hits", "news"):
                arrays[f"{test}_{code}"] = np.array([right(layer, 2) for layer in layers])
            arrays[f"intents_{code}"] = right(steps)
            arrays[f"labels_{code}"] = labels = np.arange(ROWS) % 3
            stuck = collapse and code == "ar" and not steps
            arrays[f"answers_{code}"] = (
                0 * labels if stuck else np.where(right(steps), labels, (labels + 1) % 3)
            )
        if isinstance(run, LayoutRun):
            arrays = {name: rng.random(ROWS) + 2 for name in ("alone", "continued", "mismatched", "masks")}
            arrays["restarted"] = rng.random(ROWS) + 2 + direction
        if isinstance(run, ContinuationRun) and run.objectives.keys() & {"mass", "mbart"}:
            info["warm_up"] = {"passed": "mbart" in run.objectives}
        hardware = {"device": "cpu", "threads": 1, "processes": 1, "name": "a", "auto_precision": "float32"}
        about = (run.name, run.study, "", run.identity(), {"seed": run.seed})
        record = Record(Path("nowhere"), *about, [], [], info, {"hardware": hardware})
        vars(record)["arrays"] = arrays
        return record

    return plant


def verdicts_of(claims):
    return {text: claim.verdict for text, claim in claims.items() if claim.verdict != "not tested"}


@pytest.mark.parametrize(("direction", "verdict"), [(1, "supported"), (-1, "contradicted")])
def test_every_claim_about_encoders_follows_the_planted_effect(direction, verdict, tmp_path):
    parts = ["retrieval", "intents", "cantonese", "xnli"]
    claims = judged_claims(ENCODERS, planter(direction), tmp_path, seeds=SEEDS, parts=parts)
    assert claims.pop(VARIED).verdict == "supported"
    assert list(verdicts_of(claims).values()) == [verdict] * 4
    assert [text for text, claim in claims.items() if claim.seeds != 3] == [MIDDLE]
    assert claims[XNLI].ours == pytest.approx(direction * 20, abs=5)


def test_every_claim_about_objectives_follows_the_planted_effect(tmp_path):
    claims = judged_claims(OBJECTIVES, planter(1), tmp_path, **RACE)
    assert list(verdicts_of(claims).values()) == ["supported"] * 17
    assert [claim.role for claim in claims.values()].count("primary") == 3
    assert [text for text, claim in claims.items() if claim.role == "control"] == [SHUFFLED, BEYOND_MLM]


def test_the_opposite_effects_contradict_them_or_fail_their_controls(tmp_path):
    claims = judged_claims(OBJECTIVES, planter(-1), tmp_path, **RACE)
    left_open = [text for text, verdict in verdicts_of(claims).items() if verdict != "contradicted"]
    assert [text.split()[0] for text in left_open] == ["TLM", "TLM", "TLM", "Alignment"]
    assert all(claims[text].reading == "control failed" and claims[text].high < 0 for text in left_open)


def test_answers_that_collapse_in_one_language_leave_xnli_open(tmp_path):
    claims = judged_claims(ENCODERS, planter(1, collapse=True), tmp_path, seeds=SEEDS, parts=["xnli"])
    assert claims[VARIED].verdict == "contradicted"
    assert claims[XNLI].low > 0
    assert (claims[XNLI].verdict, claims[XNLI].reading) == ("inconclusive", "control failed")


def test_a_recipe_whose_new_module_never_learnt_to_read_is_marked(tmp_path):
    with mock.patch.object(Lab, "table") as table:
        judged_claims(OBJECTIVES, planter(1), tmp_path, parts=["objectives"], objectives=["mass", "mbart"])
    scores = next(call.args[1] for call in table.call_args_list if call.args[0] == "crosslingual_objectives")
    assert scores.set_index("recipe")["remark"].dropna().to_dict() == {"MASS": "no fair trial"}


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
        judged_claims(ENCODERS, stop, tmp_path, dataset=str(file), **{"auto_steps": 60} | parameters)
    (run,) = planned.value.args
    splits = run.train[0].load()
    assert (len(splits.train), len(splits.dev), len(splits.test), run.recipe.steps) == (rows, 500, 500, steps)
