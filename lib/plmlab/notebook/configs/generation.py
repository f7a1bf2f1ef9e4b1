"""The settings of the notebooks numbered 07."""

from collections.abc import Mapping
from typing import Annotated, Any, ClassVar, Literal

from pydantic import AfterValidator, Field, NonNegativeInt, PositiveInt, field_validator

from plmlab.errors import InputError, check_known
from plmlab.notebook.config import RecipeChanges, Seeds
from plmlab.notebook.configs.shared import DataConfig
from plmlab.training.recipe import Recipe

Experiment = Literal["knowledge", "segments", "distance", "pretraining", "decoding", "cost"]
Reader = Literal["knowledge", "fusion", "concatenated"]
SegmentReading = Literal["cross_segment", "independent", "full"]

ON_QUESTIONS = ("knowledge", "distance")
ON_TEXTS = ("segments", "pretraining", "decoding")
EXPERIMENTS_OF = {"squad": ON_QUESTIONS, "dialogsum": ("segments", "pretraining"), "e2e": ("decoding",)}
NOT_OF_THE_RECIPE = ("train", "dev", "test", "segment_length", "max_target", "prefix")


def _check_experiment(settings: dict[str, Any]) -> dict[str, Any]:
    auto = settings.get("auto", {})
    if not isinstance(auto, dict):
        raise InputError("`auto` holds settings, as in {auto: {train: 100}}.")
    keys = {*settings, *auto} - {"auto"}
    check_known("setting", sorted(keys), [*NOT_OF_THE_RECIPE, *Recipe.model_fields])
    return settings


ExperimentSettings = Annotated[dict[str, Any], AfterValidator(_check_experiment)]
"""Row limits, `segment_length`, `max_target`, `prefix`, and changes to the recipe.

What stands under "auto" holds for our data sets alone, and yields to what stands beside it.
"""


class GenerationConfig(DataConfig):
    """What the four notebooks have in common."""

    experiments: ClassVar[tuple[str, ...]]
    """They suit the same data. Each is also the name of the setting that holds its rows and recipe."""

    dataset: list[str] = Field(default=["squad"], min_length=1)
    """Data sets by name, or your own files. The notebook takes the one that suits its experiment."""
    model: str = "google-t5/t5-small"
    """A T5, Flan-T5 or ByT5: a Hub name or a local folder."""
    seeds: Seeds = [0]
    """A verdict on a trained model needs three or more."""
    seed_limits: dict[str, PositiveInt] = {}
    """Fewer seeds for an experiment or a way of reading, such as {"decoding": 3, "full": 1}."""
    skip: list[Experiment] = []
    """Experiments to leave out."""
    recipe: RecipeChanges = {"batch_size": 8, "learning_rate": 5e-4}
    """Fields of Recipe for every experiment."""
    dropout: float = Field(default=0.0, ge=0, lt=1)
    """The dropout of the pre-trained model."""
    positions: bool = True
    """Add a learnt vector that marks each segment's place."""
    max_input: PositiveInt = 4096
    """An input with more tokens is refused."""
    keep: bool = False
    """Save every trained model, for `plmlab ask` and `load_generator`."""
    passages: str = ""
    """A file or folder of your own passages, added to the knowledge base of the experiments on questions."""

    @field_validator("seed_limits")
    @classmethod
    def _limits_name_an_experiment_or_reading(cls, limits: dict[str, int]) -> dict[str, int]:
        readings = ["truncated", "independent", "cross_segment", "full", "fusion", "concatenated"]
        check_known("key", limits, [*ON_QUESTIONS, *ON_TEXTS, *readings])
        return limits

    def experiments_for(self, name: str) -> tuple[str, ...]:
        """Say what a data set suits. A user's file holds questions if it has contexts, or with `passages`."""
        if name in EXPERIMENTS_OF:
            return EXPERIMENTS_OF[name]
        from plmlab.data import resolve  # slow to import, and only a user's file needs it

        data = resolve(name, profile="smoke", task="parallel", **self.file_options)
        if data.is_local and data.load().test[0].context:
            return ON_QUESTIONS
        return ("knowledge",) if data.is_local and self.passages else ON_TEXTS

    def suitable_dataset(self) -> str:
        """Return the entry of `dataset` that suits this notebook's experiment, or "" if none does."""
        suitable = [name for name in self.dataset if self.experiments[0] in self.experiments_for(name)]
        if len(suitable) > 1:
            raise InputError(f"{' and '.join(suitable)} suit the same experiment. Run them one at a time.")
        return suitable[0] if suitable else ""

    def nothing_to_run(self) -> str:
        names = " and ".join(self.experiments)
        if set(self.experiments) <= set(self.skip):
            return f"`skip` names {names}."
        needs = "questions with a `context` column" if self.experiments[0] in ON_QUESTIONS else "other texts"
        return "" if self.suitable_dataset() else f"It needs {needs}, for {names}."

    def check_changes(self, changed: Mapping[str, Any]) -> None:
        super().check_changes(changed)
        for name in changed.keys() & self.experiments:
            settings, usual = changed[name], getattr(self.load(self.profile), name)
            stated = {key for key, value in settings.items() if key != "auto" and value != usual.get(key)}
            if "prefix" in stated and name in ON_QUESTIONS:
                raise InputError(f"`{name}.prefix` can't apply: questions are worded as T5 learnt them.")

            of_the_recipe = sorted(stated - set(NOT_OF_THE_RECIPE))
            is_named = all(dataset in EXPERIMENTS_OF for dataset in self.dataset)
            auto_rows = settings.get("auto", {}).get("train") if is_named else None
            if of_the_recipe and settings.get("train", auto_rows) == 0:
                raise InputError(
                    f"`{name}.{of_the_recipe[0]}` can't apply, since nothing is trained. "
                    f"Set `{name}.train` to a number of rows."
                )


class LongInputConfig(GenerationConfig):
    notebook: ClassVar[str] = "07_grounded_generation_long_input"
    experiments: ClassVar[tuple[str, ...]] = ("distance",)
    pretrained: ClassVar[tuple[str, ...]] = ("model", "second_model")

    masks: ExperimentSettings = {"auto": {"dev": 24, "test": 80}}
    """The questions on which masks are chosen (`dev`) and confirmed (`test`). "auto" is for our data sets."""
    second_model: str = ""
    """Another T5, which gets a sweep of its own."""
    second_rows: PositiveInt | None = None
    """Its test questions, if not as many as the first model's."""
    long_rows: NonNegativeInt = 0
    """The test questions that are also asked, and timed, with texts of `long_tokens`."""
    long_tokens: PositiveInt = 1024
    """The least length of those texts."""
    distance: ExperimentSettings = {"auto": {"train": 0, "dev": 2, "test": 20}}
    """The rows and recipe of the cross-segment layer's training; train 0 leaves it out."""
    distance_tokens: NonNegativeInt = 0
    """Lengthen each text to this many tokens, with sentences of other paragraphs."""

    @field_validator("masks")
    @classmethod
    def _only_questions(cls, settings: dict[str, Any]) -> dict[str, Any]:
        check_known("setting", [*settings, *settings.get("auto", {})], ["auto", "dev", "test"])
        return settings


class SummariesConfig(GenerationConfig):
    notebook: ClassVar[str] = "07_grounded_generation_long_input_summaries"
    experiments: ClassVar[tuple[str, ...]] = ("segments", "pretraining")

    dataset: list[str] = Field(default=["dialogsum"], min_length=1)
    """DialogSum, or your own file of sources and targets."""
    segments: ExperimentSettings = {"auto": {"train": 0, "dev": 2, "test": 10, "max_target": 24}}
    """Rows, recipe and `segment_length`; train 0 trains nothing. "auto" holds for our data sets alone."""
    lengths: list[PositiveInt] = [256, 1024]
    """The lengths of the inputs whose time and memory are measured."""
    repeats: PositiveInt = 1
    """How often each is timed."""
    small: dict[Literal["width", "layers"], PositiveInt] = {"width": 32, "layers": 1}
    """The shape of the model to pre-train, which starts from random weights with the tokenizer of `model`."""
    objectives: list[Literal["mlm", "mlm_nsp"]] = ["mlm_nsp"]
    """The ways to pre-train it, beside none."""
    mlm_nsp: ExperimentSettings = {"auto": {"train": 100}, "steps": 20, "learning_rate": 1e-2}
    """The texts (`train`) and recipe of the pre-training."""
    pretraining: ExperimentSettings = {
        "auto": {"train": 24, "dev": 4, "test": 4, "max_target": 24},
        "batch_size": 4,
        "learning_rate": 1e-2,
    }
    """The rows and recipe of the fine-tuning after it. Those under "auto" are for our data sets."""

    @field_validator("mlm_nsp")
    @classmethod
    def _only_texts_and_recipe(cls, settings: dict[str, Any]) -> dict[str, Any]:
        check_known(
            "setting", [*settings, *settings.get("auto", {})], ["auto", "train", *Recipe.model_fields]
        )
        return settings


class KnowledgeConfig(GenerationConfig):
    notebook: ClassVar[str] = "07_grounded_generation_retrieved_knowledge"
    experiments: ClassVar[tuple[str, ...]] = ("knowledge",)
    pretrained: ClassVar[tuple[str, ...]] = ("model", "encoder")

    k: PositiveInt = 3
    """The number of passages at which the claims are judged."""
    other_k: list[PositiveInt] = [1]
    """Further numbers of passages, for the figure."""
    knowledge: ExperimentSettings = {"auto": {"train": 0, "dev": 8, "test": 40}}
    """Rows; with `train` rows, one reader is also fine-tuned. "auto" holds for our data sets alone."""
    figure_rows: PositiveInt | None = None
    """The test questions of all but the primary comparison, if fewer. It holds for our data sets alone."""
    timed_rows: PositiveInt = 1
    """The questions on which time and memory are measured."""
    seen_rows: NonNegativeInt = 0
    """Leave out this many test questions of our data sets, as they were used before."""
    readers: list[Reader] = Field(default=["concatenated", "knowledge", "fusion"], min_length=1)
    """The source's knowledge attention is "concatenated", and our masked variant "knowledge"."""
    sources: list[Literal["none", "random", "gold"]] = ["none", "gold"]
    """The passages to compare with BM25's."""
    reading: Reader | SegmentReading = "concatenated"
    """The reader that gets `sources`, answers your questions and can be fine-tuned."""
    encoder: str = ""
    """A sentence encoder to retrieve with, beside BM25."""
    spelling: str = "auto"
    """The language of the spelling check on your own questions; "auto" checks English alone, "" nothing."""

    def check_changes(self, changed: Mapping[str, Any]) -> None:
        super().check_changes(changed)
        if "head_learning_rate" in changed.get("knowledge", {}) and self.reading != "cross_segment":
            raise InputError(
                "`knowledge.head_learning_rate` is the new layer's, so it needs `reading` cross_segment."
            )


class DecodingConfig(GenerationConfig):
    notebook: ClassVar[str] = "07_grounded_generation_retrieved_knowledge_decoding"
    experiments: ClassVar[tuple[str, ...]] = ("decoding",)

    dataset: list[str] = Field(default=["e2e"], min_length=1)
    """E2E, or your own file of sources and targets."""
    decoding: ExperimentSettings = {
        "auto": {"train": 24, "dev": 2, "test": 3, "max_target": 32},
        "learning_rate": 1e-3,
    }
    """The generator's rows and recipe. What is under "auto" holds for our data sets alone."""
    beams: list[PositiveInt] = [4]
    """The widths of beam search to try."""
    top_k: list[PositiveInt] = [10]
    """The values of k for top-k sampling."""
    top_p: list[Annotated[float, Field(gt=0, le=1)]] = [0.9]
    """The values of p for top-p sampling."""
    spelling: str = "auto"
    """The language of the spelling check; "auto" checks English alone, and "" nothing."""
    reading: Reader | SegmentReading = "knowledge"
    """The generator may read as "independent" or "full". Otherwise it has the cross-segment layer."""
