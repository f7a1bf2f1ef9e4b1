"""What the study's notebooks read from their records, and how they name a run."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import log_softmax

from plmlab.cet import published
from plmlab.cet.experiment import ChoiceRun, choice_method
from plmlab.cet.references import gold_answers
from plmlab.cet.untrained import CosineRun
from plmlab.data import Choice, Data
from plmlab.metrics.temperature import ABSENT, supported_temperature
from plmlab.training.run import Run
from plmlab.training.store.record import Record

UNTRAINED = "Untrained (cosine)"
STOPPED = "Stopped early"  # after the epochs that all methods share
FURTHER_METHODS = {
    "augmentation": "Augmentation",
    "lora": "LoRA",
    "cet_lora": "CET + LoRA",
}  # not the paper's
OVERFITTING = 1.05  # a last dev loss this many times the lowest is more than noise
DASH = "–"


def held_out_splits(checkpoint: str) -> tuple[str, ...]:
    """Return the splits that play no part in training. The dev rows do if they choose the best checkpoint."""
    return ("dev", "test") if checkpoint == "last" else ("test",)


def held_out(record: Record) -> np.ndarray:
    """Return 100 for each held-out question that the run answered right, and 0 for the others."""
    splits = record.settings.get("splits") or held_out_splits(record.settings["recipe"].get("checkpoint"))
    arrays = record.arrays
    correct = [arrays[f"{split}_logits"].argmax(1) == arrays[f"{split}_labels"] for split in splits]
    return 100.0 * np.concatenate(correct)


def scaled_nll(record: Record) -> np.ndarray:
    """Return each held-out question's loss after temperature scaling, which takes overconfidence out of it.

    The dev rows fit the temperature of the test rows, and the other way round.
    """
    arrays, losses = record.arrays, []
    for split in held_out_splits(record.settings["recipe"].get("checkpoint")):
        other = "test" if split == "dev" else "dev"
        temperature = supported_temperature(arrays[f"{other}_logits"], arrays[f"{other}_labels"]).value
        log_p = log_softmax(arrays[f"{split}_logits"].astype(np.float64) / temperature, axis=1)
        losses.append(-log_p[np.arange(len(log_p)), arrays[f"{split}_labels"]])
    return np.concatenate(losses)


def chance(record: Record, part: str = "test") -> float:
    """Return the accuracy (%) of picking an option at random."""
    options = (record.arrays[f"{part}_logits"] > ABSENT).sum(1)
    return float(np.mean(100 / options))


def overfitted(records: Iterable[Record]) -> bool:
    """Tell whether most of these runs ended with a dev loss clearly above their lowest."""
    curves = [[point["dev_loss"] for point in record.curve] for record in records]
    rising = [losses[-1] > OVERFITTING * min(losses) for losses in curves]
    return sum(rising) > len(rising) / 2


def untrained_like(run: ChoiceRun) -> CosineRun:
    """Return the baseline that scores this run's model, untrained, on the same held-out questions."""
    return CosineRun(data=run.data, model=run.model, splits=held_out_splits(run.recipe.checkpoint))


def with_shared_start(run: ChoiceRun, epochs: int) -> ChoiceRun:
    """Return the run as it goes on from `epochs` of plain fine-tuning, which every method then shares."""
    if not epochs:
        return run
    recipe = run.recipe.replace(epochs=epochs, steps=None, schedule="constant")
    return run.replace(start=run.replace(method="finetune", recipe=recipe, keep=True))


def whole_curve(run: ChoiceRun, records: Mapping[Run, Record]) -> list[dict[str, float]]:
    """Return the run's curve after that of its shared start, from which the epochs are then counted."""
    before = records[run.start].curve if run.start else []
    done = before[-1]["epoch"] if before else 0
    return [*before, *(point | {"epoch": done + point["epoch"]} for point in records[run].curve)]


def half_of(data: Data) -> Data:
    """Return the data set with half of its training rows. A published set need not be downloaded for that."""
    is_published = data.name in published.TRAINING_ROWS and not (data.sample or data.is_local)
    rows = published.TRAINING_ROWS[data.name] if is_published else len(data.load().train)
    if data.train:
        rows = min(rows, data.train)
    return data.replace(train=max(1, rows // 2))


def data_title(run: ChoiceRun | CosineRun) -> str:
    return published.TITLES.get(run.data.label, run.data.label)


def method_title(run: ChoiceRun | CosineRun, **defaults: Any) -> str:
    """Return the method's name, with the settings that differ from `defaults` or else from its own."""
    if isinstance(run, CosineRun):
        return UNTRAINED
    method = run.method
    if method.local:
        name, changes = f"Your {method.name}", method.changes()
    else:
        name = (published.METHODS | FURTHER_METHODS).get(method.name, method.name)
        usual = choice_method(method.name, **defaults).settings
        changes = {key: value for key, value in method.settings.items() if value != usual[key]}
    return " ".join([name, *(f"{key}={value}".removesuffix(".0") for key, value in changes.items())])


def question_with_references(rows: Sequence[Choice], row: int, neighbours: Iterable[int]) -> pd.DataFrame:
    """Return a table of one training question and its references, each with its gold answer."""
    shown = [rows[row], *(rows[other] for other in neighbours if other >= 0)]
    roles = ["question"] + ["reference"] * (len(shown) - 1)
    questions = [each.question for each in shown]
    return pd.DataFrame({"role": roles, "question": questions, "gold answer": gold_answers(shown)})


def set_up_of(record: Record) -> str:
    """Name a run's model, with its limit on training rows and its frozen layers if it has any."""
    model, recipe = record.identity.model, record.settings.get("recipe")
    if not recipe:  # the untrained baseline
        return model
    counts = {"rows": record.settings["data"].get("train"), "frozen layers": recipe.get("frozen_layers")}
    return ", ".join([model, *(f"{count:,} {name}" for name, count in counts.items() if count)])


def paper_table(records: Iterable[Record]) -> pd.DataFrame:
    """Return the paper's accuracy table, with our test accuracy under each method's published row.

    Each model and variant of ours has a row of its own, of means over seeds. A cell with no run is NaN.
    """
    # For each method, (model, variant) and data set: the accuracy of each seed.
    ours: dict[str, dict[tuple[str, str], dict[str, list[float]]]] = defaultdict(dict)
    for record in records:
        _, method, data, variant = record.identity
        if data in published.TITLES:
            model = set_up_of(record)
            variant = ",".join(
                part for part in variant.split(",") if not part.startswith(("rows=", "start="))
            )
            correct = record.arrays["test_logits"].argmax(1) == record.arrays["test_labels"]
            ours[method].setdefault((model, variant), {}).setdefault(data, []).append(100 * correct.mean())

    rows = []
    for method, title in {"cosine": UNTRAINED, **published.METHODS}.items():
        if title in published.ACCURACY:
            rows.append([title, "paper", *published.ACCURACY[title], ""])
            if not ours[method]:
                rows.append([title, "ours", *[np.nan] * len(published.TITLES), ""])
        for (model, variant), by_data in ours[method].items():
            scores = [by_data.get(data) for data in published.TITLES]
            means = [np.mean(of_seeds) if of_seeds else np.nan for of_seeds in scores]
            seeds = " / ".join(str(len(of_seeds)) for of_seeds in scores if of_seeds and title != UNTRAINED)
            rows.append([f"{title} {variant}".strip(), f"ours: {model}", *means, seeds])
    return pd.DataFrame(rows, columns=["method", "source", *published.TITLES.values(), "seeds"])
