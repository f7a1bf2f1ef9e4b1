"""The settings of the two notebooks on exposure bias."""

from typing import Annotated, Any, ClassVar, Literal, Self

from pydantic import AfterValidator, Field, PositiveFloat, PositiveInt, model_validator

from plmlab.errors import InputError, check_known
from plmlab.notebook.config import Config, RecipeChanges, RowLimit, Seeds
from plmlab.notebook.configs.shared import DataConfig

# The keys of `plmlab.exposure.mitigations.mitigations`, which is too slow to import for checking a name.
METHODS = (
    "teacher_forcing", "sentence_coin", "gentle", "token_coin", "exponential", "inverse_sigmoid", "constant",
    "argmax", "softmax", "top_k", "sequential", "word_oracle", "sentence_oracle", "gentle_uniform", "uniform",
    "always", "sequential_always",
)  # fmt: skip


def _check_row_keys(rows: dict[str, int]) -> dict[str, int]:
    check_known("split", rows, ["train", "dev", "test", "general"])
    return rows


AutoRows = Annotated[dict[str, int], AfterValidator(_check_row_keys)]
Probability = Annotated[float, Field(ge=0, le=1)]


class OracleConfig(Config):
    notebook: ClassVar[str] = "05_exposure_bias"
    pretrained: ClassVar[tuple[str, ...]] = ("released_oracle", "released_student")

    released_oracle: str = "openai-community/gpt2"
    """The language model that stands for the truth."""
    released_student: str = "distilbert/distilgpt2"
    """The one that is measured against it. They must share a vocabulary."""
    probed_rows: PositiveInt = 192
    """News sentences whose first words those two go on from."""
    positions: PositiveInt = 32
    """The tokens that they write."""
    greedy: bool = False
    """Measure them after greedy prefixes too, which doubles the time."""
    split: Literal["dev", "test"] = "test"
    """The rows to measure on. Try a design out on dev."""

    small_oracle: dict[str, Any] | None = None
    """Fields of SmallModel, or {}: train an oracle on Multi30k, and students of it. None trains nothing."""
    seeds: Seeds = [0]
    """One student for each. A verdict needs three or more."""
    students: dict[str, Any] = {}
    """Fields of Student, such as width and recipe."""
    branch_recipe: RecipeChanges = {"epochs": 1, "warmup": 0.05, "schedule": "linear"}
    """Where the recipe differs for a student's three branches."""
    gold_p: Probability = 0.75
    """The probability of feeding the target's own token, in the two branches that replace some."""


class ExposureConfig(DataConfig):
    notebook: ClassVar[str] = "05_exposure_bias_mitigations"

    dataset: list[str] = Field(default=["koran", "law"], min_length=1)
    """Domains by name, or your own files. The mitigations are tried on the first."""
    model: str = "google-t5/t5-small"
    """An encoder-decoder: a Hub name or a local folder."""
    cures: list[str] = ["sentence_coin"]
    """The mitigations to compare with teacher forcing, such as token_coin or word_oracle."""
    samplings: dict[str, dict[str, Any]] = {}
    """Mitigations of your own: a name for `cures`, and its fields of Sampling."""
    seeds: Seeds = [0]
    """A verdict needs three or more."""
    final_p: Probability = 0.5
    """The probability of feeding the reference's token, by the end of training."""
    gentle_p: Probability = 0.9
    """The same for the oracles, gentle and gentle_uniform."""

    epochs: PositiveInt = 1
    """Passes over the domain's pairs."""
    batch_size: PositiveInt = 16
    """Pairs in a step."""
    learning_rate: PositiveFloat = 5e-4
    """It stays constant after the warm-up, so that the model still changes late in the run."""
    recipe: RecipeChanges = {}
    """Any other field of Recipe."""
    checkpoints: PositiveInt = 2
    """How often the model is scored during fine-tuning."""
    max_length: int = Field(default=128, ge=2)
    """The most tokens of a source or a target."""
    keep: bool = False
    """Save the trained models, for `plmlab predict`."""
    figure_settings: dict[str, Any] = {}
    """Settings that differ for the notes' three figures, which then get runs of their own on a named set."""

    general: list[str] | None = None
    """Text to mix in. None takes wmt_news for a named domain, and nothing for your own files."""
    general_share: float = Field(default=0.2, ge=0, lt=1)
    """The general text's share of the pairs in a step."""
    train_rows: RowLimit = "auto"
    """The most domain pairs to train on; None for all."""
    watched_rows: RowLimit = "auto"
    """The most pairs of each kind to score at every checkpoint."""
    test_rows: RowLimit = "auto"
    """The most pairs to test on."""
    auto_rows: AutoRows = {"train": 96, "dev": 10, "test": 24}
    """What "auto" takes of a named set. Of your own file it takes everything."""
    short_first: PositiveInt | Literal["auto"] | None = "auto"
    """Prefer pairs of up to this many words, which are cheaper. "auto" is 14 in a named set."""

    language: str = ""
    """The target language's code. By default, what your file's header or name says."""
    source_language: str = ""
    """The source language's code."""
    prefix: str | None = None
    """Goes before each source. None takes the model's own for these languages."""

    small_model: dict[str, Any] | None = None
    """Fields of SmallModel, or {}: also compare `small_cures` on a small model of ours."""
    small_data: list[str] = Field(default=["multi30k", "wmt_news"], min_length=1)
    """The text that the small model learns from."""
    branch: bool = False
    """True: each seed trains its own small model, which goes on with `small_data` instead of `dataset`."""
    small_seeds: Seeds = [0]
    """The small model's seeds."""
    small_cures: list[str] = ["sentence_coin", "token_coin", "constant", "always"]
    """The mitigations to try on the small model, with every seed."""
    seed_limits: dict[str, PositiveInt] = {}
    """Fewer of `small_seeds` for some of those."""
    other_cures: list[str] | None = None
    """More mitigations, with the first seed only. None takes all the rest."""
    small_recipe: RecipeChanges = {}
    """Where the recipe for fine-tuning the small model differs."""
    small_auto_rows: AutoRows = {}
    """Where its `auto_rows` differ."""
    small_changes: dict[str, Any] = {}
    """Other fields of DomainRun that differ for it, such as checkpoints."""

    @property
    def methods(self) -> list[str]:
        """Every name that can be compared."""
        return [*METHODS, *self.samplings]

    @model_validator(mode="after")
    def _can_apply(self) -> Self:
        names = [*self.cures, *self.small_cures, *(self.other_cures or []), *self.seed_limits]
        check_known("mitigation", names, self.methods)
        for name in self.samplings:
            if name in METHODS:
                raise InputError(f"`samplings` can't redefine {name!r}. Choose another name.")
        check_known("key of `figure_settings`", self.figure_settings, self.setting_names())
        if "teacher_forcing" in self.seed_limits:
            raise InputError("`seed_limits` must leave teacher forcing all the seeds: it is the baseline.")
        return self
