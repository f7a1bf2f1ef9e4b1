"""Masked language modelling, as in mBERT and XLM-R."""

import numpy as np

from plmlab.crosslingual.objective import Objective
from plmlab.crosslingual.views import Pair, View, Vocabulary, masked


class MLM(Objective):
    """Restore the masked words of each sentence alone."""

    @staticmethod
    def views(pair: Pair, vocabulary: Vocabulary, rng: np.random.Generator) -> list[View]:
        return [masked(sentence, vocabulary, rng) for sentence in pair.sentences]
