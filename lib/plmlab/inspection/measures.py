"""Lengths, guessing and repeats: what to know of a data set before trusting a score on it."""

from collections import Counter
from collections.abc import Hashable
from typing import Any

import numpy as np

from plmlab.data import Choice, Labelled, Splits
from plmlab.metrics.text import words


def length(row: Any) -> int:
    """The words of the longest input that a model reads of this row."""
    if isinstance(row, Choice):
        return len(words(row.question)) + max(len(words(option)) for option in row.options)
    return len(words(f"{row.text} {row.text_pair or ''}" if isinstance(row, Labelled) else row.source))


def gold(row: Choice | Labelled) -> Any:
    return row.answer if isinstance(row, Choice) else row.label


def guessing(splits: Splits[Any]) -> dict[str, Any]:
    """The test accuracy of rules that understand nothing."""
    test = splits.test
    commonest, _ = Counter(map(gold, splits.train or splits.dev or test)).most_common(1)[0]
    scores = {"commonest": np.mean([gold(row) == commonest for row in test])}
    if isinstance(test[0], Labelled):
        return {"chance": 1 / len(splits.labels)} | scores
    scores["longest"] = np.mean([np.argmax(list(map(len, row.options))) == row.answer for row in test])
    return {"chance": np.mean([1 / len(row.options) for row in test])} | scores


def plain(text: str | None) -> str:
    return " ".join(words((text or "").casefold())) or text or ""


def view(row: Any) -> tuple[str, Hashable, str | None]:
    """A row's first text, its whole input, and its answer."""
    if isinstance(row, Choice):
        question = plain(row.question)
        return question, (question, frozenset(map(plain, row.options))), plain(row.options[gold(row)])
    if isinstance(row, Labelled):
        return plain(row.text), frozenset({plain(row.text), plain(row.text_pair)}), row.label
    return plain(row.source), plain(row.source), plain(row.target)


def overlap(splits: Splits[Any]) -> dict[str, int]:
    train, dev, test = ([view(row) for row in part] for part in (splits.train, splits.dev, splits.test))
    firsts, inputs = {first for first, _, _ in train}, {whole for _, whole, _ in train}
    answers = Counter(whole for whole, _ in {(whole, answer) for _, whole, answer in train + dev + test})
    return {
        "repeats in train": len(train) - len(inputs),
        "repeats in test": len(test) - len({whole for _, whole, _ in test}),
        "conflicts": sum(count > 1 for count in answers.values()),
        "test rows": len(test),
        "input in train": sum(whole in inputs for _, whole, _ in test),
        "first text in train": sum(first in firsts for first, _, _ in test),
    }


def options(splits: Splits[Choice]) -> dict[str, Any]:
    rows = splits.train + splits.dev + splits.test
    sizes = Counter(len(row.options) for row in rows)
    answers = Counter(row.options[gold(row)].lower() for row in splits.train)
    shared = sum(count for count in answers.values() if count > 1)
    return {
        "options (rows)": ", ".join(f"{size} ({sizes[size]:,})" for size in sorted(sizes)),
        "gold stands twice": sum(row.options.count(row.options[gold(row)]) > 1 for row in rows),
        "answer shared (%)": 100 * shared / len(splits.train) if splits.train else None,
    }
