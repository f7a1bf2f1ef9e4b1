"""How often a gold input is replaced, and how a position's scores become an input."""

from typing import Any, Literal, Self

import numpy as np
import torch
from pydantic import NonNegativeFloat, PositiveInt, model_validator
from torch import Tensor

from plmlab.exposure.schedules import Schedule
from plmlab.settings import Settings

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
    """The beam width of `sentence_oracle`."""

    @model_validator(mode="after")
    def _blends_need_two_passes(self) -> Self:
        if self.mix in BLENDS and self.kind != "two_pass":
            raise ValueError(f"The mix {self.mix} blends embeddings, which only two_pass can feed.")
        return self

    def toss(self, length: int, p: float, rng: np.random.Generator, given: int = 1) -> np.ndarray:
        """Choose which of `length` inputs to replace. The `given` start and language tokens always stay."""
        coins = rng.random(length if self.coin == "token" else 1)
        return (coins >= p) & (np.arange(length) >= given)


TEACHER_FORCING = Sampling(schedule=Schedule(kind="constant", end=1))
GREEDY, SAMPLED = Sampling(mix="argmax"), Sampling(mix="sample")


def choose_tokens(logits: Tensor, sampling: Sampling) -> Tensor:
    """Pick one token from each row of (n, vocabulary) logits."""
    if sampling.mix == "sample":
        # One draw a row. torch.multinomial makes one for each entry, which a large vocabulary makes slow.
        cumulative = logits.softmax(-1).cumsum(-1)
        draws = torch.rand_like(cumulative[:, :1]) * cumulative[:, -1:]
        return torch.searchsorted(cumulative, draws, right=True)[:, 0].clamp(max=logits.shape[1] - 1)
    if sampling.mix == "gumbel":
        uniform = torch.rand_like(logits).clamp(min=torch.finfo(logits.dtype).tiny)
        logits = logits - sampling.noise * (-uniform.log()).log()
    return logits.argmax(-1)


def embed_predictions(logits: Tensor, embedding: Any, sampling: Sampling) -> Tensor:
    """Turn (n, vocabulary) logits into (n, hidden) input embeddings."""
    if sampling.mix == "softmax":  # BART's embedding scales what it looks up
        return logits.softmax(-1) @ embedding.weight * getattr(embedding, "embed_scale", 1)
    if sampling.mix == "top_k":
        best, tokens = logits.topk(min(sampling.top_k, logits.shape[1]))
        return (best.softmax(-1)[..., None] * embedding(tokens)).sum(1)
    return embedding(choose_tokens(logits, sampling))
