"""MASS's prediction of a masked span."""

import numpy as np

from plmlab.crosslingual.decoder import Decoding
from plmlab.crosslingual.views import Pair, View, Vocabulary, causal, corrupted, plain, share_of

MASS_RATE = 0.5


class MASS(Decoding):
    """Half of a sentence is masked in one span, and the decoder predicts that span."""

    @staticmethod
    def views(pair: Pair, vocabulary: Vocabulary, rng: np.random.Generator) -> list[View]:
        views = []
        for text in pair.sentences:
            words, noised = len(text) - 2, text.copy()
            length = max(1, share_of(words, MASS_RATE, rng))
            start = 1 + int(rng.integers(max(1, words - length + 1)))
            noised[start : start + length] = corrupted(text[start : start + length], vocabulary, rng)
            views += [plain(noised), causal(text[start - 1 : start + length], start - 1)]
        return views
