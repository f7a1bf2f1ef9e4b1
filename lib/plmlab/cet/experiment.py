"""One multiple-choice model, trained by one method and scored."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import Annotated, Any, ClassVar, Literal

import numpy as np
from pydantic import BeforeValidator, PositiveInt, ValidationInfo, field_validator

from plmlab.cet.forgetting import cloze_hits, make_clozes
from plmlab.cet.references import References, normalise
from plmlab.data import Choice, Data
from plmlab.models.classifier import Classifier
from plmlab.models.inputs import Format, Item
from plmlab.models.kept import keep
from plmlab.models.source import Model
from plmlab.training.finetuning import FineTuning, accuracy_and_loss, gold_labels
from plmlab.training.loop import train
from plmlab.training.method import Method
from plmlab.training.recipe import Recipe
from plmlab.training.run import Identity, Result, Run, Score, Work
from plmlab.training.scoring import predict_logits
from plmlab.training.using import Using, method_in


def gold_answers(rows: Sequence[Choice]) -> list[str]:
    return [row.options[row.answer] for row in rows if row.answer is not None]


def overlap_with_training(train_rows: Sequence[Choice], test_rows: Sequence[Choice]) -> dict[str, np.ndarray]:
    """For each test row, whether its gold answer and whether its question occur in training."""
    answers = set(map(normalise, gold_answers(train_rows)))
    questions = {normalise(row.question) for row in train_rows}
    return {
        "test_answer_seen": np.array([normalise(answer) in answers for answer in gold_answers(test_rows)]),
        "test_question_seen": np.array([normalise(row.question) in questions for row in test_rows]),
    }


def reference_items(
    classifier: Classifier, rows: Sequence[Choice], indices: np.ndarray
) -> Callable[[list[int]], list[list[Item]]]:
    """From training rows to their references: each neighbour's question with the row's options."""

    def encoded(wanted: list[int]) -> list[list[Item]]:
        neighbours = [indices[row][indices[row] >= 0] for row in wanted]
        asked = [
            replace(rows[row], question=rows[other].question)
            for row, others in zip(wanted, neighbours, strict=True)
            for other in others
        ]
        items = iter(classifier.encode(asked))
        return [[next(items) for _ in others] for others in neighbours]

    return encoded


choice_method = partial(method_in, "plmlab.cet.methods", FineTuning)


class ChoiceRun(Run):
    study: ClassVar[str] = "cet"

    data: Data
    model: Model
    recipe: Recipe = Recipe()
    method: Annotated[Using, BeforeValidator(choice_method)] = FineTuning.using()
    """A class, a class `using` settings, or the name of a file in `methods/`."""
    references: References = References()
    """For a method that declares `references`, as CET does."""
    input_format: Literal["each_option", "all_option"] = "each_option"
    max_length: PositiveInt = 128
    transfer: tuple[Data, ...] = ()
    """Other test sets to score, with no further training."""
    facts: Data | None = None
    """Sentences for the cloze test, taken before and after training."""
    keep: bool = False
    """Keep the trained model, for `plmlab predict`."""

    @field_validator("references")
    @classmethod
    def _only_if_asked_for(cls, references: References, info: ValidationInfo) -> References:
        """So that a baseline is one run, whatever references it is compared with."""
        method = info.data.get("method")
        return References() if method and method.lacks("references") else references

    def identity(self) -> Identity:
        changes = {
            "k": (self.references.k, 5),
            **{name: (value, object()) for name, value in self.method.changes().items()},
            "threshold": (self.references.threshold, 1.0),
            "by": (self.references.encoder and self.references.label, None),
            "references": ("random" if self.references.random else None, None),
            "format": (self.input_format, "each_option"),
            "rows": (self.data.train, None),
            "facts": (self.facts and self.facts.label, None),
        }
        variant = ",".join(
            f"{name}={value}" for name, (value, published) in changes.items() if value != published
        )
        return Identity(self.model.label, self.method.name, self.data.label, variant)

    def execute(self, work: Work) -> Result:
        splits = self.data.load()
        rows = {"train": splits.train, "dev": splits.dev, "test": splits.test}
        rows |= {other.name: other.load().test for other in self.transfer}
        options = max((len(row.options) for part in rows.values() for row in part), default=0)
        form = Format(kind=self.input_format, options=options, max_length=self.max_length)
        classifier = Classifier.pretrained(self.model, form)
        items = {name: classifier.encode(part) for name, part in rows.items()}
        labels = {name: gold_labels(part, f"{self.data.label} ({name})") for name, part in items.items()}
        result = Result(arrays=overlap_with_training(splits.train, splits.test))
        result.info["parameters"] = sum(parameter.numel() for parameter in classifier.parameters())
        result.info["rows"] = {name: len(part) for name, part in rows.items()}

        def logits_of(name: str) -> np.ndarray:
            return predict_logits(classifier, items[name], self.recipe.precision)

        def dev_scores() -> dict[str, float]:
            return {
                f"dev_{name}": value
                for name, value in accuracy_and_loss(logits_of("dev"), labels["dev"]).items()
            }

        self._take_cloze_test("before", classifier, result)
        method = self._method(classifier, splits.train, items["train"], result.info)
        history = train(
            method,
            len(splits.train),
            self.recipe,
            work,
            evaluate=dev_scores,
            select=lambda dev: dev["dev_accuracy"],
        )
        result.curve, result.info["best_step"] = history.curve, history.best_step
        self._take_cloze_test("after", classifier, result)

        scored = [("dev", self.data, "dev"), ("test", self.data, "test")]
        for name, data, split in [*scored, *((other.name, other, "test") for other in self.transfer)]:
            logits = logits_of(name)
            result.arrays |= {f"{name}_logits": logits, f"{name}_labels": labels[name]}
            result.scores.append(
                Score(data.name, split, "accuracy", (logits.argmax(1) == labels[name]).mean())
            )
        if self.keep:
            work.keep(lambda folder: keep(classifier, folder, result.arrays["dev_logits"], labels["dev"]))
        return result

    def _method(
        self, classifier: Classifier, rows: list[Choice], items: list[Item], info: dict[str, Any]
    ) -> Method:
        if self.method.lacks("references"):
            return self.method.build(classifier, items)
        indices = self.references.find(gold_answers(rows), self.seed)
        info["references"] = int((indices >= 0).sum())
        info["rows_with_references"] = int((indices >= 0).any(1).sum())
        return self.method.build(classifier, items, references=reference_items(classifier, rows, indices))

    def _take_cloze_test(self, when: str, classifier: Classifier, result: Result) -> None:
        if self.facts:
            clozes = make_clozes(classifier.tokenizer, [fact.text for fact in self.facts.load().test])
            result.arrays[f"cloze_{when}"] = hits = cloze_hits(self.model, classifier.encoder, clozes)
            result.scores.append(Score("obqa", "test", "accuracy", hits.mean(), variant=f"cloze={when}"))
