"""One classifier, trained by one method. Its logits are stored, in its own domain and outside it."""

from functools import partial
from typing import Annotated, Any, ClassVar, Self

from pydantic import BeforeValidator, PositiveInt, model_validator

from plmlab.calibration.margins import Plain
from plmlab.data import Data
from plmlab.models.classifier import Classifier, usual_dropout
from plmlab.models.inputs import Format
from plmlab.models.source import Model
from plmlab.training.classifying import encode_part, train_classifier
from plmlab.training.recipe import Recipe
from plmlab.training.run import Identity, Result, Run, Work
from plmlab.training.store.record import read_record
from plmlab.training.using import Using, method_in

calibration_method = partial(method_in, "plmlab.calibration.methods", Plain)


class CalibrationRun(Run):
    study: ClassVar[str] = "calibration"

    data: Data
    """Labelled texts or multiple-choice questions."""
    shifted: Data | None = None
    """The same task in another domain. Only its test split is read."""
    model: Model
    recipe: Recipe = Recipe()
    method: Annotated[Using, BeforeValidator(calibration_method)] = Plain.using()
    """A class, a class `using` settings, or the name of a file in `methods/`."""
    guide: "CalibrationRun | None" = None
    """For a method that declares `margins`: the plain run whose margins tell easy rows from hard ones."""
    max_length: PositiveInt = 256
    keep: bool = False
    """Save the trained model, for `plmlab predict`."""
    score_last: bool = False
    """Store the last checkpoint's logits too, beside those of the one with the least dev loss."""

    @model_validator(mode="after")
    def _fits_together(self) -> Self:
        if self.data.task == "parallel":
            raise ValueError(f"{self.data.label} holds parallel text, and not labelled texts or questions")
        if not self.method.local and self.method.lacks("margins") != (self.guide is None):
            raise ValueError("guided Mixup needs a `guide`, and no other method takes one")
        if self.guide and (self.guide.method != Plain.using() or self.guide.data != self.data):
            raise ValueError("the `guide` must be a plain run on the same data")
        return self

    def identity(self) -> Identity:
        # Stored runs are named with alpha first.
        changes = sorted(self.method.changes().items(), key=lambda change: change[0] != "alpha")
        variant = ",".join(f"{name}={value}" for name, value in changes)
        return Identity(self.model.label, self.method.name, self.data.label, variant)

    def execute(self, work: Work) -> Result:
        splits = self.data.load()
        kind: Any = "label" if self.data.task == "label" else "each_option"
        form = Format(kind=kind, labels=splits.labels, max_length=self.max_length)
        classifier = Classifier.pretrained(self.model, form)
        classifier.dropout.p = usual_dropout(classifier.encoder)  # in this study, for multiple choice too
        parts = {split: encode_part(classifier, split, self.data) for split in ("train", "dev", "test")}
        if self.shifted:
            parts["shifted"] = encode_part(classifier, "test", self.shifted)
        from_guide = {}
        if self.guide:
            from_guide["margins"] = read_record(work.folders[self.guide]).arrays["train_margins"]
        method = self.method.build(classifier, parts["train"].items, **from_guide)
        result, _ = train_classifier(
            classifier,
            method,
            parts,
            self.recipe,
            work,
            select=lambda dev: -dev["dev_loss"],
            keep=self.keep,
            score_last=self.score_last,
        )
        if isinstance(method, Plain):
            result.arrays["train_margins"] = method.mean_margins()
        return result
