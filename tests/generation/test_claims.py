"""Notebook 07: which way its claims point, and which runs it plans for a user's file."""

from unittest import mock

import numpy as np
import pytest

from planting import ROOT, judged_claims, with_arrays
from plmlab.generation.diversity import DecodingRun
from plmlab.generation.experiment import GenerationRun
from plmlab.generation.pretraining import PretrainingRun
from plmlab.notebook import Lab
from plmlab.options import Options
from plmlab.runner.notebooks import resolve, select

PRIMARY = "Cross-segment attention helps on distant answers"
LEAD = {"truncated": -0.2, "independent": -0.1, "cross_segment": 0.1, "full": 0.0}


def judged(out, sign, lead=LEAD, seeds=(0, 1, 2)):
    """With every claimed effect planted, times `sign`."""

    def plant(run, committed):
        rng = np.random.default_rng(list(run.name.encode()))

        def near(level, like):
            return level + rng.normal(0, 0.01, len(committed.arrays[like]))

        def counts(level, like):
            return np.stack([near(level, like), near(1, like)], axis=1)

        arrays = {}
        if isinstance(run, DecodingRun):
            arrays["raw_distinct_2"] = counts(0.5 + sign * 0.1 * run.decoding.samples, "raw_bleu")
            arrays["raw_repeats"] = counts(0.5, "raw_bleu")
            arrays["cleaned_repeats"] = counts(0.5 - sign * 0.1, "raw_bleu")
        elif isinstance(run, GenerationRun):
            retrieves = getattr(run.reads, "source", "") == "retrieved"
            effect = sign * (lead[run.design.reading] + 0.2 * retrieves + 0.2 * bool(run.start))
            scored = [name for name in committed.arrays if name.endswith(("exact_match", "rouge_l"))]
            arrays = {name: near(0.5 + effect, name) for name in scored if "early" not in name}
            if run.design.size:
                arrays["test_loss"] = counts(3 - effect, "test_loss")
        return with_arrays(committed, run, **arrays)

    claims = judged_claims("07", plant, out, seeds=list(seeds), beams=[], top_k=[5], top_p=[], encoder="")
    return {text: claim for text, claim in claims.items() if claim.verdict != "not tested"}


def test_planted_effects_support_every_claim(tmp_path):
    claims = judged(tmp_path, 1)
    assert [claim.verdict for claim in claims.values()] == ["supported"] * 15
    assert (claims[PRIMARY].role, claims[PRIMARY].seeds) == ("primary", 3)
    assert claims[PRIMARY].ours == pytest.approx(20, abs=0.5)


def test_reversed_effects_contradict_every_claim_but_the_one_whose_control_fails(tmp_path):
    claims = judged(tmp_path, -1)
    assert claims.pop(PRIMARY).reading == "control failed"
    assert [claim.verdict for claim in claims.values()] == ["contradicted"] * 14


def test_the_primary_claim_is_contradicted_where_its_control_holds(tmp_path):
    assert judged(tmp_path, 1, LEAD | {"cross_segment": -0.15})[PRIMARY].verdict == "contradicted"


def test_with_one_seed_only_step_0_has_a_verdict(tmp_path):
    claims = judged(tmp_path, 1, seeds=[0])
    decided = {text: claim.seeds for text, claim in claims.items() if claim.reading != "too few seeds"}
    assert decided == {
        "Retrieved passages beat none: exact match (at step 0)": 0,
        "Retrieved passages beat random ones: exact match (at step 0)": 0,
    }


def planned(out, profile, **assignments):
    """The runs that the notebook lists, with their parents."""
    (notebook,) = select(ROOT / "notebooks", ["07"])
    values = resolve(ROOT / "notebooks", [notebook], profile, list(assignments.items()))[notebook.name]
    names, options = {}, Options(out=out, dry_run=True)
    with mock.patch.dict("os.environ", options.environment()), mock.patch.object(Lab, "plan"):
        for cell in notebook.with_values(values).cells:
            if cell.cell_type == "code" and "runs" not in names:
                exec(cell.source, names)
    return [each for run in names["runs"] for each in (run, *run.parents())]


@pytest.fixture(params=["source,target", "question,answer,context"])
def users_file(request, tmp_path):
    rows = [",".join(f"{column} {n}" for column in request.param.split(",")) for n in range(30)]
    (path := tmp_path / "rows.csv").write_text("\n".join([request.param, *rows]))
    return str(path)


@pytest.mark.parametrize("profile", ["smoke", "quick", "cpu", "paper"])
def test_a_users_file_is_trained_on_whole_in_every_profile(tmp_path, users_file, profile):
    runs = planned(tmp_path, profile, dataset=users_file, skip="")
    generators = [run for run in runs if isinstance(run, GenerationRun)]
    with_data = [run for run in runs if isinstance(run, GenerationRun | PretrainingRun)]
    assert {(run.data.train, run.data.dev, run.data.test) for run in with_data} == {(None, None, None)}
    assert {run.max_target for run in generators} == {None}
    assert {run.experiment for run in generators if run.recipe} == {run.experiment for run in generators}


def test_a_stated_limit_holds_for_a_users_file_and_for_our_data(tmp_path, users_file):
    stated = {"knowledge.train": "5", "segments.train": "5"}
    for dataset, test_rows in ((users_file, {None}), ("squad,dialogsum", {20, 9})):
        runs = planned(tmp_path, "quick", dataset=dataset, **stated)
        data = [run.data for run in runs if f"{getattr(run, 'experiment', '')}.train" in stated]
        assert ({each.train for each in data}, {each.test for each in data}) == ({5}, test_rows)
