"""Objectives with a decoder: MASS and mBART. Their views alternate, the encoder's and then the decoder's."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor, nn

from plmlab.crosslingual.network import Batch, Network
from plmlab.crosslingual.objectives.base import Example, Objective, views_of
from plmlab.crosslingual.views import Pair, View, Vocabulary, causal, corrupted, plain, share_of

MASS_RATE = 0.5
MBART_RATE, MBART_SPAN = 0.35, 3.5


def shuffled(words: np.ndarray, stops: Sequence[int], rng: np.random.Generator) -> np.ndarray:
    """The text's sentences in a random order."""
    sentences = np.split(words, np.flatnonzero(np.isin(words[:-1], stops)) + 1)
    return np.concatenate([sentences[index] for index in rng.permutation(len(sentences))])


def infilled(words: np.ndarray, mask: int, rng: np.random.Generator) -> np.ndarray:
    """Spans of Poisson length give way to one mask each. A span of no words inserts one."""
    hidden = share_of(len(words), MBART_RATE, rng)
    spans: list[int] = []
    while sum(spans) < hidden:
        spans.append(min(rng.poisson(MBART_SPAN), hidden - sum(spans)))
    # The noised text has one slot for each span and each word that stays.
    widths = rng.permutation(np.array([*spans, *[-1] * (len(words) - hidden)], dtype=int))
    starts = np.abs(widths).cumsum() - np.abs(widths)
    return np.where(widths < 0, np.append(words, mask)[starts], mask)


class Decoding(Objective):
    """One decoder layer, which shares the encoder's embeddings and masked-word head."""

    def __init__(self, network: Network) -> None:
        super().__init__()
        self.decoder = nn.TransformerDecoderLayer(
            network.hidden, network.heads, 2 * network.hidden, 0.0, "gelu", batch_first=True
        )

    def decoded(self, network: Network, source: Batch, target: Batch) -> Tensor:
        length = target.real.shape[1]
        later = torch.ones(length, length, dtype=torch.bool, device=target.real.device).triu(1)
        x, memory = target.padded(network.embed(target)), source.padded(network(source))
        return target.packed(self.decoder(x, memory, later, memory_key_padding_mask=~source.real))

    def loss(self, network: Network, examples: Sequence[Example]) -> list[Tensor]:
        views = views_of(examples)
        source, target = network.batch(views[0::2]), network.batch(views[1::2])
        return [network.word_loss(self.decoded(network, source, target), target)]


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


class MBART(Decoding):
    """Sentences are shuffled and 35% of the words masked in spans. The decoder rebuilds all the text."""

    @staticmethod
    def views(pair: Pair, vocabulary: Vocabulary, rng: np.random.Generator) -> list[View]:
        views = []
        for text in pair.sentences:
            noised = infilled(shuffled(text[1:-1], vocabulary.stops, rng), vocabulary.mask, rng)
            views += [plain(np.concatenate([text[:1], noised, text[-1:]])), causal(text)]
        return views
