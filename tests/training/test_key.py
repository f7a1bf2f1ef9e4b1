import importlib
import shutil
import sys

import pytest

import plmlab
from plmlab.cet import ChoiceRun
from plmlab.data import Data
from plmlab.errors import InputError
from plmlab.models.source import Model
from plmlab.training import digest
from plmlab.training.recipe import Recipe
from plmlab.training.store.key import run_key
from training.toys import Text, Toy


def test_the_key_follows_every_setting_but_not_how_it_was_given():
    class Longer(Recipe):
        extra: int = 0

    base = Toy().recipe
    runs = [Toy(), Toy(seed=1), Toy(keep=True), Toy(recipe=base.replace(warmup=1)), Toy(parent=Toy())]
    runs += [
        Toy(parent=Toy(seed=1)),
        Toy(recipe=Longer(**dict(base))),
        Toy(recipe=Longer(**dict(base), extra=1)),
    ]
    assert len({run_key(run) for run in runs}) == len(runs)
    assert run_key(Toy(seed=0, dropout=0, recipe=base.replace())) == run_key(Toy())


def test_the_key_follows_the_content_of_data_and_of_a_parents_data(tmp_path):
    path = tmp_path / "rows.txt"
    run = Toy(text=Text(path=str(path)))
    keys = []
    for content in ("one", "two", "one"):
        path.write_text(content)
        keys.append((run_key(run), run_key(Toy(parent=run))))
    assert keys[0] == keys[2]
    assert not set(keys[0]) & set(keys[1])


def test_the_key_follows_a_models_weights(tmp_path):
    model = Model(name="tiny-bert").load()
    Model(name="tiny-bert").tokenizer().save_pretrained(tmp_path)
    run = ChoiceRun(data=Data(name="obqa", sample=True), model=Model(name=str(tmp_path)))
    model.save_pretrained(tmp_path)
    before = run_key(run)
    model.save_pretrained(tmp_path)
    assert run_key(run) == before
    model.pooler.dense.bias.data[0] += 1
    model.save_pretrained(tmp_path)
    assert run_key(run) != before


@pytest.fixture
def library(tmp_path, monkeypatch):
    """A copy of the library, as if just imported. Calling this edits its files, and imports it anew."""
    folder = shutil.copytree(
        digest.PACKAGE, tmp_path / "plmlab", ignore=shutil.ignore_patterns("__pycache__")
    )
    monkeypatch.setattr(digest, "PACKAGE", folder)
    monkeypatch.setattr(digest, "source_of", digest.source_of.__wrapped__)

    def edit(change, *names, restart=True):
        for name in names:
            (folder / name).write_text(change((folder / name).read_text("utf-8")), "utf-8")
        if restart:
            monkeypatch.setattr(plmlab, "SOURCES", {path: path.read_bytes() for path in folder.rglob("*.py")})
            digest.parsed.cache_clear()

    edit(str)
    return edit


def add_code(text):
    return text + "\nCHANGED = True\n"


def choice_key(method="finetune"):
    return run_key(
        ChoiceRun(data=Data(name="obqa", sample=True), model=Model(name="tiny-bert"), method=method)
    )


def test_the_key_follows_the_code_that_trains_and_no_other(library):
    def reword(text):
        return text.replace('"""', '"""Reworded. ', 1).replace('"""Both', '"""Each') + "\n\n# A comment\n"

    keys = [choice_key()]
    library(reword, "cet/experiment.py", "training/recipe.py")
    library(add_code, "reporting/figures.py", "notebook/lab.py", "exposure/__init__.py", "data/table.py")
    assert choice_key() == keys[0]
    for name in [
        "models/fast.py",
        "training/step.py",
        *(f"{name.replace('.', '/')}.py" for name in digest.SPLITTING),
    ]:
        library(add_code, name)
        keys.append(choice_key())
    assert len(set(keys)) == len(keys)


def test_each_method_has_its_own_key(library):
    before = {method: choice_key(method) for method in ("finetune", "cet", "bss")}
    library(add_code, "cet/methods/bss.py")
    assert [method for method in before if choice_key(method) != before[method]] == ["bss"]


def test_a_library_file_edited_after_its_import_never_gives_the_new_codes_key(library, monkeypatch):
    loaded = choice_key()
    library(add_code, "training/step.py", restart=False)
    assert choice_key() == loaded
    monkeypatch.setattr(sys.modules["plmlab.training.step"], "__spec__", object())  # as a reload does
    with pytest.raises(InputError, match=r"step\.py was edited after plmlab was imported"):
        choice_key()


@pytest.mark.parametrize("edited", ["mine.run", "mine.near", "mine.far", "mine.late", "beside"])
def test_the_key_follows_a_users_modules_as_they_are_loaded(edited, tmp_path, monkeypatch):
    names = ["mine.run", "mine.near", "mine.far", "mine.late", "beside"]
    (tmp_path / "mine").mkdir()
    files = {name: tmp_path / f"{name.replace('.', '/')}.py" for name in names}
    for file in [tmp_path / "mine/__init__.py", *files.values()]:
        file.write_text("RATE = 1\n")
    files["mine.run"].write_text(
        "from . import near\nimport mine.far, beside\nRATE = 1\n"
        "class Mine:\n    def rate(self):\n        from .late import RATE as late\n"
        "        return RATE + near.RATE + mine.far.RATE + beside.RATE + late\n"
    )
    monkeypatch.syspath_prepend(tmp_path)
    module = importlib.import_module("mine.run")
    try:
        before = digest.digest(module.Mine)
        files[edited].write_text(files[edited].read_text().replace("RATE = 1", "RATE = 22"))
        assert (digest.digest(module.Mine), module.Mine().rate()) == (before, 5)
        importlib.reload(sys.modules[edited])
        assert module.Mine().rate() == 26
        assert digest.digest(module.Mine) != before
    finally:
        for name in ["mine", *names]:
            del sys.modules[name]


def test_the_key_of_a_class_in_a_notebook_follows_the_cells_that_it_uses():
    notebook = {"__name__": "a_notebook"}

    def key_after(cell):
        exec(cell, notebook)
        return run_key(notebook["Mine"]())

    first = key_after(
        "import functools, types, pydantic, numpy as np, pandas as pd, torch\n"
        "from plmlab.training.run import Run\n"
        "WEIGHT = 1\n"
        "def penalty(x):\n    return WEIGHT * x\n"
        "class Shrink:\n    @staticmethod\n    def loss(x):\n        return [penalty(y) for y in x]\n"
        "class Mine(Run):\n    def execute(self, work):\n        return Shrink()\n"
    )
    assert key_after("x = work = 3\ndef plot():\n    pass\n") == first
    assert key_after("def penalty(x):\n    'Why.'\n    return WEIGHT * x  # how\n") == first
    values = ["{}", "[{}]", "{{'a': [{}]}}", "{{{}}}", "np.full(2000, {})", "torch.tensor([{}.0])"]
    values += ["pd.DataFrame([[{}]])", "functools.partial(max, {})", "(lambda n: lambda: n)({})"]
    values += ["dict(a={}).values()", "types.MappingProxyType(dict(a={}))", "lambda: 0\nWEIGHT.by = {}"]
    values += ["pydantic.create_model('Rates', by=(int, {}))"]
    functions = [
        "def penalty(x, by={}):\n    return by * x",
        "def penalty(x, *, by={}):\n    return by * x",
        "@torch.no_grad()\ndef penalty(x):\n    return {} * x",
        "@functools.cache\ndef penalty(x):\n    return x + {}",
        "def penalty(x):\n    return f(a{}=x)",
    ]
    cells = [cell.format(n) for cell in [*(f"WEIGHT = {v}" for v in values), *functions] for n in (2, 3)]
    cells += [
        "from plmlab.cet import cet_loss as penalty",
        "from plmlab.cet import find_references as penalty",
    ]
    cells += ["class Shrink:\n    RATE = [1]", "Shrink.RATE.append(2)"]
    keys = [first]
    for cell in cells:
        keys.append(key_after(cell))
        assert keys[-1] not in keys[:-1], cell
        assert key_after(cell if "append" not in cell else "") == keys[-1], cell
