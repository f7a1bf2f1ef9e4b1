import importlib
import linecache
import shutil
import sys
import types

import pytest

from plmlab.cet import ChoiceRun
from plmlab.data import Data
from plmlab.models.source import Model
from plmlab.training.recipe import Recipe
from plmlab.training.store import key
from plmlab.training.store.key import code_digest, run_key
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


def test_the_key_follows_the_code_that_trains_and_no_other(tmp_path, monkeypatch):
    library = shutil.copytree(key.PACKAGE, tmp_path / "plmlab", ignore=shutil.ignore_patterns("__pycache__"))
    monkeypatch.setattr(key, "PACKAGE", library)

    def digest_after(edit, *names):
        for name in names:
            (library / name).write_text(edit((library / name).read_text(encoding="utf-8")), encoding="utf-8")
        return key.files_digest([library / "cet" / "experiment.py"], {})

    def add_code(text):
        return text + "\nCHANGED = True\n"

    def reword(text):
        return text.replace('"""', '"""Reworded. ', 1).replace('"""Both', '"""Each') + "\n\n# A comment\n"

    before = digest_after(str)
    assert digest_after(reword, "cet/losses.py", "training/recipe.py") == before
    others = ["reporting/figures.py", "notebook/lab.py", "exposure/__init__.py", "cli.py"]
    assert digest_after(add_code, *others) == before
    trainers = ["cet/losses.py", "models/fast.py", "training/step.py", "training/batching.py"]
    assert len({before, *(digest_after(add_code, name) for name in trainers)}) == 1 + len(trainers)


@pytest.mark.parametrize("edited", ["mine/run.py", "mine/near.py", "mine/far.py", "beside.py"])
def test_the_key_follows_a_users_own_modules(edited, tmp_path, monkeypatch):
    (tmp_path / "mine").mkdir()
    for name in ("mine/__init__.py", "mine/near.py", "mine/far.py", "beside.py", "unused.py"):
        (tmp_path / name).write_text("")
    (tmp_path / "mine/run.py").write_text("from . import near\nimport mine.far, beside\nclass Mine: ...\n")
    monkeypatch.syspath_prepend(tmp_path)
    kind = importlib.import_module("mine.run").Mine

    def digest_after_editing(name):
        (tmp_path / name).write_text((tmp_path / name).read_text() + "RATE = 2\n")
        key.module_digest.cache_clear()
        return code_digest(kind)

    try:
        assert digest_after_editing("unused.py") == digest_after_editing("unused.py")
        assert code_digest(kind) != digest_after_editing(edited)
    finally:
        for name in ("mine", "mine.run", "mine.near", "mine.far", "beside"):
            del sys.modules[name]


def test_the_key_of_a_class_in_a_notebook_follows_the_cells_that_it_uses(monkeypatch):
    notebook = types.ModuleType("a_notebook")
    monkeypatch.setitem(sys.modules, "a_notebook", notebook)

    def key_after(cell):
        name = f"<cell {len(linecache.cache)}>"
        monkeypatch.setitem(linecache.cache, name, (len(cell), None, cell.splitlines(keepends=True), name))
        exec(compile(cell, name, "exec"), vars(notebook))
        return run_key(notebook.Mine())

    first = key_after(
        "from plmlab.training.run import Run\n"
        "WEIGHT = 1\n"
        "def penalty(x):\n    return WEIGHT * x\n"
        "class Shrink:\n    @staticmethod\n    def loss(x):\n        return [penalty(y) for y in x]\n"
        "class Mine(Run):\n    def execute(self, work):\n        return Shrink()\n"
    )
    assert key_after("x = work = 3\ndef plot():\n    pass\n") == first
    assert key_after("def penalty(x):\n    'Why.'\n    return WEIGHT * x  # how\n") == first
    changed = [
        key_after("WEIGHT = 2\n"),
        key_after("def penalty(x):\n    return WEIGHT * x * x\n"),
        key_after("from plmlab.cet.losses import cet_loss as penalty\n"),
        key_after("from plmlab.models.sentences import mean_pool as penalty\n"),
        key_after("class Shrink:\n    RATE = 1\n"),
        key_after("class Shrink:\n    RATE = 2\n"),
    ]
    assert len({first, *changed}) == 1 + len(changed)
