"""The three kinds of example, and the splits that hold them."""

from dataclasses import dataclass, field
from typing import Generic, Literal, TypeVar

Task = Literal["choice", "label", "parallel"]
TASKS: tuple[Task, ...] = ("choice", "label", "parallel")
SPLITS = ("train", "dev", "test")


@dataclass(frozen=True, slots=True)
class Choice:
    """A multiple-choice question. `answer` counts from 0, and is None where it is unknown."""

    question: str
    options: tuple[str, ...]
    answer: int | None


@dataclass(frozen=True, slots=True)
class Labelled:
    """A text or a pair of texts, with the name of its class where that is known."""

    text: str
    text_pair: str | None
    label: str | None


@dataclass(frozen=True, slots=True)
class Parallel:
    """An input and the text to generate from it."""

    source: str
    target: str
    others: tuple[str, ...] = ()
    """Further accepted references."""
    context: str | None = None
    """The paragraph that holds the answer."""


Example = TypeVar("Example")


def has_answer(example: Choice | Labelled | Parallel) -> bool:
    if isinstance(example, Choice):
        return example.answer is not None
    return bool(example.label if isinstance(example, Labelled) else example.target)


@dataclass(frozen=True)
class Splits(Generic[Example]):
    """A data set's examples. A split that the set doesn't have is empty."""

    train: list[Example] = field(default_factory=list)
    dev: list[Example] = field(default_factory=list)
    test: list[Example] = field(default_factory=list)
    labels: tuple[str, ...] = ()
    """The sorted class names of the whole set, whatever the row limits."""
    notes: tuple[str, ...] = ()
    """How the splits were made, and every row that was left out."""
    source_language: str = ""
    target_language: str = ""
    """Each where a user's header or file name gives it."""

    @property
    def rows(self) -> int:
        return len(self.train) + len(self.dev) + len(self.test)
