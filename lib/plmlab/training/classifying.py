"""Train a classifier, score it and save it: what the runs of three studies share."""

import logging
import time
from collections.abc import Callable, Mapping
from contextlib import AbstractContextManager, nullcontext
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from plmlab.data import Data, label_key
from plmlab.errors import InputError
from plmlab.metrics.temperature import ABSENT, LEAST_PROBABILITY, supported_temperature
from plmlab.models.classifier import Classifier
from plmlab.models.inputs import TEXTS, Item, texts_of
from plmlab.models.kept import save_kept, save_training_keys
from plmlab.training.finetuning import accuracy_and_loss, gold_labels
from plmlab.training.loop import Scores, train
from plmlab.training.method import Method
from plmlab.training.recipe import Recipe
from plmlab.training.run import Result, Score, Work
from plmlab.training.scoring import predict_logits

logger = logging.getLogger(__name__)


class Part(NamedTuple):
    """One split, ready for a classifier."""

    rows: list[Any]
    items: list[Item]
    labels: np.ndarray
    """A label that the classifier has no class for gets the number after its last class."""
    texts: int | None
    """How many texts a row has. It is None for questions."""
    dataset: str
    split: str
    subset: str


def encode_part(classifier: Classifier, split: str, *sets: Data, subset: str = "") -> Part:
    """Pool that split of the `sets`. Its score is filed under the first set's name and `subset`."""
    rows = [row for data in sets for row in getattr(data.load(), split)]
    name = f"{'+'.join(data.label for data in sets)} ({split})"
    has_labels = classifier.form.kind == "label"
    items = encode_test_rows(classifier, rows) if has_labels and split == "test" else classifier.encode(rows)
    texts = texts_of(rows) if has_labels else None
    return Part(rows, items, gold_labels(items, name), texts, sets[0].name, split, subset)


def encode_test_rows(classifier: Classifier, rows: list[Any]) -> list[Item]:
    """Encode labelled texts, of which some may have a label that the classifier never saw."""
    known = {label_key(name) for name in classifier.form.labels}
    unseen = {label for label in {row.label for row in rows} if label and label_key(label) not in known}
    items = classifier.encode([replace(row, label=None) if row.label in unseen else row for row in rows])
    return [
        item._replace(label=item.classes) if row.label in unseen else item
        for row, item in zip(rows, items, strict=True)
    ]


def with_unseen_class(logits: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """Add a column for the labels that the classifier lacks, if any, so that those rows count as wrong."""
    unseen = labels == logits.shape[1]
    if not unseen.any():
        return logits
    column = np.where(unseen, logits.max(1) + np.log(LEAST_PROBABILITY), ABSENT)
    return np.column_stack([logits, column.astype(logits.dtype)])


def train_classifier(
    classifier: Classifier,
    method: Method[Any],
    parts: Mapping[str, Part],
    recipe: Recipe,
    work: Work,
    *,
    select: Callable[[Scores], float],
    keep: bool = False,
    score_last: bool = False,
    while_training: AbstractContextManager[Any] | None = None,
) -> tuple[Result, dict[str, float]]:
    """Train on `parts["train"]`, go back to the step that `select` rates best, and score the other parts.

    `select` is given `dev_accuracy` and `dev_loss`. Each scored part gives the arrays `NAME_logits` and
    `NAME_labels`. With `score_last` it also gives `last_NAME_logits`, unless the last step is the best.
    The timings come apart from the result, which is the same in every rerun.
    """
    training, dev = parts["train"], parts["dev"]
    check_texts(parts)
    classifier.form = classifier.form.replace(texts=training.texts)
    cut = {name: sum(item.cut for item in part.items) for name, part in parts.items()}
    if work.is_main:
        log_cut_and_unseen(classifier, parts, cut)

    def dev_scores() -> dict[str, float]:
        scores = accuracy_and_loss(predict_logits(classifier, dev.items, recipe.precision), dev.labels)
        return {f"dev_{name}": value for name, value in scores.items()}

    def logits_of(part: Part) -> np.ndarray:
        return with_unseen_class(predict_logits(classifier, part.items, recipe.precision), part.labels)

    scored = {name: part for name, part in parts.items() if part is not training}
    last_logits = work.scratch / "last_logits.npz"  # a file, since a resumed run no longer has those weights

    def save_last_logits() -> None:
        if score_last:
            arrays: dict[str, Any] = {f"last_{name}_logits": logits_of(part) for name, part in scored.items()}
            if work.is_main:
                np.savez(last_logits, **arrays)

    with classifier.caching_lower_layers(recipe.frozen_layers):
        with while_training or nullcontext():
            history = train(
                method,
                len(training.items),
                recipe,
                work,
                evaluate=dev_scores,
                select=select,
                before_restoring=save_last_logits,
            )
        classifier.merge_adapters()
        started = time.perf_counter()
        logits = {name: logits_of(part) for name, part in scored.items()}
        speed = sum(map(len, logits.values())) / (time.perf_counter() - started)

    rows = {name: len(part.items) for name, part in parts.items()}
    result = Result(curve=history.curve, info={"best_step": history.best_step, "rows": rows, "cut": cut})
    if score_last and history.best_step not in (None, history.steps):
        with np.load(last_logits) as arrays:
            result.arrays |= arrays
    for name, part in scored.items():
        result.arrays |= {f"{name}_logits": logits[name], f"{name}_labels": part.labels}
        accuracy = (logits[name].argmax(1) == part.labels).mean()
        result.scores.append(Score(part.dataset, part.split, "accuracy", accuracy, part.subset))

    def save(folder: Path) -> None:
        temperature = supported_temperature(result.arrays["dev_logits"], dev.labels)
        if temperature.why_none:
            logger.warning(f"The saved model is not calibrated on its dev rows. {temperature.why_none}")
        save_kept(classifier, temperature.value, folder)
        save_training_keys(training.rows, folder)

    if keep and classifier.is_stock:
        work.keep(save)
    elif keep:
        logger.warning(
            "The model is not saved: its method added or replaced weights that can't be merged into "
            "the stock architecture, so it would not load as it was trained."
        )
    return result, {"train_seconds": history.step_seconds, "rows_per_second": speed}


def check_texts(parts: Mapping[str, Part]) -> None:
    training = parts["train"]
    for part in parts.values():
        if part.texts != training.texts:
            raise InputError(
                f"{part.dataset} ({part.split}) has {TEXTS[part.texts]} in a row, but {training.dataset} "
                f"(train) has {TEXTS[training.texts]}. Give the second text the same heading in every file."
            )


def log_cut_and_unseen(classifier: Classifier, parts: Mapping[str, Part], cut: Mapping[str, int]) -> None:
    counts = [f"{n:,} of {len(parts[name].items):,} ({name or 'test'})" for name, n in cut.items() if n]
    if counts:
        dataset, length = parts["train"].dataset, classifier.form.max_length
        logger.warning(f"Rows of {dataset} cut to {length} tokens: {', '.join(counts)}.")
    for part in parts.values():
        unseen = sum(item.label == item.classes for item in part.items)
        if unseen:
            logger.warning(
                f"{part.dataset}: {unseen:,} of {len(part.items):,} test rows have a label that the "
                "training rows lack, and count as wrong."
            )
