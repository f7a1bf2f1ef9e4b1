"""Exposure bias against a known truth: the exact KL from an oracle, after each model's prefixes."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, TypeVar

import numpy as np
import torch
from torch import Tensor, nn

from plmlab.exposure.mixing import GREEDY, SAMPLED, Sampling, choose_tokens
from plmlab.training.scoring import map_batches

Row = TypeVar("Row")
WRITERS = ("oracle", "student")
DECODINGS = {"sampled": SAMPLED, "greedy": GREEDY}


def kl_divergence(p_logits: Tensor, q_logits: Tensor) -> Tensor:
    """Return KL(p ‖ q) in nats, for each row of two (rows, vocabulary) tensors of logits."""
    log_p, log_q = p_logits.log_softmax(-1), q_logits.log_softmax(-1)
    p = log_p.exp()
    return torch.where(p > 0, p * (log_p - log_q), 0).sum(-1)


def follow(
    oracle: Any, student: Any, tokens: Tensor, writer: str, decoding: Sampling, positions: int, end: int
) -> Tensor:
    """Let `writer` go on from `tokens`, and return the (rows, positions) KL, which is NaN after the end."""
    divergences = torch.full((len(tokens), positions), torch.nan, device=tokens.device)
    rows = torch.arange(len(tokens), device=tokens.device)
    for position in range(positions):
        p, q = oracle.step(tokens), student.step(tokens)  # both read the same prefix
        divergences[rows, position] = kl_divergence(p, q)
        tokens = choose_tokens(p if writer == "oracle" else q, decoding)[:, None]
        going = (tokens[:, 0] != end).nonzero()[:, 0]
        if not len(going):
            break
        if len(going) < len(rows):
            oracle.keep(going)
            student.keep(going)
            rows, tokens = rows[going], tokens[going]
    return divergences


def measure(
    models: Sequence[Any],
    begin: Callable[[Any, list[Row]], tuple[Any, Tensor]],
    rows: Sequence[Row],
    *,
    decoding: str,
    positions: int,
    samples: int = 1,
    batch_rows: int = 128,
) -> np.ndarray:
    """Return (rows, WRITERS, 2, positions): the KL summed over a row's samples, and how many got that far.

    `models` are the oracle and the student. `begin` gives a model's decoder and first tokens for a batch.
    """
    oracle, student = models
    both, end = nn.ModuleList(models), oracle.config.eos_token_id

    def follow_batch(writer: str, batch: list[Row]) -> np.ndarray:
        (first, tokens), (second, _) = begin(oracle, batch), begin(student, batch)
        return follow(first, second, tokens, writer, DECODINGS[decoding], positions, end).cpu().numpy()

    # Each writer has its own pass, so that all students of a seed get the same prefixes from the oracle.
    repeated = [row for row in rows for _ in range(samples)]
    on_batches = partial(map_batches, rows=repeated, precision="float32", token_limit=batch_rows)
    found = [on_batches(both, partial(follow_batch, writer), tokens=lambda row: 1) for writer in WRITERS]
    divergences = np.reshape(found, (len(WRITERS), len(rows), samples, positions)).swapaxes(0, 1)
    totals = [np.nansum(divergences, axis=2), np.isfinite(divergences).sum(axis=2)]
    return np.stack(totals, axis=2).astype(np.float16)  # three digits are plenty, and records get committed


def mean_kl(totals: np.ndarray, writer: str) -> float:
    """Average the KL after one writer's prefixes. Both writers' positions get the oracle's weights."""
    sums, counts = totals.sum(0, dtype=float).swapaxes(0, 1)  # each is (WRITERS, positions)
    reached = counts.all(0)  # a position that only one writer reaches can't be compared
    by_position = (sums[:, reached] / counts[:, reached])[WRITERS.index(writer)]
    return by_position @ counts[0, reached] / counts[0, reached].sum()
