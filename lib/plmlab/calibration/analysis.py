"""From stored logits to scores with 95% confidence intervals."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any, Literal

import numpy as np
from scipy.optimize import brentq
from scipy.special import entr, softmax

from plmlab.calibration.measures import (
    Reliability,
    bin_of,
    brier,
    floor_of,
    nll,
    reliability,
    row_losses,
    top_label,
)
from plmlab.metrics.temperature import ABSENT, HIGHEST, LOWEST, supported_temperature
from plmlab.reporting.stats import Estimate, blocks_of, estimate
from plmlab.training.run import Score

if TYPE_CHECKING:
    from plmlab.training.store.record import Record

# A run stores the arrays PART_logits and PART_labels for each of these parts of the data.
DEV = "dev"
IN = "test"
OUT = "shifted"
DOMAINS = {IN: "in domain", OUT: "out of domain"}

Measure = Literal["accuracy", "confidence", "ece", "scaled_ece", "floor", "nll", "entropy"]


def ece_rows(confidence: np.ndarray, right: np.ndarray, bins: int) -> np.ndarray:
    """For each bootstrap block of rows, return its size and each bin's Σ (right − confidence)."""
    block = blocks_of(len(confidence))
    sums = np.zeros((block.max() + 1, 1 + bins))
    sums[:, 0] = np.bincount(block)
    np.add.at(sums, (block, 1 + bin_of(confidence, bins)), right - confidence)
    return sums


def pooled_ece(rows: np.ndarray) -> float:
    """Return the ECE of the blocks that `ece_rows` describes."""
    total = rows.sum(0)
    return np.abs(total[1:]).sum() / total[0]


def ece_estimate(tops: Mapping[int, tuple[np.ndarray, np.ndarray]], bins: int = 10) -> Estimate:
    """Return the mean ECE over seeds, from each seed's (confidence, right)."""
    blocks = {seed: ece_rows(confidence, right, bins) for seed, (confidence, right) in tops.items()}
    confidence, _ = next(iter(tops.values()))
    return replace(estimate(blocks, pooled_ece), rows=len(confidence))


def temperature_for_confidence(logits: np.ndarray, target: float) -> float:
    """Return the temperature at which the mean confidence is `target`, or as near to it as it gets."""

    def confidence(log_temperature: float) -> float:
        return float(softmax(logits / math.exp(log_temperature), axis=1).max(1).mean())

    low, high = math.log(LOWEST), math.log(HIGHEST)
    reachable = np.clip(target, confidence(high), confidence(low))
    return math.exp(brentq(lambda log_temperature: confidence(log_temperature) - reachable, low, high))


@dataclass(frozen=True, eq=False)
class Condition:
    """One experimental condition: the stored logits of every seed of one model, training set and method."""

    records: Mapping[int, Record]
    """Each seed's record."""
    model: str = ""
    trained_on: str = ""
    method: str = ""
    bins: int = 10
    temperatures: Mapping[int, float] = field(default_factory=dict)
    """Each seed's logits are divided by its temperature. Without one, they are as trained."""
    last: bool = False
    """Read the last checkpoint's logits, which a run with `score_last` stores where they differ."""
    _cache: dict[Any, Any] = field(default_factory=dict, init=False, repr=False)

    @property
    def first(self) -> Record:
        return next(iter(self.records.values()))

    @property
    def tested_on(self) -> dict[str, str]:
        """The name of the data set behind IN and, if the runs have another domain, behind OUT."""
        tests = [score for score in self.first.scores if (score.split, score.metric) == ("test", "accuracy")]
        return {part: score.dataset for part, score in zip((IN, OUT), tests, strict=False)}

    @property
    def temperature(self) -> float:
        """The mean temperature of the seeds."""
        return float(np.mean([self.temperatures.get(seed, 1.0) for seed in self.records]))

    def rows(self, part: str) -> int:
        return len(self.first.arrays.get(f"{part}_labels", ()))

    def predictions(self, seed: int, part: str) -> tuple[np.ndarray, np.ndarray]:
        """Return one seed's logits, at its temperature, and the labels."""
        arrays = self.records[seed].arrays
        name = f"last_{part}_logits" if self.last and f"last_{part}_logits" in arrays else f"{part}_logits"
        logits = arrays[name].astype(np.float64)
        # The logit that marks a missing option must stay recognisable.
        scaled = np.where(logits > ABSENT, logits / self.temperatures.get(seed, 1.0), logits)
        return scaled, arrays[f"{part}_labels"]

    def at_last_checkpoint(self) -> Condition:
        return replace(self, last=True)

    def at_temperature(self, temperature: float) -> Condition:
        return replace(self, temperatures=dict.fromkeys(self.records, temperature))

    def scaled(self, smoothing: float = 0.0) -> Condition:
        """Apply temperature scaling: fit each seed's T to its dev labels, which `smoothing` may smooth."""
        key = "scaled", smoothing
        if key not in self._cache:
            as_trained = self.at_temperature(1.0)
            fitted = {
                seed: supported_temperature(*as_trained.predictions(seed, DEV), smoothing=smoothing).value
                for seed in self.records
            }
            self._cache[key] = replace(self, temperatures=fitted)
        return self._cache[key]

    def at_confidence_of(self, other: Condition) -> Condition:
        """Give each seed the temperature at which its mean dev confidence equals that of `other`."""
        target = other.score("confidence", DEV).value / 100
        as_trained = self.at_temperature(1.0)
        temperatures = {}
        for seed in self.records:
            logits, _ = as_trained.predictions(seed, DEV)
            temperatures[seed] = temperature_for_confidence(logits, target)
        return replace(self, temperatures=temperatures)

    def score(self, measure: Measure, part: str, rows: int | None = None) -> Estimate:
        """Return the measure × 100, with its interval. With `rows`, an ECE is taken on that many rows."""
        if measure == "scaled_ece":
            return self.scaled().score("ece", part, rows)
        rows = rows or self.rows(part)
        key = measure, part, rows
        if key not in self._cache:
            if measure == "ece":
                score = self._ece(part, rows)
            else:
                score = estimate({seed: self._by_row(measure, seed, part) for seed in self.records})
            self._cache[key] = score * 100
        return self._cache[key]

    def _ece(self, part: str, rows: int) -> Estimate:
        drawn = np.sort(np.random.default_rng(0).permutation(self.rows(part))[:rows])
        tops = {}
        for seed in self.records:
            logits, labels = self.predictions(seed, part)
            tops[seed] = top_label(logits[drawn], labels[drawn])
        return ece_estimate(tops, self.bins)

    def _by_row(self, measure: Measure, seed: int, part: str) -> np.ndarray:
        logits, labels = self.predictions(seed, part)
        if measure == "nll":
            return row_losses(logits, labels)
        if measure == "entropy":
            return entr(softmax(logits, axis=1)).sum(1)
        confidence, right = top_label(logits, labels)
        if measure == "floor":  # one number for the whole part
            return np.full(len(labels), floor_of(confidence, self.bins))
        return {"accuracy": right, "confidence": confidence}[measure]

    def reliability(self, part: str) -> Reliability:
        """Bin the predictions of all seeds together."""
        tops = [top_label(*self.predictions(seed, part)) for seed in self.records]
        confidence, right = zip(*tops, strict=True)
        return reliability(np.concatenate(confidence), np.concatenate(right), self.bins)

    @property
    def guessing(self) -> float:
        """The dev accuracy (%) of the commonest label, or of a random option if that is higher."""
        logits, labels = self.predictions(self.first.seed, DEV)
        majority = np.bincount(labels).max() / len(labels)
        chance = np.mean(1 / (logits > ABSENT).sum(1))
        return 100 * float(max(majority, chance))

    @property
    def has_learnt(self) -> bool:
        """Whether the dev accuracy is significantly more than five points above guessing."""
        return self.score("accuracy", DEV).on_rows.low > self.guessing + 5


def conditions_of(
    records: Mapping[Any, Record], defaults: Mapping[str, Any] | None = None, bins: int = 10
) -> list[Condition]:
    """Group the records of runs by model, training set and method.

    A method is named as in `methods`, with the settings that differ from `defaults`: "mixup:layer=words".
    """
    defaults = defaults or {}
    models = {run.model.name: run.model.label for run in records if hasattr(run, "model")}
    labels_collide = len(set(models.values())) < len(models)
    groups: dict[tuple[str, str, str], dict[int, Record]] = defaultdict(dict)
    for run, record in records.items():
        model, method, trained_on, _ = run.identity()
        if labels_collide:
            model = run.model.name
        settings = run.method.settings if hasattr(run, "method") else {}
        changes = [f"{name}={value}" for name, value in settings.items() if value != defaults.get(name)]
        groups[model, trained_on, ":".join([method, *changes])][run.seed] = record
    return [Condition(seeds, *names, bins=bins) for names, seeds in groups.items()]


def by_task(conditions: Iterable[Condition]) -> dict[tuple[str, str], dict[str, Condition]]:
    """Index the conditions by (model, training set), and then by method."""
    tasks: dict[tuple[str, str], dict[str, Condition]] = defaultdict(dict)
    for condition in conditions:
        tasks[condition.model, condition.trained_on][condition.method] = condition
    return dict(tasks)


def with_most_seeds(conditions: Iterable[Condition]) -> list[Condition]:
    """Leave out the tasks that have fewer seeds than another. They fill the tables, and carry no verdict."""
    tasks = [list(task.values()) for task in by_task(conditions).values()]
    seeds = [max(len(condition.records) for condition in task) for task in tasks]
    return [one for task, count in zip(tasks, seeds, strict=True) if count == max(seeds) for one in task]


def calibration_scores(record: Record, bins: int) -> Iterator[Score]:
    """Yield the record's ECE, NLL and Brier score for runs.csv, without and with temperature scaling."""
    as_trained = Condition({record.seed: record}, bins=bins)
    for part, dataset in as_trained.tested_on.items():
        for variant, condition in (("", as_trained), ("scaled", as_trained.scaled())):
            logits, labels = condition.predictions(record.seed, part)
            error = reliability(*top_label(logits, labels), bins).ece
            measures = {"ece": error, "nll": nll(logits, labels), "brier": brier(softmax(logits, 1), labels)}
            for metric, value in measures.items():
                yield Score(dataset, "test", metric, value, variant=variant)
