"""XLM's translation language modelling."""

import numpy as np

from plmlab.crosslingual.methods.mlm import MLM
from plmlab.crosslingual.objective import Objective
from plmlab.crosslingual.views import Pair, View, Vocabulary, either_way, joined


class TLM(Objective):
    """MLM on a sentence joined to its translation."""

    @staticmethod
    def views(pair: Pair, vocabulary: Vocabulary, rng: np.random.Generator) -> list[View]:
        first, second = either_way(MLM.views(pair, vocabulary, rng), rng)
        return [joined(first, second, pair.layout)]
