"""A row of counts for each sentence, and the scores that any set of such rows adds up to."""

from collections.abc import Callable, Sequence

import numpy as np

from plmlab.metrics.text import bleu_rows, corpus_bleu, distinct_rows, words
from plmlab.models.seq2seq import Ids

# The columns of a row.
BLEU, APPROXIMATE_BLEU = slice(0, 10), slice(10, 20)
TOKENS, LOSS, CORRECT, BIGRAMS, NEW_BIGRAMS, DEPARTS, REJOINS = range(20, 27)
COLUMNS = 27


def ratio(above: int, below: int) -> Callable[[np.ndarray], float]:
    return lambda rows: float(rows[:, above].sum() / (rows[:, below].sum() or 1))


METRICS: dict[str, Callable[[np.ndarray], float]] = {
    "loss": ratio(LOSS, TOKENS),
    "accuracy": ratio(CORRECT, TOKENS),
    "approximate_bleu": lambda rows: corpus_bleu(rows[:, APPROXIMATE_BLEU]),
    "bleu": lambda rows: corpus_bleu(rows[:, BLEU]),
    "distinct_2": ratio(NEW_BIGRAMS, BIGRAMS),
    "rejoins": ratio(REJOINS, DEPARTS),
}
"""The first three are teacher-forced; the others score the model's own translations."""


def subword_bleu_rows(outputs: Sequence[Ids], targets: Sequence[Ids]) -> np.ndarray:
    def spelt(ids: Ids) -> str:
        return " ".join(map(str, ids))

    return bleu_rows([spelt(ids) for ids in outputs], [[spelt(ids)] for ids in targets], tokenize="none")


def departure(output: str, reference: str) -> tuple[list[str], list[str], list[str]] | None:
    """The words that both start with, and how each goes on. None unless both have two more words."""
    said, gold = words(output, punctuation=True), words(reference, punctuation=True)
    shared = next((i for i, (a, b) in enumerate(zip(said, gold, strict=False)) if a != b), len(said))
    return (said[:shared], said[shared:], gold[shared:]) if shared + 2 <= min(len(said), len(gold)) else None


def sentence_rows(
    targets: Sequence[Ids],
    guesses: Sequence[Ids],
    losses: Sequence[float],
    outputs: Sequence[str],
    references: Sequence[Sequence[str]],
) -> np.ndarray:
    """`guesses` are the argmax after each gold prefix, and `outputs` the free-running translations."""
    rows = np.zeros((len(targets), COLUMNS), dtype=np.float32)
    rows[:, BLEU] = bleu_rows(outputs, references)
    rows[:, APPROXIMATE_BLEU] = subword_bleu_rows(guesses, targets)
    rows[:, TOKENS], rows[:, LOSS] = [len(target) for target in targets], losses
    rows[:, CORRECT] = [np.equal(*both).sum() for both in zip(guesses, targets, strict=True)]
    rows[:, [NEW_BIGRAMS, BIGRAMS]] = distinct_rows(outputs, 2)
    for row, output, (reference, *_) in zip(rows, outputs, references, strict=True):
        if found := departure(output, reference):
            _, said, gold = found
            row[DEPARTS], row[REJOINS] = 1, said[1] == gold[1]
    return rows
