"""The settings of the notebooks on Causal Effect Tuning: 02, and the three of 03."""

from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING, Annotated, Any, ClassVar, Literal

from pydantic import Field, NonNegativeInt, PositiveFloat, PositiveInt, field_validator

from plmlab.errors import InputError, check_known
from plmlab.notebook.config import Config, Method, RecipeChanges, RowLimit, Seeds, check_methods
from plmlab.training.recipe import Recipe

if TYPE_CHECKING:
    from plmlab.data import Data
    from plmlab.notebook.lab import Lab

MINILM = "sentence-transformers/all-MiniLM-L6-v2"
CONTROLS = {"random": "Random references", "blind": "Options alone", "half": "Half the rows"}
IDENTICAL_ANSWERS = "at threshold 1 answers are matched as text. Lower `threshold`"
FILE_SETTINGS = ("dev_file", "test_file", "answers_file", "columns", "answer_format")


def refuse(changed: Mapping[str, Any], names: Iterable[str], why: str) -> None:
    """Refuse any of these settings to which the user gave a value. To empty one is always allowed."""
    for name in names:
        if changed.get(name) not in (None, "", [], {}):
            raise InputError(f"`{name}` can't apply: {why}.")


class QuestionsConfig(Config):
    """What all four notebooks have: sets of multiple-choice questions."""

    dataset: Annotated[list[str], Field(min_length=1)] = ["obqa", "csqa"]
    """Data sets by name, or your own files."""

    def data_sets(self, lab: "Lab") -> dict[str, "Data"]:
        """Return each data set by its label, with the file settings and row limits that this config has."""
        from plmlab.data.dataset import by_label

        values = self.as_dict()
        how = {name: values[name] for name in (*FILE_SETTINGS, "auto_rows") if name in values}
        how |= {split: values.get(f"{split}_rows") for split in ("train", "dev", "test")}
        data_sets = by_label(lab.data(name, task="choice", **how) for name in self.dataset)
        if not any(data.is_local for data in data_sets.values()):
            refuse(self.changes(), FILE_SETTINGS, "it is for a file of your own, and `dataset` names none")
        return data_sets


class OwnFilesConfig(QuestionsConfig):
    dev_file: str = ""
    """With one file of your own: its dev split, instead of a seeded one."""
    test_file: str = ""
    """With one file of your own: its test split."""
    answers_file: str = ""
    """With one file of your own: its answers, if they stand in a file of their own."""
    columns: dict[str, str] = {}
    """Your file's column for each role, where it isn't recognised."""
    answer_format: str = "auto"
    """How your file writes answers, where that is ambiguous."""


class RetrievalConfig(OwnFilesConfig):
    notebook: ClassVar[str] = "02_reference_retrieval"
    pretrained: ClassVar[tuple[str, ...]] = ("sentence_encoder",)

    k: PositiveInt = 5
    """The most references that a question gets."""
    thresholds: Annotated[list[float], Field(min_length=1)] = [1.0, 0.9, 0.8, 0.7, 0.6]
    """The similarity thresholds to try."""
    similarity: Literal["spacy", "encoder"] = "encoder"
    """The paper's word vectors, or a sentence encoder."""
    sentence_encoder: str = MINILM
    """The sentence encoder: a Hub name or a local folder."""
    map_answers: PositiveInt = 600
    """How many of the most frequent answers to draw."""

    def check_changes(self, changed: Mapping[str, Any]) -> None:
        super().check_changes(changed)
        if self.similarity == "spacy":
            refuse(changed, ["sentence_encoder"], "`similarity` is spacy. Set it to encoder")


class FineTuningConfig(QuestionsConfig):
    """What the three notebooks of 03 have in common, so that they share their runs."""

    model: str = MINILM
    """The encoder or decoder to fine-tune: a Hub name or a local folder."""
    seeds: Seeds = [0]
    """All methods get the same seeds. A confidence interval needs three or more."""
    epochs: PositiveInt = 1
    """Passes over the training rows."""
    batch_size: PositiveInt = 16
    """Questions in one optimiser step."""
    learning_rate: PositiveFloat = 2e-4
    """The encoder's peak learning rate."""
    recipe: RecipeChanges = {"warmup": 0.1, "head_learning_rate": 1e-2, "evaluate_every": 20}
    """Any other hyperparameter of `Recipe`."""
    train_rows: RowLimit = "auto"
    """The most training rows: a number, None for all, or "auto" for `auto_rows`."""
    dev_rows: RowLimit = "auto"
    """The most dev rows."""
    test_rows: RowLimit = "auto"
    """The most test rows."""
    auto_rows: dict[str, int] = {"train": 400, "dev": 50, "test": 150}
    """What "auto" takes of a named data set. A file of your own is used whole."""

    @field_validator("seeds")
    @classmethod
    def _no_seed_twice(cls, seeds: list[int]) -> list[int]:
        if len(set(seeds)) < len(seeds):
            raise InputError("Give no seed twice.")
        return seeds

    def shared_recipe(self) -> Recipe:
        named = {"epochs": self.epochs, "batch_size": self.batch_size, "learning_rate": self.learning_rate}
        return Recipe.model_validate(named | self.recipe)

    def check_changes(self, changed: Mapping[str, Any]) -> None:
        super().check_changes(changed)
        for name in ("epochs", "batch_size", "learning_rate"):
            if self.recipe.get(name, getattr(self, name)) != getattr(self, name):
                refuse(changed, [name], f"`recipe.{name}` takes its place. Give one of the two")
        if self.recipe.get("steps"):
            refuse(changed, ["epochs"], "`recipe.steps` sets the length of training. Give one of the two")


class BaselinesConfig(FineTuningConfig):
    notebook: ClassVar[str] = "03_cet_baselines"

    dataset: Annotated[list[str], Field(min_length=1)] = ["obqa"]
    """Data sets by name. For a file of your own, name the methods in 03_cet_training."""
    rivals: list[Method] = ["mixout"]
    """Also bss, r3f, recadam, childtune_f, childtune_d, reinit, noisytune, lora and cet_lora."""

    @field_validator("rivals")
    @classmethod
    def _known_methods(cls, methods: list[Method]) -> list[Method]:
        check_methods(methods, "cet", also=["finetune"])
        return methods

    def check_changes(self, changed: Mapping[str, Any]) -> None:
        super().check_changes(changed)
        if self.nothing_to_run():
            refuse(changed, ["rivals"], "for a file of your own, name them in `methods`")

    def nothing_to_run(self) -> str:
        from plmlab.data.catalogue import CATALOGUE

        if any(name in CATALOGUE for name in self.dataset):
            return ""
        return "It takes data sets by name. For your own file, name its methods in 03_cet_training."


class CetSettings(FineTuningConfig, OwnFilesConfig):
    """What 03_cet_training and its analysis have in common."""

    k: NonNegativeInt = 5
    """CET: the most references that a question gets."""
    w0: Annotated[float, Field(ge=0, le=1)] = 0.9
    """CET: the weight of the question itself."""
    threshold: float = 1.0
    """CET: the least similarity of a reference's answer. At 1 it must be identical."""
    encoder: str = ""
    """CET, below threshold 1: a sentence encoder to use instead of spaCy's word vectors."""
    input_format: Literal["each_option", "all_option"] = "each_option"
    """One input for each option, or one input with all of them."""
    fast: bool = True
    """False forces the stock encoder."""
    keep: bool = False
    """Save the trained models, for `plmlab predict`."""
    recipes: dict[str, RecipeChanges] = {}
    """Where the recipe differs for one data set, or for the "ablations"."""
    seed_limits: dict[str, PositiveInt] = {}
    """Fewer seeds for a data set, a method, the "ablations" or "cloze"."""
    further_seeds: Seeds | None = None
    """The seeds of the large model and of the analysis, if not `seeds`."""
    transfer: list[str] = []
    """Your files of questions or texts to measure forgetting on. The analysis takes named test sets too."""

    def transfer_files(self) -> list[str]:
        from plmlab.data.catalogue import CATALOGUE

        return [name for name in self.transfer if name not in CATALOGUE]

    def recipe_for(self, label: str) -> Recipe:
        return self.shared_recipe().replace(**self.recipes.get(label, {}))

    def seeds_for(self, label: str, method: Method = "") -> list[int]:
        return self.seeds[: self.seed_limits.get(label)][: self.seed_limits.get(str(method))]


class CetConfig(CetSettings):
    notebook: ClassVar[str] = "03_cet_training"
    pretrained: ClassVar[tuple[str, ...]] = ("model", "encoder", "large_model")

    methods: list[Method] = ["finetune", "cet"]
    """What is trained on every data set; also "bss", "mixout:p=0.5" and the like, and the controls."""
    controls: list[Method] = ["random"]
    """What is trained on the first data set alone: any method, or "random", "blind" or "half"."""
    redraw: bool = False
    """Each seed draws its own `train_rows`."""
    shared_epochs: NonNegativeInt = 0
    """Epochs of plain fine-tuning that all methods share, before their own `epochs`."""
    large_model: str = ""
    """A larger model to train on the paper's data sets, with all their rows and one seed."""
    large_methods: dict[str, list[Literal["finetune", "cet"]]] = {"obqa": ["finetune", "cet"]}
    """The sets that it trains on, each with its methods."""
    large_recipe: RecipeChanges = {}
    """Where its recipe differs."""
    large_recipes: dict[str, RecipeChanges] = {}
    """Where that differs for one set."""
    large_dev_rows: dict[str, PositiveInt] = {}
    """Fewer dev rows for one set, which makes each point of its curve cheaper."""

    @field_validator("large_methods", "large_recipes", "large_dev_rows")
    @classmethod
    def _sets_of_the_paper(cls, by_set: dict[str, Any]) -> dict[str, Any]:
        from plmlab.cet.published import TITLES

        check_known("data set of the paper", by_set, TITLES)
        return by_set

    @field_validator("methods", "controls")
    @classmethod
    def _known_methods(cls, methods: list[Method]) -> list[Method]:
        check_methods(methods, "cet", also=["finetune", *CONTROLS])
        return methods

    def check_changes(self, changed: Mapping[str, Any]) -> None:
        super().check_changes(changed)
        if not self.replicates:
            refuse(changed, ["large_model"], "it is for the paper's data sets. Set `model` instead")
        if not self.large_model:
            of_large = ["large_methods", "large_recipe", "large_recipes", "large_dev_rows"]
            refuse(changed, of_large, "there is no `large_model`")
        if not self.uses_references():
            refuse(changed, ["k", "w0", "threshold", "encoder"], "it is CET's, and `methods` lacks cet")
        if self.threshold >= 1:
            refuse(changed, ["encoder"], IDENTICAL_ANSWERS)

    @property
    def replicates(self) -> bool:
        """Whether a data set is one of the paper's, so that its table and its model belong beside ours."""
        from plmlab.cet.published import TITLES

        return any(name in TITLES for name in self.dataset)

    def uses_references(self) -> bool:
        for method in [*self.methods, *self.controls]:
            # A class of the user's may take references too.
            if not isinstance(method, str) or method.partition(":")[0].strip() in (
                "augmentation",
                "cet",
                "cet_lora",
                "random",
            ):
                return True
        return bool(self.large_model)

    def data_sets(self, lab: "Lab") -> dict[str, "Data"]:
        data_sets = super().data_sets(lab)
        methods = [str(method) for method in [*self.methods, *self.controls]]
        known_keys = {
            "recipes": [*data_sets, "ablations"],
            "seed_limits": [*data_sets, *methods, "ablations", "cloze"],
        }
        of_profile = self.load(self.profile)
        for name, known in known_keys.items():
            added = getattr(self, name).keys() - getattr(of_profile, name).keys()
            check_known(f"key of {name}", sorted(added), known)
        return data_sets


class AnalysisConfig(CetSettings):
    notebook: ClassVar[str] = "03_cet_training_analysis"
    pretrained: ClassVar[tuple[str, ...]] = ("model", "encoder", "cloze_model")

    cloze_model: str = ""
    """A model with a masked-LM head, to measure forgetting on OpenBookQA's facts."""
    cloze_recipe: RecipeChanges = {}
    """Where the recipe differs for the cloze test and for transfer."""
    cloze_head_dropout: bool = False
    """Whether those runs have dropout before the head."""
    ablations: dict[str, list[Any]] = {}
    """Values to try for k, w0, threshold or input_format."""
    ablation_rows: PositiveInt | None = None
    """The ablations' training rows, if fewer than `train_rows`."""
    auto_ablation_rows: PositiveInt | None = None
    """The same, for named data sets alone."""

    @field_validator("ablations")
    @classmethod
    def _known_ablations(cls, ablations: dict[str, list[Any]]) -> dict[str, list[Any]]:
        check_known("ablation", ablations, ["k", "w0", "threshold", "input_format"])
        return ablations

    def check_changes(self, changed: Mapping[str, Any]) -> None:
        super().check_changes(changed)
        if "obqa" not in self.dataset:
            names = ["cloze_model"] if self.transfer == self.transfer_files() else ["cloze_model", "transfer"]
            refuse(changed, names, "it needs training on obqa, which `dataset` lacks")
        if not self.measures_forgetting():
            refuse(
                changed, ["cloze_recipe", "cloze_head_dropout"], "it goes with `cloze_model` or `transfer`"
            )
        if self.threshold >= 1 and "threshold" not in self.ablations:
            refuse(changed, ["encoder"], IDENTICAL_ANSWERS)
        if not self.ablations:
            refuse(changed, ["ablation_rows", "auto_ablation_rows"], "there are no `ablations`")

    def test_sets(self) -> list[str]:
        """Name the sets that the trained head can take: all of `transfer` but the files of plain texts."""
        if not self.transfer_files():
            return self.transfer
        from plmlab.data.aligned import find_files
        from plmlab.data.reading import holds_questions

        texts = [
            name for name in self.transfer_files() if not holds_questions(find_files(name, "choice"), {})
        ]
        return [name for name in self.transfer if name not in texts]

    def measures_forgetting(self) -> bool:
        return "obqa" in self.dataset and bool(self.cloze_model or self.test_sets())

    def nothing_to_run(self) -> str:
        if "obqa" in self.dataset or self.ablations:
            return ""
        return "It measures forgetting on obqa, which `dataset` lacks, and there are no `ablations`."
