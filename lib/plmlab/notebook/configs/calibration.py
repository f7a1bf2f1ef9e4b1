"""The settings of notebook 04."""

from collections.abc import Mapping
from itertools import product
from typing import Annotated, Any, ClassVar, Literal, Self, get_args

from pydantic import Field, NonNegativeInt, PositiveFloat, PositiveInt, field_validator

from plmlab.errors import check_known
from plmlab.notebook.config import Method, RecipeChanges, RowLimit, Seeds, check_methods
from plmlab.notebook.configs.shared import DataConfig, refuse
from plmlab.training.recipe import Recipe

Task = Literal["snli", "qqp", "swag"]
Split = Literal["train", "dev", "test"]
BUILT_IN_METHODS = ["finetune", "smoothing", "mixup", "mixup_smoothing", "guided"]
METHODS_WITH = {
    "alpha": {"smoothing", "mixup_smoothing"},
    "mixup_a": {"mixup", "mixup_smoothing", "guided"},
    "mixup_layer": {"mixup", "mixup_smoothing"},
}


class CalibrationConfig(DataConfig):
    notebook: ClassVar[str] = "04_calibration"

    dataset: Annotated[list[str], Field(min_length=1)] = ["snli"]
    """snli, qqp, swag, or your own files of labelled texts or of questions."""
    model: Annotated[list[str], Field(min_length=1)] = ["sentence-transformers/all-MiniLM-L6-v2"]
    """Hub names or local folders."""
    methods: Annotated[list[Method], Field(min_length=1)] = ["finetune", "smoothing", "mixup"]
    """Also "mixup_smoothing" and "guided". A name can carry settings, as in "smoothing:alpha=0.3"."""
    seeds: Seeds = [0]
    """A verdict needs three or more."""
    alpha: Annotated[float, Field(ge=0, lt=1)] = 0.1
    """The share of the target that label smoothing takes from the gold class."""
    mixup_a: PositiveFloat = 0.4
    """Mixup draws λ from Beta(a, a)."""
    mixup_layer: Literal["sentence", "words"] | PositiveInt = "sentence"
    """What random Mixup mixes: sentence vectors, word embeddings, or the states after so many layers."""
    bins: Annotated[int, Field(ge=1, le=1000)] = 10
    """The number of bins of the calibration error."""

    epochs: PositiveInt = 1
    """Passes over the training rows."""
    batch_size: PositiveInt = 16
    """Rows in one optimiser step."""
    learning_rate: PositiveFloat = 1.5e-4
    """The encoder's learning rate."""
    recipe: RecipeChanges = {"warmup": 0.1, "schedule": "constant", "head_learning_rate": 1e-2}
    """Any other hyperparameter of `Recipe`."""
    recipes: dict[str, RecipeChanges] = {}
    """Where the hyperparameters differ for a model or a data set, by name. A data set's values win."""
    max_length: PositiveInt = 256
    """The most tokens of a row."""
    fast: bool = True
    """False forces the stock encoder."""
    keep: bool = False
    """Save the trained models, for `plmlab predict`."""
    score_last: bool = False
    """Score the last checkpoint too, beside the one with the least dev loss."""

    shifted: dict[str, str] = {"snli": "mnli", "qqp": "mrpc", "swag": "hellaswag"}
    """Each data set's out-of-domain test set."""
    train_rows: RowLimit = "auto"
    """The most rows to train on; None for all."""
    dev_rows: RowLimit = "auto"
    """The most dev rows, which fit the temperature."""
    test_rows: RowLimit = "auto"
    """The most test rows of each domain."""
    auto_rows: dict[Split, NonNegativeInt] = {"train": 960, "dev": 150, "test": 150}
    """What "auto" takes of a named data set. It takes all of your own file."""
    shifted_file: str = ""
    """With one data set: your own out-of-domain test file. Rows that the model has seen are left out."""
    answer_format: str = "auto"
    """How your file writes its answers, where that is ambiguous."""

    seed_limits: dict[str, PositiveInt] = {}
    """Fewer seeds for a method, a model or a data set, as in {"guided": 3}."""
    more_seeds: list[NonNegativeInt] = []
    """Further seeds for the methods in `more_seeds_for`, on the first model and data set."""
    more_seeds_for: list[str] = ["finetune", "smoothing", "mixup"]
    """The methods that get `more_seeds`."""
    other_layer: bool = False
    """Also run Mixup at the other layer, on the first model and data set."""
    bert_seeds: bool = False
    """Also read Zhou et al.'s saved logits of ten fully trained BERT models."""
    larger: dict[str, RecipeChanges] = {}
    """Further models for Tables 1 to 3, each with its hyperparameters: one seed, and no verdict."""
    larger_data: list[Task] = ["snli", "qqp"]
    """What the `larger` models train on."""
    larger_rows: dict[Split, NonNegativeInt] = {"train": 3200, "dev": 1000, "test": 1500}
    """The most rows of each split for the `larger` models."""

    @field_validator("methods", "more_seeds_for")
    @classmethod
    def _known_methods(cls, methods: list[Method]) -> list[Method]:
        check_methods(methods, "calibration", also=["finetune"])
        return methods

    def data_names(self) -> list[str]:
        return [*self.dataset, self.shifted_file] if self.shifted_file else self.dataset

    def check_changes(self, changed: Mapping[str, Any]) -> None:
        """Refuse a setting that was changed although no run would read it."""
        super().check_changes(changed)
        methods = [method for method in self.methods if isinstance(method, str)]
        names = {method.partition(":")[0].strip() for method in methods}
        if self.other_layer:
            names.add("mixup")
        if self.larger_models:
            names.update(BUILT_IN_METHODS)
        for setting, users in METHODS_WITH.items():
            if not names & users:
                refuse(changed, [setting], f"`methods` names none of {', '.join(sorted(users))}")
        if not set(self.methods) & set(self.more_seeds_for):
            refuse(changed, ["more_seeds"], "`methods` names none of `more_seeds_for`")
        if self.recipe.get("checkpoint") == "last":
            refuse(changed, ["score_last"], "`recipe.checkpoint` is last already")
        if not self.replicates:
            refuse(changed, ["larger", "bert_seeds"], "it needs snli, qqp or swag in `dataset`")
        if not self.larger_models:
            refuse(changed, ["larger_data", "larger_rows"], "no `larger` model is trained")

        # The profile's own entries may name what these runs lack, so only added keys are checked.
        valid_keys = {
            "recipes": [*self.model, *self.dataset],
            "shifted": [*self.dataset, *(self.larger_data if self.larger_models else [])],
            "seed_limits": [*self.model, *self.dataset, *methods],
        }
        for setting in changed.keys() & valid_keys.keys():
            added = getattr(self, setting).keys() - getattr(self.load(self.profile), setting).keys()
            check_known(f"key of {setting}", added, valid_keys[setting])

    @property
    def replicates(self) -> bool:
        """Whether a data set is one of the source's, so that its tables and models belong beside ours."""
        return any(name in get_args(Task) for name in self.dataset)

    @property
    def larger_models(self) -> dict[str, Recipe]:
        """Each `larger` model with its hyperparameters. They are left out on other data than the source's."""
        return {name: Recipe(**fields) for name, fields in self.larger.items() if self.replicates}

    @property
    def method_defaults(self) -> dict[str, Any]:
        """The settings that a method's name takes unless it gives its own."""
        return {"alpha": self.alpha, "a": self.mixup_a, "layer": self.mixup_layer}

    def for_larger_models(self) -> Self:
        """Return the settings of the `larger` models' data and methods."""
        limits = {f"{split}_rows": self.larger_rows.get(split) for split in ("train", "dev", "test")}
        # A layer's number is meant for `model`, and another model may lack that layer.
        layer = self.mixup_layer if isinstance(self.mixup_layer, str) else "sentence"
        return self.replace(**limits, shifted_file="", mixup_layer=layer, score_last=False)

    def recipe_for(self, model: str, dataset: str) -> Recipe:
        """Return the hyperparameters, with what `recipes` changes for the model and then for the data set."""
        common = Recipe(epochs=self.epochs, batch_size=self.batch_size, learning_rate=self.learning_rate)
        changes = self.recipe | self.recipes.get(model, {}) | self.recipes.get(dataset, {})
        return common.replace(**changes)

    def grid(self) -> list[tuple[str, str, Method, int]]:
        """Return the model, data set, method and seed of every run but the `larger` models'."""
        runs: list[tuple[str, str, Method, int]] = []
        for names in product(self.model, self.dataset, self.methods):
            limit = min((count for name, count in self.seed_limits.items() if name in names), default=None)
            runs += [(*names, seed) for seed in self.seeds[:limit]]
        first = self.model[0], self.dataset[0]
        for method in self.methods:
            if method in self.more_seeds_for:
                runs += [(*first, method, seed) for seed in self.more_seeds]
        if self.other_layer:
            layer = "words" if self.mixup_layer == "sentence" else "sentence"
            runs += [(*first, f"mixup:layer={layer}", seed) for seed in self.seeds]
        return list(dict.fromkeys(runs))
