"""ERNIE-M's back-translation masked language modelling."""

from collections.abc import Sequence

import numpy as np
from torch import Tensor

from plmlab.crosslingual.network import Network
from plmlab.crosslingual.objective import Example, Objective
from plmlab.crosslingual.views import Pair, View, Vocabulary, across, joined, masked, plain


class BTMLM(Objective):
    """TLM with the encoder's own translation. The English sentence is never shown.

    The first view asks for the translation, in masks that CAMLM has taught it to fill. The second
    holds the masked original, with that translation written over the same masks.
    """

    def __init__(self, vocabulary: Vocabulary) -> None:
        super().__init__()
        self.first_word = vocabulary.first_word

    @staticmethod
    def views(pair: Pair, vocabulary: Vocabulary, rng: np.random.Generator) -> list[View]:
        blank = plain(pair.foreign.copy())
        blank.ids[1:-1] = vocabulary.mask
        asked = plain(blank.ids)
        asked.targets[1:-1] = vocabulary.mask  # marks the places; no loss is taken on them
        original = masked(pair.foreign, vocabulary, rng)
        return [across(plain(pair.foreign), asked, pair.layout), joined(original, blank, pair.layout)]

    def counts(self, views: Sequence[View]) -> list[int]:
        return super().counts(views[1:])

    def loss(self, network: Network, examples: Sequence[Example]) -> list[Tensor]:
        asking, restoring = (network.batch([example.views[i] for example in examples]) for i in (0, 1))
        with network.predicting():
            logits = network.word_logits(network(asking), asking)
        restoring.ids[asking.predicted] = self.first_word + logits[:, self.first_word :].argmax(1)
        return [network.word_loss(network(restoring), restoring)]
