"""Scheduled sampling: training a decoder on a mix of the gold prefix and its own predictions.

Every kind first chooses the decoder's inputs without gradient, and then takes the loss in one parallel pass.
"""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any, Literal, NamedTuple, Self

import numpy as np
import torch
from pydantic import NonNegativeFloat, PositiveInt, model_validator
from torch import Tensor

from plmlab.exposure.decoding import Decoder, Encoded, beams_of_length
from plmlab.exposure.schedules import Schedule
from plmlab.exposure.scores import subword_bleu_rows
from plmlab.metrics.text import corpus_bleu
from plmlab.models.inputs import on_device, pad_rows
from plmlab.models.seq2seq import IGNORED, Batch, Ids, Pair, make_batch, token_losses
from plmlab.models.unpadded import skipping_padding
from plmlab.settings import Settings
from plmlab.training.method import Method, Step

BLENDS = ("softmax", "top_k")


class Sampling(Settings):
    """What the decoder is fed in place of gold tokens, and how often."""

    schedule: Schedule = Schedule()
    coin: Literal["token", "sentence"] = "token"
    kind: Literal["two_pass", "sequential", "sentence_oracle", "uniform"] = "two_pass"
    """Predictions after the gold prefix; after the mixed one; the best beam candidate; or random tokens."""
    mix: Literal["sample", "argmax", "gumbel", "softmax", "top_k"] = "sample"
    """How a position's scores become an input, for `two_pass` and `sequential`."""
    noise: NonNegativeFloat = 0.5
    """The scale of the noise, for `gumbel`. At 0 that is `argmax`, and at 1 `sample`."""
    top_k: PositiveInt = 5
    beams: PositiveInt = 3
    """For `sentence_oracle`."""

    @model_validator(mode="after")
    def _blends_need_two_passes(self) -> Self:
        if self.mix in BLENDS and self.kind != "two_pass":
            raise ValueError(f"The mix {self.mix} blends embeddings, which only two_pass can feed.")
        return self

    def toss(self, length: int, p: float, rng: np.random.Generator) -> np.ndarray:
        """Which of a decoder's `length` inputs to replace. The first is the start token, which stays."""
        coins = rng.random(length if self.coin == "token" else 1)
        return (coins >= p) & (np.arange(length) > 0)


TEACHER_FORCING = Sampling(schedule=Schedule(kind="constant", end=1))


def choose_tokens(logits: Tensor, sampling: Sampling) -> Tensor:
    """(n, vocabulary) -> (n,)."""
    if sampling.mix == "sample":
        # One draw a row. torch.multinomial makes one for each entry, which a large vocabulary makes slow.
        below = logits.softmax(-1).cumsum(-1)
        draws = torch.rand_like(below[:, :1]) * below[:, -1:]
        return torch.searchsorted(below, draws, right=True)[:, 0].clamp(max=logits.shape[1] - 1)
    if sampling.mix == "gumbel":
        uniform = torch.rand_like(logits).clamp(min=torch.finfo(logits.dtype).tiny)
        logits = logits - sampling.noise * (-uniform.log()).log()
    return logits.argmax(-1)


def embed_predictions(logits: Tensor, embedding: Any, sampling: Sampling) -> Tensor:
    """(n, vocabulary) -> (n, hidden)."""
    if sampling.mix == "softmax":  # BART's embedding scales what it looks up
        return logits.softmax(-1) @ embedding.weight * getattr(embedding, "embed_scale", 1)
    if sampling.mix == "top_k":
        best, tokens = logits.topk(min(sampling.top_k, logits.shape[1]))
        return (best.softmax(-1)[..., None] * embedding(tokens)).sum(1)
    return embedding(choose_tokens(logits, sampling))


def sequential_inputs(encoded: Encoded, gold: Tensor, replaced: Tensor, sampling: Sampling) -> Tensor:
    """Bengio et al.: each prediction follows the inputs as they were fed, earlier predictions included."""
    decoder, inputs, fed = Decoder(encoded), gold.clone(), 0
    for position in replaced.any(0).nonzero()[:, 0].tolist():
        predicted = choose_tokens(decoder.step(inputs[:, fed:position]), sampling)
        inputs[:, position] = torch.where(replaced[:, position], predicted, gold[:, position])
        fed = position
    return inputs


def oracle_sentences(encoded: Encoded, targets: Sequence[Ids], beams: int) -> list[Ids]:
    """Zhang et al.: of the beam candidates as long as each target, the one with the best sentence BLEU."""

    def best(candidates: list[Ids], target: Ids) -> Ids:
        rows = subword_bleu_rows(candidates, [target[:-1]] * len(candidates))
        return (*candidates[np.argmax([corpus_bleu(row[None]) for row in rows])], target[-1])

    found = beams_of_length(encoded, [len(target) - 1 for target in targets], beams)
    return [best(candidates, target) for candidates, target in zip(found, targets, strict=True)]


@contextmanager
def predicting(model: Any) -> Iterator[None]:
    """As when translating: no dropout and no gradient."""
    was_training = model.training
    model.eval()
    try:
        with torch.no_grad():
            yield
    finally:
        model.train(was_training)
        torch.clear_autocast_cache()  # weights cast without gradient must not serve the pass that needs one


class Tossed(NamedTuple):
    pair: Pair
    replaced: np.ndarray


class ScheduledSampling(Method[Tossed]):
    """Trains a transformers encoder-decoder on `pairs`. Each row beyond them is a draw from `general`."""

    def __init__(
        self,
        model: Any,
        pairs: Sequence[Pair],
        sampling: Sampling = TEACHER_FORCING,
        *,
        general: Sequence[Pair] = (),
        label_smoothing: float = 0.0,
    ) -> None:
        super().__init__()
        self.model, self.pairs, self.general = model, pairs, general
        self.sampling, self.label_smoothing = sampling, label_smoothing
        self.steps_done = 0

    def groups(self, rows: list[int], step: Step) -> list[Tossed]:
        # The pairs are drawn before any coin, so that all kinds of sampling see the same ones.
        pairs = [
            self.pairs[row]
            if row < len(self.pairs)
            else self.general[int(step.rng.integers(len(self.general)))]
            for row in rows
        ]
        p = self.sampling.schedule.p(step.index, step.total)
        return [Tossed(pair, self.sampling.toss(len(pair.target), p, step.rng)) for pair in pairs]

    def tokens(self, group: Tossed) -> int:
        return group.pair.tokens

    def loss(self, groups: Sequence[Tossed], step: Step) -> tuple[Tensor, float]:
        batch = make_batch(self.model, [group.pair for group in groups])
        real = batch.labels != IGNORED
        with skipping_padding(self.model, batch.attention_mask, real):
            encoded = Encoded.of(self.model, batch)
            logits = encoded.decode(decoder_inputs_embeds=self.decoder_inputs(encoded, batch, groups)).logits
        labels = batch.labels if logits.ndim == 3 else batch.labels[real]
        return token_losses(logits, labels, self.label_smoothing).sum(), batch.label_count

    def after_step(self, step: Step) -> None:
        self.steps_done = step.index + 1

    def decoder_inputs(self, encoded: Encoded, batch: Batch, groups: Sequence[Tossed]) -> Tensor:
        """(rows, target length, hidden): the gold embeddings, replaced where the coins say."""
        embedding, device = self.model.get_decoder().get_input_embeddings(), self.model.device
        inputs = embedding(batch.decoder_input_ids)
        mixed = [row for row, group in enumerate(groups) if group.replaced.any()]
        if not mixed:
            return inputs

        # Only the rows with something to replace need predictions.
        rows, targets = on_device(mixed, device), [groups[row].pair.target for row in mixed]
        replaced = pad_rows([groups[row].replaced.tolist() for row in mixed], 0, device).bool()
        sources, gold = encoded.rows(rows), batch.decoder_input_ids[rows, : replaced.shape[1]]
        row, position = replaced.nonzero(as_tuple=True)
        with predicting(self.model):
            match self.sampling.kind:  # the prediction at t is the input at t + 1
                case "two_pass":
                    predicted = sources.decode(decoder_input_ids=gold).logits[row, position - 1].float()
                case "sentence_oracle":
                    oracles = oracle_sentences(sources, targets, self.sampling.beams)
                    predicted = pad_rows(oracles, 0, device)[row, position - 1]
                case "sequential":
                    predicted = sequential_inputs(sources, gold, replaced, self.sampling)[row, position]
                case "uniform":
                    predicted = torch.randint_like(position, embedding.num_embeddings)
        are_logits = self.sampling.kind == "two_pass"
        fed = embed_predictions(predicted, embedding, self.sampling) if are_logits else embedding(predicted)
        return inputs.index_put((rows[row], position), fed.to(inputs.dtype))
