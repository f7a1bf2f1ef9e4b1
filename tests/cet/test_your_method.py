"""A method written in a cell is trained, keyed, resumed and sent to workers as ours are."""

import numpy as np
import pandas as pd
import pytest
from pydantic import ValidationError

from planting import code_cells, undrawn
from plmlab.cet import CET, ChoiceRun, References
from plmlab.data import Data
from plmlab.errors import InputError
from plmlab.models.source import Model
from plmlab.notebook import Results
from plmlab.options import Options
from plmlab.training.execute import execute
from plmlab.training.job import job_for
from plmlab.training.method import Step
from plmlab.training.planning import complete
from plmlab.training.recipe import Recipe
from plmlab.training.step import accumulate, make_scaler
from plmlab.training.store.key import run_key
from training.toys import Regression

CELL = """
import torch
from plmlab.training.finetuning import FineTuning

SPARED = ["head"]


class Damped(FineTuning):
    share: float = 2  # a whole number, as people write them

    def __init__(self, classifier, items):
        super().__init__(classifier, items)
        self.register_buffer("factor", torch.tensor(self.share))

    def before_step(self, step):
        for name, weight in self.classifier.named_parameters():
            if weight.grad is not None and name.split(".")[0] not in SPARED:
                weight.grad *= self.factor
"""


@pytest.fixture
def cell():
    names = {"__name__": "__main__"}
    exec(CELL, names)
    return names


def run_with(method, **settings):
    recipe = Recipe(learning_rate=1e-2, steps=4, batch_size=4, weight_decay=0, precision="float32")
    data = Data(name="obqa", sample=True, train=8)
    return ChoiceRun(data=data, model=Model(name="tiny-bert"), recipe=recipe, method=method, **settings)


def test_a_name_a_class_and_its_default_settings_are_one_run():
    assert run_with("cet") == run_with(CET) == run_with(CET.using(w0=0.9)) != run_with(CET.using(w0=0.5))
    assert run_with(CET.using(w0=0.5), references=References(k=3)).identity()[1:] == (
        "cet",
        "obqa",
        "k=3,w0=0.5,rows=8",
    )
    assert run_with("finetune", references=References(k=3)) == run_with("finetune")


def test_a_mistaken_method_or_setting_is_refused_at_once():
    with pytest.raises(ValidationError, match=r"Unknown method 'bs'\. Did you mean 'bss'"):
        run_with("bs")
    with pytest.raises(ValidationError, match=r"Unknown setting 'w'\. Did you mean 'w0'"):
        CET.using(w=0.5)
    with pytest.raises(ValidationError, match="less than or equal to 1"):
        CET.using(w0=1.5)


def test_its_settings_and_hook_reach_the_training(cell, tmp_path):
    runs = [
        run_with(method)
        for method in ("finetune", cell["Damped"].using(share=1), cell["Damped"].using(share=0))
    ]
    results = Results(complete(runs, Options(out=tmp_path), []))
    plain, whole, frozen = (record.arrays["test_logits"] for record in results.values())
    np.testing.assert_array_equal(whole, plain)
    assert np.abs(frozen - plain).max() > 1e-3
    assert results.table(by=["method", "variant"])[["method", "variant"]].to_numpy().tolist() == [
        ["finetune", "rows=8"],
        ["Damped", "share=1.0,rows=8"],
        ["Damped", "share=0.0,rows=8"],
    ]


def test_its_record_is_reused_until_its_code_changes(cell, tmp_path):
    def record_id():
        run = run_with(cell["Damped"])
        return complete([run], Options(out=tmp_path, reuse=True), [])[run].id

    first = record_id()
    exec(CELL.replace("SPARED = ", "# Run again.\nSPARED = "), cell)
    assert record_id() == first
    cell["SPARED"].clear()
    assert record_id() != first


def test_an_edited_copy_of_our_method_does_not_pass_for_it(cell):
    exec("import plmlab.cet\nclass CET(plmlab.cet.CET):\n    name = 'cet'", cell)
    copy = run_with(cell["CET"], references=References(k=2))
    assert (copy.identity().method, copy.references.k) == ("CET", 2)
    assert run_key(copy) != run_key(run_with(CET, references=References(k=2)))


def test_constructor_keywords_are_settings_and_a_method_cannot_change_its_runs(cell):
    exec(
        "class Logged(FineTuning):\n"
        "    history: list = []\n"
        "    def __init__(self, classifier, items, weight=0.1):\n"
        "        super().__init__(classifier, items)\n"
        "        self.weight = weight\n"
        "        self.history.append(weight)",
        cell,
    )
    chosen = cell["Logged"].using(weight=50)
    assert chosen.build(None, []).history == chosen.build(None, []).history == [50]
    assert chosen.changes() == {"weight": 50}


def test_two_classes_of_one_name_are_refused_before_anything_trains(cell, tmp_path):
    first = cell["Damped"]
    exec(CELL.replace("*=", "+="), cell)
    with pytest.raises(InputError, match="Two different methods"):
        complete([run_with(first), run_with(cell["Damped"])], Options(out=tmp_path), [])


def test_patching_one_of_our_classes_changes_the_key(cell, monkeypatch):
    before = run_key(run_with("cet"))
    monkeypatch.setattr(cell["FineTuning"], "after_step", lambda method, step: None, raising=False)
    assert run_key(run_with("cet")) != before


def test_weights_moved_within_a_loss_count_under_bfloat16():
    class Moving(Regression):
        def loss(self, groups, step):
            before = self.errors(groups).sum()
            self.head.weight.data += 1
            return self.errors(groups).sum() - before, 1

    recipe, step = Recipe(precision="bfloat16"), Step(0, 1, 0, np.random.default_rng(0), 99)
    assert accumulate(Moving(), [1, 2], step, recipe, 0, make_scaler(recipe))[0] != 0


def test_it_travels_to_a_worker(cell, tmp_path):
    run = run_with(cell["Damped"].using(share=0))
    there = complete([run], Options(out=tmp_path / "there", jobs=2), [])[run]
    here = execute(run, Options(out=tmp_path / "here"))
    assert there.id == here.id
    np.testing.assert_allclose(there.arrays["test_logits"], here.arrays["test_logits"], atol=1e-5)


def test_one_that_cannot_travel_is_refused_before_anything_trains(cell):
    exec("import threading\nSPARED = threading.Lock()", cell)
    with pytest.raises(InputError, match="Damped can't be sent to another process"):
        job_for(run_with(cell["Damped"]), Options())


def test_one_cell_of_notebook_03_puts_it_beside_cet(tmp_path, monkeypatch):
    monkeypatch.setenv("PLMLAB_OPTIONS", Options(out=tmp_path, place="smoke").model_dump_json())
    small = {"profile": "smoke", "model": "tiny-bert", "dataset": ["obqa"], "train_rows": 8, "recipe": {}}
    small |= {"seeds": [0, 1, 2], "methods": ["finetune", "cet"]}
    no_more = {"controls": [], "large_model": ""}
    names = {"__name__": "__main__"}
    with undrawn():
        for source in code_cells("03_cet_training", **small, **no_more):
            exec(f"{CELL}\nyours = [Damped.using(share=0)]" if "yours = []" in source else source, names)
    scores, gains = (pd.read_csv(tmp_path / f"results/smoke/cet_{name}.csv") for name in ("accuracy", "gain"))
    assert scores["method"].tolist() == ["Untrained (cosine)", "Fine-tuning", "CET", "Your Damped share=0"]
    assert gains.set_index("against").loc["Your Damped share=0", ["low", "high"]].notna().all()
    assert ("OpenBookQA", "CET", "Your Damped share=0") in names["gains"]  # the figure's rows
    # The notebook's plain loop has references to mix, and learns.
    assert (names["neighbours"] >= 0).any()
    assert np.mean(names["losses"]) < 0.7 * np.log(4)
