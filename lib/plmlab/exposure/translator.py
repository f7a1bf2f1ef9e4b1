"""A translation model with its tokenizer. It translates, and is scored teacher-forced and free-running."""

import json
from collections.abc import Sequence
from contextlib import nullcontext
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from plmlab.data import Parallel
from plmlab.exposure.decoding import Encoded, generate
from plmlab.exposure.scores import sentence_rows
from plmlab.models.seq2seq import (
    Batch,
    Ids,
    Pair,
    encode_pairs,
    forced_tokens,
    make_batch,
    to_texts,
    token_losses,
)
from plmlab.models.unpadded import COVERED, real_tokens_only
from plmlab.training.recipe import Precision
from plmlab.training.scoring import map_batches

DECODING_TOKENS = 4096
"""Larger than a training batch: a decoding step reads all the weights, however few rows it has."""
LONGEST = 512
"""The most tokens that `translate` reads or writes, unless the model was trained on more."""
DESCRIPTION, FORMAT = "translator.json", 1


class Corpus(NamedTuple):
    pairs: list[Pair]
    references: list[tuple[str, ...]]
    """The references stay whole, even where the pair was truncated."""
    truncated: int


@dataclass(frozen=True)
class Translator:
    model: Any
    tokenizer: Any
    max_length: int
    precision: Precision = "auto"
    prefix: str = ""
    languages: tuple[str, str] = ("", "")
    """The source and target languages, as far as they are known."""

    def encode(self, rows: Sequence[Parallel]) -> Corpus:
        sources, targets = [self.prefix + row.source for row in rows], [row.target for row in rows]
        pairs, truncated = encode_pairs(
            self.tokenizer, sources, targets, max_source=self.max_length, max_target=self.max_length
        )
        end, start = self.tokenizer.eos_token_id, self.model.config.decoder_start_token_id
        if start != end:  # the first mBART repeats its start token, the language, after the end
            pairs = [Pair(source, ids[:-1] if ids[-2:] == (end, start) else ids) for source, ids in pairs]
        return Corpus(pairs, [(row.target, *row.others) for row in rows], truncated)

    def score(self, corpus: Corpus) -> tuple[np.ndarray, list[str]]:
        """Return each pair's row of counts (see `scores`), and its greedy translation."""
        # A target may need several times its source's tokens, as Hindi does in bytes.
        source_tokens = sum(len(pair.source) for pair in corpus.pairs)
        target_tokens = sum(len(pair.target) for pair in corpus.pairs)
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
        targets = [pair.target[self.given :] for pair in corpus.pairs]
        texts = to_texts(self.tokenizer, outputs)
        return sentence_rows(targets, guesses, losses, texts, corpus.references), texts

    def translate(self, sources: Sequence[str]) -> tuple[list[str], int]:
        """Return the greedy translations, and how many of them were truncated on either side."""
        positions = getattr(self.model.config, "max_position_embeddings", None) or LONGEST
        room = max(self.max_length, min(LONGEST, positions, self.tokenizer.model_max_length))
        distinct = list(dict.fromkeys(filter(str.strip, sources)))
        pairs = replace(self, max_length=room).encode([Parallel(text, "") for text in distinct]).pairs

        def write(batch: list[Pair]) -> list[Ids]:
            limits = [min(room, max(self.max_length, 4 * len(pair.source))) for pair in batch]
            return generate(self._encode_sources(make_batch(self.model, batch)), limits)

        outputs = map_batches(
            self.model,
            write,
            pairs,
            lambda pair: len(pair.source),
            precision=self.precision,
            token_limit=DECODING_TOKENS,
        )
        texts, cut = {}, set()
        for source, pair, output in zip(distinct, pairs, outputs, strict=True):
            (texts[source],) = to_texts(self.tokenizer, [output[self.given :]])
            if len(pair.source) == room or output[-1] != self.model.config.eos_token_id:
                cut.add(source)
        return [texts.get(source, "") for source in sources], sum(source in cut for source in sources)

    def save(self, folder: Path) -> None:
        """Write a folder that both `load_translator` and transformers can load."""
        self.model.save_pretrained(folder)
        self.tokenizer.save_pretrained(folder)
        described = {name: getattr(self, name) for name in ("prefix", "languages", "max_length")}
        (folder / DESCRIPTION).write_text(json.dumps({"format": FORMAT} | described, indent=1), "utf-8")

    @property
    def given(self) -> int:
        """The number of forced tokens at the start of a target, which count in no score."""
        return len(forced_tokens(self.model))

    def _encode_sources(self, batch: Batch) -> Encoded:
        covered = self.model.config.model_type in COVERED
        with real_tokens_only(batch.attention_mask) if covered else nullcontext():
            return Encoded.of(self.model, batch)

    def _score_batch(self, pairs: list[Pair], stretch: int) -> list[tuple[Ids, float, Ids]]:
        batch, given = make_batch(self.model, pairs), self.given
        encoded = self._encode_sources(batch)
        logits = encoded.decode(decoder_input_ids=batch.decoder_input_ids).logits
        padded = logits.argmax(-1).tolist()
        guesses = [tuple(row[given : len(pair.target)]) for row, pair in zip(padded, pairs, strict=True)]
        losses = token_losses(logits, batch.labels)[:, given:].sum(1).tolist()
        # The limit stops an output that loops. It tells nothing of this pair's target.
        limits = [min(self.max_length, stretch * len(pair.source) + 10) for pair in pairs]
        outputs = generate(encoded, limits)
        return list(zip(guesses, losses, [output[given:] for output in outputs], strict=True))
