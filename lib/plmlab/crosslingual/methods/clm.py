"""XLM's causal language modelling."""

import numpy as np

from plmlab.crosslingual.objective import Objective
from plmlab.crosslingual.views import Pair, View, Vocabulary, causal


class CLM(Objective):
    """Predict each sentence from left to right."""

    @staticmethod
    def views(pair: Pair, vocabulary: Vocabulary, rng: np.random.Generator) -> list[View]:
        return [causal(sentence) for sentence in pair.sentences]
