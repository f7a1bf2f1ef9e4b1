"""The study's tables: our scores by themselves, and in the layout of the report's Tables 1 to 3."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from itertools import product
from typing import Any

import pandas as pd

from plmlab.calibration.analysis import DEV, DOMAINS, IN, Condition, Measure, by_task
from plmlab.calibration.published import FAMILIES, SHIFTED, TITLES, published
from plmlab.reporting.stats import average

METHODS = {
    "finetune": "Fine-tuning",
    "smoothing": "Label smoothing",
    "mixup": "Mixup",
    "mixup_smoothing": "Mixup + label smoothing",
    "guided": "Guided Mixup",
}
# What follows the model's name in a row of the report's tables.
SUFFIXES = {"finetune": "", "smoothing": " + LS", "mixup": " + Mixup", "mixup_smoothing": " + Mixup + LS"}
SOURCES = {"paper": "Desai and Durrett", "report": "report"}
ZHOU_ET_AL = "BERT-base-fully-trained"

# The report's test sets, and MRPC, which it lacks.
IN_DOMAIN = list(SHIFTED)
OUT_OF_DOMAIN = [*SHIFTED.values(), "mrpc"]


def title(name: str) -> str:
    """Return how a data set, or a method such as "mixup:layer=words", is written in a table."""
    method, _, settings = name.partition(":")
    if method in METHODS:
        return f"{METHODS[method]}, {settings}" if settings else METHODS[method]
    return TITLES.get(name, name)


def names_of(condition: Condition) -> dict[str, Any]:
    return {
        "model": condition.model,
        "trained on": title(condition.trained_on),
        "method": title(condition.method),
    }


def learning_table(conditions: Iterable[Condition]) -> pd.DataFrame:
    """Show, from the dev rows alone, whether each condition has learnt and whether it is overconfident."""
    return pd.DataFrame(
        {
            **names_of(condition),
            "seeds": len(condition.records),
            "train rows": condition.first.info["rows"]["train"],
            "accuracy": condition.score("accuracy", DEV).value,
            "guessing": condition.guessing,
            "learnt": "yes" if condition.has_learnt else "no",
            "T": condition.scaled().temperature,
            "ECE": condition.score("ece", DEV).value,
            "floor": condition.score("floor", DEV).value,
        }
        for condition in conditions
    )


def scores_on(condition: Condition, part: str) -> dict[str, Any]:
    return {
        "seeds": len(condition.records),
        "accuracy": condition.score("accuracy", part).value,
        "confidence": condition.score("confidence", part).value,
        **condition.score("ece", part).columns("ECE"),
        "ECE + TS": condition.score("scaled_ece", part).value,
        "floor": condition.score("floor", part).value,
    }


def saved_table(saved: Iterable[Condition]) -> pd.DataFrame:
    """Show the scores of the saved logits on each data set."""
    return pd.DataFrame(
        {"tested on": title(condition.trained_on), **scores_on(condition, IN)}
        | {"T": condition.scaled().temperature}
        for condition in saved
    )


def scores_table(conditions: Iterable[Condition]) -> pd.DataFrame:
    """Show every condition's test scores, first in domain and then out of it."""
    rows = []
    for task in by_task(conditions).values():
        for part, domain in DOMAINS.items():
            for condition in task.values():
                if part in condition.tested_on:
                    tested_on = f"{title(condition.tested_on[part])} ({domain})"
                    rows.append(names_of(condition) | {"tested on": tested_on} | scores_on(condition, part))
    return pd.DataFrame(rows)


def changes_table(conditions: Iterable[Condition]) -> pd.DataFrame:
    """Return each method's paired difference from plain fine-tuning, as the mean over the tasks."""
    measures: dict[Measure, str] = {"accuracy": "Accuracy", "ece": "ECE", "scaled_ece": "ECE after scaling"}
    tasks = [task for task in by_task(conditions).values() if "finetune" in task]
    changes = defaultdict(list)
    for task in tasks:
        plain = task.pop("finetune")
        for method, measure, part in product(task, measures, plain.tested_on):
            change = task[method].score(measure, part) - plain.score(measure, part)
            changes[title(method), measures[measure], DOMAINS[part]].append(change)
    rows = []
    for names, by_each_task in changes.items():
        mean = average(by_each_task)
        rows.append([*names, mean.seeds, mean.value, mean.low, mean.high])
    return pd.DataFrame(rows, columns=["method", "measure", "domain", "seeds", "gain", "low", "high"])


def smoothing_table(conditions: Iterable[Condition], alpha: float) -> pd.DataFrame:
    """Show the plain and the smoothed model at several temperatures. It is empty without both."""
    rows = []
    for task in by_task(conditions).values():
        if "finetune" not in task or "smoothing" not in task:
            continue
        plain, smoothed = task["finetune"], task["smoothing"]
        for temperature, condition in [
            ("none", plain),
            ("fitted to the dev labels", plain.scaled()),
            ("matching the smoothed model's confidence", plain.at_confidence_of(smoothed)),
            ("none", smoothed),
            ("fitted to the dev labels", smoothed.scaled()),
            ("fitted to smoothed dev labels", smoothed.scaled(alpha)),
        ]:
            row = names_of(condition) | {"temperature": temperature, "T": condition.temperature}
            overconfidence = condition.score("confidence", IN) - condition.score("accuracy", IN)
            row["confidence − accuracy"] = overconfidence.value
            for part in condition.tested_on:
                row[f"ECE {DOMAINS[part]}"] = condition.score("ece", part).value
            rows.append(row)
    return pd.DataFrame(rows)


def report_table(number: int, *groups: Sequence[Condition]) -> pd.DataFrame:
    """Return the report's Table 1 (accuracy), 2 (ECE in domain) or 3 (ECE out of domain), with our rows.

    Each of `groups` holds the conditions of one experiment, and gets rows of its own.
    """
    datasets = {1: IN_DOMAIN + OUT_OF_DOMAIN, 2: IN_DOMAIN, 3: OUT_OF_DOMAIN}[number]
    measures: dict[Measure, str] = {"accuracy": ""} if number == 1 else {"ece": "", "scaled_ece": " + TS"}
    columns = {
        f"{TITLES[dataset]}{suffix}": (dataset, measure)
        for dataset in datasets
        for measure, suffix in measures.items()
    }

    # Rows are collected by model and then by method, so that ours follow the published ones.
    blocks: dict[str, dict[str, list[dict[str, Any]]]] = defaultdict(lambda: defaultdict(list))
    for family in FAMILIES.values():
        for method in SUFFIXES:
            for source, author in SOURCES.items():
                scores = {
                    name: published(family, method, source, measure, dataset)
                    for name, (dataset, measure) in columns.items()
                }
                if any(scores.values()):
                    blocks[family][method].append({"source": author, **scores})
    for group in groups:
        by_row: dict[tuple[str, str], list[Condition]] = defaultdict(list)
        for condition in group:
            if condition.trained_on in SHIFTED:
                by_row[condition.model, condition.method].append(condition)
        for (model, method), conditions in by_row.items():
            family = "BERT" if model == ZHOU_ET_AL else FAMILIES.get(model, model)
            blocks[family][method].append(our_row(conditions, columns))

    rows = [
        {"model": family + SUFFIXES.get(method, f" + {title(method)}"), **row}
        for family, methods in blocks.items()
        for method, its_rows in methods.items()
        for row in its_rows
    ]
    table = pd.DataFrame(rows, columns=["model", "source", *columns, "note"])
    return table.astype(dict.fromkeys(columns, float))


def our_row(conditions: Sequence[Condition], columns: dict[str, tuple[str, Measure]]) -> dict[str, Any]:
    """Fill the columns from the conditions of one model and method, which differ in their training set."""
    tests = {}
    for condition in conditions:
        for part, dataset in condition.tested_on.items():
            if dataset in (IN_DOMAIN if part == IN else OUT_OF_DOMAIN):
                tests[dataset] = condition, part

    row: dict[str, Any] = {}
    floors = []
    for name, (dataset, measure) in columns.items():
        if dataset in tests:
            condition, part = tests[dataset]
            row[name] = condition.score(measure, part).value
            if measure == "ece":
                floors.append(f"{condition.score('floor', part).value:.1f}")

    seeds = [f"{title(one.trained_on)} {len(one.records)}" for one in conditions]
    notes = [f"seeds: {', '.join(seeds)}"]
    if floors:
        notes.append(f"floor: {', '.join(floors)}")
    if conditions[0].model == ZHOU_ET_AL:
        notes.append("not our training; MNLI is probably in domain for them")
        return {"source": "Zhou et al.'s saved logits", **row, "note": "; ".join(notes)}
    if "rows" not in conditions[0].first.info:  # the smoke profile's simulated logits were never trained
        return {"source": "ours", **row, "note": "; ".join(notes)}

    sizes = [f"{title(one.trained_on)} {one.first.info['rows']['train']:,}" for one in conditions]
    notes.append(f"training rows: {', '.join(sizes)}")
    settings = conditions[0].first.settings
    if "layer" in settings["method"]["settings"]:
        notes.append(f"Mixup layer: {settings['method']['settings']['layer']}")
    frozen = settings["recipe"].get("frozen_layers")
    source = f"ours, {frozen} frozen layers" if frozen else "ours"
    return {"source": source, **row, "note": "; ".join(notes)}
