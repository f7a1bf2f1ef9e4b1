"""Scores from records. A metric takes a language and a record, and gives a percentage for each test row."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np

from plmlab.crosslingual.published import language_name
from plmlab.reporting.stats import Estimate, average, estimate
from plmlab.training.run import Run
from plmlab.training.store.record import Record

Records = Mapping[Run, Record]
"""The records of one set-up, a seed each."""
Metric = Callable[[str, Record], np.ndarray]
Test = tuple[Metric, Sequence[str]]
"""A metric, and the languages that it is taken in."""
PROBE = "Intent probe"


def retrieved(code: str, record: Record, test: str = "hits", layer: int | None = None) -> np.ndarray:
    """Score retrieval as the mean of both directions, by default at the layer chosen on dev pairs."""
    hits = record.arrays[f"{test}_{code}"]
    return 100 * hits[record.info["layer"] if layer is None else layer].mean(0)


def measures_of(run: Any, *, centred: bool = False, layer: int | None = None) -> dict[str, Test]:
    """Return a run's tests by name: retrieval, and any probe of its raw vectors."""
    name = "Your pairs" if any(data.own for data in run.bitext.tests.values()) else "Tatoeba"
    arrays = {name: "hits", "NTREX": "news"} if run.bitext.news else {name: "hits"}
    prefix = "centred_" if centred else ""
    tests: dict[str, Test] = {
        test: (partial(retrieved, test=prefix + array, layer=layer), list(run.bitext.tests))
        for test, array in arrays.items()
    }
    if getattr(run, "intents", None) and not centred:
        tests[PROBE] = probed, zero_shot_languages(run.intents)
    return tests


def alignment(records: Records, *, centred: bool = False, layer: int | None = None) -> dict[str, Estimate]:
    """Estimate the score in each of the runs' tests."""
    tests = measures_of(next(iter(records)), centred=centred, layer=layer)
    return {name: score(records, metric, codes) for name, (metric, codes) in tests.items()}


def has_centred(records: Records) -> bool:
    """Tell whether centred vectors were scored, which the runs of 0.1.0 and 0.2.0 did not do."""
    return all(any(name.startswith("centred_") for name in record.arrays) for record in records.values())


def classified(code: str, record: Record) -> np.ndarray:
    """Score a fine-tuned classifier."""
    return 100.0 * (record.arrays[f"answers_{code}"] == record.arrays[f"labels_{code}"])


def majority_class(code: str, record: Record) -> np.ndarray:
    """Score always answering with the commonest training label."""
    return 100.0 * (record.arrays[f"labels_{code}"] == record.info["commonest"])


def probed(code: str, record: Record) -> np.ndarray:
    """Score the linear probe."""
    return 100.0 * record.arrays[f"intents_{code}"]


def score(records: Records, metric: Metric, codes: Iterable[str]) -> Estimate:
    """Estimate a metric's mean over languages. The difference of two such is paired by seed and by row."""
    trained = next(iter(records)).trains
    return average(
        estimate({run.seed: metric(code, record) for run, record in records.items()}, trained=trained)
        for code in codes
    )


def by_language(records: Records, metric: Metric, codes: Iterable[str]) -> dict[str, float]:
    """Return each language's score, as a table's columns."""
    return {language_name(code): score(records, metric, [code]).value for code in codes}


def mlm_loss(record: Record, layout: str) -> Estimate:
    """Estimate a `LayoutRun`'s loss for each masked token, under one of its layouts."""
    rows = np.stack([record.arrays[layout], record.arrays["masks"]], axis=1)
    return estimate([rows], lambda pairs: pairs[:, 0].sum() / pairs[:, 1].sum(), trained=False)


def zero_shot_languages(codes: Iterable[str]) -> list[str]:
    """List the languages that were not trained on or, failing that, the one that was."""
    every = list(codes)
    trained_on = "" if "" in every else "en"
    return [code for code in every if code != trained_on] or every
