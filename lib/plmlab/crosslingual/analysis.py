"""What the notebooks read off a record. A metric takes a language and a record, and gives points by row."""

from collections import Counter
from collections.abc import Callable, Iterable, Mapping
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from plmlab.crosslingual.published import language_name
from plmlab.reporting.stats import Estimate, average
from plmlab.training.store.record import Record

Metric = Callable[[str, Record], np.ndarray]
COLLAPSED = 90
"""A model that gives one label to more per cent of the rows than this has not learnt the task."""


def retrieved(code: str, record: Record, test: str = "hits", layer: int | None = None) -> np.ndarray:
    """50 points for each direction that finds the translation, by default at the layer chosen on dev."""
    return 100 * record.arrays[f"{test}_{code}"][record.info["layer"] if layer is None else layer].mean(0)


def retrieved_in_news(code: str, record: Record) -> np.ndarray:
    return retrieved(code, record, "news")


def classified(code: str, record: Record) -> np.ndarray:
    return 100.0 * (record.arrays[f"answers_{code}"] == record.arrays[f"labels_{code}"])


def probed(code: str, record: Record) -> np.ndarray:
    return 100.0 * record.arrays[f"intents_{code}"]


def favourite(code: str, record: Record) -> np.ndarray:
    """100 points for each row that gets the model's most frequent answer."""
    answers = record.arrays[f"answers_{code}"]
    return 100.0 * (answers == np.bincount(answers).argmax())


def score(results: Any, metric: Metric, codes: Iterable[str]) -> Estimate:
    """A metric's mean over languages, within each seed. Two of these subtract by seed and by row."""
    return average(results.estimate(partial(metric, code)) for code in codes)


def by_language(
    groups: Mapping[str, Any],
    metric: Metric,
    codes: Iterable[str],
    name: Callable[[str], str] = language_name,
) -> pd.DataFrame:
    """A row for each group of results, and a column for each language."""
    columns = list(codes)
    rows = [[score(results, metric, [code]).value for code in columns] for results in groups.values()]
    return pd.DataFrame(rows, list(groups), list(map(name, columns)))


def foreign(codes: Iterable[str]) -> list[str]:
    """The languages that were not trained on or, failing that, the one that was."""
    every = list(codes)
    return [code for code in every if code != ("" if "" in every else "en")] or every


def first_of(results: Any) -> Record:
    return next(iter(results.values()))


def filled(rows: Iterable[Mapping[str, Any]]) -> pd.DataFrame:
    """A table without its empty columns, such as the intervals of too few seeds."""
    return pd.DataFrame(list(rows)).dropna(axis="columns", how="all")


def cuts_in(records: Iterable[Record]) -> list[str]:
    """A sentence on the texts that were too long, if any were: for each part, the most in one run."""
    most: Counter[str] = Counter()
    for record in records:
        most |= Counter(record.info.get("cut", {}))
    counts = ", ".join(f"{count:,} ({part})" for part, count in most.items())
    return [f"Texts that were too long lost their end. At most, in one run: {counts}."] if counts else []
