"""The runs of the notebooks on generation. An *arm* is one set-up's runs, one for each seed."""

import logging
import math
from collections.abc import Iterable, Mapping
from itertools import pairwise
from typing import Any

import pandas as pd

from plmlab.data import Data
from plmlab.data.examples import SPLITS
from plmlab.errors import InputError
from plmlab.generation.design import T5, Design, Size
from plmlab.generation.experiment import GenerationRun
from plmlab.generation.knowledge import KnowledgeBase, PassageFiles
from plmlab.generation.masks import MaskRun
from plmlab.generation.pretraining import PretrainingRun
from plmlab.notebook.configs.generation import GenerationConfig, KnowledgeConfig, LongInputConfig
from plmlab.notebook.lab import Lab
from plmlab.notebook.results import Metric, Results
from plmlab.profiles import row_limit
from plmlab.training.recipe import Recipe
from plmlab.training.run import Run
from plmlab.training.store.record import Record

logger = logging.getLogger(__name__)

DEFAULTS: dict[str, dict[str, Any]] = {
    "knowledge": {"segment_length": 384, "max_target": 24},
    "distance": {"segment_length": 512, "max_target": 24},
    "segments": {"segment_length": 64, "max_target": 80, "prefix": "summarize: "},
    "pretraining": {"segment_length": 64, "max_target": 80},
    "decoding": {"segment_length": 256, "max_target": 80},
}
Arm = list[GenerationRun]


def load_data(config: GenerationConfig, lab: Lab) -> Data:
    """Return the entry of `dataset` that the notebook's experiment runs on."""
    if config.nothing_to_run():
        raise InputError(config.nothing_to_run())
    return lab.data(config.suitable_dataset(), task="parallel", **config.file_options)


def settings_for(settings: Mapping[str, Any], data: Data) -> tuple[dict[str, Any], dict[str, Any]]:
    """Return an experiment's row limits and its other settings. Those under "auto" skip a user's file."""
    auto = settings.get("auto", {})
    named = not data.is_local
    rows = {split: row_limit(settings.get(split, "auto"), auto.get(split), named=named) for split in SPLITS}
    stated = {key: value for key, value in settings.items() if key != "auto" and value != "auto"}
    merged = auto | stated if named else stated
    return rows, {key: value for key, value in merged.items() if key not in SPLITS}


def base_design(config: GenerationConfig) -> Design:
    model = T5(name=config.model)
    return Design(model=model, positions=config.positions, max_input=config.max_input, dropout=config.dropout)


def base_run(config: GenerationConfig, data: Data, experiment: str) -> GenerationRun:
    """Build the run that the experiment's arms are variations of."""
    rows, stated = settings_for(getattr(config, experiment), data)
    settings = dict(DEFAULTS[experiment])
    if data.is_local:
        settings["max_target"] = None  # a user's targets are learnt whole
    settings |= stated
    design = base_design(config).replace(segment_length=settings.pop("segment_length"))
    prefix, max_target = settings.pop("prefix", ""), settings.pop("max_target")
    return GenerationRun(
        experiment=experiment,
        data=data.replace(**rows),
        design=design,
        prefix=prefix,
        max_target=max_target,
        recipe=None if rows["train"] == 0 else Recipe(**config.recipe | settings),
        keep=config.keep,
    )


def make_arm(config: GenerationConfig, run: GenerationRun, *, keep: bool = False, **design: Any) -> Arm:
    """Repeat the run for each seed, with changes to its design. Without training, one seed is enough."""
    run = run.replace(design=run.design.replace(**design), keep=run.keep or keep)
    if run.recipe and run.design.reading != "cross_segment":
        # It lacks the layer, and must not be trained again when that layer's rate changes.
        run = run.replace(recipe=run.recipe.replace(head_learning_rate=None))
    limits = [config.seed_limits.get(key, len(config.seeds)) for key in (run.experiment, run.design.reading)]
    count = min(limits) if run.trains else 1
    return [run.replace(seed=seed) for seed in config.seeds[:count]]


def small_arm(config: GenerationConfig, data: Data, size: Mapping[str, int]) -> Arm:
    """Build the arm of a model with random weights. It trains for long enough to need dropout."""
    return make_arm(config, base_run(config, data, "pretraining"), size=Size(**size), dropout=0.1)


def pretrained_arm(config: GenerationConfig, arm: Arm, settings: Mapping[str, Any], *, nsp: bool) -> Arm:
    """Give each run of the arm a pre-training of its own seed to start from."""
    rows, changes = settings_for(settings, arm[0].data)
    data = arm[0].data.replace(train=rows["train"])
    start = PretrainingRun(data=data, design=arm[0].design, recipe=Recipe(**config.recipe | changes), nsp=nsp)
    return [run.replace(start=start.replace(seed=run.seed)) for run in arm]


def knowledge_base(config: GenerationConfig, data: Data) -> KnowledgeBase:
    return KnowledgeBase(data=data, files=PassageFiles(path=config.passages) if config.passages else None)


def before_fine_tuning(arms: Mapping[str, Arm]) -> dict[str, Arm]:
    return {name: [arm[0].replace(recipe=None)] for name, arm in arms.items()}


def mask_run(config: LongInputConfig, base: GenerationRun, model: str) -> MaskRun:
    """Build the run that scores on test the masks which its `sweep` has chosen on dev."""
    rows, _ = settings_for(config.masks, base.data)
    sweep = MaskRun(
        experiment="masks",
        data=base.data.replace(train=None, dev=rows["dev"], test=None),
        design=base.design.replace(model=T5(name=model), reading="independent", positions=False),
        reads=base.reads,
        max_target=base.max_target,
    )
    return sweep.replace(sweep=sweep, data=sweep.data.replace(dev=None, test=rows["test"]))


def split_questions(config: KnowledgeConfig, base: GenerationRun) -> Arm:
    """Return a run on the figure's questions and, if the primary claim has more, a run on the rest."""
    if base.data.is_local:
        return [base]
    counts = [0, base.data.test]
    if config.figure_rows and config.figure_rows < (base.data.test or math.inf):
        counts.insert(1, config.figure_rows)
    limits = [None if count is None else config.seen_rows + count for count in counts]
    return [base.replace(data=base.data.replace(test=end), after=start) for start, end in pairwise(limits)]


def names_of(*groups: Mapping[str, Iterable[Run]]) -> dict[Run, str]:
    """Map each run of these groups of arms to its arm's name."""
    return {run: name for arms in groups for name, arm in arms.items() for run in arm}


def score_table(
    results: Results, names: Mapping[Run, str], column: str, metrics: dict[str, Metric]
) -> pd.DataFrame:
    """Tabulate each arm under `column`, before and after fine-tuning. The first metric gets its interval."""

    def stage(run: Any) -> str:
        return "fine-tuned" if run.recipe else "before fine-tuning"

    arms = results.of(names).labelled(**{column: names.get}, stage=stage)
    tables = {heading: arms.table(metric, by=[column, "stage"]) for heading, metric in metrics.items()}
    first = next(iter(tables))
    table = tables.pop(first).rename(columns={"ours": first})
    return table.assign(**{heading: other["ours"] for heading, other in tables.items()})


def log_warnings(records: Mapping[Run, Record]) -> None:
    """Log, once each, what the reader of these runs' scores should know."""
    warnings = []
    for run, record in records.items():
        if not isinstance(run, GenerationRun):
            continue
        for key, split in {"cut_targets": "training", "unreachable_targets": "test"}.items():
            if record.info.get(key):
                warnings.append(f"{record.info[key]:,} {split} targets are longer than `max_target` tokens.")
        if record.info.get("unknown_characters"):
            warnings.append(record.info["unknown_characters"])
        if run.keep and not run.start and record.info["best_step"] == 0:
            warnings.append(f"{run.name}: fine-tuning never lowered the dev loss, so no model is saved.")
    for warning in dict.fromkeys(warnings):
        logger.warning(warning)
