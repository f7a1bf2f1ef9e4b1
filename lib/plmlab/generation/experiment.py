"""One generator, fine-tuned on one task and scored."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Any, ClassVar

import numpy as np
from pydantic import PositiveInt, ValidationInfo, field_validator
from torch import Tensor

from plmlab.data import Data, Parallel
from plmlab.errors import InputError
from plmlab.generation.decoding import write
from plmlab.generation.design import T5, Design
from plmlab.generation.inputs import check_letters, closed, with_passages, with_sentences
from plmlab.generation.knowledge import Distance, Knowledge
from plmlab.generation.metrics import answer_scores, normaliser_for, references_of, rouge_scores
from plmlab.generation.model import SegmentedT5
from plmlab.generation.pretraining import PretrainingRun
from plmlab.models.seq2seq import (
    IGNORED,
    Ids,
    Pair,
    check_characters,
    make_batch,
    pad_sources,
    pair_losses,
    token_losses,
)
from plmlab.models.unpadded import skipping_padding
from plmlab.training.loop import train
from plmlab.training.method import Method, Step
from plmlab.training.recipe import Precision, Recipe
from plmlab.training.run import Identity, Result, Run, Score, Work
from plmlab.training.scoring import map_batches
from plmlab.training.store.record import Record

SPARE_TOKENS = 16
"""Room past the longest target, so that an output which runs on is not cut into a right one."""
TYPICAL_TOKENS = {"sentence": 40, "passage": 180}


class TeacherForcing(Method[Pair]):
    def __init__(self, model: SegmentedT5, pairs: Sequence[Pair]) -> None:
        super().__init__()
        self.head = model.encoder.cross_segment  # named first, so that `head_learning_rate` reaches it
        self.model, self.pairs = model, pairs

    def groups(self, rows: list[int], step: Step) -> list[Pair]:
        return [self.pairs[row] for row in rows]

    def tokens(self, group: Pair) -> int:
        return group.tokens

    def loss(self, groups: Sequence[Pair], step: Step) -> tuple[Tensor, float]:
        batch = make_batch(self.model, groups)
        real = batch.labels != IGNORED
        with skipping_padding(self.model, batch.attention_mask, real):
            inputs = batch.input_ids, batch.attention_mask, batch.decoder_input_ids
            logits = self.model(*inputs, use_cache=False).logits
        labels = batch.labels if logits.ndim == 3 else batch.labels[real]
        return token_losses(logits, labels).sum(), batch.label_count


def loss_rows(model: SegmentedT5, pairs: Sequence[Pair], precision: Precision = "auto") -> np.ndarray:
    """(pairs, 2): each target's negative log-likelihood, and its tokens."""
    sums = map_batches(
        model,
        lambda some: pair_losses(model, some).tolist(),
        pairs,
        lambda pair: pair.tokens,
        precision=precision,
    )
    return np.array([sums, [len(pair.target) for pair in pairs]], dtype=np.float32).T


def layer_shares(model: SegmentedT5, sources: Sequence[Ids], precision: Precision) -> np.ndarray:
    def shares(batch: list[Ids]) -> list[float]:
        return model.encoder.layer_share(**pad_sources(model, batch)).tolist()

    return np.array(map_batches(model, shares, sources, len, precision=precision), dtype=np.float32)


def all_rows(data: Data) -> list[Parallel]:
    splits = data.load()
    return [*splits.train, *splits.dev, *splits.test]


def load_generator(folder: Path | str) -> tuple[SegmentedT5, Any]:
    """The model and tokenizer that a run has kept or, given any other T5, that one with the new layers."""
    source = T5(name=str(folder))
    return source.load(SegmentedT5), source.tokenizer()


class GenerationRun(Run):
    study: ClassVar[str] = "generation"

    experiment: str
    """Tells the run's scores from those of other experiments on the same data."""
    data: Data
    design: Design
    recipe: Recipe | None
    """None scores the model as it comes: step 0."""
    reads: Knowledge | Distance | None = None
    """With either, the sources are questions, and are scored by exact match and F1 instead of ROUGE."""
    start: PretrainingRun | None = None
    prefix: str = ""
    """Goes before each source that isn't a question."""
    max_target: PositiveInt | None = None
    """The most tokens that are learnt of a target, or generated. By default, enough for the longest."""
    keep: bool = False
    """Keep the model, if training has changed it."""

    @field_validator("keep")
    @classmethod
    def _only_if_trained(cls, keep: bool, info: ValidationInfo) -> bool:
        return keep and bool(info.data.get("recipe") or info.data.get("start"))

    @property
    def trains(self) -> bool:
        return bool(self.recipe or self.start or self.design.size)  # random weights hang on the seed too

    @property
    def precision(self) -> Precision:
        return self.recipe.precision if self.recipe else "auto"

    @property
    def padded_tokens(self) -> int:
        """About how long an input is with its passages, for the forecast of the time."""
        if isinstance(self.reads, Distance) and self.design.reading != "truncated":
            return max(self.reads.tokens, (2 + self.reads.sentences) * TYPICAL_TOKENS["sentence"] // 2)
        if isinstance(self.reads, Knowledge):
            return {"none": 0, "gold": 1}.get(self.reads.source, self.reads.k) * TYPICAL_TOKENS["passage"]
        return 0

    def identity(self) -> Identity:
        layer_rate = self.recipe and self.recipe.head_learning_rate
        parts = [
            f"experiment={self.experiment}",
            self.reads and self.reads.variant,
            self.design.size and f"pretraining={self.start.identity().method if self.start else 'none'}",
            layer_rate and f"layer_rate={layer_rate:g}",
            not self.recipe and "step=0",
        ]
        variant = ",".join(part for part in parts if isinstance(part, str))
        return Identity(
            self.design.label, self.design.reading, self.data.label if self.recipe else "", variant
        )

    def execute(self, work: Work) -> Result:
        tokenizer = self.design.model.tokenizer()
        result = Result(info={"unknown_characters": self._check_characters(tokenizer)})
        if self.start:
            model = SegmentedT5.from_pretrained(work.kept_by(self.start), use_kernels=False)
        else:
            model = self.design.build()
        rows, limit = self.data.load().test, self.output_limit(tokenizer)
        targets = closed(tokenizer, [row.target for row in rows])
        result.info["unreachable_targets"] = sum(len(target) - 1 > limit for target in targets)
        pairs = self._pairs(tokenizer, "test", work)  # now, so that one that is too long is refused at once
        if self.recipe:
            self._fine_tune(model, tokenizer, self.recipe, work, result)

        score = partial(answer_scores, normalise=normaliser_for(self.data)) if self.reads else rouge_scores
        sources = [pair.source for pair in pairs]
        result.texts["test"] = outputs = write(model, tokenizer, sources, limit, precision=self.precision)
        scores = [score(output, references_of(row)) for output, row in zip(outputs, rows, strict=True)]
        result.arrays["test_tokens"] = np.array([len(source) for source in sources], dtype=np.int32)
        for metric in scores[0]:
            values = result.arrays[f"test_{metric}"] = np.array([s[metric] for s in scores], np.float32)
            result.scores.append(Score(self.data.name, "test", metric, values.mean()))
        if self.design.size:
            result.arrays["test_loss"] = loss_rows(model, pairs, self.precision)
        if isinstance(self.reads, Distance) and self.design.reading == "cross_segment":
            result.arrays["test_layer_share"] = layer_shares(model, sources, self.precision)
        if self.keep and (self.start or result.info["best_step"]):
            model.generation_config.max_new_tokens = limit
            work.keep(lambda folder: (model.save_pretrained(folder), tokenizer.save_pretrained(folder)))
        return result

    def load(self, record: Record) -> tuple[SegmentedT5, Any]:
        """The model that this run scored, and its tokenizer. One that stayed at step 0 is built again."""
        if record.kept:
            return load_generator(record.kept)
        if record.info.get("best_step") or self.start or self.design.size:
            raise InputError(f"{self.name} has not kept its model. Set `keep`.")
        return self.design.build().eval(), self.design.model.tokenizer()

    def output_limit(self, tokenizer: Any) -> int:
        if self.max_target:
            return self.max_target
        longest = max(map(len, closed(tokenizer, [row.target for row in all_rows(self.data)])))
        if longest > self.design.max_input:
            raise InputError(f"{self.data.label} has a target of {longest:,} tokens. Set `max_target`.")
        return longest + SPARE_TOKENS

    def _check_characters(self, tokenizer: Any) -> str:
        """On the whole set: a few rows would be refused by chance."""
        rows, model = all_rows(self.data.replace(train=None, dev=None, test=None)), self.design.model.label
        sources, targets = [row.source for row in rows], [row.target for row in rows]
        remark = check_characters(tokenizer, model, sources=sources, targets=targets)
        if self.reads:
            check_letters(tokenizer, model, self.reads.base.load())
        return remark

    def _fine_tune(
        self, model: SegmentedT5, tokenizer: Any, recipe: Recipe, work: Work, result: Result
    ) -> None:
        pairs, dev = (self._pairs(tokenizer, split, work) for split in ("train", "dev"))

        def dev_loss() -> dict[str, float]:
            loss, tokens = loss_rows(model, dev, recipe.precision).sum(0)
            return {"dev_loss": loss / tokens}

        history = train(
            TeacherForcing(model, pairs),
            len(pairs),
            recipe,
            work,
            evaluate=dev_loss,
            select=lambda scores: -scores["dev_loss"],
            evaluate_start=True,
        )
        cut = sum(pair.target[-1] != tokenizer.eos_token_id for pair in pairs)
        result.curve = history.curve
        scored_step = history.steps if history.best_step is None else history.best_step
        result.info |= {"best_step": scored_step, "train_rows": len(pairs), "cut_targets": cut}

    def _pairs(self, tokenizer: Any, split: str, work: Work) -> list[Pair]:
        if not (rows := getattr(self.data.load(), split)):
            raise InputError(f"{self.data.label} has no {split} rows.")
        sources = self.fitted(self._sources(tokenizer, rows, split, work), f"{self.data.label} ({split})")
        targets = closed(tokenizer, [row.target for row in rows])
        return [Pair(s, t[: self.max_target]) for s, t in zip(sources, targets, strict=True)]

    def _sources(self, tokenizer: Any, rows: Sequence[Parallel], split: str, work: Work) -> list[Ids]:
        if self.reads is None:
            return closed(tokenizer, [self.prefix + row.source for row in rows])
        if isinstance(self.reads, Distance):
            texts = zip(rows, self.reads.passages(rows, split, tokenizer), strict=True)
            return [with_sentences(tokenizer, row.source, text, self.design.reading) for row, text in texts]
        how = self.design.segment_length, self.design.passage_reading
        given = zip(rows, self.reads.passages(rows, split, work), strict=True)
        return [with_passages(tokenizer, row.source, passages, *how) for row, passages in given]

    def fitted(self, sources: Sequence[Ids], what: str) -> list[Ids]:
        """Cut to one segment if the design truncates, and otherwise whole or refused. `what` names them."""
        if self.design.reading == "truncated":
            return [(*source[:-1][: self.design.segment_length - 1], source[-1]) for source in sources]
        if (longest := max(map(len, sources), default=0)) > self.design.max_input:
            raise InputError(
                f"{what} has an input of {longest:,} tokens, but `max_input` is {self.design.max_input:,}. "
                "Raise it, or shorten the input."
            )
        return list(sources)

    def generate(self, model: SegmentedT5, tokenizer: Any, texts: Sequence[str], **how: Any) -> list[str]:
        """What this run's model writes for sources that aren't questions."""
        check_letters(tokenizer, self.design.model.label, texts)
        sources = self.fitted(closed(tokenizer, [self.prefix + text for text in texts]), "The request")
        return write(model, tokenizer, sources, self.output_limit(tokenizer), precision=self.precision, **how)
