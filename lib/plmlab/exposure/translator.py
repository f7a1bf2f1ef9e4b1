"""A model with its tokenizer: encoding pairs for it, and scoring it teacher-forced and free-running."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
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
        # A target may need several times its source's tokens, as Hindi does in bytes.
        source_tokens, target_tokens = (sum(map(len, side)) for side in zip(*corpus.pairs, strict=True))
        stretch = 2 * max(1, round(target_tokens / source_tokens))
        scored = map_batches(
            self.model,
            lambda pairs: self._score_batch(pairs, stretch),
            corpus.pairs,
            lambda pair: pair.tokens,
            precision=self.precision,
            token_limit=DECODING_TOKENS,
        )
        guesses, losses, outputs = zip(*scored, strict=True)
        targets, texts = [pair.target for pair in corpus.pairs], to_texts(self.tokenizer, outputs)
        return sentence_rows(targets, guesses, losses, texts, corpus.references), texts

    def save(self, folder: Path) -> None:
        self.model.save_pretrained(folder)
        self.tokenizer.save_pretrained(folder)

    def _score_batch(self, pairs: list[Pair], stretch: int) -> list[tuple[Ids, float, Ids]]:
        batch = make_batch(self.model, pairs)
        encoded = Encoded.of(self.model, batch)
        logits = encoded.decode(decoder_input_ids=batch.decoder_input_ids).logits
        padded = logits.argmax(-1).tolist()
        guesses = [tuple(row[: len(pair.target)]) for row, pair in zip(padded, pairs, strict=True)]
        losses = token_losses(logits, batch.labels).sum(1).tolist()
        # The limit stops an output that loops. It tells nothing of this pair's target.
        outputs = greedy(encoded, [min(self.max_length, stretch * len(pair.source) + 10) for pair in pairs])
        return list(zip(guesses, losses, outputs, strict=True))
