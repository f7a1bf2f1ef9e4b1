"""A classifier that is fine-tuned in some languages and tested in others."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any, ClassVar

import numpy as np
from pydantic import Field, PositiveInt
from torch import Tensor, nn

from plmlab.crosslingual.metrics import macro_f1
from plmlab.data import Data
from plmlab.errors import InputError
from plmlab.models.classifier import Classifier
from plmlab.models.inputs import Format
from plmlab.models.source import Model
from plmlab.training.classifying import encode_part, train_classifier
from plmlab.training.finetuning import FineTuning
from plmlab.training.recipe import Recipe
from plmlab.training.run import Identity, Result, Run, Score, Work


class Unregistered(nn.Module):
    """Calls an embedding without registering it as a submodule, so that its weight is no parameter."""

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
    """Name several sets at once, as in `massive/en+zh`."""
    first, *others = sets
    names = [data.subset if data.name == first.name else data.label for data in others]
    return "+".join([first.label, *names])


class TransferRun(Run):
    """Fine-tunes a classifier on some languages, and tests it on each of `tests`."""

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
    """Save the trained model, for `plmlab predict`."""
    variant: str = ""
    """In runs.csv, this tells the run from one of the same model and data with another recipe."""

    def identity(self) -> Identity:
        return Identity(self.model.label, "finetune", joint_label(self.train), self.variant)

    def execute(self, work: Work) -> Result:
        names = tuple(sorted({label for data in self.train for label in data.load().labels}))
        if len(names) < 2:
            raise InputError(
                f"{joint_label(self.train)} needs at least two different labels, but has {len(names)}."
            )
        form = Format(kind="label", labels=names, max_length=self.max_length)
        classifier = Classifier.pretrained(self.model, form)
        parts = {split: encode_part(classifier, split, *self.train) for split in ("train", "dev")}
        tests = {f"test {language}".strip(): language for language in self.tests}
        for name, language in tests.items():
            parts[name] = encode_part(classifier, "test", self.tests[language], subset=language)
        result, timings = train_classifier(
            classifier,
            FineTuning(classifier, parts["train"].items),
            parts,
            self.recipe,
            work,
            select=lambda scores: scores["dev_accuracy"] - 1e-9 * scores["dev_loss"],  # loss breaks ties
            keep=self.keep,
            while_training=frozen_words(classifier.encoder) if self.freeze_words else None,
        )
        # The logits of 60 intents in five languages are too big to commit.
        scored, result.arrays = result.arrays, {}
        result.scores = [score for score in result.scores if score.split == "test"]
        for name, language in tests.items():
            labels, answers = parts[name].labels, scored[f"{name}_logits"].argmax(1).astype(np.int16)
            result.arrays |= {f"answers_{language}": answers, f"labels_{language}": labels}
            f1 = macro_f1(labels, answers)
            result.scores.append(Score(parts[name].dataset, "test", "macro_f1", f1, language))
        result.info |= timings | {
            "parameters": sum(parameter.numel() for parameter in classifier.parameters()),
            "rows": len(parts["train"].items),
            "commonest": np.bincount(parts["train"].labels).argmax(),
        }
        return result
