"""The project's own notebooks: their form, their profiles, their exercises, and whole smoke runs."""

import ast
import json
import os
import re
import shlex
import shutil
import subprocess
import symtable
import sys
from pathlib import Path

import matplotlib.pyplot as plt
import nbformat
import pandas as pd
import pytest

from plmlab.notebook import places
from plmlab.notebook.config import read_profile
from plmlab.options import Options
from plmlab_tools import cli
from plmlab_tools.commands import notebooks
from plmlab_tools.runner.notebooks import Notebook, check_profile, notebook_paths, profile_paths, tagged

ROOT = Path(__file__).parents[1]
FOLDER = ROOT / "notebooks"
NOTEBOOKS = [Notebook.read(path) for path in notebook_paths(FOLDER)]
STUDIES = [notebook for notebook in NOTEBOOKS if notebook.name != "08_report"]
each_notebook = pytest.mark.parametrize("notebook", NOTEBOOKS, ids=lambda notebook: notebook.name)
each_study = pytest.mark.parametrize("notebook", STUDIES, ids=lambda notebook: notebook.name)


def code_of(notebook):
    """The source of each code cell, by its index."""
    return {n: cell.source for n, cell in enumerate(notebook.document.cells) if cell.cell_type == "code"}


@each_notebook
def test_source_is_clean_and_tagged(notebook):
    nbformat.validate(notebook.document)
    code = code_of(notebook)
    assert not any(cell.get("outputs") or cell.get("execution_count") for cell in notebook.document.cells)
    assert max(len(source.splitlines()) for source in code.values()) <= 35
    assert notebook.variables["profile"] == "quick"
    plans = [index for index, source in code.items() if "lab.plan(" in source]
    assert tagged(notebook.document, "runs") == plans
    assert len(plans) <= 1


@each_study
def test_the_parameters_cell_changes_nothing_and_the_next_makes_the_config_and_the_lab(notebook):
    (index,) = tagged(notebook.document, "parameters")
    assigned = {}
    exec(code_of(notebook)[index], {}, assigned)
    assert [assigned.pop(name) for name in ("profile", "reuse", "settings")] == ["quick", False, {}]
    assert assigned == dict.fromkeys(assigned.keys() & notebook.setting_names)
    assert notebook.declared.notebook == notebook.name
    following = code_of(notebook)[index + 1]
    assert f"config = {notebook.declared.__name__}.load(profile, globals())" in following
    assert f'lab = Lab("{notebook.name}"' in following
    assert all(field.description for field in notebook.declared.model_fields.values())


@each_study
def test_no_other_cell_has_a_variable_that_is_named_after_a_setting(notebook):
    """To assign one would change the next config, and to read one would bypass it."""
    (parameters,) = tagged(notebook.document, "parameters")
    for index, source in code_of(notebook).items():
        used, scopes = set(), [symtable.symtable(source, notebook.name, "exec")]
        while scopes:
            scope = scopes.pop()
            used |= {symbol.get_name() for symbol in scope.get_symbols() if symbol.is_global()}
            scopes += scope.get_children()
        if index not in (parameters, parameters + 1):
            assert not used & {*notebook.setting_names, "settings", "profile", "reuse"}, source


@pytest.mark.parametrize("profile", profile_paths(FOLDER))
def test_profile_fits_the_notebooks(profile):
    check_profile(FOLDER, profile)


def test_the_committed_results_are_the_cpu_profiles_own():
    """If not, `./run_all.sh --profile cpu --reuse --replace` remakes them."""
    setups = {one.name: places.Setup.of(one.configure("cpu", []), ROOT) for one in NOTEBOOKS}
    with places.choose_output_dir(ROOT, ["cpu", "another"], setups, hold=False) as place:
        assert place == "cpu"


def test_quick_is_the_notebooks_own_defaults():
    assert read_profile("quick") == {}


def exercises_of(notebook):
    """The inline code of each numbered item under "Try this"."""
    prose = "\n\n".join(cell.source for cell in notebook.document.cells if cell.cell_type == "markdown")
    section = re.search(r"^## Try this\n(.*?)(?=^## |\Z)", prose, re.MULTILINE | re.DOTALL)
    items = re.split(r"^\d+\. ", section[1] if section else "", flags=re.MULTILINE)[1:]
    return [[" ".join(span.split()) for span in re.findall(r"`([^`]+)`", item)] for item in items]


def is_assignment(span):
    return bool(re.match(r"\w+ = ", span))


EDITS = [
    pytest.param(notebook, list(filter(is_assignment, spans)), id=f"{notebook.name}-{number}")
    for notebook in STUDIES
    for number, spans in enumerate(exercises_of(notebook), 1)
    if any(map(is_assignment, spans))
]
COMMANDS = [
    span
    for notebook in STUDIES
    for spans in exercises_of(notebook)
    for span in spans
    if span.startswith("plmlab run")
]


@each_study
def test_try_this_has_a_line_to_type(notebook):
    assert any(edit.values[0] is notebook for edit in EDITS)


@pytest.fixture(scope="module")
def exercises_out(tmp_path_factory):
    return tmp_path_factory.mktemp("exercises")


@pytest.mark.parametrize(("notebook", "lines"), EDITS)
def test_try_this_works_as_printed(notebook, lines, exercises_out, monkeypatch):
    """Each edit must suit `quick`, and is executed under `smoke` as far as the plan.

    With PLMLAB_TRY_THIS=whole it is executed to the notebook's end, which takes several smoke runs' time.
    """
    whole = os.environ.get("PLMLAB_TRY_THIS") == "whole"
    options = Options(out=exercises_out, place="smoke", dry_run=not whole)
    monkeypatch.setenv("PLMLAB_OPTIONS", options.model_dump_json())
    monkeypatch.setattr("plmlab.notebook.Lab.explore", lambda lab, draw, **controls: None)
    names = {ast.parse(line).body[0].targets[0].id for line in lines}
    assert names <= {*notebook.setting_names, "settings", "profile", "reuse"}

    (parameters,), (plan,) = (tagged(notebook.document, tag) for tag in ("parameters", "runs"))
    variables = {"__name__": "notebook"}
    for index, source in code_of(notebook).items():
        exec(source, variables)
        if index == parameters:
            exec("\n".join(lines), variables)
            config = notebook.declared.load(variables["profile"], variables)
            assert config.changes() or config.profile != "quick"
            variables |= {"profile": "smoke", "reuse": False}
        if index == plan and not whole:
            break
    plt.close("all")


def test_the_commands_under_try_this_are_accepted(monkeypatch, tmp_path):
    accepted = []
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("plmlab.models.hub.check_name", lambda name: None)
    monkeypatch.setattr(
        "plmlab_tools.runner.run.run_notebooks", lambda request: accepted.append(request.checked_notebooks())
    )
    for command in COMMANDS:
        monkeypatch.setattr(sys, "argv", shlex.split(command))
        with pytest.raises(SystemExit):
            cli.main()
    assert len(accepted) == len(COMMANDS)


def plain_environment():
    """That of a user with no data folder, whose `python3` kernel is this Python."""
    environment = {name: value for name, value in os.environ.items() if not name.startswith("PLMLAB_")}
    path = os.pathsep.join([str(Path(sys.executable).parent), environment["PATH"]])
    return environment | {"PATH": path, "HF_HUB_OFFLINE": "1"}


@pytest.fixture(scope="module")
def smoke(tmp_path_factory):
    """One run of everything. Its seed is that of the papermill test, which so finds its runs trained."""
    out = tmp_path_factory.mktemp("smoke")
    words = ["run", "--profile", "smoke", "--set", "seeds=7", "--out", out]
    command = [sys.executable, "-m", "plmlab_tools", *words]
    return out, subprocess.run(command, cwd=ROOT, env=plain_environment(), capture_output=True, text=True)


@each_notebook
def test_notebook_runs_in_smoke(smoke, notebook):
    out, done = smoke
    copy = out / "results" / "smoke" / "notebooks" / f"{notebook.name}.ipynb"
    assert copy.exists(), done.stderr
    text = copy.read_text(encoding="utf-8")
    assert str(out) not in text
    assert str(ROOT) + "/" not in text
    assert notebook not in STUDIES or f"== {notebook.name}\n" in done.stdout


def under_papermill(name, folder, **parameters):
    flags = [word for pair in parameters.items() for word in ("-p", *map(str, pair))]
    command = [sys.executable, "-m", "papermill", f"notebooks/{name}.ipynb", "out.ipynb", *flags]
    environment = plain_environment() | {"JUPYTER_DATA_DIR": str(folder), "IPYTHONDIR": str(folder)}
    done = subprocess.run(command, cwd=folder, env=environment, capture_output=True, text=True, timeout=900)
    assert done.returncode == 0, done.stderr[-3000:]
    assert "OutputModel" not in (folder / "out.ipynb").read_text("utf-8")  # papermill can hang on one


@each_study
def test_plain_papermill_runs_it_with_its_parameters(smoke, notebook, tmp_path):
    notebooks.command(tmp_path)
    (tmp_path / "runs").symlink_to(smoke[0] / "runs")
    # The notebook that has `figure_rows` trains nothing here, so a seed would not show in its runs.
    changes = {"figure_rows": 3, "small_seeds": [7], "seeds": [7], "k": 3, "train_rows": 12, "letter_rows": 3}
    name = next(name for name in changes if name in notebook.setting_names)
    under_papermill(notebook.name, tmp_path, profile="smoke", **{name: changes[name]})
    results = tmp_path / "results" / "smoke"
    contents = json.loads((results / "contents" / f"{notebook.name}.json").read_text())
    assert contents["parameters"][name] == changes[name]
    assert not name.endswith("seeds") or 7 in set(pd.read_csv(results / "runs.csv").seed)


def test_plain_papermill_runs_the_report(smoke, tmp_path):
    notebooks.command(tmp_path)
    for folder in ("results", "figures"):
        shutil.copytree(smoke[0] / folder / "smoke", tmp_path / folder / "smoke")
    (tmp_path / "results" / "smoke" / "README.md").unlink()
    under_papermill("08_report", tmp_path, profile="smoke")
    assert (tmp_path / "results" / "smoke" / "README.md").exists()


def test_smoke_leaves_every_study_in_the_report(smoke):
    out, done = smoke
    assert done.returncode == 0, done.stderr
    results, figures = out / "results" / "smoke", out / "figures" / "smoke"
    studies = {"cet", "calibration", "exposure", "crosslingual", "generation"}
    assert set(pd.read_csv(results / "runs.csv").study) == studies
    claims = pd.read_csv(results / "claims.csv")
    assert set(claims.study) == studies
    assert set(claims.verdict) == {"not tested"}  # no claim is judged on the built-in sample
    assert all((results / table).exists() for table in claims.table.dropna())

    report = "".join(page.read_text(encoding="utf-8") for page in results.rglob("*.md"))
    assert "Not run yet" not in report
    pictures = list(figures.glob("*.png"))
    assert len(pictures) > len(studies)
    for picture in pictures:
        assert picture.with_suffix(".pdf").exists()
        assert picture.name in report
