"""Mixed fine-tuning on one domain, with teacher-forced and free-running scores at each checkpoint."""

import logging
import math
from functools import partial
from typing import ClassVar, Self

import numpy as np
from pydantic import Field, PositiveInt, model_validator

from plmlab.data import Data, Parallel
from plmlab.data.examples import SPLITS
from plmlab.data.overlap import is_seen, unseen
from plmlab.errors import InputError
from plmlab.exposure.languages import language_of, set_languages, token_codes, usual_prefix
from plmlab.exposure.mixing import TEACHER_FORCING, Sampling
from plmlab.exposure.overcorrection import overcorrections
from plmlab.exposure.rows import take
from plmlab.exposure.sampling import ScheduledSampling
from plmlab.exposure.scores import METRICS
from plmlab.exposure.small import ATTENTION, SmallModel
from plmlab.exposure.translator import Corpus, Translator
from plmlab.files import replacing
from plmlab.metrics.text import bleu_signature
from plmlab.models.kept import save_training_keys
from plmlab.models.seq2seq import check_characters
from plmlab.models.source import Model
from plmlab.training.loop import train
from plmlab.training.recipe import Recipe
from plmlab.training.run import Identity, Result, Run, Score, Work

WATCHED = ("seen", "dev", "general_dev")
"""These parts are scored at every checkpoint. `seen` is a sample of the training pairs."""
TESTED = ("test", "general_test")
"""These are scored once, at the checkpoint with the best `dev` BLEU unless the recipe takes the last."""


logger = logging.getLogger(__name__)


def languages_of(data: Data) -> tuple[str, str]:
    """Return the source and target languages. Every named set translates from English."""
    return data.source_language if data.is_local else "en", data.target_language


def is_other_language(named: str, wanted: str) -> bool:
    return bool(named and wanted) and language_of(named) != language_of(wanted)


def split_of(data: Data, split: str) -> list[Parallel]:
    rows = getattr(data.load(), split)
    if not rows:
        raise InputError(f"{data.label} has no {split} rows.")
    return rows


def without_seen(rows: list[Parallel], training: list[Parallel], name: str) -> list[Parallel]:
    """Leave out the held-out pairs whose source is trained on, and log how many there were."""
    kept = unseen(rows, training)
    if not kept:
        raise InputError(f"Every pair of {name} is also trained on. Take them out of the training text.")
    if len(kept) < len(rows):
        logger.warning(
            "%s: %d of %d pairs are trained on, so not scored.", name, len(rows) - len(kept), len(rows)
        )
    return kept


class DomainRun(Run):
    """Fine-tunes a translation model on one domain, mixed with general text."""

    study: ClassVar[str] = "exposure"

    domain: Data
    model: Model | SmallModel
    method: str = "teacher_forcing"
    """What the tables call `sampling`."""
    sampling: Sampling = TEACHER_FORCING
    general: tuple[Data, ...] = ()
    """Text to mix in. The first set is also scored, to see what is lost."""
    general_share: float = Field(default=0.2, ge=0, lt=1)
    """The general text's average share of the pairs in a step."""
    recipe: Recipe = Recipe()
    """An epoch is one pass over the domain pairs, with newly drawn general ones among them."""
    label_smoothing: float = Field(default=0, ge=0, lt=1)
    checkpoints: PositiveInt = 4
    train_rows: PositiveInt | None = None
    watched_rows: PositiveInt | None = 200
    test_rows: PositiveInt | None = None
    short_first: PositiveInt | None = None
    """Fill every split with pairs of up to this many words, as far as there are any."""
    max_length: int = Field(default=128, ge=2)
    """Tokens a side. Longer pairs are truncated, and counted."""
    language: str = ""
    """The target's code, which picks the model's prefix or token. By default, what the files tell."""
    source_language: str = ""
    prefix: str | None = None
    """Put before each source. By default the model's own for this pair of languages, if it has one."""
    keep: bool = False
    """Save the trained model, as a transformers folder."""

    @model_validator(mode="after")
    def _checkpoints_are_shared(self) -> Self:
        if self.recipe.patience or self.recipe.evaluate_every:
            raise ValueError("Curves must line up: set `checkpoints`, not `evaluate_every` or `patience`.")
        return self

    @model_validator(mode="after")
    def _languages_fit_a_named_set(self) -> Self:
        if not self.domain.is_local:
            languages = languages_of(self.domain)
            if any(map(is_other_language, languages, (self.source_language, self.language))):
                raise InputError(
                    f"{self.domain.label} translates {' into '.join(languages)}. "
                    "`language` and `source_language` are for files of your own."
                )
        return self

    def identity(self) -> Identity:
        return Identity(self.model.label, self.method, self.domain.label)

    def warnings(self) -> list[str]:
        if self.prefix is None and not self._languages()[1]:
            return [f"{self.domain.label} names no target language. If the model needs one, set `language`."]
        return []

    def execute(self, work: Work) -> Result:
        translator = self._translator(work)
        rows, epoch_size = self._rows()
        unknown_characters = self._check_characters(translator, rows)
        corpora = {part: translator.encode(rows[part]) for part in rows}
        result = self._fine_tune(translator, corpora, epoch_size, work)
        result.info |= {
            "prefix": translator.prefix,
            "languages": translator.languages,
            "signature": bleu_signature(corpora["test"].references),
            "pairs": {part: len(rows[part]) for part in rows},
            "truncated": {part: corpus.truncated for part, corpus in corpora.items()},
            "in_training": {part: sum(is_seen(rows[part], rows["train"])) for part in ("dev", "test")},
            "unknown_characters": unknown_characters,
        }
        self._test(translator, corpora, result)
        if self.keep:
            work.keep(translator.save)
            work.keep(partial(save_training_keys, rows["train"] + rows.get("general_train", [])))
        return result

    def _translator(self, work: Work) -> Translator:
        source = self.model
        if isinstance(source, SmallModel):
            source = Model(name=str(work.kept_by(source)), kind="seq2seq")
        model, tokenizer = source.load(), source.tokenizer()
        model.set_attn_implementation(ATTENTION)
        languages = set_languages(model, tokenizer, *self._languages())
        if getattr(model.config, "decoder_start_token_id", None) is None:
            raise InputError(f"Model {source.name!r} has no decoder_start_token_id in its config.json.")
        if token_codes(tokenizer):  # one pair of language tokens marks all the text
            for data in self.general:
                if any(map(is_other_language, languages_of(data), languages)):
                    direction = " into ".join(languages)
                    raise InputError(f"The general text {data.label} must translate {direction} too.")
        prefix = usual_prefix(model, tokenizer, *languages) if self.prefix is None else self.prefix
        return Translator(model, tokenizer, self.max_length, self.recipe.precision, prefix, languages)

    def _languages(self) -> tuple[str, str]:
        source, target = languages_of(self.domain)
        return self.source_language or source, self.language or target

    def _rows(self) -> tuple[dict[str, list[Parallel]], int]:
        """Return the pairs of each part, and the number of pairs in an epoch."""
        rows = {"train": take(split_of(self.domain, "train"), self.train_rows, self.short_first)}
        epoch_size, general_rows = len(rows["train"]), []
        if self.general and self.general_share:
            epoch_size = round(epoch_size / (1 - self.general_share))
            draws = self.recipe.total_steps(epoch_size) * self.recipe.batch_size * self.general_share
            pool = [row for data in self.general for row in split_of(data, "train")]
            general_rows = take(pool, math.ceil(draws), self.short_first)

        has_own_files = any(data.is_local for data in (self.domain, *self.general))
        for prefix, data in zip(("", "general_"), (self.domain, *self.general), strict=False):
            for split, limit in (("dev", self.watched_rows), ("test", self.test_rows)):
                held_out = split_of(data, split)
                if has_own_files:  # the domain and the general text may share sentences
                    held_out = without_seen(held_out, rows["train"] + general_rows, f"{data.label} ({split})")
                rows[prefix + split] = take(held_out, limit, self.short_first)
        rows["seen"] = rows["train"][: self.watched_rows]
        if general_rows:
            rows["general_train"] = general_rows
        return rows, epoch_size

    def _check_characters(self, translator: Translator, rows: dict[str, list[Parallel]]) -> dict[str, str]:
        """Check the domain and the general text apart, so that the larger can't hide the other's losses."""
        remarks = {}
        for name, prefix in ((self.domain.label, ""), ("general text", "general_")):
            pairs = [row for split in SPLITS for row in rows.get(prefix + split, [])]
            sources, targets = [row.source for row in pairs], [row.target for row in pairs]
            remark = check_characters(
                translator.tokenizer, self.model.label, sources=sources, targets=targets
            )
            if remark:
                remarks[name] = remark
        return remarks

    def _fine_tune(
        self, translator: Translator, corpora: dict[str, Corpus], epoch_size: int, work: Work
    ) -> Result:
        """Train, and return the curve with each watched part's (sentences, checkpoints, columns) counts."""
        general = corpora["general_train"].pairs if "general_train" in corpora else []
        method = ScheduledSampling(
            translator.model,
            corpora["train"].pairs,
            self.sampling,
            general=general,
            label_smoothing=self.label_smoothing,
        )

        def evaluate() -> dict[str, float]:
            counts = {part: translator.score(corpora[part])[0] for part in WATCHED if part in corpora}
            if work.is_main:  # on disk, so that they survive a kill
                with replacing(work.scratch / f"watched-{method.steps_done}.npz") as path:
                    np.savez(path, allow_pickle=False, **counts)
            return {f"{part}_{name}": METRICS[name](counts[part]) for part in counts for name in METRICS}

        interval = math.ceil(self.recipe.total_steps(epoch_size) / self.checkpoints)
        history = train(
            method,
            epoch_size,
            self.recipe.replace(evaluate_every=interval),
            work,
            evaluate=evaluate,
            select=lambda scores: scores["dev_bleu"] if method.steps_done else -1,  # never choose step 0
            evaluate_start=True,
        )
        points = [dict(np.load(work.scratch / f"watched-{point['step']}.npz")) for point in history.curve]
        # Fortran order compresses better.
        arrays = {part: np.asfortranarray(np.stack([p[part] for p in points], 1)) for part in points[0]}
        info = {"best_step": history.best_step, "seconds_a_step": history.step_seconds / history.steps}
        return Result(curve=history.curve, arrays=arrays, info=info)

    def _test(self, translator: Translator, corpora: dict[str, Corpus], result: Result) -> None:
        """Add the test scores and the overcorrections to `result`."""
        for part, data in zip(TESTED, (self.domain, *self.general), strict=False):
            counts, result.texts[part] = translator.score(corpora[part])
            result.arrays[part] = np.asfortranarray(counts)
            result.scores += [Score(data.label, "test", name, METRICS[name](counts)) for name in METRICS]

        result.texts["references"] = [references[0] for references in corpora["test"].references]
        targets = (text for part in corpora.values() for references in part.references for text in references)
        cases = overcorrections(result.texts["test"], result.texts["references"], targets)
        result.arrays["overcorrections"] = np.array([len(row) for row in cases], dtype=np.int16)
        result.texts["overcorrections"] = [" ".join(case) for row in cases for case in row]
