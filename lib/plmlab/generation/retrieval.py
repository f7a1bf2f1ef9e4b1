"""Finding passages for a query, by its words or by its meaning."""

import os
from collections.abc import Callable, Iterable, Sequence
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from plmlab.errors import InputError
from plmlab.generation.metrics import stem
from plmlab.metrics.text import UNSPACED, words
from plmlab.models.sentences import SentenceEncoder
from plmlab.models.source import Model
from plmlab.training.scoring import sentence_vectors

NOTHING = -1
NO_SCORES = np.zeros(0)
Terms = Callable[[Sequence[str]], list[list[str]]]


def import_bm25s() -> Any:
    """It starts JAX where that is installed, as on Colab, and JAX would reserve most of the GPU's memory."""
    os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
    import bm25s

    return bm25s


def terms_of(texts: Sequence[str]) -> list[list[str]]:
    """Words but English stop words and, where a script has no spaces, pairs of characters too."""
    common, terms = set(import_bm25s().stopwords.STOPWORDS_EN), []
    for text in texts:
        single = words(text.lower())
        pairs = [a + b for a, b in pairwise(single) if UNSPACED.match(a) and UNSPACED.match(b)]
        terms.append([word for word in single if word not in common] + pairs)
    return terms


def key_terms(texts: Sequence[str]) -> list[list[str]]:
    """For a few notes, where one word must decide: "ferries" matches "ferry", and "who" matches nothing."""
    common = set(import_bm25s().stopwords.STOPWORDS_EN_PLUS)
    return [[stem(term) for term in terms if term not in common] for terms in terms_of(texts)]


class Retriever:
    """BM25 (k1 = 1.5, b = 0.75) or, given a sentence `encoder`'s name or folder, its vectors' similarity."""

    def __init__(
        self, passages: Sequence[str], encoder: Model | str | None = None, *, terms: Terms = terms_of
    ) -> None:
        if isinstance(passages, str):
            raise InputError("Give a list of passages. `plmlab.data.read_passages` reads a file or folder.")
        self.passages, self._terms, indexed = list(passages), terms, terms(passages)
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
        """(queries, k) indices of passages, the best first. -1 fills the places that have no match."""
        if k < 1 or isinstance(queries, str):
            raise InputError("A search takes a list of queries, and a k of at least 1.")
        found = np.full((len(queries), k), NOTHING, dtype=np.int32)
        for row, scores in zip(found, self._scores(queries), strict=True):
            matches = np.flatnonzero(scores > 0)
            best = matches[np.argsort(-scores[matches], kind="stable")[:k]]
            row[: len(best)] = best
        return found

    def _scores(self, queries: Sequence[str]) -> Iterable[np.ndarray]:
        if not queries:
            return []
        if self._encoder:
            vectors = sentence_vectors(self._encoder, queries, "query")
            return (
                self._vectors @ v if q.strip() else NO_SCORES for q, v in zip(queries, vectors, strict=True)
            )
        return (self._index.get_scores(terms) if terms else NO_SCORES for terms in self._terms(queries))


def recall_at(found: ArrayLike, gold: ArrayLike, k: int) -> float:
    """The share of queries whose `gold` passage is among the first `k` of those `found`."""
    first = np.asarray(found)[:, :k]
    return float(((first == np.asarray(gold)[:, None]) & (first != NOTHING)).any(1).mean())
