"""From the two notebooks' parameters to runs."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, get_args

from plmlab.data import Data
from plmlab.data.examples import SPLITS
from plmlab.errors import InputError, check_known
from plmlab.generation.design import Design, Reading
from plmlab.generation.experiment import GenerationRun
from plmlab.training.recipe import Recipe
from plmlab.training.run import Run
from plmlab.training.store.record import Record

USUAL: dict[str, dict[str, Any]] = {
    "knowledge": {"segment_length": 384, "max_target": 24},
    "distance": {"segment_length": 512, "max_target": 24},
    "segments": {"segment_length": 64, "max_target": 80, "prefix": "summarize: "},
    "pretraining": {"segment_length": 64, "max_target": 80},
    "decoding": {"segment_length": 256, "max_target": 80},
}
"""Each experiment's defaults. `max_target` is for our data sets alone."""


def experiments_for(data: Data, passages: str = "") -> list[str]:
    """A user's file counts as questions if it has contexts, or comes with `passages`."""
    has_gold = data.load().test[0].context if data.is_local else data.name == "squad"
    if has_gold or (data.is_local and passages):
        return ["knowledge", "distance"] if has_gold else ["knowledge"]
    ours = {"dialogsum": ["segments", "pretraining"], "e2e": ["decoding"]}
    return ours.get(data.name, ["segments", "pretraining", "decoding"])


def data_by_experiment(data_sets: Sequence[Data], passages: str, skip: Sequence[str]) -> dict[str, Data]:
    uses = [
        (name, data) for data in data_sets for name in experiments_for(data, passages) if name not in skip
    ]
    if not data_sets:
        raise InputError("Give at least one dataset.")
    if len(dict(uses)) < len(uses):
        raise InputError("Two data sets are for the same experiment. Run them one at a time.")
    return dict(uses)


def applied(given: Mapping[str, Any], data: Data) -> dict[str, Any]:
    """An experiment's settings for this data. A user's file gets none of those under "auto"."""
    stated = {key: value for key, value in given.items() if "auto" not in (key, value)}
    return stated if data.is_local else given.get("auto", {}) | stated


@dataclass(frozen=True)
class Shared:
    """What all of a notebook's experiments have in common."""

    design: Design
    recipe: dict[str, Any]
    seeds: Sequence[int]
    seed_limits: Mapping[str, int]
    keep: bool

    def __post_init__(self) -> None:
        check_known("key of seed_limits", self.seed_limits, [*USUAL, *get_args(Reading)])
        if not 0 < len(self.seeds) == len(set(self.seeds)) or min(self.seed_limits.values(), default=1) < 1:
            raise InputError("Give at least one seed, no seed twice, and no seed limit below 1.")

    def generator(self, experiment: str, data: Data, settings: Mapping[str, Any]) -> GenerationRun:
        whole: dict[str, Any] = {"max_target": None} if data.is_local else {}
        given = USUAL[experiment] | whole | applied(settings, data)
        data = data.replace(**{split: given.pop(split, None) for split in SPLITS})
        return GenerationRun(
            experiment=experiment,
            data=data,
            design=self.design.replace(segment_length=given.pop("segment_length")),
            prefix=given.pop("prefix", ""),
            max_target=given.pop("max_target"),
            recipe=None if data.train == 0 else Recipe(**self.recipe | given),
            keep=self.keep,
        )

    def arm(self, run: GenerationRun, keep: bool = False, **design: Any) -> list[GenerationRun]:
        """The run once for each seed, with changes to its design. Untrained, one serves for all seeds."""
        run = run.replace(design=run.design.replace(**design), keep=run.keep or keep)
        if run.recipe and run.design.reading != "cross_segment":  # or a new rate for that layer retrains it
            run = run.replace(recipe=run.recipe.replace(head_learning_rate=None))
        limits = [self.seed_limits.get(key, len(self.seeds)) for key in (run.experiment, run.design.reading)]
        seeds = self.seeds[: min(limits) if run.trains else 1]
        return [run.replace(seed=seed) for seed in seeds]


def at_step_0(arms: Mapping[str, list[GenerationRun]]) -> dict[str, list[GenerationRun]]:
    return {name: [arm[0].replace(recipe=None)] for name, arm in arms.items()}


def runs_in(*experiments: Mapping[str, Iterable[Run]]) -> list[Run]:
    """An experiment maps each arm's name to its runs, one a seed."""
    return [run for arms in experiments for arm in arms.values() for run in arm]


def remarks_on(records: Mapping[Run, Record]) -> list[str]:
    """What the reader of these runs' scores should know."""
    remarks = []
    for run, record in records.items():
        if not isinstance(run, GenerationRun):
            continue
        for key, split in {"cut_targets": "training", "unreachable_targets": "test"}.items():
            if cut := record.info.get(key):
                remarks.append(
                    f"{run.experiment}: {cut:,} {split} targets are longer than `max_target` tokens."
                )
        remarks.append(record.info.get("unknown_characters", ""))
        if run.keep and not run.start and record.info["best_step"] == 0:
            remarks.append(f"{run.name}: fine-tuning never lowered the dev loss, so no model is kept.")
    return list(dict.fromkeys(filter(None, remarks)))
