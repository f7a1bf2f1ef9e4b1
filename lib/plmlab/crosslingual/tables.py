"""The tables of the notebooks on cross-lingual transfer. `Named` maps each row's name to its records."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from plmlab.crosslingual import published
from plmlab.crosslingual.analysis import (
    Metric,
    Records,
    Test,
    by_language,
    classified,
    majority_class,
    score,
    zero_shot_languages,
)
from plmlab.crosslingual.metrics import macro_f1
from plmlab.crosslingual.published import TRAINING, UNTRAINED, language_name
from plmlab.reporting.stats import Estimate

Named = Mapping[str, Records]


def table_of(rows: Iterable[Mapping[str, Any]]) -> pd.DataFrame:
    """Make a table without its empty columns, such as the intervals of too few seeds."""
    table = pd.DataFrame(list(rows)).dropna(axis="columns", how="all")
    return table.astype({name: "Int64" for name in table if name.endswith("seeds")})


def _published_row(scores: Mapping[str, float], codes: Iterable[str]) -> dict[str, float | None]:
    return {language_name(code): scores.get(code) for code in codes}


def tatoeba_table(encoders: Named, codes: Sequence[str], *, with_published: bool) -> pd.DataFrame:
    """Tabulate retrieval as MTEB reports it: at the last layer, into English."""

    def last_layer(code: str, record: Any) -> np.ndarray:
        return 100.0 * record.arrays[f"hits_{code}"][-1, 0]

    references = published.TATOEBA if with_published else {}
    rows = []
    for name in dict.fromkeys([*encoders, *references]):
        if name in encoders:
            rows.append({"model": name, "scores": "ours", **by_language(encoders[name], last_layer, codes)})
        if name in references:
            origin = "published" if name in encoders else "published; not run here"
            rows.append({"model": name, "scores": origin, **_published_row(references[name], codes)})
    return table_of(rows)


def languages_table(named: Named, column: str, tests: Mapping[str, Test]) -> pd.DataFrame:
    """Tabulate each row's score in each test's languages, and their mean. `column` heads the rows' names."""
    rows = []
    for test, (metric, codes) in tests.items():
        for name, records in named.items():
            mean = score(records, metric, codes)
            row = {"test": test, column: name, "seeds": mean.seeds or None}
            rows.append(row | by_language(records, metric, codes) | mean.columns("mean"))
    return table_of(rows)


def accuracy_table(trained: Mapping[str, Named]) -> pd.DataFrame:
    """Tabulate accuracy with its interval, and macro-F1, for each part, encoder and test language."""
    rows = []
    for part, encoders in trained.items():
        for name, records in encoders.items():
            run: Any = next(iter(records))
            for code in run.tests:
                arrays = [record.arrays for record in records.values()]
                f1 = [macro_f1(one[f"labels_{code}"], one[f"answers_{code}"]) for one in arrays]
                row = {"training": TRAINING[part], "model": name, "language": language_name(code)}
                rows.append(
                    row
                    | {
                        "seeds": len(records) if run.trains else None,
                        "rows": len(arrays[0][f"labels_{code}"]),
                    }
                    | score(records, classified, [code]).columns("accuracy")
                    | {"macro-F1": 100 * np.mean(f1)}
                )
    return table_of(rows)


def choice_table(trained: Mapping[str, Named], codes: Sequence[str], *, with_published: bool) -> pd.DataFrame:
    """Tabulate each classifier's accuracy in every language, and its cost, under the majority baseline.

    `trained` has each part's encoders. Cantonese has runs of its own, so the mean leaves it out.
    """

    def columns(records: Records, cantonese: Records | None, metric: Metric) -> dict[str, float]:
        scores = by_language(records, metric, codes)
        scores |= by_language(cantonese, metric, ["yue"]) if cantonese else {}
        return scores | score(records, metric, zero_shot_languages(codes)).columns("mean")

    rows: list[dict[str, Any]] = []
    for part in ("linear", "intents", "levelled", "all_locales"):
        in_cantonese = {"linear": trained["linear_cantonese"], "intents": trained["cantonese"]}.get(part, {})
        for name, records in trained[part].items():
            if not rows:
                baseline = columns(records, in_cantonese.get(name), majority_class)
                rows.append({"training": "none", "model": "Majority class", **baseline})
            facts = pd.DataFrame(record.info for record in records.values())
            rows.append(
                {"training": TRAINING[part], "model": name}
                | columns(records, in_cantonese.get(name), classified)
                | {"seeds": None if part == "linear" else len(records)}
                | {"parameters (M)": facts["parameters"].mean() / 1e6}
                | {"training (min)": facts["train_seconds"].median() / 60}
                | {"sentences/s": facts["rows_per_second"].median()}
            )
            if with_published and name == "XLM-R" and part in published.MASSIVE:
                row = {"training": TRAINING[part], "model": "XLM-R, published"}
                rows.append(row | _published_row(published.MASSIVE[part], codes))
    return table_of(rows)


def is_warmed_up(records: Records) -> bool:
    """Tell whether every new module passed its warm-up. An objective that has none passes."""
    runs: list[Any] = list(records)
    return all(run.warm_up and records[run].info.get("warm_up", {"passed": True})["passed"] for run in runs)


def objectives_table(
    scores: Mapping[str, Mapping[str, Estimate]], retrieval: Mapping[str, Estimate], failed: Sequence[str]
) -> pd.DataFrame:
    """Tabulate each objective's `scores` by test, and its gain in `retrieval` over no further training."""
    rows = []
    for name, by_test in scores.items():
        row: dict[str, Any] = {"objective": name, "seeds": retrieval[name].seeds or None}
        row |= {test: estimate.value for test, estimate in by_test.items()}
        if name != UNTRAINED:
            row |= (retrieval[name] - retrieval[UNTRAINED]).columns("retrieval gain")
        rows.append(row | {"note": "its new module is not warmed up" if name in failed else None})
    return table_of(rows)
