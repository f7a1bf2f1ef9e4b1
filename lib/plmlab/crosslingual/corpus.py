"""English and its translations: the pairs of each split, and how often each language is drawn."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from pydantic import PositiveInt
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from plmlab.data import Data, Parallel
from plmlab.data.splitting import limited
from plmlab.errors import InputError
from plmlab.settings import Settings

LANGUAGES = {"zh": "Mandarin", "ja": "Japanese", "ar": "Arabic", "es": "Spanish", "yue": "Cantonese"}
"""Those that are paired with English."""


def meanings_of(pairs: Sequence[Parallel]) -> np.ndarray:
    """A number for each pair. Pairs that share a sentence, directly or through others, share the number."""
    nodes: dict[str, int] = {}
    english = [nodes.setdefault(pair.source, len(nodes)) for pair in pairs]
    foreign = [nodes.setdefault(pair.target, len(nodes)) for pair in pairs]
    graph = coo_array((np.ones(len(pairs)), (english, foreign)), shape=(len(nodes), len(nodes)))
    return connected_components(graph, directed=False)[1][english]


class Pairs(NamedTuple):
    """Each by language. A pair's source is English."""

    train: dict[str, list[Parallel]]
    dev: dict[str, list[Parallel]]
    test: dict[str, list[Parallel]]
    notes: dict[str, tuple[str, ...]]


class Bitext(Settings):
    corpus: dict[str, Data]
    """Training pairs by language. The catalogue has already dropped those that overlap a test."""
    tests: dict[str, Data]
    dev_pairs: PositiveInt = 200
    """The most pairs of each language to hold out of the corpus. They choose the layer."""

    def load(self) -> Pairs:
        loaded = {language: data.load() for language, data in sorted(self.corpus.items())}
        meanings = iter(meanings_of([pair for data in loaded.values() for pair in data.train]).tolist())
        rows = {
            language: [(next(meanings), pair) for pair in data.train] for language, data in loaded.items()
        }
        # One pair for each meaning: with two, retrieval would have two right answers.
        dev = {
            language: dict(limited(list(dict(keyed).items()), min(self.dev_pairs, len(keyed) // 5)))
            for language, keyed in rows.items()
        }
        held_out = {meaning for chosen in dev.values() for meaning in chosen}
        train = {code: [pair for key, pair in keyed if key not in held_out] for code, keyed in rows.items()}
        splits = {
            "train": train,
            "dev": {language: list(chosen.values()) for language, chosen in dev.items()},
            "test": {language: data.load().test for language, data in self.tests.items()},
        }
        for split, by_language in splits.items():
            if empty := [language for language, pairs in by_language.items() if not pairs]:
                raise InputError(f"There are too few pairs in {empty[0]!r} to fill its {split} split.")
        return Pairs(**splits, notes={language: loaded[language].notes for language in loaded})


def sampling_shares(sizes: ArrayLike, alpha: float) -> np.ndarray:
    """q ∝ p^α for languages of these sizes. α = 1 follows the data, and α = 0 treats all alike."""
    counts = np.asarray(sizes, dtype=np.float64)
    if counts.ndim != 1 or not np.isfinite(counts).all() or (counts < 0).any() or not counts.any():
        raise InputError("Language sizes must be a list of counts, at least one of them above 0.")
    if not 0 <= alpha <= 1:
        raise InputError(f"alpha must be between 0 and 1, not {alpha}.")
    weights = np.where(counts > 0, (counts / counts.sum()) ** alpha, 0)
    return weights / weights.sum()


def sample_rows(sizes: Sequence[int], alpha: float, total: int, seed: int) -> list[np.ndarray]:
    """For each language, the rows that make up its share of `total`. None repeats before all have come."""
    counts = np.diff(np.round(sampling_shares(sizes, alpha).cumsum() * total).astype(int), prepend=0)
    return [
        np.resize(np.random.default_rng([seed, size]).permutation(size), count)
        for size, count in zip(sizes, counts, strict=True)
    ]
