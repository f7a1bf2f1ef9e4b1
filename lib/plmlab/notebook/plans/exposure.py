"""The runs of the two notebooks on exposure bias."""

from collections.abc import Mapping
from typing import Any

from plmlab.data import Data
from plmlab.data.dataset import by_label
from plmlab.exposure import DomainRun, Sampling, Schedule, SmallModel
from plmlab.exposure.mitigations import BASELINE, mitigations
from plmlab.exposure.mixing import TEACHER_FORCING
from plmlab.exposure.rows import with_row_limits
from plmlab.exposure.students import OracleSamples, ReleasedStudent, Student
from plmlab.models.source import Model
from plmlab.notebook.configs.exposure import ExposureConfig, OracleConfig
from plmlab.notebook.lab import Lab
from plmlab.training.recipe import Recipe

SHARED_SETTINGS = (
    "train_rows", "watched_rows", "test_rows", "short_first", "max_length", "general_share", "checkpoints",
    "keep", "source_language",
)  # fmt: skip


def released_run(config: OracleConfig, lab: Lab) -> ReleasedStudent:
    return ReleasedStudent(
        oracle=Model(name=config.released_oracle, kind="decoder"),
        student=Model(name=config.released_student, kind="decoder"),
        data=lab.data("wmt_news"),
        split=config.split,
        rows=config.probed_rows,
        positions=config.positions,
        decodings=("sampled", "greedy") if config.greedy else ("sampled",),
    )


def student_runs(config: OracleConfig, lab: Lab) -> list[Student]:
    """For each seed, train a student on the oracle's samples, and then go on from it in three ways."""
    if config.small_oracle is None:
        return []
    # With label smoothing, a tenth of the oracle's samples would be noise.
    oracle = SmallModel(data=(lab.data("multi30k"),), label_smoothing=0).replace(**config.small_oracle)
    samples = OracleSamples(oracle=oracle)
    two_pass = Sampling(schedule=Schedule(kind="constant", end=config.gold_p))
    branches = {BASELINE: TEACHER_FORCING, "two_pass": two_pass, "random": two_pass.replace(kind="uniform")}
    runs = []
    for seed in config.seeds:
        start = Student(samples=samples, method="start", split=config.split, seed=seed, **config.students)
        branch = start.replace(start=start, recipe=start.recipe.replace(**config.branch_recipe))
        runs += [start, *(branch.replace(method=name, sampling=fed) for name, fed in branches.items())]
    return runs


def fine_tuning_runs(config: ExposureConfig, lab: Lab) -> list[DomainRun]:
    """Fine-tune `model` on every domain by teacher forcing, and on the first with each of `cures` too."""
    runs = []
    for number, domain in enumerate(_domains(config, lab)):
        mixed_in = config.general
        if mixed_in is None:
            mixed_in = [] if domain.is_local else ["wmt_news"]
        settings = {
            "domain": domain,
            "general": [lab.data(name, task="parallel") for name in mixed_in],
            "model": Model(name=config.model, kind="seq2seq"),
            "prefix": config.prefix,
            "recipe": _recipe(config),
        }
        methods = dict.fromkeys([BASELINE, *config.cures] if number == 0 else [BASELINE])
        for method in methods:
            runs += [_run(config, method, seed, config.auto_rows, settings) for seed in config.seeds]
    return _by_seed(runs)


def figure_runs(config: ExposureConfig, lab: Lab) -> list[DomainRun]:
    """Return the runs that the notes' figures show, which are those of the first domain."""
    domain = _domains(config, lab)[0]
    changed = config if domain.is_local else config.replace(**config.figure_settings)
    return [run for run in fine_tuning_runs(changed, lab) if run.domain.label == domain.label]


def small_model_runs(config: ExposureConfig, lab: Lab) -> list[DomainRun]:
    """Train a small model on `small_data` by teacher forcing, and then go on from it with each mitigation."""
    if config.small_model is None:
        return []
    texts = tuple(lab.data(name, task="parallel") for name in config.small_data)
    start = SmallModel(data=texts, **config.small_model)
    settings: dict[str, Any] = {"recipe": _recipe(config, config.small_recipe)}
    if config.branch:  # training goes on as it began, on all of the same text
        auto_rows = {"dev": 200}
        settings |= {"domain": texts[0], "general": texts[1:], "label_smoothing": start.label_smoothing}
        settings |= {"train_rows": "auto", "watched_rows": "auto", "test_rows": "auto", "short_first": None}
        if not texts[0].is_local:  # the config's languages are those of `dataset`
            settings |= {"language": texts[0].target_language, "source_language": ""}
    else:
        auto_rows, domains = config.auto_rows, _domains(config, lab)
        start = start.replace(domains=domains)
        settings |= {"domain": domains[0], "general": texts}

    runs = []
    for method, seeds in _seeds_by_method(config).items():
        for seed in seeds:
            model = start.replace(seed=seed) if config.branch else start
            changes = settings | {"model": model} | config.small_changes
            runs.append(_run(config, method, seed, auto_rows | config.small_auto_rows, changes))
    return _by_seed(runs)


def _domains(config: ExposureConfig, lab: Lab) -> list[Data]:
    domains = (lab.data(name, task="parallel", **config.file_options) for name in config.dataset)
    return list(by_label(domains).values())


def _recipe(config: ExposureConfig, changes: Mapping[str, Any] | None = None) -> Recipe:
    recipe = Recipe(
        epochs=config.epochs,
        batch_size=config.batch_size,
        learning_rate=config.learning_rate,
        schedule="constant",  # a rate that decayed to 0 would leave nothing to happen late in the run
        warmup=0.05,
        micro_batch_tokens=768,
    )
    return recipe.replace(**{**config.recipe, **(changes or {})})


def _seeds_by_method(config: ExposureConfig) -> dict[str, list[int]]:
    seeds = {}
    for method in config.methods:
        if method == BASELINE or method in config.small_cures:
            seeds[method] = config.small_seeds[: config.seed_limits.get(method)]
        elif config.other_cures is None or method in config.other_cures:
            seeds[method] = config.small_seeds[:1]
    return seeds


def _run(
    config: ExposureConfig, method: str, seed: int, auto_rows: Mapping[str, int], changes: dict[str, Any]
) -> DomainRun:
    if method in config.samplings:
        sampling = Sampling(**config.samplings[method])
    else:
        sampling = mitigations(config.final_p, config.gentle_p)[method]
    settings = {name: getattr(config, name) for name in SHARED_SETTINGS}
    settings["language"] = config.language or changes["domain"].target_language
    settings = with_row_limits(settings | changes, auto_rows)
    return DomainRun(**settings, method=method, sampling=sampling, seed=seed)


def _by_seed(runs: list[DomainRun]) -> list[DomainRun]:
    """Put one seed of everything first, so that an interrupted study already has a comparison."""
    return sorted(runs, key=lambda run: run.seed)
