"""One classifier, trained by one method. Its logits are stored, in its own domain and outside it."""

from typing import Any, ClassVar, Literal, Self

from pydantic import Field, PositiveFloat, PositiveInt, model_validator

from plmlab.calibration.methods import GuidedMixup, Mixup, Smoothing, WordMixup
from plmlab.data import Data
from plmlab.models.classifier import Classifier
from plmlab.models.inputs import Format, Item
from plmlab.models.source import Model
from plmlab.training.classifying import encode_part, train_classifier
from plmlab.training.method import Method
from plmlab.training.recipe import Recipe
from plmlab.training.run import Identity, Result, Run, Work
from plmlab.training.store.record import read_record


class CalibrationRun(Run):
    study: ClassVar[str] = "calibration"

    data: Data
    """Labelled texts or multiple-choice questions."""
    shifted: Data | None = None
    """The same task in another domain. Only its test split is read."""
    model: Model
    recipe: Recipe = Recipe()
    method: Literal["finetune", "smoothing", "mixup", "mixup_smoothing", "guided"] = "finetune"
    alpha: float = Field(default=0.1, ge=0, lt=1)
    """The share of the target that smoothing takes from the gold class."""
    mixup_a: PositiveFloat = 0.4
    """λ is drawn from Beta(a, a)."""
    mixup_layer: Literal["sentence", "words"] = "sentence"
    """What random Mixup mixes. Guided Mixup always mixes sentence vectors."""
    guide: "CalibrationRun | None" = None
    """For `guided`: the plain run whose training margins tell easy rows from hard ones."""
    max_length: PositiveInt = 256
    keep: bool = False
    """Keep the trained model, for `plmlab predict`."""

    @model_validator(mode="after")
    def _fits_together(self) -> Self:
        if (self.method == "guided") != (self.guide is not None):
            raise ValueError("guided Mixup needs a `guide`, and no other method takes one")
        if self.guide and (self.guide.method != "finetune" or self.guide.data != self.data):
            raise ValueError("the `guide` must be a plain run on the same data")
        return self

    def identity(self) -> Identity:
        changes = {
            "alpha": (self.alpha, 0.1),
            "a": (self.mixup_a, 0.4),
            "layer": (self.mixup_layer, "sentence"),
        }
        variant = ",".join(f"{name}={value}" for name, (value, usual) in changes.items() if value != usual)
        return Identity(self.model.label, self.method, self.data.label, variant)

    def execute(self, work: Work) -> Result:
        splits = self.data.load()
        kind: Any = "label" if self.data.task == "label" else "each_option"
        form = Format(kind=kind, labels=splits.labels, max_length=self.max_length)
        classifier = Classifier.pretrained(self.model, form)
        parts = {split: encode_part(classifier, split, self.data) for split in ("train", "dev", "test")}
        if self.shifted:
            parts["shifted"] = encode_part(classifier, "test", self.shifted)
        method = self._method(classifier, parts["train"].items, work)
        result, _ = train_classifier(
            classifier, method, parts, self.recipe, work, select=lambda dev: -dev["dev_loss"], keep=self.keep
        )
        if self.method == "finetune" and isinstance(method, Smoothing):
            result.arrays["train_margins"] = method.mean_margins()
        return result

    def _method(self, classifier: Classifier, items: list[Item], work: Work) -> Method:
        if self.guide:
            margins = read_record(work.folders[self.guide]).arrays["train_margins"]
            return GuidedMixup(classifier, items, margins, self.mixup_a)
        alpha = self.alpha if self.method in ("smoothing", "mixup_smoothing") else 0.0
        if self.method in ("finetune", "smoothing"):
            return Smoothing(classifier, items, alpha)
        return (WordMixup if self.mixup_layer == "words" else Mixup)(classifier, items, alpha, self.mixup_a)
