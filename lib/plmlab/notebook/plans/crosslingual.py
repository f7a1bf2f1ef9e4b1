"""The runs of the two notebooks on cross-lingual transfer."""

import logging
from collections import Counter
from collections.abc import Iterable, Mapping
from typing import Any

from plmlab.crosslingual import Bitext, ContinuationRun, LayoutRun, LinearRun, RetrievalRun, TransferRun
from plmlab.crosslingual.mixture import CONTRASTING, JOINING, WITH_NEW_MODULE, weights_of
from plmlab.crosslingual.published import UNTRAINED, language_name
from plmlab.data import Data
from plmlab.data.catalogue import CATALOGUE
from plmlab.errors import InputError
from plmlab.models.source import Model
from plmlab.notebook.configs.crosslingual import CrossLingualConfig, EncodersConfig, ObjectivesConfig
from plmlab.notebook.lab import Lab
from plmlab.training.recipe import Recipe
from plmlab.training.store.record import Record

logger = logging.getLogger(__name__)

PRIMARY_OBJECTIVES = ("mlm", "mlm+tlm", "ranking", "mlm+tlm+xlco")
"""The primary claims compare these, so they always get all the seeds."""


def retrieval_runs(config: EncodersConfig, lab: Lab) -> list[RetrievalRun]:
    """Score each released encoder on retrieval."""
    if "retrieval" not in config.chosen:
        return []
    bitext = _bitext(config, lab)
    return [RetrievalRun(model=Model(name=name), bitext=bitext) for name in config.models_for("retrieval")]


def intent_runs(config: EncodersConfig, lab: Lab) -> dict[str, list[Any]]:
    """Fit a classifier on each encoder for each chosen part. A part that isn't chosen has no runs."""
    skipped = [part for part in config.offered if part in config.parts and part not in config.chosen]
    if skipped:
        logger.warning("Not run, since they need other data than you gave: %s.", ", ".join(skipped))
    limits: dict[str, Any] = {"train": config.train_rows, "dev": config.dev_rows, "test": config.test_rows}
    limits["auto_rows"] = config.auto_rows
    chosen, languages = set(config.chosen), ["en", *config.languages]
    recipe = {"warmup": 0.1, "steps": config.auto_steps} | config.recipe

    intents, others, cantonese, xnli, snli = {}, {}, {}, {}, []
    if config.has_own_intents:
        intents = _own_intents(config, lab, **limits)
        if "intents" in chosen:
            recipe["steps"] = _steps_for_own_file(config, len(intents[""].load().train))
        recipe.pop("epochs", None)
    elif chosen & {"linear", "intents", "levelled", "all_locales"}:
        intents = _in_languages(lab, "massive", languages, **limits)
    if chosen & {"linear", "cantonese"} and "yue" in languages and not config.has_own_intents:
        others = _in_languages(lab, "ha_intents", [code for code in languages if code != "yue"], **limits)
        cantonese = _in_languages(lab, "ha_intents", ["yue"])
    if "xnli" in chosen:
        test_rows = config.xnli_rows or config.test_rows
        xnli = _in_languages(lab, "xnli", languages, test=test_rows, auto_rows=config.auto_rows)
        snli = [lab.data("snli", **limits).replace(test=0)]
    source = [data for code, data in intents.items() if code == ("" if config.has_own_intents else "en")]

    def linear(train: Iterable[Data], tests: dict[str, Data]) -> list[LinearRun]:
        names = config.models_for("linear") if "linear" in chosen and tests else []
        return [LinearRun(model=Model(name=name), train=tuple(train), tests=tests) for name in names]

    def fine_tuned(
        part: str, train: Iterable[Data], tests: dict[str, Data], changes: Mapping[str, Any]
    ) -> list[TransferRun]:
        if part not in chosen or not tests:
            return []
        return [
            TransferRun(
                model=Model(name=name),
                train=tuple(train),
                tests=tests,
                recipe=Recipe(**{**recipe, **changes}),
                freeze_words=config.freeze_words,
                keep=config.keep and part != "xnli",
                variant=part if part == "levelled" else "",
                seed=seed,
            )
            for name in config.models_for(part)
            for seed in config.seeds_for(part)
        ]

    if "cantonese" in chosen and "zh" in others:
        chosen.add("without_mandarin")
    if config.has_own_intents and "intents" in chosen and source[0].load().train[0].text_pair:
        chosen.discard("linear")  # a sentence encoder reads one text
    not_mandarin = [data for code, data in others.items() if code != "zh"]
    all_dev_rows = [data.replace(dev=None) for data in source]  # a few would level off by chance
    runs: dict[str, list[Any]] = {
        "linear": linear(source, intents),
        "linear_cantonese": linear(others.values(), cantonese),
        "intents": fine_tuned("intents", source, intents, {}),
        "levelled": fine_tuned("levelled", all_dev_rows, intents, config.levelled_recipe),
        "all_locales": fine_tuned("all_locales", intents.values(), intents, {}),
        "cantonese": fine_tuned("cantonese", others.values(), cantonese, config.cantonese_recipe),
        "without_mandarin": fine_tuned("without_mandarin", not_mandarin, cantonese, config.cantonese_recipe),
        "xnli": fine_tuned("xnli", snli, xnli, config.xnli_recipe),
    }
    if runs["intents"]:
        runs["intents"][0] = runs["intents"][0].replace(keep=True)  # for `plmlab predict`
    return runs


def objective_runs(config: ObjectivesConfig, lab: Lab) -> list[ContinuationRun]:
    """Score the released encoder, and then continue its pre-training with each objective."""
    if "objectives" not in config.chosen:
        return []
    start = _released_encoder(config, lab)
    primary = [weights_of(objective) for objective in PRIMARY_OBJECTIVES]
    runs = [start]
    for objective in config.objectives:
        seeds = config.seeds if weights_of(objective) in primary else config.seeds_for("other_objectives")
        runs += _continued(config, start, objective, seeds)
    if config.shuffled:
        runs += _continued(config, start.replace(shuffled=True), "mlm+tlm", config.seeds)
    return runs


def layout_runs(config: ObjectivesConfig, lab: Lab) -> list[LayoutRun]:
    """Measure the released encoder's MLM loss under each way of joining a pair."""
    if "layouts" not in config.chosen:
        return []
    corpus = _bitext(config, lab).corpus
    few = {code: data.replace(train=config.layout_pairs) for code, data in corpus.items()}
    return [LayoutRun(model=Model(name=config.base_model), corpus=few)]


def translation_runs(config: ObjectivesConfig, lab: Lab) -> dict[str, list[ContinuationRun]]:
    """Train with MLM, TLM and TLM on shuffled pairs, which share every sentence's masks."""
    if "translation" not in config.chosen:
        return {}
    start = _released_encoder(config, lab)
    arm = start.replace(same_masks=True, scored_layers=config.scored_layer, intents={})
    shared = config.seeds, config.translation_recipe
    return {
        UNTRAINED: [start],
        "MLM": _continued(config, arm, "mlm", *shared),
        "TLM": _continued(config, arm, "tlm", *shared),
        "TLM on shuffled pairs": _continued(config, arm.replace(shuffled=True), "tlm", *shared),
    }


def ablation_runs(config: ObjectivesConfig, lab: Lab) -> dict[str, list[ContinuationRun]]:
    """Train with the objective `ablated`, changing one thing at a time. The keys say what."""
    seeds = config.seeds_for("ablations")
    if "ablations" not in config.chosen or not seeds:
        return {}
    start = _released_encoder(config, lab).replace(layers=config.ablation_layers or config.layers)

    def varied(objective: str = config.ablated, **changes: Any) -> list[ContinuationRun]:
        return [run.replace(**changes) for run in _continued(config, start, objective, seeds)]

    runs = {"released encoder": [start]}
    if config.alphas:
        for alpha in sorted({config.alpha, *config.alphas}):
            runs[f"α = {alpha:g}"] = varied(alpha=alpha)
    if config.left_out in start.bitext.corpus and len(start.bitext.corpus) > 1:
        language = language_name(config.left_out)
        runs[f"with {language}"] = varied()
        runs[f"without {language}"] = varied(left_out=[config.left_out])
        runs[f"MLM without {language}"] = varied("mlm", left_out=[config.left_out])
    elif config.left_out:
        logger.warning("No language is left out: `left_out` must be one of several in the training pairs.")
    if config.pair_limits:
        for weights, pretrained in (("pre-trained", True), ("random", False)):
            for size in [*sorted(config.pair_limits), None]:
                name = f"{weights}, {size or 'all'} pairs a language"
                runs[name] = varied(pretrained=pretrained, pairs=size)
    return runs


def log_lost_text(config: CrossLingualConfig, records: Iterable[Record]) -> None:
    """Tell the reader how many texts were truncated, and which of their own pairs were left out."""
    truncated: Counter[str] = Counter()
    notes: dict[str, None] = {}
    for record in records:
        truncated |= Counter(record.info.get("cut", {}))  # the most in any one run
        for language_notes in record.info.get("notes", {}).values():
            notes |= dict.fromkeys(language_notes)
    if truncated:
        counts = ", ".join(f"{count:,} ({part})" for part, count in truncated.items())
        logger.warning("Texts that were too long were truncated. At most, in one run: %s.", counts)
    if config.parallel:
        for note in notes:
            logger.info("%s", note)


def _in_languages(lab: Lab, name: str, languages: Iterable[str], **rows: Any) -> dict[str, Data]:
    """Return a catalogue set in each of these languages that it has."""
    return {
        code: lab.data(name, subset=code, **rows) for code in languages if code in CATALOGUE[name].subsets
    }


def _own_intents(config: CrossLingualConfig, lab: Lab, **rows: Any) -> dict[str, Data]:
    """Return the user's file with each language's test. The language of the file itself is blank."""
    if config.dataset in CATALOGUE:
        raise InputError(f"`dataset` is massive or a file of your own, not {config.dataset}.")
    reading = {"task": "label", "dev_file": config.dev_file, "columns": config.columns, **rows}
    test_files = {"": config.test_file, **config.test_files}
    return {code: lab.data(config.dataset, test_file=file, **reading) for code, file in test_files.items()}


def _steps_for_own_file(config: EncodersConfig, rows: int) -> int:
    recipe = Recipe(**{"epochs": 3, **config.recipe})
    steps = recipe.total_steps(rows)
    if not (recipe.steps or "epochs" in config.recipe):  # three epochs of a small file are too few steps
        steps = max(steps, config.auto_steps)
    epochs = steps / recipe.steps_per_epoch(rows)
    logger.info("Your %d training rows get %d steps, which is %.1f epochs.", rows, steps, epochs)
    return steps


def _bitext(config: CrossLingualConfig, lab: Lab) -> Bitext:
    """Return the user's `parallel` files, or else Tatoeba and NTREX."""
    limit: dict[str, Any] = {"test": config.test_pairs, "auto_rows": {"test": 100}}
    if config.parallel:
        reading = {"task": "parallel", "columns": config.parallel_columns, **limit}
        own = {
            code: lab.data(file, test_file=config.parallel_tests.get(code, ""), **reading)
            for code, file in config.parallel.items()
        }
        return Bitext(corpus=own, tests=own, dev_pairs=config.dev_pairs)
    news_languages = [] if config.news_pairs == 0 else config.languages
    return Bitext(
        corpus=_in_languages(lab, "tatoeba_train", config.languages),
        tests=_in_languages(lab, "tatoeba", config.languages, **limit),
        news=_in_languages(lab, "ntrex", news_languages, test=config.news_pairs),
        dev_pairs=config.dev_pairs,
    )


def _released_encoder(config: ObjectivesConfig, lab: Lab) -> ContinuationRun:
    """Return the run with no objective, which scores the encoder as it is."""
    intents = {}
    if config.has_own_intents:
        intents = _own_intents(config, lab)
    elif not config.parallel:
        intents = _in_languages(lab, "massive", ["en", *config.languages], dev=0, **config.probe_rows)
    model, bitext = Model(name=config.base_model), _bitext(config, lab)
    return ContinuationRun(model=model, layers=config.layers, bitext=bitext, intents=intents)


def _continued(
    config: ObjectivesConfig,
    start: ContinuationRun,
    objective: str,
    seeds: Iterable[int],
    changes: Mapping[str, Any] = {},
) -> list[ContinuationRun]:
    weights = weights_of(objective)
    recipe = Recipe(**{"warmup": 0.1, **config.pretraining, **changes})
    if not recipe.evaluate_every:
        recipe = recipe.replace(evaluate_every=max(1, recipe.total_steps(rows=1) // 8))
    settings = {"objectives": weights, "recipe": recipe, "alpha": config.alpha, "export": config.export}
    settings["sentence_length"] = config.sentence_length
    # A setting goes only to the objectives that read it, so that changing it retrains no other.
    for name, readers in (("layout", JOINING), ("contrast", CONTRASTING), ("warm_up", WITH_NEW_MODULE)):
        if weights.keys() & readers:
            settings[name] = getattr(config, name)
    return [start.replace(**settings, seed=seed) for seed in seeds]
