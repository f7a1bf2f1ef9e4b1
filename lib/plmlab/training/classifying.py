"""Train a classifier, score it and keep it: what the runs of three studies share."""

import sys
import time
from collections.abc import Callable, Mapping
from contextlib import AbstractContextManager, nullcontext
from typing import Any, NamedTuple

import numpy as np

from plmlab import events
from plmlab.data import Data
from plmlab.errors import InputError
from plmlab.metrics.temperature import supported_temperature
from plmlab.models.classifier import Classifier
from plmlab.models.inputs import TEXTS, Item, texts_of
from plmlab.models.kept import save_kept
from plmlab.training.finetuning import accuracy_and_loss, gold_labels
from plmlab.training.loop import Scores, train
from plmlab.training.method import Method
from plmlab.training.recipe import Recipe
from plmlab.training.run import Result, Score, Work
from plmlab.training.scoring import predict_logits


class Part(NamedTuple):
    """One split, ready for a classifier."""

    items: list[Item]
    labels: np.ndarray
    texts: int | None
    """In each row, for labelled texts."""
    dataset: str
    split: str
    subset: str


def encode_part(classifier: Classifier, split: str, *sets: Data, subset: str = "") -> Part:
    """That split of the `sets`, pooled. Its score is filed under the first set's name and `subset`."""
    rows = [row for data in sets for row in getattr(data.load(), split)]
    items = classifier.encode(rows)
    labels = gold_labels(items, f"{'+'.join(data.label for data in sets)} ({split})")
    texts = texts_of(rows) if classifier.form.kind == "label" else None
    return Part(items, labels, texts, sets[0].name, split, subset)


def train_classifier(
    classifier: Classifier,
    method: Method[Any],
    parts: Mapping[str, Part],
    recipe: Recipe,
    work: Work,
    *,
    select: Callable[[Scores], float],
    keep: bool = False,
    while_training: AbstractContextManager[Any] | None = None,
) -> tuple[Result, dict[str, float]]:
    """Train on `parts["train"]`, go back to the step that `select` rates best, and score the other parts.

    `select` is given `dev_accuracy` and `dev_loss`. Each scored part gives the arrays `NAME_logits` and
    `NAME_labels`. The timings come apart from the result, which is the same in every rerun.
    """
    training, dev = parts["train"], parts["dev"]
    for part in parts.values():
        if part.texts != training.texts:
            raise InputError(
                f"{part.dataset} ({part.split}) has {TEXTS[part.texts]} in a row, but {training.dataset} "
                f"(train) has {TEXTS[training.texts]}. Give the second text the same heading in every file."
            )
    classifier.form = classifier.form.replace(texts=training.texts)
    cut = {name: sum(item.cut for item in part.items) for name, part in parts.items()}
    if counts := [f"{n:,} of {len(parts[name].items):,} ({name or 'test'})" for name, n in cut.items() if n]:
        say(
            f"Rows of {training.dataset} cut to {classifier.form.max_length} tokens: {', '.join(counts)}.",
            work,
        )

    def dev_scores() -> dict[str, float]:
        scores = accuracy_and_loss(predict_logits(classifier, dev.items, recipe.precision), dev.labels)
        return {f"dev_{name}": value for name, value in scores.items()}

    with while_training or nullcontext():
        history = train(method, len(training.items), recipe, work, evaluate=dev_scores, select=select)
    rows = {name: len(part.items) for name, part in parts.items()}
    result = Result(curve=history.curve, info={"best_step": history.best_step, "rows": rows, "cut": cut})

    started = time.perf_counter()
    for name, part in parts.items():
        if part is not training:
            logits = predict_logits(classifier, part.items, recipe.precision)
            result.arrays |= {f"{name}_logits": logits, f"{name}_labels": part.labels}
            accuracy = (logits.argmax(1) == part.labels).mean()
            result.scores.append(Score(part.dataset, part.split, "accuracy", accuracy, part.subset))
    speed = (sum(rows.values()) - rows["train"]) / (time.perf_counter() - started)

    if keep:
        temperature = supported_temperature(result.arrays["dev_logits"], dev.labels)
        if temperature.why_none:
            say(
                f"The kept model's confidence is not calibrated on its dev rows. {temperature.why_none}", work
            )
        work.keep(lambda folder: save_kept(classifier, temperature.value, folder))
    return result, {"train_seconds": history.step_seconds, "rows_per_second": speed}


def say(text: str, work: Work) -> None:
    if work.is_main:
        print(text, file=sys.stderr)
        events.emit("note", text=text)
