"""Objectives in which the encoder itself predicts words: MLM, CLM, TLM, CAMLM, BTMLM and VECO's."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor, nn

from plmlab.crosslingual.network import Batch, Network
from plmlab.crosslingual.objectives.base import Example, Objective, views_of
from plmlab.crosslingual.views import Pair, View, Vocabulary, across, causal, joined, masked, plain


class MLM(Objective):
    """Restore the masked words of each sentence alone."""

    @staticmethod
    def views(pair: Pair, vocabulary: Vocabulary, rng: np.random.Generator) -> list[View]:
        return [masked(sentence, vocabulary, rng) for sentence in pair.sentences]


class CLM(Objective):
    """Predict each sentence from left to right."""

    @staticmethod
    def views(pair: Pair, vocabulary: Vocabulary, rng: np.random.Generator) -> list[View]:
        return [causal(sentence) for sentence in pair.sentences]


class TLM(Objective):
    """MLM on a sentence joined to its translation."""

    @staticmethod
    def views(pair: Pair, vocabulary: Vocabulary, rng: np.random.Generator) -> list[View]:
        return [joined(*MLM.views(pair, vocabulary, rng))]


class CAMLM(Objective):
    """Restore each mask from the other sentence alone."""

    @staticmethod
    def views(pair: Pair, vocabulary: Vocabulary, rng: np.random.Generator) -> list[View]:
        return [across(*(masked(sentence, vocabulary, rng, only_masks=True) for sentence in pair.sentences))]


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
        return [across(plain(pair.foreign), asked), joined(masked(pair.foreign, vocabulary, rng), blank)]

    def counts(self, views: Sequence[View]) -> list[int]:
        return super().counts(views[1:])

    def loss(self, network: Network, examples: Sequence[Example]) -> list[Tensor]:
        asking, restoring = (network.batch([example.views[i] for example in examples]) for i in (0, 1))
        with network.predicting():
            logits = network.word_logits(network(asking), asking)
        restoring.ids[asking.predicted] = self.first_word + logits[:, self.first_word :].argmax(1)
        return [network.word_loss(network(restoring), restoring)]


class VECO(MLM):
    """Restore each sentence's masks twice: alone, and while every layer attends to its translation."""

    def __init__(self, network: Network) -> None:
        super().__init__()
        self.attentions = nn.ModuleList()
        for _ in network.layers:
            attention = nn.MultiheadAttention(network.hidden, network.heads, batch_first=True)
            nn.init.zeros_(attention.out_proj.weight)  # so the pre-trained layers start undisturbed
            self.attentions.append(attention)

    def crossed(self, network: Network, batch: Batch, alone: Tensor) -> Tensor:
        """The states when each view also reads its partner's last layer, which gets no gradient from it."""
        partners = torch.arange(len(batch.real), device=alone.device) ^ 1
        memory, padding = batch.padded(alone.detach())[partners], ~batch.real[partners]

        def attend(layer: int, x: Tensor) -> Tensor:
            read, _ = self.attentions[layer](batch.padded(x), memory, memory, padding, need_weights=False)
            return x + batch.packed(read)

        return network(batch, insert=attend)

    def loss(self, network: Network, examples: Sequence[Example]) -> list[Tensor]:
        batch = network.batch(views_of(examples))
        alone = network(batch)
        crossed = self.crossed(network, batch, alone)
        return [network.word_loss(alone, batch) + network.word_loss(crossed, batch)]
