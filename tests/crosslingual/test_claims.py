"""The two notebooks over planted records: which way each claim points, and what a user's file gets."""

from pathlib import Path
from unittest import mock

import matplotlib.pyplot as plt
import numpy as np
import pytest

from planting import judged_claims
from plmlab.crosslingual import ContinuationRun, LayoutRun, LinearRun, RetrievalRun
from plmlab.notebook import Lab
from plmlab.notebook.configs.crosslingual import EncodersConfig, ObjectivesConfig
from plmlab.training.store.record import Record

ENCODERS, OBJECTIVES = "06_cross_lingual_encoders", "06_cross_lingual_objectives"
ROWS, SEEDS = 400, [0, 1, 2]
LANGUAGES = ["zh", "ja", "ar", "es", "yue"]
# Steps above the middle, if every claim holds.
VARIANTS = {"alpha=0.0": 1, "alpha=1.0": -1, "pairing=shuffled": -1.5, "pairing=shuffled,masks=same": -1}
METHODS = {"mlm": -1, "mlm+tlm": 0, "ranking": 1, "mlm+tlm+xlco": 1, "mlm+tlm+camlm+btmlm": 2}
SHARED = {"seeds": SEEDS, "fewer_seeds": {}, "news_pairs": ROWS}
LONG_RUNS = EncodersConfig.load("cpu", seeds=SEEDS).as_dict()
SAME_MASKS = ObjectivesConfig.load("cpu").as_dict()
LEVELLED = "The last epoch adds under 2 points of dev accuracy, for every encoder"
LEFT_OUT = "Alignment reaches a language left out of the pairs"
DIRECTIONS = pytest.mark.parametrize(("direction", "verdict"), [(1, "supported"), (-1, "contradicted")])


@pytest.fixture(autouse=True)
def no_diagrams(monkeypatch):
    monkeypatch.setattr("plmlab.crosslingual.diagrams.draw_objectives", lambda *kinds: plt.figure())


def steps_of(run):
    model, method, trained_on, variant = run.identity()
    if isinstance(run, ContinuationRun):
        return VARIANTS.get(variant, METHODS.get(method, 0))
    if trained_on.startswith("ha_intents"):
        return "zh" in trained_on
    return (2 if variant == "levelled" else 1) * (model == "LaBSE") + (model == "xlm-roberta-base")


def planter(direction, last_gain=0.01):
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
                arrays[f"centred_{test}_{code}"] = np.array([right(layer + 1, 2) for layer in layers])
            arrays[f"intents_{code}"] = right(steps)
            arrays[f"labels_{code}"] = labels = np.arange(ROWS) % 3
            at_home = isinstance(run, LinearRun) and code == "en"
            arrays[f"answers_{code}"] = np.where(right(steps + at_home), labels, (labels + 1) % 3)
        if isinstance(run, LayoutRun):
            arrays = {name: rng.random(ROWS) + 2 for name in ("alone", "continued", "mismatched", "masks")}
            arrays["restarted"] = rng.random(ROWS) + 2 + direction
        if isinstance(run, ContinuationRun) and run.objectives.keys() & {"mass", "mbart"}:
            info["warm_up"] = {"passed": "mbart" in run.objectives}
        hardware = {"device": "cpu", "threads": 1, "processes": 1, "name": "a", "auto_precision": "float32"}
        about = (run.name, run.study, "", run.identity(), {"seed": run.seed})
        losses = 3 + getattr(run, "shuffled", False) + rng.random(12)
        curve = [{"train_loss": loss, "dev_accuracy": 0.8} for loss in losses]
        curve[-1]["dev_accuracy"] += last_gain
        record = Record(Path("nowhere"), *about, [], curve, info, {"hardware": hardware, "commit": ""})
        vars(record)["arrays"] = arrays
        return record

    return plant


def verdicts_of(claims):
    return {text: claim.verdict for text, claim in claims.items() if claim.verdict != "not tested"}


def tables_of(notebook, tmp_path, **settings):
    with mock.patch.object(Lab, "table") as table:
        judged_claims(notebook, planter(1), tmp_path, **settings)
    return {call.args[0]: call.args[1] for call in table.call_args_list}


@DIRECTIONS
def test_every_claim_about_encoders_follows_the_planted_effect(direction, verdict, tmp_path):
    claims = judged_claims(ENCODERS, planter(direction), tmp_path, **LONG_RUNS)
    assert claims.pop(LEVELLED).verdict == claims.pop("A linear classifier beats the majority class").verdict
    assert list(verdicts_of(claims).values()) == [verdict] * 9
    assert claims["XLM-R transfers intents better than mBERT"].ours == pytest.approx(direction * 20, abs=5)
    assert claims["With a linear classifier, LaBSE beats MiniLM"].seeds == 0


def test_encoders_that_still_improve_get_no_verdict(tmp_path):
    claims = judged_claims(ENCODERS, planter(1, last_gain=0.03), tmp_path, **LONG_RUNS)
    assert (claims[LEVELLED].verdict, claims[LEVELLED].ours) == ("contradicted", pytest.approx(3))
    assert claims["Fine-tuned for four epochs, LaBSE beats XLM-R"].reading == "control failed"


def test_one_seed_does_not_show_that_an_encoder_has_levelled_off(tmp_path):
    claims = judged_claims(ENCODERS, planter(1), tmp_path, **LONG_RUNS | {"seeds": SEEDS[:1]})
    assert (claims[LEVELLED].verdict, claims[LEVELLED].reading) == ("inconclusive", "too few seeds")


@DIRECTIONS
def test_every_claim_about_objectives_follows_the_planted_effect(direction, verdict, tmp_path):
    settings = SAME_MASKS | SHARED | {"objectives": list(METHODS), "alphas": [0.0, 1.0]}
    claims = judged_claims(OBJECTIVES, planter(direction), tmp_path, **settings)
    left_out, control = claims.pop(LEFT_OUT), claims.pop("TLM's training loss is lower on true pairs")
    assert list(verdicts_of(claims).values()) == [verdict] * 17
    assert [claim.role for claim in claims.values()].count("primary") == 6
    assert (control.verdict, control.ours) == ("supported", pytest.approx(1, abs=0.2))
    expected = (verdict, "") if direction == 1 else ("inconclusive", "control failed")
    assert (left_out.verdict, left_out.reading) == expected


def test_published_scores_stand_only_beside_the_same_test_rows(tmp_path):
    tables = tables_of(ENCODERS, tmp_path, seeds=[0], parts=["retrieval", "intents"])
    assert set(tables["crosslingual_tatoeba"]["scores"]) == {"ours"}  # 400 pairs are easier than 1,000
    choice = tables["crosslingual_choice"].set_index("model")
    assert choice.loc["XLM-R, published", "Arabic"] == 62.8
    assert choice.loc["Majority class", "English"] == 100 * 134 / 400

    tables = tables_of(ENCODERS, tmp_path, seeds=[0], parts=["intents"], test_rows=100)
    assert "XLM-R, published" not in set(tables["crosslingual_choice"]["model"])


def test_an_objective_whose_new_module_failed_its_warm_up_is_marked(tmp_path):
    table = tables_of(OBJECTIVES, tmp_path, objectives=["mass", "mbart"], shuffled=False)[
        "crosslingual_objectives"
    ]
    assert list(table.set_index("objective")["note"].dropna().index) == ["Span prediction"]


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
        judged_claims(
            ENCODERS, stop, tmp_path, dataset=str(file), parts=["intents"], **{"auto_steps": 60} | parameters
        )
    (run,) = planned.value.args
    splits = run.train[0].load()
    assert (len(splits.train), len(splits.dev), len(splits.test), run.recipe.steps) == (rows, 500, 500, steps)
