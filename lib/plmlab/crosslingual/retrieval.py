"""Finding a sentence's translation by cosine, at every layer of an encoder."""

from collections.abc import Sequence
from typing import Any, ClassVar

import numpy as np
import torch
from numpy.typing import ArrayLike
from torch.nn import functional as F

from plmlab.crosslingual.corpus import Bitext, Pairs
from plmlab.data import Parallel
from plmlab.errors import InputError
from plmlab.models.inputs import Tokens, pad, tokenize
from plmlab.models.sentences import mean_pool
from plmlab.models.source import Model
from plmlab.training.recipe import Precision
from plmlab.training.run import Identity, Result, Run, Score, Work
from plmlab.training.scoring import map_batches

MAX_LENGTH = 128
BATCH_TOKENS = 512  # small, so that the sentences of a batch are nearly of one length


def layer_vectors(
    encoder: Any, tokenizer: Any, texts: Sequence[str], precision: Precision = "float32"
) -> np.ndarray:
    """(1 + layers, texts, hidden): the mean of the tokens' states. Layer 0 is the embeddings."""

    def embed(sequences: list[Tokens]) -> np.ndarray:
        batch = pad(sequences, tokenizer.pad_token_id, encoder.device)
        states = encoder(**batch, output_hidden_states=True).hidden_states
        return torch.stack([mean_pool(layer, batch["attention_mask"]) for layer in states], 1).cpu().numpy()

    sequences = tokenize(tokenizer, texts, max_length=MAX_LENGTH)
    vectors = map_batches(
        encoder, embed, sequences, lambda row: len(row.ids), precision=precision, token_limit=BATCH_TOKENS
    )
    return np.stack(vectors, axis=1)


def retrieval_hits(queries: ArrayLike, candidates: ArrayLike) -> np.ndarray:
    """For each query i, whether its nearest candidate by cosine is candidate i. Both are (n, hidden)."""
    first, second = (torch.as_tensor(np.asarray(side, dtype=np.float32)) for side in (queries, candidates))
    if first.ndim != 2 or first.shape != second.shape or not first.numel():
        raise InputError(
            f"Expected two (n, hidden) arrays, got {tuple(first.shape)} and {tuple(second.shape)}."
        )
    return (F.normalize(first) @ F.normalize(second).T).argmax(1).numpy() == np.arange(len(first))


def hits_by_layer(
    encoder: Any, tokenizer: Any, pairs: Sequence[Parallel], precision: Precision = "float32"
) -> np.ndarray:
    """(1 + layers, 2, pairs): first into English, then out of it."""
    texts = [pair.source for pair in pairs] + [pair.target for pair in pairs]
    english, foreign = np.split(layer_vectors(encoder, tokenizer, texts, precision), 2, axis=1)
    return np.array(
        [[retrieval_hits(f, e), retrieval_hits(e, f)] for e, f in zip(english, foreign, strict=True)]
    )


def score_retrieval(
    encoder: Any,
    tokenizer: Any,
    bitext: Bitext,
    pairs: Pairs,
    *,
    left_out: Sequence[str] = (),
    precision: Precision = "float32",
) -> Result:
    """Test hits at every layer, and the one layer that is best on dev pairs. Those `left_out` have no say."""
    dev = [own for language, own in pairs.dev.items() if language not in left_out]
    by_layer = np.mean(
        [hits_by_layer(encoder, tokenizer, own, precision).mean((1, 2)) for own in dev], axis=0
    )
    chosen = len(by_layer) - 1 - int(by_layer[::-1].argmax())  # of equals, the last
    result = Result(info={"layer": chosen, "dev_by_layer": by_layer, "notes": pairs.notes})
    result.info["sizes"] = {language: len(own) for language, own in pairs.train.items()}
    for language, own in pairs.test.items():
        result.arrays[f"hits_{language}"] = hits = hits_by_layer(encoder, tokenizer, own, precision)
        variants = {
            "": hits[-1, 0],
            "from=en": hits[-1, 1],
            "layer=chosen": hits[chosen, 0],
            "layer=chosen,from=en": hits[chosen, 1],
        }
        result.scores += [
            Score(bitext.tests[language].name, "test", "accuracy", cell.mean(), language, variant)
            for variant, cell in variants.items()
        ]
    return result


class RetrievalRun(Run):
    """A released encoder, as it is. Always in float32, so that published scores can be matched exactly."""

    study: ClassVar[str] = "crosslingual"

    model: Model
    bitext: Bitext

    def identity(self) -> Identity:
        return Identity(self.model.label, "retrieval")

    def execute(self, work: Work) -> Result:
        return score_retrieval(self.model.load(), self.model.tokenizer(), self.bitext, self.bitext.load())
