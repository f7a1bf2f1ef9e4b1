"""Retrieving passages for a query, by its words (BM25), by its meaning (a sentence encoder), or by both."""

import logging
import os
from collections.abc import Callable, Iterable, Sequence
from itertools import pairwise
from typing import Any

import numpy as np
import regex
from numpy.typing import ArrayLike

from plmlab.errors import InputError
from plmlab.generation.metrics import stem
from plmlab.metrics.text import UNSPACED, words
from plmlab.models.sentences import SentenceEncoder
from plmlab.models.source import Model
from plmlab.training.scoring import sentence_vectors

logger = logging.getLogger(__name__)

NO_PASSAGE = -1
Tokenize = Callable[[str], list[str]]

NAME_WITH_SYMBOL = regex.compile(r"\b\p{L}+(?:\+\+?|[#♯♭])(?![\w+#])")  # C#, C++, A+
CONTRACTION = regex.compile(r"(?<=\w)['’](?:s|t|d|m|ll|re|ve)\b")
# "A" and "I" name something only after another word, as in "block A".
OPENING_A_OR_I = regex.compile(r"(?<!\w\s+)\b[AI](?=\s)")
LONE_CAPITAL = regex.compile(r"(?<![\w'’-])(?!I)\p{Lu}(?![\w+#♯♭'’-])")
INITIAL = regex.compile(r"\b\p{Lu}\.")

# Both were chosen with all-MiniLM-L6-v2, on SQuAD's dev questions and on reworded ones.
BM25_WEIGHT = 0.3
MIN_SIMILARITY = 0.25
MAX_ENCODED = 150_000  # characters for one question, which MiniLM encodes in a few seconds


def import_bm25s() -> Any:
    """Import bm25s. It starts JAX where that is installed, which would reserve most of a GPU's memory."""
    os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
    import bm25s

    return bm25s


def character_pairs(tokens: Sequence[str]) -> list[str]:
    """Pair the neighbouring characters of a script without spaces, where they stand in for words."""
    return [a + b for a, b in pairwise(tokens) if UNSPACED.match(a) and UNSPACED.match(b)]


def plain_terms(text: str) -> list[str]:
    """Return the words in lower case, without English stop words. The study's BM25 searches these."""
    stop_words = import_bm25s().stopwords.STOPWORDS_EN
    tokens = words(text.lower())
    return [token for token in tokens if token not in stop_words] + character_pairs(tokens)


def key_terms(text: str) -> list[str]:
    """Return the terms for searching a few notes, where a single word must often decide.

    "Ferries" matches "ferry" and "who" matches nothing, but "C#" is not "C", and "T" and "IT" are names.
    """
    stop_words = import_bm25s().stopwords.STOPWORDS_EN_PLUS
    terms = NAME_WITH_SYMBOL.findall(text.lower())
    for pattern in (NAME_WITH_SYMBOL, CONTRACTION, OPENING_A_OR_I):
        text = pattern.sub(" ", text)
    tokens = words(text)
    for token in tokens:
        is_name = token.isupper() or (len(token) == 1 and token not in "ai")
        if is_name or token.lower() not in stop_words:
            terms.append(stem(token.lower()))
    return terms + character_pairs(tokens)


def short_names(text: str) -> set[str]:
    """Find the names that differ from others by one character, such as the T of "block T", and C#."""
    with_symbols = NAME_WITH_SYMBOL.findall(text.upper())
    return {*with_symbols, *LONE_CAPITAL.findall(OPENING_A_OR_I.sub(" ", text))}


class Retriever:
    """Ranks passages by BM25 (k1 = 1.5, b = 0.75) or, given a sentence `encoder`, by its similarity."""

    def __init__(
        self, passages: Sequence[str], encoder: Model | str | None = None, *, terms: Tokenize = plain_terms
    ) -> None:
        if isinstance(passages, str):
            raise InputError("Give a list of passages. `plmlab.data.read_passages` reads a file or folder.")
        self.passages = list(passages)
        self._terms = terms
        indexed = [terms(passage) for passage in passages]
        if not any(indexed):
            raise InputError("The knowledge base is empty: no passage has a word to search for.")
        source = Model(name=encoder) if isinstance(encoder, str) else encoder
        self._encoder = SentenceEncoder.pretrained(source) if source else None
        if self._encoder:
            self._vectors = sentence_vectors(self._encoder, self.passages, "document")
        else:
            self._index = import_bm25s().BM25(k1=1.5, b=0.75)
            self._index.index(indexed, show_progress=False)

    def search(self, queries: Sequence[str], k: int) -> np.ndarray:
        """Return (queries, k) indices of passages, the best first. -1 fills the places without a match."""
        if k < 1 or isinstance(queries, str):
            raise InputError("A search takes a list of queries, and a k of at least 1.")
        found = np.full((len(queries), k), NO_PASSAGE, dtype=np.int32)
        for row, scores in zip(found, self.scores(queries), strict=True):
            matches = np.flatnonzero(scores > 0)
            best = matches[np.argsort(-scores[matches], kind="stable")[:k]]
            row[: len(best)] = best
        return found

    def scores(self, queries: Sequence[str]) -> Iterable[np.ndarray]:
        """Yield each query's score for every passage. Only a positive score is a match."""
        no_match = np.zeros(len(self.passages))
        if self._encoder and queries:
            vectors = sentence_vectors(self._encoder, queries, "query")
            for query, vector in zip(queries, vectors, strict=True):
                yield self._vectors @ vector if query.strip() else no_match
        else:
            for terms in map(self._terms, queries):
                yield self._index.get_scores(terms) if terms else no_match


class HybridRetriever(Retriever):
    """Searches a person's notes by BM25 on key terms, fused with a sentence `encoder`'s similarity if given.

    The encoder finds paraphrases, and BM25 the exact names and numbers that an encoder blurs.
    """

    def __init__(self, passages: Sequence[str], encoder: str | None = None) -> None:
        super().__init__(passages, terms=key_terms)
        self._names = [short_names(passage) for passage in self.passages]
        self._dense = SentenceEncoder.pretrained(Model(name=encoder)) if encoder else None
        self._encoded: dict[int, np.ndarray] = {}
        self._lengths = np.array([len(passage) for passage in self.passages])
        if encoder and self._lengths.sum() > MAX_ENCODED:
            logger.info("Of this much text, only the best matches of the words are also searched by meaning.")

    def scores(self, queries: Sequence[str]) -> Iterable[np.ndarray]:
        for query, bm25 in zip(queries, super().scores(queries), strict=True):
            # BM25 has no scale of its own, so it counts relative to the query's best match.
            scores = BM25_WEIGHT * bm25 / (bm25.max() or 1)
            if self._dense and query.strip():
                ranked = np.argsort(-bm25, kind="stable")
                candidates = ranked[: 1 + np.searchsorted(self._lengths[ranked].cumsum(), MAX_ENCODED)]
                similarity = self._similarity(self._dense, query, candidates.tolist()).clip(min=0)
                is_match = (bm25[candidates] > 0) | (similarity >= MIN_SIMILARITY)
                scores[candidates] += similarity * is_match
            # A small reader takes the room of "C" for that of "C#", so it must not be given both.
            wanted = short_names(INITIAL.sub(" ", query))
            has_names = np.array([wanted <= names for names in self._names])
            if scores[has_names].any():
                scores = scores * has_names
            # A match that is far weaker than the best would only distract the reader.
            yield scores * (scores >= scores.max() / 2)

    def _similarity(self, encoder: SentenceEncoder, query: str, indices: list[int]) -> np.ndarray:
        new = [index for index in indices if index not in self._encoded]
        if new:
            vectors = sentence_vectors(encoder, [self.passages[index] for index in new], "document")
            self._encoded.update(zip(new, vectors, strict=True))
        (query_vector,) = sentence_vectors(encoder, [query], "query")
        return np.stack([self._encoded[index] for index in indices]) @ query_vector


def recall_at(found: ArrayLike, gold: ArrayLike, k: int) -> float:
    """Return the share of queries whose `gold` passage is among the first `k` of those `found`."""
    first = np.asarray(found)[:, :k]
    hits = (first == np.asarray(gold)[:, None]) & (first != NO_PASSAGE)
    return float(hits.any(1).mean())
