"""ERNIE-M's cross-attention masked language modelling."""

import numpy as np

from plmlab.crosslingual.objective import Objective
from plmlab.crosslingual.views import Pair, View, Vocabulary, across, either_way, masked


class CAMLM(Objective):
    """Restore each mask from the other sentence alone."""

    @staticmethod
    def views(pair: Pair, vocabulary: Vocabulary, rng: np.random.Generator) -> list[View]:
        views = [masked(sentence, vocabulary, rng, only_masks=True) for sentence in pair.sentences]
        first, second = either_way(views, rng)
        return [across(first, second, pair.layout)]
