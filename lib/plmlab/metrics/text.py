"""Scores of generated text. BLEU is kept as counts for each sentence, so that it can be resampled."""

from collections import Counter
from collections.abc import Hashable, Iterable, Sequence

import numpy as np
from sacrebleu import BLEU

ORDERS = 4


def bleu_rows(
    outputs: Sequence[str], references: Sequence[Sequence[str]], tokenize: str = "13a"
) -> np.ndarray:
    """sacreBLEU's counts, (sentences, 10): two lengths, then matched and total 1- to 4-grams.

    `references[i]` lists every reference of `outputs[i]`; their number may vary.
    """
    if len(outputs) != len(references):
        raise ValueError(f"Got {len(outputs)} outputs, but references for {len(references)}.")
    if any(isinstance(own, str) or not own for own in references):
        raise ValueError("Each output needs a list of one or more references, not a bare string.")
    metric = BLEU(tokenize=tokenize, effective_order=True)  # which leaves the counts as they are
    scores = (metric.sentence_score(output, own) for output, own in zip(outputs, references, strict=True))
    rows = [[score.sys_len, score.ref_len, *score.counts, *score.totals] for score in scores]
    return np.array(rows, dtype=np.int32).reshape(-1, 2 + 2 * ORDERS)


def corpus_bleu(rows: np.ndarray) -> float:
    """sacreBLEU's corpus score, 0 to 100, from `bleu_rows`. A `statistic` for `reporting.stats.estimate`."""
    length, reference_length, *counts = rows.sum(0).astype(int).tolist()
    return BLEU.compute_bleu(counts[:ORDERS], counts[ORDERS:], length, reference_length, "exp").score


def bleu_signature(references: Sequence[Sequence[str]], tokenize: str = "13a") -> str:
    """sacreBLEU's record of how `corpus_bleu` scores against these references."""
    metric, numbers = BLEU(tokenize=tokenize), {len(own) for own in references}
    metric.num_refs = numbers.pop() if len(numbers) == 1 else -1  # its mark for a varying number
    return metric.get_signature().format()


def distinct_rows(outputs: Sequence[str], n: int) -> np.ndarray:
    """(outputs, 2), whose sums give distinct-n (Li et al. 2016): different n-grams of words over all of them.

    An n-gram that occurs k times in all counts 1/k each time. Resampled texts would repeat each other;
    resampled rows don't.
    """
    split = [output.split() for output in outputs]
    grams = [[tuple(words[start : start + n]) for start in range(len(words) - n + 1)] for words in split]
    counts = Counter(gram for own in grams for gram in own)
    return np.array([[sum(1 / counts[gram] for gram in own), len(own)] for own in grams]).reshape(-1, 2)


def distinct(outputs: Iterable[Sequence[Hashable]], n: int) -> float:
    """Distinct-n (Li et al. 2016): different n-grams over all n-grams. Texts are split at white space."""
    rows = [output.split() if isinstance(output, str) else output for output in outputs]
    grams = [tuple(row[start : start + n]) for row in rows for start in range(len(row) - n + 1)]
    return len(set(grams)) / len(grams) if grams else 0.0
