"""A model with its tokenizer: encoding pairs for it, and scoring it teacher-forced and free-running."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from plmlab.data import Parallel
from plmlab.exposure.decoding import Encoded, greedy
from plmlab.exposure.scores import sentence_rows
from plmlab.models.seq2seq import Ids, Pair, encode_pairs, make_batch, to_texts, token_losses
from plmlab.training.recipe import Precision
from plmlab.training.scoring import map_batches

DECODING_TOKENS = 4096
"""Larger than a training batch: a decoding step reads all the weights, however few rows it has."""


class Corpus(NamedTuple):
    pairs: list[Pair]
    references: list[tuple[str, ...]]
    """Whole, even where the pair was truncated."""
    truncated: int


@dataclass(frozen=True)
class Translator:
    model: Any
    tokenizer: Any
    max_length: int
    precision: Precision = "auto"
    prefix: str = ""

    def encode(self, rows: Sequence[Parallel]) -> Corpus:
        sources, targets = [self.prefix + row.source for row in rows], [row.target for row in rows]
        pairs, truncated = encode_pairs(
            self.tokenizer, sources, targets, max_source=self.max_length, max_target=self.max_length
        )
        return Corpus(pairs, [(row.target, *row.others) for row in rows], truncated)

    def score(self, corpus: Corpus) -> tuple[np.ndarray, list[str]]:
        """Each pair's row of `scores`, and its greedy translation."""
        scored = map_batches(
            self.model,
            self._score_batch,
            corpus.pairs,
            lambda pair: pair.tokens,
            precision=self.precision,
            token_limit=DECODING_TOKENS,
        )
        guesses, losses, outputs = zip(*scored, strict=True)
        targets, texts = [pair.target for pair in corpus.pairs], to_texts(self.tokenizer, outputs)
        return sentence_rows(targets, guesses, losses, texts, corpus.references), texts

    def _score_batch(self, pairs: list[Pair]) -> list[tuple[Ids, float, Ids]]:
        batch = make_batch(self.model, pairs)
        encoded = Encoded.of(self.model, batch)
        logits = encoded.decode(decoder_input_ids=batch.decoder_input_ids).logits
        padded = logits.argmax(-1).tolist()
        guesses = [tuple(row[: len(pair.target)]) for row, pair in zip(padded, pairs, strict=True)]
        losses = token_losses(logits, batch.labels).sum(1).tolist()
        # The limit stops an output that loops. It follows from the source alone.
        outputs = greedy(encoded, [min(self.max_length, 2 * len(pair.source) + 10) for pair in pairs])
        return list(zip(guesses, losses, outputs, strict=True))
