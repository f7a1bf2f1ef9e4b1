"""Finding a sentence's translation by cosine, at every layer of an encoder."""

from collections.abc import Sequence
from functools import lru_cache, partial
from typing import ClassVar

import numpy as np

from plmlab.crosslingual.corpus import Bitext, Pairs
from plmlab.crosslingual.metrics import centred, retrieval_hits
from plmlab.data import Parallel
from plmlab.models.sentences import SentenceEncoder
from plmlab.models.source import Model
from plmlab.training.recipe import Precision
from plmlab.training.run import Identity, Result, Run, Score, Work
from plmlab.training.scoring import sentence_vectors

MAX_LENGTH = 128
BATCH_TOKENS = 512  # small, so that the sentences of a batch are nearly of one length


def layer_vectors(encoder: SentenceEncoder, texts: Sequence[str], precision: Precision) -> np.ndarray:
    """Return (1 + layers, texts, size) vectors. Every layer is pooled as the model pools its last."""
    return sentence_vectors(encoder, texts, by_layer=True, precision=precision, token_limit=BATCH_TOKENS)


def texts_in(pairs: Sequence[Parallel]) -> list[str]:
    return [pair.source for pair in pairs] + [pair.target for pair in pairs]


def hits_by_layer(english: np.ndarray, foreign: np.ndarray) -> np.ndarray:
    """Return (1 + layers, 2, pairs) hits: first into English, and then out of it."""
    return np.array(
        [[retrieval_hits(f, e), retrieval_hits(e, f)] for e, f in zip(english, foreign, strict=True)]
    )


def score_retrieval(
    encoder: SentenceEncoder,
    bitext: Bitext,
    pairs: Pairs,
    *,
    left_out: Sequence[str] = (),
    precision: Precision = "float32",
) -> Result:
    """Score the tests at every layer, raw and centred on the means of their languages' dev sentences.

    The raw dev pairs of the languages that aren't `left_out` choose a layer.
    """
    # NTREX's languages share their English side, which the cache encodes once.
    vectors = lru_cache(2)(partial(layer_vectors, encoder, precision=precision))

    def sides(rows: Sequence[Parallel]) -> list[np.ndarray]:
        return [vectors(tuple(pair.source for pair in rows)), vectors(tuple(pair.target for pair in rows))]

    dev = {language: sides(rows) for language, rows in pairs.dev.items()}
    dev_hits = [hits_by_layer(*dev[language]) for language in dev if language not in left_out]
    by_layer = np.mean([hits.mean((1, 2)) for hits in dev_hits], axis=0)
    chosen = len(by_layer) - 1 - int(by_layer[::-1].argmax())  # the last of equally good layers
    result = Result(info={"layer": chosen, "dev_by_layer": by_layer, "notes": pairs.notes})
    result.info["sizes"] = {language: len(rows) for language, rows in pairs.train.items()}
    result.info["cut"] = {
        f"{split} pairs {language}": encoder.count_truncated(texts_in(rows))
        for split in ("dev", "test", "news")
        for language, rows in getattr(pairs, split).items()
    }
    for array, sets, tests in (("hits", bitext.tests, pairs.test), ("news", bitext.news, pairs.news)):
        for language, rows in tests.items():
            raw = sides(rows)
            result.arrays[f"{array}_{language}"] = hits = hits_by_layer(*raw)
            variants = {
                "": hits[-1, 0],
                "from=en": hits[-1, 1],
                "layer=chosen": hits[chosen, 0],
                "layer=chosen,from=en": hits[chosen, 1],
            }
            if language in dev:
                hits = hits_by_layer(*map(centred, raw, dev[language]))
                result.arrays[f"centred_{array}_{language}"] = hits
                variants["layer=chosen,centred"] = hits[chosen, 0]
            result.scores += [
                Score(sets[language].name, "test", "accuracy", cell.mean(), language, variant)
                for variant, cell in variants.items()
            ]
    return result


class RetrievalRun(Run):
    """Scores a released encoder as it is, in float32, so that published scores can be matched exactly."""

    study: ClassVar[str] = "crosslingual"

    model: Model
    bitext: Bitext

    def identity(self) -> Identity:
        return Identity(self.model.label, "retrieval")

    @property
    def trains(self) -> bool:
        return False

    def execute(self, work: Work) -> Result:
        encoder = SentenceEncoder.pretrained(self.model, MAX_LENGTH)
        return score_retrieval(encoder, self.bitext, self.bitext.load())
