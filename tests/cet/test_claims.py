"""The 03 notebooks over planted records: each claim points the way that its words do."""

import numpy as np
import pytest

from planting import ROOT, code_cells, judged_claims, undrawn, with_arrays
from plmlab.options import Options
from plmlab.training.store.record import read_record

FIVE_SEEDS = {"seeds": [0, 1, 2, 3, 4], "further_seeds": None, "seed_limits": {}}
FIVE_SEEDS |= {"dataset": ["csqa", "obqa"], "controls": ["random"]}
LARGE = "CET beats fine-tuning on OpenBookQA with the larger model"
ROWS = 400


def planted(favoured, handicap=0.15):
    """CET gets 70% right where `favoured(run)`, and else 50%. A rival gets 60%, less a control's handicap."""
    any_record = read_record(next((ROOT / "results/cpu/records/cet").glob("cet-obqa-all-*")))

    def plant(run, committed):
        is_cet = run.method.name == "cet" and not run.references.random
        is_control = run.blind or (run.data.train or 0) > 2000
        share = 0.6 - handicap * is_control if not is_cet else 0.7 if favoured(run) else 0.5
        rng, labels = np.random.default_rng([run.seed, is_cet, is_control]), np.arange(ROWS) % 4
        arrays = {"cloze_before": labels < 2, "cloze_after": rng.random(ROWS) < share, "distance": np.ones(2)}
        arrays |= {"test_answer_seen": labels == 0, "test_question_seen": labels == 1}
        for part in ("dev", "test", "arc_easy", "arc_challenge"):
            answers = np.where(rng.random(ROWS) < share, labels, (labels + 1) % 4)
            arrays |= {f"{part}_logits": np.eye(4)[answers], f"{part}_labels": labels}
        return with_arrays(any_record, run, **arrays)

    return plant


@pytest.mark.parametrize(("favoured", "verdict"), [(True, "supported"), (False, "contradicted")])
def test_every_claim_follows_a_planted_effect(favoured, verdict, tmp_path):
    claims = judged_claims("03_cet_training", planted(lambda run: favoured), tmp_path, **FIVE_SEEDS)
    large = claims.pop(LARGE)  # it has one seed by design
    assert (large.reading, large.ours > 0) == ("too few seeds", favoured)
    verdicts = {role: [] for role in ("primary", "control", "exploratory")}
    for claim in claims.values():
        verdicts[claim.role].append(claim.verdict)
    assert verdicts == {"primary": [verdict] * 3, "control": ["supported"] * 4, "exploratory": [verdict] * 5}


def test_each_claim_reads_its_own_runs(tmp_path):
    def favoured(run):
        return run.data.name == "obqa" and run.input_format == "each_option" and not run.facts

    claims = judged_claims("03_cet_training", planted(favoured), tmp_path, **FIVE_SEEDS)
    supported = [text for text, claim in claims.items() if claim.verdict == "supported"]
    assert [text for text in supported if claims[text].role != "control"] == [
        "CET beats fine-tuning on OpenBookQA"
    ]


def test_no_primary_claim_stands_on_a_failed_control(tmp_path):
    plant = planted(lambda run: True, handicap=-0.15)
    claims = judged_claims("03_cet_training", plant, tmp_path, **FIVE_SEEDS).values()
    assert {claim.verdict for claim in claims if claim.role == "control"} == {"contradicted"}
    assert {claim.reading for claim in claims if claim.role == "primary"} == {"control failed"}


def test_the_answer_does_not_call_a_control_of_one_seed_a_tie(tmp_path, monkeypatch):
    monkeypatch.setenv("PLMLAB_OPTIONS", Options(out=tmp_path, reuse=True, place="cpu").model_dump_json())
    few = {"dataset": ["obqa"], "methods": ["finetune", "cet", "half"], "seed_limits": {"obqa": 6, "half": 1}}
    no_more = {"controls": [], "ablations": {}, "transfer": [], "cloze_model": "", "large_model": ""}
    names = {"__name__": "notebook"}
    with undrawn():
        for source in code_cells("03_cet_training", **few, **no_more):
            exec(source, names)
    assert names["finding"]("OpenBookQA").endswith("because a control has too few seeds")


@pytest.mark.parametrize(("favoured", "verdict"), [(True, "supported"), (False, "contradicted")])
def test_cet_meets_each_of_the_eight_rivals(favoured, verdict, tmp_path):
    claims = judged_claims("03_cet_baselines", planted(lambda run: favoured), tmp_path, seeds=[0, 1, 2, 3, 4])
    assert [claim.verdict for claim in claims.values()] == [verdict] * 8
    assert claims["CET beats RecAdam midpoint=15"].published == pytest.approx(70.76 - 70.68)
