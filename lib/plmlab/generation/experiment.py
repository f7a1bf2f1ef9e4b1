"""The run that fine-tunes one generator on one task, and scores it."""

from collections.abc import Sequence
from functools import partial
from typing import Any, ClassVar

import numpy as np
from pydantic import NonNegativeInt, PositiveInt, ValidationInfo, field_validator

from plmlab.data import Data, Parallel
from plmlab.errors import InputError
from plmlab.generation.costs import encoder_cost
from plmlab.generation.decoding import GREEDY, Decoding, generate_texts
from plmlab.generation.design import Design, load_generator
from plmlab.generation.inputs import check_letters, encode, encode_question, encode_sentences
from plmlab.generation.knowledge import Distance, Knowledge, normaliser_for
from plmlab.generation.methods.teacher_forcing import TeacherForcing, target_losses
from plmlab.generation.metrics import answer_scores, references_of, rouge_scores
from plmlab.generation.model import SegmentedT5
from plmlab.generation.pretraining import PretrainingRun
from plmlab.models.seq2seq import Ids, Pair, check_characters, pad_sources
from plmlab.training.loop import train
from plmlab.training.recipe import Precision, Recipe
from plmlab.training.run import Identity, Result, Run, Score, Work
from plmlab.training.scoring import map_batches
from plmlab.training.store.record import Record

# Room past the longest target, so that an output which runs on is not cut into a right one.
SPARE_TOKENS = 16


def layer_shares(model: SegmentedT5, sources: Sequence[Ids], precision: Precision) -> np.ndarray:
    """Return, for each source, the norm of the cross-segment layer's output over that of its input."""

    def shares(batch: list[Ids]) -> list[float]:
        return model.encoder.layer_share(**pad_sources(model, batch)).tolist()

    return np.array(map_batches(model, shares, sources, len, precision=precision), dtype=np.float32)


def all_rows(data: Data) -> list[Parallel]:
    splits = data.load()
    return [*splits.train, *splits.dev, *splits.test]


class GenerationRun(Run):
    study: ClassVar[str] = "generation"

    experiment: str
    """Tells the run's scores from those of other experiments on the same data."""
    data: Data
    design: Design
    recipe: Recipe | None
    """None scores the model before fine-tuning."""
    reads: Knowledge | Distance | None = None
    """With either, the sources are questions, and are scored by exact match and F1 instead of ROUGE."""
    start: PretrainingRun | None = None
    """The pre-training whose weights this run starts from."""
    prefix: str = ""
    """Goes before each source that isn't a question."""
    max_target: PositiveInt | None = None
    """The most tokens that are learnt of a target, or generated. By default, enough for the longest."""
    keep: bool = False
    """Save the model, if training has changed it."""
    after: NonNegativeInt = 0
    """Leave out the test rows that a limit of this many takes, since another run has scored them."""
    timed: NonNegativeInt = 0
    """Measure the encoder's time and memory on this many of the inputs."""

    @field_validator("keep")
    @classmethod
    def _only_if_trained(cls, keep: bool, info: ValidationInfo) -> bool:
        return keep and bool(info.data.get("recipe") or info.data.get("start"))

    @property
    def trains(self) -> bool:
        return bool(self.recipe or self.start or self.design.size)  # random weights depend on the seed too

    @property
    def precision(self) -> Precision:
        return self.recipe.precision if self.recipe else "auto"

    def identity(self) -> Identity:
        variant = [f"experiment={self.experiment}"]
        if self.reads:
            variant.append(self.reads.variant)
        if self.design.size:
            variant.append(f"pretraining={self.start.identity().method if self.start else 'none'}")
        if self.after:
            variant.append(f"after={self.after}")
        if self.recipe is None:
            variant.append("step=0")
        elif self.recipe.head_learning_rate:
            variant.append(f"layer_rate={self.recipe.head_learning_rate:g}")
        trained_on = self.data.label if self.recipe else ""
        return Identity(self.design.label, self.design.reading, trained_on, ",".join(variant))

    def execute(self, work: Work) -> Result:
        tokenizer = self.design.model.tokenizer()
        result = Result(info={"unknown_characters": self._check_characters(tokenizer)})
        if self.start:
            model = SegmentedT5.from_pretrained(work.kept_by(self.start), use_kernels=False)
        else:
            model = self.design.build()
        limit = self.output_limit(tokenizer)
        test_pairs = self._pairs(tokenizer, "test", work)  # before training, since one may be too long
        if self.recipe:
            self._fine_tune(model, tokenizer, self.recipe, work, result)
        self._score(model, tokenizer, test_pairs, limit, result)

        def save(folder: Any) -> None:
            model.save_pretrained(folder)
            tokenizer.save_pretrained(folder)

        if self.keep and (self.start or result.info["best_step"]):
            model.generation_config.max_new_tokens = limit
            work.keep(save)
        return result

    def load(self, record: Record) -> tuple[SegmentedT5, Any]:
        """Load the model that this run scored, and its tokenizer. An unchanged model is built again."""
        if record.kept:
            return load_generator(record.kept)
        if record.info.get("best_step") or self.start or self.design.size:
            raise InputError(f"{self.name} has not saved its model. Set `keep`.")
        return self.design.build().eval(), self.design.model.tokenizer()

    def generate(
        self, model: SegmentedT5, tokenizer: Any, texts: Sequence[str], decoding: Decoding = GREEDY
    ) -> list[str]:
        """Generate with this run's model, for sources that aren't questions."""
        check_letters(tokenizer, self.design.model.label, texts)
        sources = self._fit_length(encode(tokenizer, [self.prefix + text for text in texts]), "The request")
        return generate_texts(
            model, tokenizer, sources, self.output_limit(tokenizer), decoding, self.precision
        )

    def output_limit(self, tokenizer: Any) -> int:
        if self.max_target:
            return self.max_target
        targets = encode(tokenizer, [row.target for row in all_rows(self.data)])
        longest = max(map(len, targets))
        if longest > self.design.max_input:
            raise InputError(f"{self.data.label} has a target of {longest:,} tokens. Set `max_target`.")
        return longest + SPARE_TOKENS

    def _check_characters(self, tokenizer: Any) -> str:
        """Check the whole data set, since a few rows could be refused by chance."""
        rows = all_rows(self.data.replace(train=None, dev=None, test=None))
        sources, targets = [row.source for row in rows], [row.target for row in rows]
        warning = check_characters(tokenizer, self.design.model.label, sources=sources, targets=targets)
        if self.reads:
            check_letters(tokenizer, self.design.model.label, self.reads.base.load())
        return warning

    def _fine_tune(
        self, model: SegmentedT5, tokenizer: Any, recipe: Recipe, work: Work, result: Result
    ) -> None:
        pairs = self._pairs(tokenizer, "train", work)
        dev_pairs = self._pairs(tokenizer, "dev", work)

        def dev_loss() -> dict[str, float]:
            loss, tokens = target_losses(model, dev_pairs, recipe.precision).sum(0)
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
        result.curve = history.curve
        result.info["best_step"] = history.steps if history.best_step is None else history.best_step
        result.info["train_rows"] = len(pairs)
        result.info["cut_targets"] = sum(pair.target[-1] != tokenizer.eos_token_id for pair in pairs)

    def _score(
        self, model: SegmentedT5, tokenizer: Any, pairs: list[Pair], limit: int, result: Result
    ) -> None:
        rows = self.data.load().test
        if self.after:
            left_out = set(self.data.replace(test=self.after).load().test)
            pairs = [pair for pair, row in zip(pairs, rows, strict=True) if row not in left_out]
            rows = [row for row in rows if row not in left_out]
            if not rows:
                raise InputError(f"{self.data.label} has no test rows after the first {self.after:,}.")
        targets = encode(tokenizer, [row.target for row in rows])
        result.info["unreachable_targets"] = sum(len(target) - 1 > limit for target in targets)

        sources = [pair.source for pair in pairs]
        outputs = generate_texts(model, tokenizer, sources, limit, precision=self.precision)
        result.texts["test"] = outputs
        result.arrays["test_tokens"] = np.array([len(source) for source in sources], dtype=np.int32)

        for metric, values in self._row_scores(outputs, rows).items():
            result.arrays[f"test_{metric}"] = values
            result.scores.append(Score(self.data.name, "test", metric, values.mean()))
        if self.design.size:  # a model this small is told apart by its loss sooner than by its ROUGE
            result.arrays["test_loss"] = target_losses(model, pairs, self.precision)
        if isinstance(self.reads, Distance) and self.design.reading == "cross_segment":
            result.arrays["test_layer_share"] = layer_shares(model, sources, self.precision)
        if self.timed:
            result.arrays["costs"] = np.array(
                [encoder_cost(model, source) for source in sources[: self.timed]]
            )

    def _row_scores(self, outputs: Sequence[str], rows: Sequence[Parallel]) -> dict[str, np.ndarray]:
        score = partial(answer_scores, normalise=normaliser_for(self.data)) if self.reads else rouge_scores
        scores = [score(output, references_of(row)) for output, row in zip(outputs, rows, strict=True)]
        return {metric: np.array([each[metric] for each in scores], dtype=np.float32) for metric in scores[0]}

    def _pairs(self, tokenizer: Any, split: str, work: Work) -> list[Pair]:
        rows = getattr(self.data.load(), split)
        if not rows:
            raise InputError(f"{self.data.label} has no {split} rows.")
        sources = self._sources(tokenizer, rows, split, work)
        sources = self._fit_length(sources, f"{self.data.label} ({split})")
        targets = [target[: self.max_target] for target in encode(tokenizer, [row.target for row in rows])]
        return [Pair(source, target) for source, target in zip(sources, targets, strict=True)]

    def _sources(self, tokenizer: Any, rows: Sequence[Parallel], split: str, work: Work) -> list[Ids]:
        design = self.design
        if self.reads is None:
            return encode(tokenizer, [self.prefix + row.source for row in rows])
        if isinstance(self.reads, Distance):
            return [
                encode_sentences(tokenizer, row.source, sentences, design.reading)
                for row, sentences in zip(rows, self.reads.passages(rows, split, tokenizer), strict=True)
            ]
        return [
            encode_question(tokenizer, row.source, passages, design.segment_length, design.passage_reading)
            for row, passages in zip(rows, self.reads.passages(rows, split, work), strict=True)
        ]

    def _fit_length(self, sources: list[Ids], name: str) -> list[Ids]:
        """Cut the sources to one segment if the design truncates, or else refuse one that is too long."""
        if self.design.reading == "truncated":
            room = self.design.segment_length - 1
            return [(*words[:room], end) for *words, end in sources]
        longest = max(map(len, sources), default=0)
        if longest > self.design.max_input:
            raise InputError(
                f"{name} has an input of {longest:,} tokens, but `max_input` is {self.design.max_input:,}. "
                "Raise it, or shorten the input."
            )
        return sources
