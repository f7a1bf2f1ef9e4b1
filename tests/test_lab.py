import contextlib
import itertools
import shutil
from pathlib import Path
from typing import ClassVar

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest

from plmlab.data import Data, resolve
from plmlab.notebook import Lab, name_of
from plmlab.notebook.stamps import stamp_of
from plmlab.options import Options
from plmlab.reporting.claims import Claim, judge, not_tested
from plmlab.reporting.contents import read_contents
from plmlab.reporting.stats import estimate
from plmlab.reporting.tables import RUN_COLUMNS
from plmlab.training.recipe import Recipe
from plmlab.training.run import Identity, Result, Run, Score
from plmlab_tools.runner.ending import print_endings

TABLE = pd.DataFrame({"score": [1.0]})


class Counting(Run):
    study: ClassVar[str] = "toy"
    data: Data = Data(name="obqa", sample=True)

    def identity(self):
        return Identity("no-model", "count", self.data.label, "k=1")

    def execute(self, work):
        return Result([Score("obqa", "test", "accuracy", 0.5, variant="scaled")], texts={"said": ["private"]})


@pytest.fixture
def new_lab(tmp_path, monkeypatch):
    def make(**options):
        options = Options(**{"out": tmp_path, "place": "smoke", **options})
        monkeypatch.setenv("PLMLAB_OPTIONS", options.model_dump_json())
        return Lab("00_toy", "toy", "smoke")

    return make


@pytest.fixture
def results(tmp_path):
    return tmp_path / "results" / "smoke"


def test_scores_records_and_stamps(new_lab, results):
    lab, run = new_lab(), Counting(seed=3)
    lab.plan([run])
    record = lab.run([run])[run]
    lab.scores()
    lab.table("toy", TABLE, "A caption.")
    lab.finish()
    scores = pd.read_csv(results / "runs.csv")
    assert list(scores.columns) == [*RUN_COLUMNS, "notebook"]
    assert scores.loc[0, ["run", "variant", "seed", "value"]].tolist() == [record.id, "k=1,scaled", 3, 0.5]
    stamp = pd.read_csv(results / "toy.csv")["setup"][0]
    assert stamp == "profile: smoke · model: no-model · data: obqa (built-in sample, model-written) · 1 seed"
    (published,) = new_lab().records_of("00_toy")
    assert (published.id, published.texts, record.texts) == (record.id, {}, {"said": ["private"]})


def test_the_stamp_names_a_set_once_for_three_or_more_languages():
    sets = [Data(name="massive", subset=code, test=5) for code in ("en", "es", "ja")]
    assert stamp_of("cpu", sets).endswith("data: massive (test ≤ 5)")
    assert stamp_of("cpu", sets[:2]).endswith("data: massive/en, massive/es (test ≤ 5)")


def test_the_stamp_counts_seeds_and_shows_when_arms_differ():
    five = [Counting(seed=seed) for seed in range(10, 15)]
    assert stamp_of("cpu", five).endswith(" · 5 seeds")
    assert stamp_of("cpu", [*five, Trained()]).endswith(" · 1 to 5 seeds")


class Trained(Counting):
    recipe: Recipe = Recipe()


def test_runs_in_unlike_arithmetic_are_disclosed(new_lab, results):
    lab, automatic = new_lab(), [Trained(seed=seed) for seed in range(3)]
    records = lab.run([*automatic, Trained(recipe=Recipe(precision="float32")), Counting()])

    def deviations(*precisions):
        for record in records.values():
            record.provenance["hardware"]["auto_precision"] = "float16"
        for run, precision in zip(automatic, precisions, strict=True):
            records[run].provenance["hardware"]["auto_precision"] = precision
        lab.finish(["Smaller."])
        return read_contents(results)["00_toy"].deviations

    assert deviations("float32", "float32", "float32") == ["Smaller."]
    assert "1 in bfloat16 and 2 in float32," in deviations("float32", "bfloat16", "float32")[1]


def test_no_claim_is_judged_on_the_sample(new_lab, results):
    for runs, verdict in (([], "supported"), ([Counting()], "not tested")):
        lab = new_lab()
        lab.plan(runs)
        lab.table("toy", TABLE, "A caption.")
        lab.claims([judge("Above zero", estimate(np.ones((3, 50))), table="toy")])
        lab.finish()
        assert pd.read_csv(results / "claims.csv")["verdict"].tolist() == [verdict]


def test_what_a_notebook_no_longer_makes_is_removed_and_nothing_else(new_lab, tmp_path, results):
    (results / "latex").mkdir(parents=True)
    for name in ("mine.csv", "latex/mine.tex", "latex/old.tex"):
        (results / name).touch()
    for name in ("old", "new"):
        lab = new_lab()
        lab.table(name, TABLE, "A caption.")
        lab.figure(name, plt.figure(figsize=(1, 1)), "A caption.")
        lab.finish()
    left = sorted(path.name for path in tmp_path.glob("*/smoke/**/[!.]*.*"))
    assert left == ["00_toy.json", "mine.csv", "mine.tex", "new.csv", "new.pdf", "new.png"]


def test_a_notebook_that_does_not_end_replaces_nothing(new_lab, tmp_path):
    lab = new_lab()
    lab.run([Counting()])
    lab.scores()
    lab.table("toy", TABLE, "A caption.")
    lab.figure("toy", plt.figure(figsize=(1, 1)), "A caption.")
    lab.claims([])
    assert [path.name for path in tmp_path.iterdir()] == ["runs"]


def test_reuse_finds_the_projects_records_wherever_it_writes(new_lab, tmp_path, monkeypatch):
    lab = new_lab()
    (made,) = lab.run([Counting()]).values()
    lab.finish()
    (tmp_path / "notebooks" / "profiles").mkdir(parents=True)
    monkeypatch.chdir(tmp_path)
    lab = new_lab(out=tmp_path / "elsewhere", place="smoke-k=2", reuse=True)
    assert lab.run([Counting()])[Counting()].provenance == made.provenance
    assert [record.id for record in lab.records_of("00_toy")] == [made.id]
    assert not (tmp_path / "elsewhere" / "runs").exists()


def test_a_dry_run_writes_nothing(new_lab, tmp_path):
    lab = new_lab(dry_run=True)
    lab.table("toy", TABLE, "A caption.")
    lab.figure("toy", plt.figure(), "A caption.")
    lab.plan([Counting()])
    lab.finish()
    assert not list(tmp_path.iterdir())


def reviews(folder, rows=40, name="train.csv"):
    file = folder / "reviews" / name
    file.parent.mkdir(exist_ok=True)
    file.write_text("text,label\n" + "".join(f"Review number {n},{'ab'[n % 2]}\n" for n in range(rows)))
    return resolve(str(file), profile="smoke", task="label")


def test_on_a_users_data_untested_claims_are_left_out(new_lab, results, tmp_path):
    for runs, left in (([], ["Ours", "Theirs"]), ([Counting(data=reviews(tmp_path))], ["Ours"])):
        lab = new_lab()
        lab.plan(runs)
        lab.table("toy", TABLE, "A caption.")
        lab.claims([judge("Ours", estimate(np.ones((3, 50))), table="toy"), not_tested("Theirs", "not run")])
        lab.finish()
        assert pd.read_csv(results / "claims.csv")["claim"].tolist() == left


def test_a_file_named_for_its_split_goes_by_its_folder(tmp_path):
    assert name_of(reviews(tmp_path)) == "reviews/train.csv"
    assert name_of(reviews(tmp_path, name="films.csv"), "test") == "films.csv"
    assert name_of(Data(name="obqa")) == "obqa"


class Doubtful(Trained):
    def warnings(self):
        return ["Its references are few."]


def test_warnings_come_once_before_training_and_not_when_all_is_done(new_lab, tmp_path, caplog):
    def said(runs):
        caplog.clear()
        new_lab().plan(runs)
        return [record.message for record in caplog.records if record.levelname == "WARNING"]

    runs = [Doubtful(data=reviews(tmp_path), recipe=Recipe(batch_size=10), seed=seed) for seed in (0, 1)]
    own, steps, rows, seeds = said(runs)
    assert own == "Its references are few."
    assert "ends at step 4 (32 rows in batches of 10)" in steps
    assert "has 4 test rows" in rows
    assert "up to 49 points" in rows  # 1.96 × √(0.25 / 4)
    assert "takes 3 seeds, and this has 2" in seeds
    new_lab().run(runs)
    assert said(runs) == []
    ample = reviews(tmp_path, rows=1000, name="ample.csv")
    assert said([Trained(data=ample, seed=seed) for seed in range(3)]) == []
    assert said([Doubtful()]) == []  # the built-in sample proves nothing anyway


def test_the_plan_names_the_device_and_precision_and_smoke_its_random_models(new_lab, caplog, monkeypatch):
    monkeypatch.setenv("PLMLAB_DEVICE", "cpu")
    caplog.set_level("INFO", "plmlab")
    new_lab().plan([Trained(recipe=Recipe(precision="float32"))])
    assert "random weights" in caplog.text
    assert "Computing on the CPU in float32" in caplog.text


@pytest.mark.parametrize("survived", range(11))
def test_a_kill_while_storing_never_leaves_old_and_new_results_together(new_lab, results, survived):
    def ready(seed):
        lab = new_lab()
        lab.run([Counting(seed=seed)])
        lab.scores()
        for name in ("first", "second"):
            lab.table(name, pd.DataFrame({"seed": [seed]}), "A caption.")
        lab.claims([Claim("It holds", seeds=seed)])
        return lab

    def seeds_on_disk():
        tables = map(pd.read_csv, results.glob("*.csv"))
        return [table.filter(regex="^seeds?$").iloc[0, 0] for table in tables]

    ready(1).finish()
    lab, steps = ready(2), itertools.count()

    def dying(function):
        def call(path, *arguments, **keywords):
            # Nothing changes on disk after a kill, whatever would have cleaned up.
            if not Path(path).name.startswith(".partial") and next(steps) >= survived:
                raise SystemExit
            return function(path, *arguments, **keywords)

        return call

    with pytest.MonkeyPatch.context() as patch, contextlib.suppress(SystemExit):
        patch.setattr(Path, "unlink", dying(Path.unlink))
        patch.setattr(shutil, "move", dying(shutil.move))
        lab.finish()
    assert len(set(seeds_on_disk())) == 1
    assert len(read_contents(results)["00_toy"].exhibits) == 2  # reading completes the work
    assert seeds_on_disk() == [2] * 4


class Keeping(Counting):
    keep: bool = False

    def execute(self, work):
        work.keep(lambda folder: None)
        return Result()


def test_the_ending_is_the_scores_the_verdicts_and_where_the_rest_is(new_lab, tmp_path, monkeypatch, capsys):
    lab, kept = new_lab(), Keeping(keep=True)
    record = lab.run([kept, Keeping(seed=1)])[kept]
    scores = {
        "method": ["猫\x1b[2J", "007"],
        "ours": [51.234, 7.5],
        "low": [49.0, None],
        "high": [53.0, None],
    }
    lab.table("other", TABLE, "Another.")
    lab.table("toy", pd.DataFrame(scores), "Accuracy.")
    lab.figure("toy", plt.figure(figsize=(1, 1)), "A caption.")
    gain = Claim("It helps", 1.5, 2.25, 1.0, 3.5, 5, "supported", "toy.csv", reading="as published")
    lab.claims([gain, not_tested("It scales", "not run")])
    lab.answer(table="toy", figure="toy")
    lab.finish()
    monkeypatch.chdir(tmp_path)
    capsys.readouterr()
    print_endings(tmp_path, "smoke", ["00_toy", "08_report"])
    assert list(filter(None, capsys.readouterr().out.splitlines())) == [
        "== 00_toy",
        "Accuracy. (profile: smoke)",
        "method         ours [95% CI]",
        "猫 [2J  51.23 [49.00, 53.00]",
        "007                     7.50",
        "verdict                       ours [95% CI]  published  seeds  claim",
        "supported (as published)  2.25 [1.00, 3.50]       1.50      5  It helps",
        "Table:       results/smoke/toy.csv",
        "Figure:      figures/smoke/toy.png",
        f"Saved model: runs/toy/{record.id}",
    ]
