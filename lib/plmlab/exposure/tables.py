"""The tables of the notebooks on exposure bias. `methods` maps each method's name to its records."""

from collections.abc import Callable, Mapping
from typing import Any

import pandas as pd

from plmlab.exposure import published
from plmlab.exposure.measures import (
    Records,
    late_bleu_range,
    late_change,
    middle,
    overcorrection_rate,
    peak_bleu,
    score,
)
from plmlab.exposure.mitigations import BASELINE, title_of
from plmlab.reporting.stats import Estimate

PARTS = {"seen": "training", "dev": "held-out", "general_dev": "general"}
SCORES = {"loss": "loss", "accuracy": "accuracy", "approximate_bleu": "approximate BLEU", "bleu": "BLEU"}
MEASURES: dict[str, Callable[[Records], Estimate | None]] = {
    "test BLEU": lambda records: score(records, "test", "bleu"),
    "general test BLEU": lambda records: score(records, "general_test", "bleu"),
    "peak training BLEU": lambda records: peak_bleu(records, "seen"),
    "halfway training BLEU": lambda records: score(records, "seen", "bleu", max(1, middle(records))),
    "training loss": lambda records: score(records, "seen", "loss", -1),
    "training accuracy": lambda records: score(records, "seen", "accuracy", -1),
    "held-out loss": lambda records: score(records, "dev", "loss", -1),
    "late range of held-out BLEU": lambda records: (
        late_bleu_range(records, "dev") if middle(records) else None
    ),
    "distinct-2": lambda records: score(records, "test", "distinct_2"),
    "overcorrections per 100 sentences": overcorrection_rate,
}


def difference(
    methods: Mapping[str, Records], method: str, measure: str = "test BLEU", baseline: str = BASELINE
) -> Estimate | None:
    """Estimate `method` minus `baseline`, paired by seed and by sentence. It is None unless both ran."""
    if method not in methods or baseline not in methods:
        return None
    ours, theirs = MEASURES[measure](methods[method]), MEASURES[measure](methods[baseline])
    return ours - theirs if ours and theirs else None


def scheduled_differences(methods: Mapping[str, Records], measure: str) -> list[Estimate]:
    """Estimate `difference` for each method with all the seeds that feeds its guesses by a decaying p."""
    differences = []
    for method, records in methods.items():
        sampling = dict(next(iter(records)))["sampling"]
        is_scheduled = sampling.schedule.kind != "constant" and sampling.kind != "uniform"
        if is_scheduled and len(records) == len(methods[BASELINE]):
            differences.append(difference(methods, method, measure))
    return list(filter(None, differences))


def _value(estimate: Estimate | None) -> float | None:
    return estimate.value if estimate else None


def data_table(domains: Mapping[str, Records]) -> pd.DataFrame:
    """Tabulate each domain's pairs, and what the model's tokenizer lost of them."""
    rows = []
    for name, records in domains.items():
        info = next(iter(records.values())).info
        row = {"domain": name, "prefix": info["prefix"]}
        row |= {f"{split} pairs": info["pairs"][split] for split in ("train", "dev", "test")}
        row["truncated"] = sum(info["truncated"][split] for split in ("train", "dev", "test"))
        row["held out but also in train"] = sum(info["in_training"].values())
        row["characters lost"] = " ".join(info.get("unknown_characters", {}).values())
        rows.append(row)
    return pd.DataFrame(rows)


def late_table(domains: Mapping[str, Records]) -> pd.DataFrame:
    """Tabulate each score before, halfway through and after fine-tuning, with its late change."""
    rows = []
    for name, records in domains.items():
        checkpoints = {"before": 0, "halfway": middle(records), "end": -1}
        parts = [part for part in PARTS if part in next(iter(records.values())).arrays]
        for part in parts:
            for metric, title in SCORES.items():
                row: dict[str, Any] = {"domain": name, "pairs": PARTS[part], "score": title}
                row |= {when: _value(score(records, part, metric, at)) for when, at in checkpoints.items()}
                change = late_change(records, part, metric)
                rows.append(row | (change.columns("late change") if change else {}))
    return pd.DataFrame(rows)


def bleu_table(methods: Mapping[str, Records], *, with_notes: bool = False) -> pd.DataFrame:
    """Tabulate BLEU before fine-tuning and after each method. `with_notes` adds the notes' peaks."""
    baseline = methods[BASELINE]
    before = {
        "method": "Before fine-tuning",
        "seeds": len(baseline),
        "training BLEU": _value(score(baseline, "seen", "bleu", 0)),
        **({"the notes' training BLEU": None} if with_notes else {}),
        "dev BLEU": _value(score(baseline, "dev", "bleu", 0)),
    }
    rows: list[dict[str, Any]] = [before]
    for method, records in methods.items():
        row: dict[str, Any] = {"method": title_of(method), "seeds": len(records)}
        row["training BLEU"] = _value(peak_bleu(records, "seen"))
        if with_notes:
            row["the notes' training BLEU"] = published.PEAK_BLEU.get(method)
        row["dev BLEU"] = _value(peak_bleu(records, "dev"))
        row["test BLEU"] = _value(score(records, "test", "bleu"))
        gain = difference(methods, method) if method != BASELINE else None
        rows.append(row | (gain.columns("test gain") if gain else {}))
    return pd.DataFrame(rows)


def effects_table(methods: Mapping[str, Records]) -> pd.DataFrame:
    """Tabulate every measure under teacher forcing, and each mitigation's paired difference from it."""
    rows = []
    for measure, estimate_of in MEASURES.items():
        baseline = estimate_of(methods[BASELINE])
        for method, records in methods.items():
            ours = estimate_of(records) if baseline and method != BASELINE else None
            if baseline and ours:
                row = {"measure": measure, "method": title_of(method), "seeds": len(records)}
                row["teacher forcing"] = baseline.value
                rows.append(row | (ours - baseline).columns("difference"))
    return pd.DataFrame(rows)
