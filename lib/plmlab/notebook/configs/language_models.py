"""The settings of the notebook on language models' calibration."""

from typing import Annotated, ClassVar

from pydantic import Field, PositiveInt, field_validator

from plmlab.errors import InputError
from plmlab.notebook.config import Config, RowLimit


class LanguageModelsConfig(Config):
    notebook: ClassVar[str] = "04_calibration_language_models"
    pretrained: ClassVar[tuple[str, ...]] = ("language_models",)

    # These two aren't called `model` and `dataset`, since notebook 04's encoders and data don't fit here.
    language_models: Annotated[list[str], Field(min_length=1)] = ["HuggingFaceTB/SmolLM2-135M"]
    """Decoder-only models, as Hub names or local folders."""
    questions: Annotated[list[str], Field(min_length=1)] = ["arc_easy"]
    """Multiple-choice data sets by name, or your own files."""
    prompts: dict[str, str] = {"obqa": "{question}"}
    """A set's prompt, where it isn't "Question: {question}", a line break and "Answer:"."""
    dev_rows: RowLimit = 50
    """The most dev rows, which fit the temperature; None for all."""
    test_rows: RowLimit = 150
    """The most test rows; None for all."""
    letter_rows: PositiveInt = 24
    """How many of the test rows are also asked by letter, in every rotation."""
    bins: Annotated[int, Field(ge=1, le=1000)] = 10
    """The number of bins of the calibration error."""

    @field_validator("prompts")
    @classmethod
    def _hold_the_question(cls, prompts: dict[str, str]) -> dict[str, str]:
        for name, prompt in prompts.items():
            if "{question}" not in prompt:
                raise InputError(f"The prompt of {name} must hold {{question}}.")
        return prompts
