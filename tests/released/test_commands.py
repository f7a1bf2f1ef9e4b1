"""The releases' commands, notebook parameters and profiles, in this process."""

import ast
import json
import shutil
from pathlib import Path
from unittest import mock

import pandas as pd
import pytest

from planting import ROOT, undrawn
from plmlab.models.source import Model
from plmlab.notebook import Lab
from plmlab.options import Options, notebook_folder
from plmlab.training.execute import execute
from plmlab_tools import bench
from plmlab_tools.runner.batch import Batch
from plmlab_tools.runner.notebooks import select, tagged
from released.examples import PAGES, RELEASES, commands_of

BY_PAGE = {(release, page): commands_of(release, page) for release in RELEASES for page in PAGES[release]}
COMMANDS = list(dict.fromkeys(tuple(words) for commands in BY_PAGE.values() for words in commands))
SELECTED = {
    "01": "01 1 data inspection",
    "02": "02 reference retrieval",
    "03": "03 3 cet training cet_training baselines 03_cet_training.ipynb",
    "04": "04 calibration",
    "05": "05 exposure exposure_bias bias",
    "06": "06 cross cross_lingual cross-lingual crosslingual encoders objectives",
    "07": "07 grounded generation long_input knowledge",
    "08": "08 report",
}
# The changelog's upgrade step for the committed runs that others have replaced.
SUCCESSORS = {"cet-csqa-all-MiniLM": "cet-w0=0.7", "finetune-csqa-all-MiniLM": "finetune-rows=1700-start"}
ON_FILES = ("predict", "calibrate", "compare", "ask", "runs", "reproduce")


def each(command):
    chosen = [words for words in COMMANDS if words[0] == command]
    return pytest.mark.parametrize("words", chosen, ids=" ".join)


def each_file(folder):
    paths = [path for release in RELEASES.values() for path in sorted((release / folder).iterdir())]
    return pytest.mark.parametrize("path", paths, ids=lambda path: f"{path.parents[1].name}-{path.stem}")


@pytest.fixture
def parsed(plmlab, folder):
    """From a command to each notebook that it would execute, with its config and papermill's parameters."""
    (mine,) = [code for language, code in PAGES["0.2.0"]["docs/recipes.md"] if language == "yaml"]
    (folder / "notebooks" / "profiles" / "mine.yaml").write_text(mine)

    def chosen_by(*words):
        with (
            mock.patch.object(Batch, "rehearse", return_value=(None, None)),
            mock.patch.object(Batch, "run", autospec=True, return_value=None) as executed,
        ):
            plmlab(*(word.replace("~", str(folder)) for word in words))
        return [
            (notebook, config, notebook.parameters(config, batch.assignments, reuse=False))
            for batch, notebook, config, *_ in (call.args for call in executed.call_args_list)
        ]

    return chosen_by


def planned(chosen):
    """The runs that the notebooks list. On the way there, they check the keys inside their dicts."""
    runs = []
    with (
        mock.patch.dict("os.environ", Options(dry_run=True).environment()),
        mock.patch.object(Lab, "plan", lambda lab, listed=(), *rest, **needs: runs.extend(listed)),
        undrawn(),
    ):
        for notebook, _, parameters in chosen:
            names, document = {"__name__": "__main__"}, notebook.document
            for cell in document.cells[: max(tagged(document, "runs"), default=-1) + 1]:
                tags = cell.metadata.get("tags", [])
                if cell.cell_type == "code" and "data-rows" not in tags:
                    exec(cell.source, names)
                if "parameters" in tags:
                    names |= parameters
    return runs


@each("run")
def test_run(words, parsed):
    chosen = parsed(*words)
    if "--only" not in words:
        assert {notebook.name[:2] for notebook, *_ in chosen} >= SELECTED.keys()
    elif "--set" in words:
        assert planned(chosen)
    else:
        assert chosen


@each_file("parameters")
def test_a_notebook_or_its_sibling_takes_each_of_its_parameters(path, parsed):
    given = {line.target.id: ast.literal_eval(line.value) for line in ast.parse(path.read_text("utf-8")).body}
    number = path.name[:2]
    for name in ("profile", "reuse", "step_0_only"):  # the changelog has the step for the last
        given.pop(name, None)
    texts = {key: value if isinstance(value, str) else json.dumps(value) for key, value in given.items()}
    # These two leave notebooks out, and the other settings of those would go unchecked.
    apart = {key: texts.pop(key) for key in ("dataset", "skip") if key in texts}
    chosen = parsed("run", "--only", number, *(f"--set={key}={text}" for key, text in texts.items()))
    for key, text in apart.items():
        chosen += parsed("run", "--only", number, f"--set={key}={text}")
    for key, value in given.items():
        assert value in [getattr(config, key) for _, config, _ in chosen if hasattr(config, key)], key
    assert planned(chosen) or number in ("01", "02", "08")


@each_file("profiles")
def test_a_profile_is_accepted(path, folder, parsed):
    shutil.copyfile(path, folder / "notebooks" / "profiles" / path.name)
    studies = {run.study for run in planned(parsed("run", "--profile", path.stem))}
    assert studies >= {"cet", "calibration", "exposure", "crosslingual", "generation"}


@pytest.mark.parametrize("number", SELECTED)
def test_only_selects_work_of_the_same_number(number):
    for word in SELECTED[number].split():
        assert {notebook.name[:2] for notebook in select(notebook_folder(), [word])} == {number}, word


@each("inspect")
def test_inspect(words, plmlab):
    assert ("żółta lampa 0" if "opinie.csv" in words else "What follows 0?") in plmlab(*words)


def train_tiny(runs, folder):
    """Train the runs that save their model, with a tiny model for two steps. Return the last one's id."""
    kept = [run for run in runs if getattr(run, "keep", False) and not run.parents()]
    for run in kept:
        model = (
            Model(name="tiny-marian", kind="seq2seq") if run.study == "exposure" else Model(name="tiny-bert")
        )
        languages = {"language": "", "source_language": ""} if run.study == "exposure" else {}
        tiny = run.replace(model=model, recipe=run.recipe.replace(steps=2), **languages)
        record = execute(tiny, Options(out=folder))
    return record.id


PAGES_ON_FILES = [page for page, commands in BY_PAGE.items() if any(c[0] in ON_FILES for c in commands)]


@pytest.mark.parametrize("page", PAGES_ON_FILES, ids=" ".join)
def test_a_pages_commands_on_files_and_runs_work_in_their_order(page, folder, plmlab, parsed, request):
    commands, run_id = BY_PAGE[page], "cet-questions"
    trains = [words for words in commands if words[0] == "run" and {"keep=true", "export=true"} & set(words)]
    trains = trains or [words for words in commands if "dataset=intents.csv" in words][-1:]
    if not trains:
        request.getfixturevalue("stored")
    if page[1] == "docs/recipes.md":
        shutil.copyfile("new_questions.csv", "new.csv")
    if page[1] == "docs/comparing.md":
        shutil.copytree(
            ROOT / "results" / "cpu" / "records" / "cet", folder / "results" / "cpu" / "records" / "cet"
        )

    if page[1] == "docs/studies/exposure.md":
        Path("new.csv").unlink()  # here it is the output

    for words in commands:
        if words in trains:
            run_id = train_tiny(planned(parsed(*words)), folder)
        if words[0] not in ON_FILES:
            continue
        if "$(plmlab" in words:
            words = [*words[:2], *plmlab("runs", "list", "finetune", "--ids").split()]
        if "old.csv" in words:
            for name in ("new.csv", "old.csv"):
                shutil.copyfile(RELEASES["0.2.0"] / "stored" / "predicted_labels.csv", name)
        # A tiny run stands in for the committed one, which would train for minutes.
        stand_ins = {"RUN": run_id, "cet-obqa-all-MiniLM-L6-v2-seed10": run_id, "~/data": "data"}
        stand_ins |= SUCCESSORS
        printed = plmlab(*(stand_ins.get(word, word) for word in words))

        if "--output" in words:
            assert len(pd.read_csv(words[words.index("--output") + 1])) >= 40
        elif words[0] == "predict":
            assert len(printed.splitlines()) > 40
        elif "logits.npz" in words:  # the odds are 3 to 1, and ln 3 = 1.0986
            fit = json.loads(plmlab(*words, "--json"))
            assert (fit["accuracy"], fit["temperature"]) == (0.75, pytest.approx(2 / 1.0986, abs=0.01))
        elif words[:2] == ["runs", "remove"]:
            assert not list(Path("runs").glob("*/finetune*"))
        else:
            assert printed


@each("notebooks")
def test_notebooks(words, folder, plmlab):
    shutil.rmtree(folder / "notebooks")
    plmlab(*words)
    copies = select(folder / words[1] / "notebooks", [])
    assert {notebook.variables["profile"] for notebook in copies} == {(*words[3:], "quick")[0]}


@each("bench")
def test_bench(words, plmlab):
    with mock.patch("plmlab_tools.bench.run_benchmarks") as run_benchmarks:
        plmlab(*words)
    assert set(run_benchmarks.call_args.args[0]) <= set(bench.BENCHMARKS)


def test_data_list_and_fetch(plmlab):
    assert "massive" in plmlab("data", "list", "--data", "data")
    with mock.patch("plmlab.data.fetching.fetch") as fetch:
        plmlab("data", "fetch", "obqa", "massive/en", "--data", "data")
    fetched = {call.args for call in fetch.call_args_list}
    assert fetched >= {("obqa", "", Path("data")), ("massive", "en", Path("data"))}
