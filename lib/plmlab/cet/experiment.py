"""One classifier of questions or labelled texts, trained by one method and scored."""

from collections.abc import Callable, Sequence
from functools import partial
from itertools import chain, islice
from operator import itemgetter
from typing import Annotated, Any, ClassVar, Literal, Self

import numpy as np
from pydantic import BeforeValidator, PositiveInt, ValidationInfo, field_validator, model_validator

from plmlab.cet.distance import distance_by_layer
from plmlab.cet.forgetting import cloze_hits, make_clozes
from plmlab.cet.references import References, gold_answers, reference_inputs
from plmlab.data import Choice, Data, Splits
from plmlab.data.examples import SPLITS
from plmlab.data.overlap import text_key
from plmlab.models.classifier import Classifier, layers_of, usual_dropout
from plmlab.models.inputs import Format, Item
from plmlab.models.kept import load_kept
from plmlab.models.source import Model
from plmlab.training import devices
from plmlab.training.classifying import encode_part, train_classifier
from plmlab.training.finetuning import FineTuning
from plmlab.training.method import Method
from plmlab.training.recipe import Recipe
from plmlab.training.run import Identity, Result, Run, Score, Work
from plmlab.training.using import Using, method_in

FEW_REFERENCES = 0.1  # the share of questions with one; OpenBookQA has 0.18


def overlap_with_training(train_rows: Sequence[Choice], test_rows: Sequence[Choice]) -> dict[str, np.ndarray]:
    """Tell for each test row whether its gold answer, and whether its question, occurs in training."""
    answers = {text_key(answer) for answer in gold_answers(train_rows)}
    questions = {text_key(row.question) for row in train_rows}
    return {
        "test_answer_seen": np.array([text_key(answer) in answers for answer in gold_answers(test_rows)]),
        "test_question_seen": np.array([text_key(row.question) in questions for row in test_rows]),
    }


def reference_items(
    classifier: Classifier, rows: Sequence[Choice], indices: np.ndarray
) -> Callable[[list[int]], list[list[Item]]]:
    """Return a function that tokenizes the references of a batch's rows."""

    def encoded(batch: list[int]) -> list[list[Item]]:
        inputs = [reference_inputs(rows, indices, row) for row in batch]
        items = iter(classifier.encode(list(chain(*inputs))))  # one call of the tokenizer is much faster
        return [list(islice(items, len(of_row))) for of_row in inputs]

    return encoded


choice_method = partial(method_in, "plmlab.cet.methods", FineTuning)


class ChoiceRun(Run):
    """Fine-tunes an encoder or a decoder on questions or labelled texts, and scores the dev and test rows."""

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
    separator: bool = True
    """For `all_option`: the separator token stands between the question and the options."""
    head_dropout: bool = False
    """Dropout before the head, which the authors' code lacks."""
    blind: bool = False
    """The control: every question is left out, in training and in scoring."""
    transfer: tuple[Data, ...] = ()
    """Other test sets to score, with no further training."""
    facts: Data | None = None
    """Sentences for the cloze test, taken before and after training."""
    keep: bool = False
    """Save the trained model, for `plmlab predict`."""
    start: "ChoiceRun | None" = None
    """A run with `keep`, whose weights this one trains further. Several methods can so share their start."""

    @model_validator(mode="after")
    def _fits_the_task(self) -> Self:
        for_questions = self.blind or self.input_format != "each_option"
        if self.data.task == "parallel" or (self.data.task == "label" and for_questions):
            raise ValueError(f"these settings need questions, and {self.data.label} holds none")
        if self.start and not (self.start.keep and self.start.model == self.model):
            raise ValueError("`start` must be a run of the same model, with `keep`")
        return self

    @field_validator("references")
    @classmethod
    def _only_if_asked_for(cls, references: References, info: ValidationInfo) -> References:
        """Drop them for a method that takes none, so that a baseline is one run whatever CET's settings."""
        method = info.data.get("method")
        return References() if method and method.lacks("references") else references

    def identity(self) -> Identity:
        references, default = self.references, References()
        changes = [  # what differs from the default, and None for the rest
            ("k", references.k if references.k != default.k else None),
            *((name, str(value)) for name, value in self.method.changes().items()),
            ("threshold", references.threshold if references.threshold != default.threshold else None),
            ("by", references.label if references.encoder else None),
            ("references", "random" if references.random else None),
            ("format", self.input_format if self.input_format != "each_option" else None),
            ("question", "none" if self.blind else None),
            ("rows", self.data.train),
            ("start", self.start.method.name if self.start else None),
            ("facts", self.facts.label if self.facts else None),
        ]
        variant = ",".join(f"{name}={value}" for name, value in changes if value is not None)
        return Identity(self.model.label, self.method.name, self.data.label, variant)

    def warnings(self) -> list[str]:
        if self.method.lacks("references") or self.references.threshold < 1:
            return []
        indices = self.references.find(gold_answers(self.data.load().train), self.seed)
        has_references = (indices >= 0).any(1)
        if has_references.mean() >= FEW_REFERENCES:
            return []
        return [
            f"Only {has_references.sum():,} of {len(indices):,} training questions of {self.data.label} "
            "share their answer with another, so CET will be almost plain fine-tuning. "
            "In the notebook, a `threshold` below 1 also takes similar answers."
        ]

    def execute(self, work: Work) -> Result:
        splits = self.data.load()
        classifier = Classifier.pretrained(self.model, self._format(splits))
        if self.start:
            trained, _ = load_kept(work.kept_by(self.start))
            classifier.load_state_dict(trained.state_dict())
        classifier.to(devices.device())  # now, since a method may copy weights
        if self.head_dropout:
            classifier.dropout.p = usual_dropout(classifier.encoder)
        parts = {split: encode_part(classifier, split, self.data) for split in SPLITS}
        parts |= {other.name: encode_part(classifier, "test", other) for other in self.transfer}
        info = {"parameters": sum(parameter.numel() for parameter in classifier.parameters())}

        cloze_before = self._cloze_hits(classifier)
        method = self._build_method(classifier, splits.train, parts["train"].items, info)
        result, _ = train_classifier(
            classifier, method, parts, self.recipe, work, select=itemgetter("dev_accuracy"), keep=self.keep
        )

        result.info |= info
        if self.data.task == "choice":
            result.arrays |= overlap_with_training(splits.train, splits.test)
        result.arrays["distance"] = distance_by_layer(classifier.layers, layers_of(self.model.load()))
        for when, hits in {"before": cloze_before, "after": self._cloze_hits(classifier)}.items():
            if hits is not None:
                result.arrays[f"cloze_{when}"] = hits
                result.scores.append(Score("obqa", "test", "accuracy", hits.mean(), variant=f"cloze={when}"))
        return result

    def _format(self, splits: Splits[Any]) -> Format:
        if self.data.task == "label":
            return Format(kind="label", labels=splits.labels, max_length=self.max_length)
        tests = [other.load().test for other in self.transfer]
        every_row = chain(splits.train, splits.dev, splits.test, *tests)
        return Format(
            kind=self.input_format,
            options=max((len(row.options) for row in every_row), default=0),
            max_length=self.max_length,
            separator=self.separator,
            blind=self.blind,
        )

    def _build_method(
        self, classifier: Classifier, rows: list[Choice], items: list[Item], info: dict[str, Any]
    ) -> Method:
        if self.method.lacks("references"):
            return self.method.build(classifier, items)
        indices = self.references.find(gold_answers(rows), self.seed)
        info["references"] = int((indices >= 0).sum())
        info["rows_with_references"] = int((indices >= 0).any(1).sum())
        return self.method.build(classifier, items, references=reference_items(classifier, rows, indices))

    def _cloze_hits(self, classifier: Classifier) -> np.ndarray | None:
        if not self.facts:
            return None
        clozes = make_clozes(classifier.tokenizer, [fact.text for fact in self.facts.load().test])
        return cloze_hits(self.model, classifier.encoder, clozes)
