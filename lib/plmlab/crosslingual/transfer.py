"""A classifier that is fine-tuned in some languages and tested in others: intents, and inference."""

import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, nullcontext
from typing import Any, ClassVar

import numpy as np
from pydantic import Field, PositiveInt
from torch import Tensor, nn

from plmlab.data import Data
from plmlab.errors import InputError
from plmlab.models.classifier import Classifier
from plmlab.models.inputs import Format
from plmlab.models.kept import keep
from plmlab.models.source import Model
from plmlab.training.finetuning import FineTuning, accuracy_and_loss, gold_labels
from plmlab.training.loop import train
from plmlab.training.recipe import Recipe
from plmlab.training.run import Identity, Result, Run, Score, Work
from plmlab.training.scoring import predict_logits


class Unregistered(nn.Module):
    """Calls an embedding without owning it."""

    def __init__(self, embedding: nn.Module) -> None:
        super().__init__()
        self.held = (embedding.requires_grad_(False),)

    def forward(self, ids: Tensor) -> Tensor:
        return self.held[0].to(ids.device)(ids)


@contextmanager
def frozen_words(encoder: Any) -> Iterator[None]:
    """Keep the word embedding, most of a multilingual model, out of the gradient and the checkpoints."""
    words = encoder.get_input_embeddings()
    encoder.set_input_embeddings(Unregistered(words))
    try:
        yield
    finally:
        encoder.set_input_embeddings(words.to(encoder.device))


def joint_label(sets: Sequence[Data]) -> str:
    """Such as `massive/en+zh`."""
    return "+".join(
        [sets[0].label, *(data.subset if data.name == sets[0].name else data.label for data in sets[1:])]
    )


class TransferRun(Run):
    study: ClassVar[str] = "crosslingual"

    model: Model
    train: tuple[Data, ...] = Field(min_length=1)
    """Pooled for training. Their dev splits choose the best step, so no other language has a say."""
    tests: dict[str, Data]
    """By language. That of a user's own file is blank."""
    recipe: Recipe = Recipe()
    freeze_words: bool = True
    max_length: PositiveInt = 128
    keep: bool = False
    """Keep the trained model, for `plmlab predict`."""

    def identity(self) -> Identity:
        return Identity(self.model.label, "finetune", joint_label(self.train))

    def execute(self, work: Work) -> Result:
        sets, name = [data.load() for data in self.train], joint_label(self.train)
        names = tuple(sorted({label for splits in sets for label in splits.labels}))
        if len(names) < 2:
            raise InputError(f"{name} needs at least two different labels, but has {len(names)}.")
        form = Format(kind="label", labels=names, max_length=self.max_length)
        classifier = Classifier.pretrained(self.model, form)
        rows = classifier.encode([row for splits in sets for row in splits.train])
        dev = classifier.encode([row for splits in sets for row in splits.dev])
        tests = {language: classifier.encode(data.load().test) for language, data in self.tests.items()}
        commonest = np.bincount(gold_labels(rows, f"{name} (train)")).argmax()
        dev_labels = gold_labels(dev, f"{name} (dev)")
        labels = {key: gold_labels(own, f"{self.tests[key].label} (test)") for key, own in tests.items()}

        def dev_scores() -> dict[str, float]:
            scores = accuracy_and_loss(predict_logits(classifier, dev, self.recipe.precision), dev_labels)
            return {f"dev_{metric}": value for metric, value in scores.items()}

        with frozen_words(classifier.encoder) if self.freeze_words else nullcontext():
            history = train(
                FineTuning(classifier, rows),
                len(rows),
                self.recipe,
                work,
                evaluate=dev_scores,
                select=lambda scores: scores["dev_accuracy"] - 1e-9 * scores["dev_loss"],  # loss breaks ties
            )
        result, started = Result(curve=history.curve), time.perf_counter()
        for language, items in tests.items():
            answers = predict_logits(classifier, items, self.recipe.precision).argmax(1).astype(np.int16)
            result.arrays |= {f"answers_{language}": answers, f"labels_{language}": labels[language]}
            accuracy = (answers == labels[language]).mean()
            result.scores.append(Score(self.tests[language].name, "test", "accuracy", accuracy, language))
        result.info = {
            "parameters": sum(parameter.numel() for parameter in classifier.parameters()),
            "rows": len(rows),
            "commonest": commonest,
            "best_step": history.best_step,
            "train_seconds": history.step_seconds,
            "rows_per_second": sum(map(len, tests.values())) / (time.perf_counter() - started),
        }
        if self.keep:
            dev_logits = predict_logits(classifier, dev, self.recipe.precision)
            work.keep(lambda folder: keep(classifier, folder, dev_logits, dev_labels))
        return result
