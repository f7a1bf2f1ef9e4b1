import json
from dataclasses import replace
from itertools import combinations, product

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from scipy.special import softmax
from sklearn.metrics import brier_score_loss, log_loss

from plmlab.calibration import ece
from plmlab.errors import InputError
from plmlab.reporting import compare
from plmlab.reporting.power import needed
from plmlab.training.run import Result
from plmlab.training.store.record import write_record
from plmlab_tools.commands.compare import command
from plmlab_tools.predictions.comparing import score
from plmlab_tools.predictions.matching import aligned, by_seed
from plmlab_tools.predictions.reading import Reading, read_predictions

PETS, ROWS = np.array(["dog", "cat", "emu"]), 300
LABELS = np.random.default_rng(0).integers(3, size=ROWS)
TEXTS = [f"Text number {row}." for row in range(ROWS)]


def logits_of(skill, seed):
    """Calibrated at a skill of 1.5, and overconfident below it."""
    noise = np.random.default_rng([seed, round(100 * skill)]).normal(size=(ROWS, 3))
    return (1.5 * (skill * np.eye(3)[LABELS] + noise)).round(4)


def system(skill, seeds=range(5)):
    parts = [pd.DataFrame(logits_of(skill, seed), columns=PETS).assign(seed=seed) for seed in seeds]
    return pd.concat(part.assign(label=PETS[LABELS], row_id=range(ROWS)) for part in parts)


@pytest.fixture
def report(tmp_path, capsys):
    def run(a, b, **options):
        names = []
        for name, side in {"a.csv": a, "b.csv": b}.items():
            if isinstance(side, pd.DataFrame):
                side.to_csv(tmp_path / name, index=False)
            names.append(str(tmp_path / name if isinstance(side, pd.DataFrame) else side))
        command(*names, as_json=True, **options)
        return json.loads(capsys.readouterr().out)

    return run


ORACLES = {
    "accuracy": lambda p: np.mean(p.argmax(1) == LABELS),
    "nll": lambda p: log_loss(LABELS, p),
    "brier": lambda p: brier_score_loss(LABELS, p),
    "ece": lambda p: ece(p, LABELS),
}


@pytest.mark.parametrize("metric", ORACLES)
def test_the_better_system_wins_by_every_metric(metric, report):
    a, b = (np.mean([ORACLES[metric](softmax(logits_of(k, s), 1)) for s in range(5)]) for k in (1.5, 0.5))
    found = report(system(1.5), system(0.5), metric=metric)
    assert [found["a"], found["b"], found["difference"]] == pytest.approx([a, b, a - b])
    assert (found["verdict"], found["seeds"], found["rows"], found["paired"]) == ("supported", 5, ROWS, True)
    assert found["summary"].startswith("A is better than B")
    assert report(system(0.5), system(1.5), metric=metric)["verdict"] == "contradicted"


def test_the_order_of_rows_seeds_and_columns_does_not_count(report):
    shuffled = system(1.4).sample(frac=1, random_state=0).iloc[:, ::-1]
    assert report(system(1.5), shuffled, metric="nll") == report(system(1.5), system(1.4), metric="nll")


def test_arrays_and_predicted_labels_read_as_the_table_does(report, tmp_path):
    table = system(1.4, [4, 3, 2, 1, 0])
    expected, logits = report(system(1.5), table), table[PETS].to_numpy()
    guesses = table.drop(columns=PETS).assign(y_pred=PETS[logits.argmax(1)])
    np.savez(tmp_path / "flat.npz", logits=logits, labels=np.tile(LABELS, 5), seed=table.seed)
    np.savez(tmp_path / "deep.npz", logits=logits.reshape(5, ROWS, 3)[::-1], labels=LABELS)
    for other in (guesses, tmp_path / "flat.npz", tmp_path / "deep.npz"):
        assert report(system(1.5), other) == expected
    with pytest.raises(InputError, match="no scores"):
        report(system(1.5), guesses, metric="nll")


def test_what_an_earlier_predict_wrote_can_be_compared(report):
    written = pd.DataFrame({"text": TEXTS, "label": PETS[LABELS], "confidence": 0.7, "gold": PETS[LABELS]})
    found = report(written, written.assign(label="cat"), untrained=True)
    assert (found["a"], found["b"]) == (1, np.mean(LABELS == 1))


def guesses(skill, **columns):
    """One set of predicted labels, sorted by label, so that the labels line up whatever the rows' order."""
    table = pd.DataFrame({"label": LABELS, "prediction": logits_of(skill, 0).argmax(1), **columns})
    return table.sort_values("label", kind="stable")


@pytest.mark.parametrize("key", [{"doc_id": range(ROWS)}, {"tweetId": range(ROWS)}, {"sentence": TEXTS}])
def test_rows_pair_by_id_or_text_and_repeats_count_once(key, report):
    expected = report(guesses(1.5), guesses(1.0), untrained=True)
    a, b = guesses(1.5, **key), guesses(1.0, **key)[::-1].sort_values("label", kind="stable")
    assert report(a, b, untrained=True) == expected
    doubled = report(pd.concat([a, a]), pd.concat([b, b[:10]]), untrained=True)
    assert doubled == expected
    assert doubled["rows"] == ROWS


def test_a_text_that_one_side_answers_in_two_ways_is_two_rows_on_both(report):
    a = pd.DataFrame({"text": ["yes", "yes", *TEXTS[:8]], "label": 1, "prediction": 1})
    found = report(a, a.assign(prediction=[1, 0] + [1] * 8), untrained=True)
    assert (found["rows"], found["a"], found["b"]) == (10, 1, 0.9)


@pytest.mark.parametrize("ids", [{}, {"id": range(ROWS)}])
def test_files_whose_labels_line_up_but_whose_texts_differ_are_refused(ids, report):
    other = [f"Another {text}" for text in TEXTS]
    with pytest.raises(InputError, match="--column text="):
        report(guesses(1.5, text=TEXTS, **ids), guesses(1.0, text=other, **ids), untrained=True)
    assert report(guesses(1.5, text=TEXTS), guesses(1.0, text=other), columns=["text="])["rows"] == ROWS


def test_ids_decide_where_a_spreadsheet_has_mangled_a_text(report):
    a, b = guesses(1.5, id=range(ROWS), text=TEXTS), guesses(1.0, id=range(ROWS), text=["#NAME?", *TEXTS[1:]])
    assert report(a, b) == report(guesses(1.5), guesses(1.0))


def test_seeds_pair_by_number_or_not_at_all(report):
    shared = report(system(1.5, [1, 2, 3]), system(1.4, [1, 2, 3]))
    found = report(system(1.5, [0, 1, 2, 3]), system(1.4, [3, 2, 1, 9]))
    assert found | {"summary": ""} == shared | {"summary": ""}
    assert "leaving out 2" in found["summary"]
    apart = report(system(1.5, [0, 1, 2]), system(0.5, [5, 6, 7, 8]))
    assert (apart["paired"], apart["seeds"], apart["verdict"]) == (False, 3, "supported")


@pytest.mark.parametrize("seeds", [1, 2])
def test_one_or_two_seeds_settle_nothing(seeds, report):
    found = report(system(3, range(seeds)), system(0.1, range(seeds)))
    assert (found["verdict"], found["low"], found["high"]) == ("inconclusive", None, None)
    assert (found["seeds"], found["seeds_needed"]) == (seeds, 3)


def test_untrained_systems_get_the_paired_t_interval_of_their_rows(report):
    a, b = (system(skill, [0]).drop(columns="seed") for skill in (1.5, 0.5))
    right = [1.0 * (logits_of(skill, 0).argmax(1) == LABELS) for skill in (1.5, 0.5)]
    found = report(a, b, untrained=True)
    assert (found["low"], found["high"]) == pytest.approx(stats.ttest_rel(*right).confidence_interval())
    assert (found["seeds"], found["verdict"]) == (0, "supported")
    assert report(system(1.5), b)["verdict"] == "inconclusive"
    assert report(system(1.5), b, untrained=True)["verdict"] == "supported"


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda b: b[b.row_id != 7], "only one of them has the ids '7'"),
        (lambda b: b[b.row_id != 7].drop(columns="row_id"), "has 300 and .* has 299"),
        (lambda b: b.assign(row_id=b.row_id.replace(7, 8)), "--column id="),
        (lambda b: b.assign(label=b.label.replace({"dog": "cat", "cat": "dog"})), "differ in the labels"),
        (lambda b: b.sort_values(["seed", "label"]).drop(columns="row_id"), "another order"),
        (lambda b: b.rename(columns={"emu": "yak"}).replace("emu", "yak"), "has the classes"),
        (lambda b: b[:-1], "seed 4 of"),
    ],
)
def test_files_that_do_not_match_are_refused(change, cause, report):
    with pytest.raises(InputError, match=cause):
        report(system(1.5), change(system(1.4)))


def test_a_system_against_itself_is_an_open_case_that_nothing_settles(report):
    found = report(system(1.5), system(1.5))
    assert (found["difference"], found["verdict"], found["seeds_needed"]) == (0, "inconclusive", None)


def test_the_seeds_and_rows_that_it_asks_for_do_settle_the_case():
    rng = np.random.default_rng(0)

    def gap(seeds, rows, exact=False):
        by_seed, by_row = rng.normal(size=(seeds, 1)), 10 * rng.normal(size=rows)
        if exact:  # a pilot that measures the gap and both spreads exactly
            by_seed, by_row = stats.zscore(by_seed, ddof=1), 10 * stats.zscore(by_row, ddof=1)
        return compare(1 + by_seed + by_row, np.zeros((seeds, rows)))

    pilot = gap(5, 200, exact=True)
    seeds, rows = needed(pilot)
    assert pilot.verdict == "inconclusive"
    assert 0.7 < np.mean([gap(seeds, rows).verdict == "supported" for _ in range(300)]) < 0.9


def store(out, method, skill, seed, version="first", finished="2026-01-01", **data):
    """Store a run as if it had trained on that version of a user's file."""
    name, identity = f"{method}-obqa-seed{seed}-0{version[0]}", {"model": "m", "method": method}
    header = {"id": name, "study": "cet", "kind": "Toy", "identity": identity}
    header["settings"] = identity | {"seed": seed, "data": {"name": "mine.csv", "own": {}} | data}
    header["provenance"] = {"finished": finished, "inputs": {"mine.csv": version, method: f"code {seed}"}}
    arrays = {"test_logits": logits_of(skill, seed), "test_labels": LABELS}
    write_record(out / "runs" / "cet" / name, header, Result(arrays=arrays))


def test_seeds_of_different_versions_of_a_file_are_never_pooled(report, tmp_path):
    for method, seed in product(("cet", "finetune"), range(3)):
        store(tmp_path, method, 0.5, seed)
    assert report("cet", "finetune", out=tmp_path)["data_differ"] is None
    store(tmp_path, "cet", 1.5, 0, "corrected", "2026-01-02")
    with pytest.raises(
        InputError, match=r"different versions of mine.csv.* cet-obqa-seed1-0f, cet-obqa-seed2"
    ):
        report("cet", "finetune", out=tmp_path)
    for seed in (1, 2):
        store(tmp_path, "cet", 1.5, seed, "corrected", "2026-01-02")
    found = report("cet", "finetune", out=tmp_path)
    assert found["a"] == report(system(1.5, range(3)), system(0.5, range(3)))["a"]
    assert found["summary"].startswith("The data differ: A and B saw different rows of mine.csv.")


def test_seeds_may_each_draw_their_rows_of_a_named_data_set(report, tmp_path):
    for method, seed in product(("cet", "finetune"), range(3)):
        store(tmp_path / "named", method, 0.5, seed, f"rows {seed}", draw=seed, own=None)
        store(tmp_path / "file", method, 0.5, seed, f"rows {seed}", draw=seed)
    found = report("cet", "finetune", out=tmp_path / "named")
    assert (found["seeds"], found["data_differ"]) == (3, None)
    with pytest.raises(InputError, match="more than their seeds"):
        report("cet", "finetune", out=tmp_path / "file")


def test_stored_runs_are_found_by_id_pattern_or_folder(report, tmp_path):
    records = tmp_path / "runs" / "cet"
    for (method, skill), seed in product({"cet": 1.5, "finetune": 1.4}.items(), (1, 2, 10)):
        store(tmp_path, method, skill, seed)
    found = report("cet-obqa", "finetune-obqa*", out=tmp_path)
    assert found == report(system(1.5, [1, 2, 10]), system(1.4, [1, 2, 10]))
    assert report(records / "cet-obqa-*", "finetune-obqa", out=tmp_path) == found
    assert report(records / "cet-obqa-seed1-0f", "finetune-obqa-seed1", out=tmp_path)["seeds"] == 1
    for name, cause in {"obqa": "more than their seeds", "nothing": "no file, and no run"}.items():
        with pytest.raises(InputError, match=cause):
            report(name, "cet-obqa", out=tmp_path)


@pytest.mark.parametrize("name", ["mnli", "snli"])
def test_real_seeds_of_one_model_get_a_verdict_one_time_in_twenty(name, real_data):
    seeds = aligned(by_seed(read_predictions(real_data / "bert_seeds" / f"{name}.csv.gz", Reading({}))))
    for metric in ORACLES:
        rng, scores, paired, unpaired = np.random.default_rng(0), score(seeds, metric), [], []
        (arm,) = scores.arms
        for five in combinations(arm.seeds[:-1], 5):  # each way to halve ten
            rest = [seed for seed in arm.seeds if seed not in five]
            pairings = [replace(arm.at(rng.permutation(rest).tolist()), seeds=five) for _ in range(4)]
            a, b, *renumbered = (replace(scores, arms=(x,)) for x in (arm.at(five), arm.at(rest), *pairings))
            unpaired.append((a - b).verdict != "inconclusive")
            paired += [(a - other).verdict != "inconclusive" for other in renumbered]
        print(f"{name}, {metric}: paired {np.mean(paired):.1%}, unpaired {np.mean(unpaired):.1%}")
        assert 0.02 <= np.mean(paired) <= 0.08
        assert 0.02 <= np.mean(unpaired) <= 0.08
