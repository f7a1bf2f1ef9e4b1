import numpy as np
import pytest
import torch
from pydantic import ValidationError

from plmlab.data import Data, resolve
from plmlab.errors import InputError
from plmlab.exposure import DomainRun, Sampling, SmallModel
from plmlab.exposure.scores import METRICS
from plmlab.exposure.small import train_tokenizer
from plmlab.models.source import Model
from plmlab.options import Options
from plmlab.training.execute import execute
from plmlab.training.recipe import Recipe
from plmlab.training.run import Work
from plmlab_tools.bench import two_pass

CAPTIONS, SAYINGS = Data(name="multi30k", sample=True), Data(name="koran", sample=True)
TINY = Model(name="tiny-marian", kind="seq2seq")
SHORT = Recipe(batch_size=4, steps=4, learning_rate=1e-3, precision="float32")


def users_files(folder, sources, targets):
    for name, lines in (("mine.en", sources), ("mine.de", targets)):
        (folder / name).write_text("\n".join(lines) + "\n", encoding="utf-8")
    return resolve(str(folder / "mine.en"), profile="smoke", task="parallel")


def test_vocabulary_is_deterministic_and_loses_no_text():
    texts = [side for row in CAPTIONS.load().train for side in (row.source, row.target)]
    first, second = train_tokenizer(texts, 400), train_tokenizer(texts[::-1], 400)
    assert first.backend_tokenizer.to_str() == second.backend_tokenizer.to_str()
    unseen = "Größe: 10 € , 你好 ."
    assert first.decode(first(unseen)["input_ids"], skip_special_tokens=True).strip() == unseen


def test_small_model_learns_and_is_kept_with_a_vocabulary_from_training_splits(tmp_path):
    recipe = Recipe(
        learning_rate=5e-3, batch_size=16, steps=80, warmup=10, evaluate_every=80, precision="float32"
    )
    small = SmallModel(data=(CAPTIONS,), domains=(SAYINGS,), width=32, layers=1, dropout=0, recipe=recipe)
    barely = SHORT.replace(steps=1, learning_rate=1e-9)
    run = DomainRun(domain=CAPTIONS, model=small, recipe=barely)
    assert DomainRun.model_validate_json(run.model_dump_json()) == run
    options = Options(out=tmp_path)
    record, parent = execute(run, options), execute(small, options)
    assert record.curve[0]["seen_bleu"] > 80
    assert record.curve[0]["dev_loss"] == pytest.approx(parent.curve[-1]["dev_loss"], rel=1e-5)

    texts = [s for data in (CAPTIONS, SAYINGS) for row in data.load().train for s in (row.source, row.target)]
    kept = Model(name=str(parent.kept), kind="seq2seq").tokenizer()
    assert kept.get_vocab() == train_tokenizer(texts, small.vocabulary).get_vocab()


def test_a_killed_run_resumes_with_the_scores_of_every_checkpoint(tmp_path, monkeypatch):
    monkeypatch.setenv("PLMLAB_CHECKPOINT_SECONDS", "0")
    run = DomainRun(
        domain=SAYINGS, model=TINY, sampling=Sampling(), general=(CAPTIONS,), recipe=SHORT, max_length=12
    )

    def kill(step, steps):
        if step == 3:
            raise KeyboardInterrupt

    whole = run.execute(Work(0, tmp_path / "whole"))
    with pytest.raises(KeyboardInterrupt):
        run.execute(Work(0, tmp_path / "killed", kill))
    resumed = run.execute(Work(0, tmp_path / "killed"))
    assert resumed.curve == whole.curve
    assert all(np.array_equal(resumed.arrays[name], array) for name, array in whole.arrays.items())
    assert [METRICS["loss"](whole.arrays["dev"][:, i]) for i in range(5)] == pytest.approx(
        [point["dev_loss"] for point in whole.curve]
    )
    assert whole.info["best_step"] > 0


def test_users_files_need_no_general_text_and_truncation_is_counted(tmp_path):
    sources = [f"{i} " + "long " * 30 * (i < 3) for i in range(20)]
    data = users_files(tmp_path, sources, ["" if i == 5 else f"{i}." for i in range(20)])
    run = DomainRun(domain=data, model=TINY, recipe=SHORT, checkpoints=1, max_length=16, keep=True)
    record = execute(run, Options(out=tmp_path))
    assert record.info["pairs"] == {"train": 16, "dev": 2, "test": 2, "seen": 16}
    assert sum(record.info["truncated"][part] for part in ("train", "dev", "test")) == 3
    trained = Model(name=str(record.kept), kind="seq2seq").load()
    assert not torch.equal(trained.lm_head.weight, TINY.load().lm_head.weight)


def test_sides_of_unequal_length_are_refused_with_both_counts(tmp_path):
    with pytest.raises(InputError, match=r"\b23\b.*\b21\b"):
        users_files(tmp_path, ["A dog."] * 23, ["Ein Hund."] * 21)


def test_early_stopping_is_refused():
    with pytest.raises(ValidationError, match="checkpoints"):
        DomainRun(domain=SAYINGS, model=TINY, recipe=Recipe(patience=2))


def test_benchmark_runs():
    figures = two_pass.measure(1, tiny=True)
    assert figures["two_pass_over_teacher_forcing"] == pytest.approx(
        figures["seconds"]["two_pass"] / figures["seconds"]["teacher_forcing"]
    )
