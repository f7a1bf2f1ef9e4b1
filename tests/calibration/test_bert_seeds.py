import numpy as np
import pandas as pd
import pytest
from scipy.special import softmax

from plmlab.calibration import ece, fit_temperature
from plmlab.calibration.bert_seeds import SavedLogits, SavedRun, compact, saved_runs
from plmlab.errors import InputError


def test_compact_logits_keep_every_answer_and_five_bits():
    logits = np.random.default_rng(0).normal(size=(2000, 3)) * 3
    logits[0] = 5, 5.0001, -3
    stored = compact(logits)
    assert (stored.argmax(1) == logits.argmax(1)).all()
    assert stored[1:] == pytest.approx((logits - logits.max(1, keepdims=True))[1:], rel=2**-5)


def test_every_seed_is_halved_by_the_same_rows(tmp_path, monkeypatch):
    run = SavedRun(logits=SavedLogits(dataset="snli"), seed=1)
    with pytest.raises(InputError, match="bert_seeds=false"):
        run.logits.fingerprint()
    monkeypatch.setenv("PLMLAB_DATA", str(tmp_path))
    (tmp_path / "bert_seeds").mkdir()
    rows = pd.DataFrame(
        {"row_id": range(10), "label": ["no", "yes"] * 5, "no": np.arange(-10.0, 0), "yes": 0.0}
    )
    both = pd.concat([rows.assign(seed=1), rows[::-1].assign(seed=2)])
    both.to_csv(tmp_path / "bert_seeds" / "snli.csv.gz", index=False)
    first, second = (run.replace(seed=seed).execute(None).arrays for seed in (1, 2))
    assert sorted([*first["dev_logits"][:, 0], *first["test_logits"][:, 0]]) == list(range(-10, 0))
    assert (first["test_labels"] == first["test_logits"][:, 0] % 2).all()
    assert all(np.array_equal(first[name], second[name]) for name in first)


def test_compacting_hardly_moves_the_real_scores(real_data):
    for run in saved_runs():
        logits, labels = run.logits.load(run.seed)
        stored = compact(logits).astype(float)
        assert ece(softmax(stored, 1), labels) == pytest.approx(ece(softmax(logits, 1), labels), abs=3e-4)
        assert fit_temperature(stored, labels) == pytest.approx(fit_temperature(logits, labels), abs=1e-3)
