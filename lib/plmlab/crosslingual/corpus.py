"""English and its translations: pairs to train on, to choose a layer by, and to test on."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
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
        meanings = iter(meanings_of([pair for splits in loaded.values() for pair in splits.train]).tolist())
        rows = {
            language: [(next(meanings), pair) for pair in splits.train] for language, splits in loaded.items()
        }
        # One pair for each meaning: with two, retrieval would have two right answers.
        dev = {
            language: dict(limited(list(dict(keyed).items()), min(self.dev_pairs, len(keyed) // 5)))
            for language, keyed in rows.items()
        }
        held_out = {meaning for chosen in dev.values() for meaning in chosen}
        pairs = Pairs(
            {
                language: [pair for key, pair in keyed if key not in held_out]
                for language, keyed in rows.items()
            },
            {language: list(chosen.values()) for language, chosen in dev.items()},
            {language: data.load().test for language, data in self.tests.items()},
            {language: splits.notes for language, splits in loaded.items()},
        )
        for split in ("train", "dev", "test"):
            for language, filled in getattr(pairs, split).items():
                if not filled:
                    raise InputError(f"There are too few pairs in {language!r} to fill its {split} split.")
        return pairs
