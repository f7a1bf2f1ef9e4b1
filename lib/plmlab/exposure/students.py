"""The runs that measure a student against its oracle. We train the two, or take a released pair."""

import json
from typing import Any, ClassVar, Literal

import numpy as np
from pydantic import PositiveInt
from torch import Tensor

from plmlab.data import Data
from plmlab.errors import InputError
from plmlab.exposure.decoding import CausalDecoder, Decoder, Encoded, generate
from plmlab.exposure.divergence import DECODINGS, WRITERS, mean_kl, measure
from plmlab.exposure.kept import load_translator
from plmlab.exposure.mixing import SAMPLED, TEACHER_FORCING, Sampling
from plmlab.exposure.rows import take
from plmlab.exposure.sampling import ScheduledSampling
from plmlab.exposure.scores import METRICS
from plmlab.exposure.small import SmallModel
from plmlab.exposure.translator import DECODING_TOKENS, Translator
from plmlab.models.inputs import on_device
from plmlab.models.seq2seq import Ids, Pair, make_batch
from plmlab.models.source import Model
from plmlab.training.loop import train
from plmlab.training.recipe import Recipe
from plmlab.training.run import Identity, Result, Run, Score, Work
from plmlab.training.scoring import map_batches

PAIRS = "pairs.json"


class OracleSamples(Run):
    """Samples one target from the oracle for each of its training sources, and saves them with the oracle."""

    study: ClassVar[str] = "exposure"

    oracle: SmallModel

    @property
    def trains(self) -> bool:
        return False

    def identity(self) -> Identity:
        return self.oracle.identity()._replace(method="samples")

    def execute(self, work: Work) -> Result:
        oracle = load_translator(work.kept_by(self.oracle))
        real = oracle.encode([row for data in self.oracle.data for row in data.load().train]).pairs

        def sample(batch: list[Pair]) -> list[Pair]:
            encoded = Encoded.of(oracle.model, make_batch(oracle.model, batch))
            targets = generate(encoded, [oracle.max_length] * len(batch), SAMPLED)
            return [Pair(pair.source, target) for pair, target in zip(batch, targets, strict=True)]

        pairs = map_batches(
            oracle.model, sample, real, lambda pair: len(pair.source), token_limit=DECODING_TOKENS
        )
        work.keep(oracle.save)
        work.keep(lambda folder: (folder / PAIRS).write_text(json.dumps(pairs), "utf-8"))
        return Result(info={"pairs": len(pairs), "target_tokens": sum(len(pair.target) for pair in pairs)})


class Student(Run):
    """Trains a Marian model on an oracle's samples, and measures its KL from it on held-out sources."""

    study: ClassVar[str] = "exposure"

    samples: OracleSamples
    start: "Student | None" = None
    """The student whose weights this one goes on from. Without one, it starts at random and is only saved."""
    width: PositiveInt = 128
    layers: PositiveInt = 1
    method: str = "teacher_forcing"
    """What the tables call `sampling`."""
    sampling: Sampling = TEACHER_FORCING
    recipe: Recipe = Recipe(
        learning_rate=2e-3,
        beta2=0.98,
        batch_size=64,
        epochs=4,
        warmup=0.15,
        schedule="constant",
        dropout=False,
    )
    split: Literal["dev", "test"] = "test"
    rows: PositiveInt | None = None
    prefixes: PositiveInt = 2
    """How many sentences each model samples for a source."""
    positions: PositiveInt = 40

    def identity(self) -> Identity:
        return Identity("marian-student", self.method, self.samples.identity().trained_on)

    def execute(self, work: Work) -> Result:
        folder = work.kept_by(self.samples)
        oracle = load_translator(folder)
        if self.start:
            model = load_translator(work.kept_by(self.start)).model
        else:
            shape = self.samples.oracle.replace(width=self.width, layers=self.layers)
            model = shape.new_model(len(oracle.tokenizer))
        pairs = [Pair(*map(tuple, sides)) for sides in json.loads((folder / PAIRS).read_bytes())]
        history = train(ScheduledSampling(model, pairs, self.sampling), len(pairs), self.recipe, work)

        student = Translator(model, oracle.tokenizer, oracle.max_length, "float32")
        if not self.start:
            work.keep(student.save)
            return Result(curve=history.curve)

        data = self.samples.oracle.data[0]
        corpus = student.encode(take(getattr(data.load(), self.split), self.rows))
        arrays: dict[str, np.ndarray] = {self.split: student.score(corpus)[0]}
        for decoding, samples in (("sampled", self.prefixes), ("greedy", 1)):
            settings: dict[str, Any] = {"decoding": decoding, "samples": samples, "positions": self.positions}
            arrays[decoding] = measure([oracle.model, model], begin_translating, corpus.pairs, **settings)
        bleu = Score(data.label, self.split, "bleu", METRICS["bleu"](arrays[self.split]))
        info = {"parameters": model.num_parameters(only_trainable=True)}
        scores = [bleu, *kl_scores(arrays, data, self.split)]
        return Result(scores=scores, curve=history.curve, arrays=arrays, info=info)


class ReleasedStudent(Run):
    """Measures one released language model against another, as both go on from the openings of sentences."""

    study: ClassVar[str] = "exposure"

    oracle: Model
    student: Model
    data: Data
    split: Literal["dev", "test"] = "test"
    rows: PositiveInt | None = None
    opening: PositiveInt = 4
    """The tokens of each source sentence that both models are given."""
    positions: PositiveInt = 32
    decodings: tuple[Literal["sampled", "greedy"], ...] = ("sampled", "greedy")

    @property
    def trains(self) -> bool:
        return False

    def identity(self) -> Identity:
        return Identity(self.student.label, "released", variant=f"oracle={self.oracle.label}")

    def execute(self, work: Work) -> Result:
        tokenizer = self.oracle.tokenizer()
        if tokenizer.get_vocab() != self.student.tokenizer().get_vocab():
            raise InputError(f"{self.oracle.name} and {self.student.name} must share one vocabulary.")
        sources = [row.source for row in take(getattr(self.data.load(), self.split), None)]
        long_enough = [ids for ids in tokenizer(sources)["input_ids"] if len(ids) >= self.opening]
        openings = [tuple(ids[: self.opening]) for ids in long_enough[: self.rows]]
        models = [self.oracle.load(), self.student.load()]
        arrays: dict[str, np.ndarray] = {
            decoding: measure(models, begin_continuing, openings, decoding=decoding, positions=self.positions)
            for decoding in self.decodings
        }
        return Result(scores=kl_scores(arrays, self.data, self.split), arrays=arrays)


def kl_scores(arrays: dict[str, np.ndarray], data: Data, split: str) -> list[Score]:
    return [
        Score(data.label, split, "kl", mean_kl(totals, writer), variant=f"prefixes={writer}_{decoding}")
        for decoding, totals in arrays.items()
        for writer in WRITERS
        if decoding in DECODINGS
    ]


def begin_translating(model: Any, pairs: list[Pair]) -> tuple[Decoder, Tensor]:
    encoded = Encoded.of(model, make_batch(model, pairs))
    return Decoder(encoded), encoded.starts()


def begin_continuing(model: Any, openings: list[Ids]) -> tuple[CausalDecoder, Tensor]:
    return CausalDecoder(model), on_device(openings, model.device)
