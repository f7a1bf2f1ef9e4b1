"""How the runner finds notebooks and their settings. No kernel is needed."""

import os

import pytest

from plmlab.errors import InputError
from plmlab.notebook.config import read_profile
from plmlab.options import Options, notebook_folder
from plmlab.profiles import find_profile
from plmlab_tools.commands import notebooks
from plmlab_tools.runner.notebooks import beside_the_data, select
from plmlab_tools.runner.request import Request

# A notebook without a config class, as users wrote them for version 0.2.
CELL = """
seeds: list[int] = [0]  # which seeds
rows: int | None = 2000  # rows of each split
lr: float = 1e-4
method: Literal["cet", "bss"] = "cet"
columns: dict[str, str] = {}
recipe: dict[str, Any] = {
    "epochs": 1,
    "optimiser": "adamw",
}  # changes to the recipe
"""


def values(profile="quick", /, only=(), **assignments):
    request = Request(profile, list(only), list(assignments.items()), None, Options())
    return {notebook.name: dict(config) for notebook, config in request.checked_notebooks()}


def test_set_beats_the_profile_which_beats_the_cell(project):
    project.notebook("01_a", parameters=CELL)
    project.notebook("02_b", parameters="lr: float = 1.0\nother: int = 1")
    project.profile("cpu", "01_a:\n  lr: 1e-5\n  rows: null\n  recipe: &r {epochs: 5, lr: 2e-5}\n02_b:\n")
    resolved = values("cpu", **{"lr": "3e-5", "recipe.epochs": "3", "columns.question": "Frage"})
    assert resolved["01_a"] == {
        "profile": "cpu",
        "seeds": [0],
        "rows": None,
        "lr": 3e-5,
        "method": "cet",
        "columns": {"question": "Frage"},
        "recipe": {"epochs": 3, "lr": 2e-5},
    }
    assert resolved["02_b"] == {"profile": "cpu", "lr": 3e-5, "other": 1}


def test_removing_a_notebook_does_not_break_the_profiles(project):
    project.notebook("01_a")
    project.profile("cpu", "02_removed: {lr: 1}")
    assert values("cpu") == {"01_a": {"profile": "cpu"}}


def test_profiles_may_share_values_by_anchors(project):
    project.notebook("01_a", parameters=CELL)
    project.notebook("02_b", parameters=CELL)
    project.profile("cpu", "01_a: &shared {lr: 1e-5, rows: 1}\n02_b:\n  <<: *shared\n  rows: 2\n")
    assert [(one["lr"], one["rows"]) for one in values("cpu").values()] == [(1e-5, 1), (1e-5, 2)]


@pytest.mark.parametrize(
    ("key", "text", "message"),
    [
        ("seed", "1", "Unknown setting 'seed'. Did you mean 'seeds'?"),
        ("profile", "cpu", "chosen with --profile"),
        ("rows", "1.5", "rows must be int | None, not '1.5'"),
        ("rows", "true", "rows must be int | None"),
        ("lr", "nan", "lr must be float"),
        ("seeds", "[0,", "seeds must be list[int]"),
        ("method", "cte", "must be 'cet' | 'bss'"),
        ("lr.start", "1", "lr is float, so it has no key 'start'"),
    ],
)
def test_a_bad_assignment_is_refused(project, key, text, message):
    project.notebook("01_a", parameters=CELL)
    with pytest.raises(InputError) as refusal:
        values(**{key: text})
    assert message in str(refusal.value)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("01_a: {seed: 1}", "Did you mean 'seeds'?"),
        ("01_b: {lr: 1}", "Did you mean '01_a'?"),
        ("01_a: {lr: fast}", "lr must be float"),
        ("01_a: {lr: 1}\n01_a: {rows: 1}", "'01_a' is there twice"),
        ("01_a: [lr]", "must map each notebook"),
        ("01_a: {lr: ", "line 1"),
    ],
)
def test_a_bad_profile_is_refused_in_one_line(project, text, message):
    project.notebook("01_a", parameters=CELL)
    project.profile("cpu", text)
    with pytest.raises(InputError, match=r"^[^\n]*cpu\.yaml[^\n]*$") as refusal:
        values("cpu")
    assert message in str(refusal.value)


@pytest.mark.parametrize(
    ("cells", "line", "message"),
    [
        ([], "k = 2 * n", "must run by itself. NameError"),
        ([], "k: int =", "must run by itself. SyntaxError"),
        ([("parameters", "k = 1")], "", "exactly one cell tagged `parameters`, and has 2"),
    ],
)
def test_a_parameters_cell_that_papermill_would_mishandle_is_refused(project, cells, line, message):
    project.notebook("01_a", *cells, parameters=line)
    with pytest.raises(InputError, match=r"^01_a\.ipynb: ") as refusal:
        values()
    assert message in str(refusal.value)


def test_a_saved_edit_beats_the_profile_and_set_beats_the_edit(project):
    project.toy(parameters='k = 3\nrate = 0.5\nsettings = {"rows": 7, "recipe.epochs": 2}')
    project.profile("cpu", "01_a: {k: 2, seeds: [1]}")
    config = values("cpu", rows="8", rate="0.25")["01_a"]
    assert [config[name] for name in ("k", "seeds", "rows", "rate")] == [3, [1], 8, 0.25]
    assert config["recipe"] == {"warmup": 0.1, "epochs": 2}


def test_a_notebook_that_does_not_apply_is_left_out(project):
    project.toy()
    with pytest.raises(InputError, match=r"01_a is left out\. It needs questions"):
        values(file="pairs.csv")
    project.notebook("02_b", parameters="file = ''")
    assert list(values(file="pairs.csv")) == ["02_b"]


def test_only_a_changed_model_is_looked_up_and_never_under_smoke(project, monkeypatch):
    def check_name(name):
        raise InputError(f"There is no model {name}.")

    monkeypatch.setattr("plmlab.models.hub.check_name", check_name)
    project.toy()
    assert values(k="2")["01_a"]["k"] == 2
    assert values("smoke", model="brt")["01_a"]["model"] == "brt"
    with pytest.raises(InputError, match="01_a: There is no model brt"):
        values(model="brt")


def test_a_notebook_that_would_store_nothing_is_refused(project):
    project.notebook("01_a", 'lab = Lab("01_a", "toy", profile)')
    with pytest.raises(InputError, match=r"must end with `lab\.finish"):
        values()


def test_only_takes_a_number_or_part_of_a_name(project):
    for name in ("01_data", "03_cet_training", "06_cross_lingual", "Untitled"):
        project.notebook(name)
    assert list(values()) == ["01_data", "03_cet_training", "06_cross_lingual"]
    assert list(values(only=["crosslingual", "3", "CET"])) == ["03_cet_training", "06_cross_lingual"]
    assert list(values(only=["01,notebooks/03_cet_training.ipynb"])) == ["01_data", "03_cet_training"]
    for word in ("0", "", "date"):
        with pytest.raises(InputError, match="Unknown notebook"):
            values(only=[word])


def test_a_file_name_selects_one_notebook_without_its_siblings(project):
    project.notebook("01_a")
    project.notebook("01_a_more")
    assert list(values(only=["01_a"])) == ["01_a", "01_a_more"]
    assert list(values(only=["01_a.ipynb"])) == ["01_a"]


def test_a_cpu_copy_shows_the_committed_results_and_copying_again_keeps_edits(project, tmp_path):
    project.toy()
    project.profile("cpu", "01_a: {k: 2}")
    before = {name: values(name) for name in ("quick", "cpu")}
    notebooks.command(tmp_path / "copy", "cpu")
    copy = tmp_path / "copy" / "notebooks" / "01_a.ipynb"
    edited = copy.read_text().replace("A caption", "My caption")
    copy.write_text(edited)
    notebooks.command(tmp_path / "copy", "quick")
    assert copy.read_text() == edited

    os.chdir(tmp_path / "copy")
    (notebook,) = select(notebook_folder(), [])
    assert (notebook.variables["profile"], notebook.variables["reuse"]) == ("cpu", True)
    assert {name: values(name) for name in before} == before
    assert notebook.parameters(notebook.configure("cpu", []), [], reuse=False)["reuse"] is False


def test_a_section_serves_the_notebooks_whose_names_begin_with_it_and_the_longest_wins(project):
    project.notebook("01_a", parameters="k: int = 1\nlr: float = 0.1")
    project.notebook("01_a_more", parameters="k: int = 1\nlr: float = 0.1\nrows: int = 1")
    project.notebook("01_about", parameters="k: int = 1")
    project.profile("cpu", "01_a_more: {k: 1}\n01_a: {k: 2, lr: 0.5, rows: 7}")
    resolved = values("cpu")
    assert resolved == {
        "01_a": {"profile": "cpu", "k": 2, "lr": 0.5},
        "01_a_more": {"profile": "cpu", "k": 1, "lr": 0.5, "rows": 7},
        "01_about": {"profile": "cpu", "k": 1},
    }
    assert values("cpu", only=["more"]) == {"01_a_more": resolved["01_a_more"]}


@pytest.mark.parametrize("section", ["{sed: 1}", "{lr: fast}"])
def test_a_profiles_mistake_is_refused_although_its_notebook_is_not_chosen(project, section):
    project.notebook("01_a")
    project.notebook("02_b", parameters=CELL)
    project.profile("cpu", f"02_b: {section}")
    with pytest.raises(InputError, match=r"^cpu\.yaml, 02_b"):
        values("cpu", only=["01"])


def test_the_deciding_profile_has_real_data_and_seeds_that_no_pilot_has_seen():
    seeds = [section["seeds"] for section in read_profile("deciding").values() if "seeds" in section]
    assert min(int(seed) for listed in seeds for seed in listed) >= 10
    assert find_profile("deciding").sample == "never"


@pytest.mark.parametrize(
    ("only", "keys", "left_out"),
    [
        ("01", "dataset", ["01_a_none"]),
        ("01", "dataset columns k", ["01_a_none", "01_a_some"]),
        ("01 some", "dataset columns", ["01_a_none"]),
        ("01", "columns", []),
        ("01", "dataset steps", []),  # no notebook takes both
        ("01 02", "dataset other", ["01_a_none"]),
    ],
)
def test_with_a_dataset_only_the_notebooks_of_a_number_that_can_read_it_run(project, only, keys, left_out):
    project.notebook("01_a_all", parameters="k: int = 1\ndataset: str = ''\ncolumns: dict[str, str] = {}")
    project.notebook("01_a_none", parameters="k: int = 1\nsteps: int = 1")
    project.notebook("01_a_some", parameters="k: int = 1\ndataset: str = ''")
    project.notebook("02_b", parameters="other: int = 1")
    chosen = select(notebook_folder(), only.split())
    assert [
        notebook.name for notebook in beside_the_data(chosen, only.split(), set(keys.split()))
    ] == left_out


def test_a_setting_of_a_side_notebook_does_not_leave_out_its_main_one(project):
    project.notebook("01_a", parameters="dataset = ''")
    project.notebook("01_a_side", parameters="dataset = ''\nsteps = 1")
    assert list(values(dataset="mine.csv", steps="2")) == ["01_a", "01_a_side"]


def test_a_main_notebook_that_takes_no_data_is_left_out(project):
    project.notebook("01_a", parameters="k = 1")
    project.notebook("01_a_side", parameters="dataset = ''")
    assert list(values(dataset="mine.csv")) == ["01_a_side"]
