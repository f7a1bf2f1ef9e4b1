"""Mixed fine-tuning on one domain, with teacher-forced and free-running scores at each checkpoint."""

import math
from typing import ClassVar, Self

import numpy as np
from pydantic import Field, NonNegativeInt, PositiveInt, model_validator

from plmlab.data import Data, Parallel
from plmlab.data.examples import SPLITS
from plmlab.errors import InputError
from plmlab.exposure.languages import language_of, set_languages, token_codes, usual_prefix
from plmlab.exposure.mixing import TEACHER_FORCING, Sampling
from plmlab.exposure.overcorrection import overcorrections
from plmlab.exposure.prefixes import probe
from plmlab.exposure.rows import take
from plmlab.exposure.sampling import ScheduledSampling
from plmlab.exposure.scores import METRICS
from plmlab.exposure.small import ATTENTION, SmallModel
from plmlab.exposure.translator import Corpus, Translator
from plmlab.files import replacing
from plmlab.metrics.text import bleu_signature
from plmlab.models.seq2seq import check_characters
from plmlab.models.source import Model
from plmlab.training.loop import train
from plmlab.training.recipe import Recipe
from plmlab.training.run import Identity, Result, Run, Score, Work

WATCHED = ("seen", "dev", "general_dev")
"""Scored at every checkpoint."""
TESTED = ("test", "general_test")
"""Scored once, at the checkpoint with the best `dev` BLEU unless the recipe takes the last."""


def languages_of(data: Data) -> tuple[str, str]:
    """Every named set translates from English."""
    return data.source_language if data.is_local else "en", data.target_language


class DomainRun(Run):
    study: ClassVar[str] = "exposure"

    domain: Data
    model: Model | SmallModel
    method: str = "teacher_forcing"
    """What the tables call `sampling`."""
    sampling: Sampling = TEACHER_FORCING
    general: tuple[Data, ...] = ()
    """Text to mix in. The first set is also scored, to see what is lost."""
    general_share: float = Field(default=0.2, ge=0, lt=1)
    """Of the pairs in a step, on average."""
    recipe: Recipe = Recipe()
    """An epoch is one pass over the domain pairs, with newly drawn general ones among them."""
    label_smoothing: float = Field(default=0, ge=0, lt=1)
    checkpoints: PositiveInt = 4
    train_rows: PositiveInt | None = None
    watched_rows: PositiveInt | None = 200
    test_rows: PositiveInt | None = None
    probed_rows: NonNegativeInt = 0
    """Test pairs for the prefix probe."""
    short_first: PositiveInt | None = None
    """Fill every split with pairs of up to this many words, as far as there are any."""
    max_length: int = Field(default=128, ge=2)
    """Tokens a side. Longer pairs are truncated, and counted."""
    language: str = ""
    """The target's code, which picks the model's prefix or token. By default, what the files tell."""
    source_language: str = ""
    prefix: str | None = None
    """Put before each source. By default the model's own for this pair of languages, if it has one."""
    examples: tuple[tuple[str, str], ...] = ()
    """Sources with their references, whose translations go into the record."""
    keep: bool = False
    """Keep the trained model, as a transformers folder."""

    @model_validator(mode="after")
    def _checkpoints_are_shared(self) -> Self:
        if self.recipe.patience or self.recipe.evaluate_every:
            raise ValueError("Curves must line up: set `checkpoints`, not `evaluate_every` or `patience`.")
        return self

    def identity(self) -> Identity:
        return Identity(self.model.label, self.method, self.domain.label)

    def execute(self, work: Work) -> Result:
        translator, rows = self._translator(work), self._rows()
        share = self.general_share if self.general else 0
        epoch = round(len(rows["train"]) / (1 - share))
        if share:
            pool = [row for data in self.general for row in self._split(data, "train")]
            draws = math.ceil(self.recipe.total_steps(epoch) * self.recipe.batch_size * share)
            rows["general_train"] = take(pool, draws, self.short_first)
        unknown_characters = self._check_characters(translator, rows)
        corpora = {part: translator.encode(rows[part]) for part in rows}
        result = self._fine_tune(translator, corpora, epoch, work)
        trained = set(rows["train"])
        result.info |= {
            "prefix": translator.prefix,
            "languages": translator.languages,
            "signature": bleu_signature(corpora["test"].references),
            "pairs": {part: len(rows[part]) for part in rows},
            "truncated": {part: corpus.truncated for part, corpus in corpora.items()},
            "in_training": {part: sum(row in trained for row in rows[part]) for part in ("dev", "test")},
            "unknown_characters": unknown_characters,
        }
        self._test(translator, corpora, result)
        if self.keep:
            work.keep(translator.save)
        return result

    def _check_characters(self, translator: Translator, rows: dict[str, list[Parallel]]) -> dict[str, str]:
        """The domain and the general text apart, lest the one hide what the other loses."""
        remarks = {}
        for name, start in ((self.domain.label, ""), ("general text", "general_")):
            pairs = [row for split in SPLITS for row in rows.get(start + split, [])]
            sides = {"sources": [row.source for row in pairs], "targets": [row.target for row in pairs]}
            if remark := check_characters(translator.tokenizer, self.model.label, **sides):
                remarks[name] = remark
        return remarks

    def _fine_tune(
        self, translator: Translator, corpora: dict[str, Corpus], epoch: int, work: Work
    ) -> Result:
        """The curve, and each watched part's counts: (sentences, checkpoints, columns)."""
        general = corpora["general_train"].pairs if "general_train" in corpora else []
        method = ScheduledSampling(
            translator.model,
            corpora["train"].pairs,
            self.sampling,
            general=general,
            label_smoothing=self.label_smoothing,
        )

        def watch() -> dict[str, float]:
            counts = {part: translator.score(corpora[part])[0] for part in WATCHED if part in corpora}
            if work.is_main:  # on disk, so that they survive a kill
                with replacing(work.scratch / f"watched-{method.steps_done}.npz") as path:
                    np.savez(path, allow_pickle=False, **counts)
            return {f"{part}_{name}": METRICS[name](counts[part]) for part in counts for name in METRICS}

        history = train(
            method,
            epoch,
            self.recipe.replace(evaluate_every=math.ceil(self.recipe.total_steps(epoch) / self.checkpoints)),
            work,
            evaluate=watch,
            select=lambda scores: scores["dev_bleu"] if method.steps_done else -1,  # step 0 is no method's
            evaluate_start=True,
        )
        points = [dict(np.load(work.scratch / f"watched-{point['step']}.npz")) for point in history.curve]
        # Fortran order compresses better.
        arrays = {part: np.asfortranarray(np.stack([p[part] for p in points], 1)) for part in points[0]}
        info = {"best_step": history.best_step, "seconds_a_step": history.step_seconds / history.steps}
        return Result(curve=history.curve, arrays=arrays, info=info)

    def _translator(self, work: Work) -> Translator:
        source = self.model
        if isinstance(source, SmallModel):
            source = Model(name=str(work.kept_by(source)), kind="seq2seq")
        model = source.load()
        model.set_attn_implementation(ATTENTION)
        tokenizer = source.tokenizer()
        languages = set_languages(model, tokenizer, *self._languages())
        if getattr(model.config, "decoder_start_token_id", None) is None:
            raise InputError(f"Model {source.name!r} has no decoder_start_token_id in its config.json.")
        for data in self.general if token_codes(tokenizer) else ():
            theirs = zip(languages_of(data), languages, strict=True)
            if any(named and language_of(named) != language_of(ours) for named, ours in theirs):
                raise InputError(
                    f"The general text {data.label} must translate {' into '.join(languages)} too."
                )
        prefix = usual_prefix(model, tokenizer, *languages) if self.prefix is None else self.prefix
        return Translator(model, tokenizer, self.max_length, self.recipe.precision, prefix, languages)

    def _languages(self) -> tuple[str, str]:
        source, target = languages_of(self.domain)
        return self.source_language or source, self.language or target

    def _split(self, data: Data, split: str) -> list[Parallel]:
        if rows := getattr(data.load(), split):
            return rows
        raise InputError(f"{data.label} has no {split} rows.")

    def _rows(self) -> dict[str, list[Parallel]]:
        parts = {"train": (self.domain, "train", self.train_rows)}
        for name, data in zip(("", "general_"), (self.domain, *self.general), strict=False):
            parts |= {
                f"{name}dev": (data, "dev", self.watched_rows),
                f"{name}test": (data, "test", self.test_rows),
            }
        rows = {
            part: take(self._split(data, split), count, self.short_first)
            for part, (data, split, count) in parts.items()
        }
        return rows | {"seen": rows["train"][: self.watched_rows]}

    def _test(self, translator: Translator, corpora: dict[str, Corpus], result: Result) -> None:
        for part, data in zip(TESTED, (self.domain, *self.general), strict=False):
            counts, result.texts[part] = translator.score(corpora[part])
            result.arrays[part] = np.asfortranarray(counts)
            result.scores += [Score(data.label, "test", name, METRICS[name](counts)) for name in METRICS]
        result.texts["references"] = [reference for reference, *_ in corpora["test"].references]
        corpus = (text for part in corpora.values() for texts in part.references for text in texts)
        seams = overcorrections(result.texts["test"], result.texts["references"], corpus)
        result.arrays["overcorrections"] = np.array([len(row) for row in seams], dtype=np.int16)
        result.texts["overcorrections"] = [" ".join(seam) for row in seams for seam in row]
        if self.probed_rows:
            found = probe(translator, corpora["test"].pairs, self.probed_rows)
            result.info["prefix_lengths"], result.arrays["prefix_errors"] = found
        if self.examples:
            _, result.info["examples"] = translator.score(
                translator.encode([Parallel(*e) for e in self.examples])
            )
