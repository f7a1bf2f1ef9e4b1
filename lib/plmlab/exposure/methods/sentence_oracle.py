"""The sentence oracle of Zhang et al. (2019)."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from plmlab.exposure.decoding import Encoded, beams_of_length, predicting
from plmlab.exposure.scores import subword_bleu_rows
from plmlab.metrics.text import corpus_bleu
from plmlab.models.inputs import pad_rows
from plmlab.models.seq2seq import Ids


def oracle_sentences(encoded: Encoded, targets: Sequence[Ids], beams: int) -> list[Ids]:
    """Of the beam candidates as long as each target, the one with the best sentence BLEU."""

    def best(candidates: list[Ids], target: Ids) -> Ids:
        rows = subword_bleu_rows(candidates, [target[:-1]] * len(candidates))
        return (*candidates[np.argmax([corpus_bleu(row[None]) for row in rows])], target[-1])

    with predicting(encoded.model):
        found = beams_of_length(encoded, [len(target) - 1 for target in targets], beams)
    return [best(candidates, target) for candidates, target in zip(found, targets, strict=True)]


def sentence_oracle(
    encoded: Encoded, gold: Tensor, replaced: Tensor, targets: Sequence[Ids], beams: int
) -> Tensor:
    oracles = pad_rows(oracle_sentences(encoded, targets, beams), 0, gold.device)
    return encoded.embedding(torch.where(replaced, oracles.roll(1, 1), gold))  # token t is input t + 1
