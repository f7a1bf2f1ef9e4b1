"""Notebook 03 over planted records: each claim points the way that its words do."""

import numpy as np
import pytest

from planting import judged_claims, with_arrays

FIVE_SEEDS = {"seeds": [0, 1, 2, 3, 4], "seed_limits": {}}
LARGE = "CET beats fine-tuning on OpenBookQA with the larger model"


def planted(favoured):
    """CET's runs get 70% right where `favoured(run)`, and else 50%. Every rival gets 60%."""

    def plant(run, committed):
        is_cet = run.method.name == "cet" and not run.references.random
        share = 0.6 if not is_cet else 0.7 if favoured(run) else 0.5
        rng, arrays = np.random.default_rng([run.seed, is_cet]), {}
        for part in (name.removesuffix("_labels") for name in committed.arrays if name.endswith("_labels")):
            labels = committed.arrays[f"{part}_labels"]
            answers = np.where(rng.random(len(labels)) < share, labels, (labels + 1) % 3)
            arrays[f"{part}_logits"] = np.eye(5)[answers]
        if run.facts:
            arrays["cloze_after"] = rng.random(len(committed.arrays["cloze_after"])) < share
        return with_arrays(committed, run, **arrays)

    return plant


@pytest.mark.parametrize(("favoured", "verdict"), [(True, "supported"), (False, "contradicted")])
def test_every_claim_follows_a_planted_effect(favoured, verdict, tmp_path):
    claims = judged_claims("03", planted(lambda run: favoured), tmp_path, **FIVE_SEEDS)
    large = claims.pop(LARGE)  # it has one seed by design
    assert (large.reading, large.ours > 0) == ("too few seeds", favoured)
    assert len(claims) == 10
    assert {claim.verdict for claim in claims.values()} == {verdict}


def test_each_claim_reads_its_own_runs(tmp_path):
    def favoured(run):
        return run.data.name == "csqa" or bool(run.facts)

    claims = judged_claims("03", planted(favoured), tmp_path, **FIVE_SEEDS)
    assert [text for text, claim in claims.items() if claim.verdict == "supported"] == [
        "CET beats fine-tuning on CommonsenseQA",
        "CET keeps more pre-trained knowledge: cloze accuracy",
    ]
