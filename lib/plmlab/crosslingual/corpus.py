"""English and its translations: the pairs of each split, and how often each language is drawn."""

import re
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from pydantic import Field, PositiveInt
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from plmlab.data import Data, Parallel
from plmlab.data.splitting import limited
from plmlab.errors import InputError
from plmlab.models.inputs import tokenize_telling_cuts
from plmlab.settings import Settings

LANGUAGES = {"zh": "Mandarin", "ja": "Japanese", "ar": "Arabic", "es": "Spanish", "yue": "Cantonese"}
"""Those that are paired with English."""
SENTENCE_LENGTH = 64
ByLanguage = dict[str, list[Parallel]]


def whole(pairs: Sequence[Parallel]) -> list[Parallel]:
    """Without the blank lines that line-aligned files keep."""
    return [pair for pair in pairs if pair.source and pair.target]


def tokenize_pairs(tokenizer: Any, pairs: Sequence[Parallel], length: int) -> tuple[list[np.ndarray], int]:
    """Each source and then its target, short enough to share the model's positions; and how many were cut."""
    texts = [text for pair in pairs for text in (pair.source, pair.target)]
    tokenized = tokenize_telling_cuts(tokenizer, texts, min(length, tokenizer.model_max_length // 2))
    return [np.array(tokens.ids) for tokens, _ in tokenized], sum(cut for _, cut in tokenized)


def meanings_of(pairs: Sequence[Parallel]) -> np.ndarray:
    """A number for each pair. Pairs that share a sentence, directly or through others, share the number."""
    nodes: dict[str, int] = {}
    english = [nodes.setdefault(pair.source, len(nodes)) for pair in pairs]
    foreign = [nodes.setdefault(pair.target, len(nodes)) for pair in pairs]
    graph = coo_array((np.ones(len(pairs)), (english, foreign)), shape=(len(nodes), len(nodes)))
    return connected_components(graph, directed=False)[1][english]


class Pairs(NamedTuple):
    """Each by language. A pair's source is English, or whatever a user's file translates from."""

    train: ByLanguage
    dev: ByLanguage
    test: ByLanguage
    news: ByLanguage
    notes: dict[str, tuple[str, ...]]


def distinct(pairs: Sequence[Parallel]) -> list[Parallel]:
    """One pair for each meaning: with two, retrieval would have two right answers."""
    pairs = whole(pairs)
    return list(dict(zip(meanings_of(pairs).tolist(), pairs, strict=True)).values()) if pairs else []


def sides_of(pair: Parallel) -> set[str]:
    """Its two sentences without case, spaces and stops."""
    return {re.sub(r"[\s.,!?。，！？]", "", side.casefold()) for side in (pair.source, pair.target)}


class Bitext(Settings):
    corpus: dict[str, Data] = Field(min_length=1)
    """Training pairs by language. Those that share a sentence with a dev or test pair are left out."""
    tests: dict[str, Data]
    news: dict[str, Data] = Field(default_factory=dict)
    """A second test in each language, from another domain than the corpus."""
    dev_pairs: PositiveInt = 200
    """The most pairs to hold out of a language that has no dev split. Dev pairs choose the layer."""

    def load(self) -> Pairs:
        loaded = {language: data.load() for language, data in sorted(self.corpus.items())}
        notes = {language: data.notes for language, data in loaded.items()}

        def noted(language: str, given: list[Parallel], kept: list[Parallel], why: str) -> list[Parallel]:
            if lost := len(given) - len(kept):
                notes[language] = (*notes.get(language, ()), f"{language}: {lost:,} of {len(given):,} {why}.")
            return kept

        def scored(language: str, data: Data, split: str) -> list[Parallel]:
            """A published test stays as it is."""
            given, why = getattr(data.load(), split), "are left out, as they are blank or repeat a sentence"
            return noted(language, given, distinct(given) if data.own else given, f"{split} pairs {why}")

        dev = {language: scored(language, self.corpus[language], "dev") for language in loaded}
        test = {language: scored(language, data, "test") for language, data in self.tests.items()}
        news = {language: scored(language, data, "test") for language, data in self.news.items()}
        held_out = [pair for split in (dev, test, news) for pairs in split.values() for pair in pairs]
        seen = set().union(*map(sides_of, held_out))
        why = "training pairs are left out, as they are blank or share a sentence with a dev or test pair"
        train = {
            code: noted(code, data.train, [p for p in whole(data.train) if seen.isdisjoint(sides_of(p))], why)
            for code, data in loaded.items()
        }
        check_filled(train=train)
        train, dev = self._with_dev_drawn(train, dev)
        check_filled(train=train, dev=dev, test=test, news=news)
        return Pairs(train, dev, test, news, notes)

    def _with_dev_drawn(self, train: ByLanguage, dev: ByLanguage) -> tuple[ByLanguage, ByLanguage]:
        """Dev pairs for each language that has none. Their meanings are then trained on in no language."""
        meanings = iter(meanings_of([pair for pairs in train.values() for pair in pairs]).tolist())
        rows = {language: [(next(meanings), pair) for pair in pairs] for language, pairs in train.items()}
        drawn = {
            language: dict(limited(list(dict(keyed).items()), min(self.dev_pairs, len(keyed) // 5)))
            for language, keyed in rows.items()
            if not dev[language]
        }
        held_out = {meaning for chosen in drawn.values() for meaning in chosen}
        train = {code: [pair for key, pair in keyed if key not in held_out] for code, keyed in rows.items()}
        return train, dev | {language: list(chosen.values()) for language, chosen in drawn.items()}


def check_filled(**splits: ByLanguage) -> None:
    for split, by_language in splits.items():
        if empty := [language for language, pairs in by_language.items() if not pairs]:
            raise InputError(f"There are too few pairs in {empty[0]!r} to fill its {split} split.")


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
