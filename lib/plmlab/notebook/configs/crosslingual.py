"""The settings of the two notebooks on cross-lingual transfer."""

import re
from typing import Annotated, Any, ClassVar, Literal, Self

from pydantic import AfterValidator, Field, NonNegativeInt, PositiveInt, model_validator

from plmlab.errors import InputError, check_known
from plmlab.notebook.config import RecipeChanges, RowLimit, Seeds
from plmlab.notebook.configs.shared import DataConfig

ENCODER_PARTS = ("retrieval", "linear", "intents", "levelled", "all_locales", "cantonese", "xnli")
PARTS = (*ENCODER_PARTS, "objectives", "layouts", "translation", "ablations")
PARTS_ON_PAIRS = ("retrieval", "objectives", "layouts", "translation", "ablations")
SIDE_PARTS = ("all_locales", "cantonese", "without_mandarin", "xnli", "other_objectives", "ablations")
"""No primary claim rests on these, so they may have fewer seeds."""
# As in `plmlab.crosslingual`, which is too slow to import for checking a name.
LANGUAGES = ("zh", "ja", "ar", "es", "yue")
OBJECTIVES = (
    "mlm",
    "clm",
    "tlm",
    "ranking",
    "xlco",
    "mrtd",
    "trtd",
    "camlm",
    "btmlm",
    "veco",
    "mass",
    "mbart",
)


def _check_objective(text: str) -> str:
    check_known("objective", re.findall("[a-z]+", text.lower()), OBJECTIVES)
    return text


def _check_counts_steps(name: str, recipe: dict[str, Any]) -> None:
    if "epochs" in recipe:
        raise InputError(f"This study compares runs at equal steps, so `{name}` takes `steps`, not `epochs`.")


Objective = Annotated[str, AfterValidator(_check_objective)]


class CrossLingualConfig(DataConfig):
    """What both notebooks share."""

    offered: ClassVar[tuple[str, ...]]
    """The parts that this notebook runs."""

    parts: list[str]
    seeds: Seeds = [0]
    """A verdict on a trained model needs three or more."""
    fewer_seeds: dict[str, NonNegativeInt] = {}
    """Fewer seeds for all_locales, cantonese, without_mandarin, xnli, other_objectives or ablations."""
    languages: list[str] = Field(default=list(LANGUAGES), min_length=1)
    """The languages of our data sets, besides English."""
    test_pairs: RowLimit = "auto"
    """Pairs in each retrieval test. "auto" takes all of yours, or 100 of Tatoeba's 1,000."""
    news_pairs: NonNegativeInt | None = 0
    """How many of NTREX's 1,997 news pairs make a second retrieval test."""
    dev_pairs: PositiveInt = 20
    """Pairs held out of each language's training pairs, to choose a layer and to give its mean."""

    parallel: dict[str, str] = {}
    """Your own sentence pairs, by language, as in {"de": "pairs.csv"}."""
    parallel_tests: dict[str, str] = {}
    """For a language of `parallel`: its test pairs, instead of a seeded split."""
    parallel_columns: dict[str, str] = {}
    """Their `source` and `target` columns, where they aren't recognised."""
    dataset: str = "massive"
    """The intents: massive, or your own file of labelled texts."""
    test_files: dict[str, str] = {}
    """With a file of your own: a test file for each further language, as in {"es": "prueba.csv"}."""

    @property
    def has_own_intents(self) -> bool:
        return self.dataset != "massive"

    @property
    def chosen(self) -> list[str]:
        """The parts that run. Once you give a file, no part falls back on our data sets."""
        asked = [part for part in self.offered if part in self.parts]
        if not (self.has_own_intents or self.parallel):
            return asked
        chosen = [part for part in asked if part in PARTS_ON_PAIRS and self.parallel]
        if self.has_own_intents and "intents" in self.offered:
            chosen += [part for part in asked if part == "linear"]
            if self.parts != ["linear"]:
                chosen.append("intents")
        return chosen

    def seeds_for(self, part: str) -> list[int]:
        return self.seeds[: self.fewer_seeds.get(part)]

    def nothing_to_run(self) -> str:
        if self.chosen:
            return ""
        if set(self.offered) & set(self.parts):
            return "With your own data, it needs your sentence pairs as `parallel`, or intents as `dataset`."
        return f"`parts` has none of {', '.join(self.offered)}."

    @model_validator(mode="after")
    def _can_apply(self) -> Self:
        check_known("part", self.parts, PARTS)
        check_known("language", self.languages, LANGUAGES)
        check_known("key of `fewer_seeds`", self.fewer_seeds, SIDE_PARTS)
        for language in self.parallel_tests:
            if language not in self.parallel:
                raise InputError(f"`parallel_tests` has the language {language!r}, which `parallel` lacks.")
        return self


class EncodersConfig(CrossLingualConfig):
    notebook: ClassVar[str] = "06_cross_lingual_encoders"
    offered: ClassVar[tuple[str, ...]] = ENCODER_PARTS

    parts: list[str] = ["retrieval", "linear"]
    """What to run: any of retrieval, linear, intents, levelled, all_locales, cantonese and xnli."""
    model: list[str] = Field(
        default=["sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"], min_length=1
    )
    """The encoders: Hub names or local folders."""
    skipped_parts: dict[str, list[str]] = {}
    """The parts that an encoder skips, by its name in `model`."""
    recipe: RecipeChanges = {"batch_size": 16, "learning_rate": 1e-4, "head_learning_rate": 1e-2}
    """Fields of Recipe, for fine-tuning."""
    auto_steps: PositiveInt = 60
    """The steps of fine-tuning, unless `recipe` gives them. Your own file gets at least three epochs."""
    cantonese_recipe: RecipeChanges = {"steps": 24}
    """Where the recipe differs for the part cantonese."""
    levelled_recipe: RecipeChanges = {"steps": 720, "batch_size": 64, "evaluate_every": 180}
    """Where it differs for the part levelled. These steps are four epochs of English MASSIVE."""
    xnli_recipe: RecipeChanges = {}
    """Where it differs for the part xnli."""
    freeze_words: bool = True
    """Leave the word embeddings as they are."""
    keep: bool = False
    """Save every intent model for `plmlab predict`. The first is always saved."""
    train_rows: RowLimit = "auto"
    """The most rows to train on in each language; None for all."""
    dev_rows: RowLimit = "auto"
    """The most dev rows in each language."""
    test_rows: RowLimit = "auto"
    """The most test rows in each language."""
    auto_rows: dict[str, int] = {"train": 2000, "dev": 60, "test": 100}
    """What "auto" takes of a named set. Of your own file it takes everything."""
    xnli_rows: PositiveInt | None = None
    """In place of `test_rows` for XNLI, whose rows are long."""

    def models_for(self, part: str) -> list[str]:
        return [name for name in self.model if part not in self.skipped_parts.get(name, ())]

    @model_validator(mode="after")
    def _can_fine_tune(self) -> Self:
        for parts in self.skipped_parts.values():
            check_known("part", parts, [*ENCODER_PARTS, "without_mandarin"])
        for name in ("cantonese_recipe", "levelled_recipe", "xnli_recipe"):
            _check_counts_steps(name, getattr(self, name))
        if not self.has_own_intents:
            _check_counts_steps("recipe", self.recipe)
        return self


class ObjectivesConfig(CrossLingualConfig):
    notebook: ClassVar[str] = "06_cross_lingual_objectives"
    offered: ClassVar[tuple[str, ...]] = ("objectives", "layouts", "translation", "ablations")
    pretrained: ClassVar[tuple[str, ...]] = ("base_model",)

    parts: list[str] = ["objectives"]
    """What to run: any of objectives, layouts, translation and ablations."""
    objectives: list[Objective] = []
    """One run each. Terms take weights, as in mlm+0.5*tlm."""
    shuffled: bool = False
    """Add a control: MLM + TLM on wrongly paired sentences."""
    base_model: str = "FacebookAI/xlm-roberta-base"
    """The encoder whose pre-training is continued."""
    layers: PositiveInt | None = 7
    """Keep only its first so many layers; None for all."""
    pretraining: RecipeChanges = {"steps": 12, "batch_size": 32, "learning_rate": 2e-4}
    """Fields of Recipe, for the continued pre-training."""
    alpha: float = Field(default=0.3, ge=0, le=1)
    """The exponent of language sampling."""
    sentence_length: int = Field(default=64, ge=4)
    """The most tokens of a training sentence."""
    layout: Literal["continued", "restarted"] = "continued"
    """Whether the positions of a pair's second sentence run on, or start again."""
    warm_up: NonNegativeInt = 100
    """The steps in a round of training a new module on the frozen encoder."""
    contrast: dict[str, Any] = {}
    """`pooling` for ranking and XLCO, and XLCO's `momentum` and `queue`."""
    probe_rows: dict[str, int] = {"train": 200, "test": 50}
    """The linear probe's rows of MASSIVE; {} for all."""
    export: bool = False
    """Save each continued encoder as a transformers folder."""

    layout_pairs: int = Field(default=60, ge=2)
    """Pairs of each language on which to measure the layouts."""
    translation_recipe: RecipeChanges = {"dropout": False}
    """Where `pretraining` differs for the part translation."""
    scored_layer: PositiveInt = 7
    """The layer that the part translation scores, or the last if there are fewer."""
    ablated: Objective = "ranking"
    """The objective of the ablations."""
    alphas: list[Annotated[float, Field(ge=0, le=1)]] = [0.0, 1.0]
    """Other values of `alpha` to try."""
    left_out: str = "ja"
    """A language to train without; "" for none."""
    pair_limits: list[PositiveInt] = [200]
    """Fewer pairs a language to try, from pre-trained and from random weights."""
    ablation_layers: PositiveInt | None = None
    """In place of `layers` for the ablations."""

    @model_validator(mode="after")
    def _can_pretrain(self) -> Self:
        check_known("key of `probe_rows`", self.probe_rows, ["train", "test"])
        check_known("key of `contrast`", self.contrast, ["pooling", "momentum", "queue"])
        for name in ("pretraining", "translation_recipe"):
            _check_counts_steps(name, getattr(self, name))
        if not self.pretraining.get("steps"):
            raise InputError("`pretraining` needs `steps`.")
        if self.left_out:
            check_known("language for `left_out`", [self.left_out], [*LANGUAGES, *self.parallel])
        return self
