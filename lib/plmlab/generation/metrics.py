"""Scores of one generated text, as fractions."""

import re
import string
from collections import Counter
from collections.abc import Sequence
from functools import cache
from typing import Any

import numpy as np

from plmlab.data import Parallel

NO_PUNCTUATION = str.maketrans("", "", string.punctuation)
SLOT = re.compile(r"\w\[([^\]]+)\]")
ROUGE = {"rouge_1": "rouge1", "rouge_2": "rouge2", "rouge_l": "rougeL"}


def references_of(row: Parallel) -> list[str]:
    return [row.target, *row.others]


def normalise(text: str) -> str:
    """As SQuAD compares answers: without case, punctuation and articles."""
    return " ".join(re.sub(r"\b(a|an|the)\b", " ", text.lower().translate(NO_PUNCTUATION)).split())


def holds_answer(normalised_passage: str, row: Parallel) -> bool:
    padded = f" {normalised_passage} "
    return any(f" {normalise(answer)} " in padded for answer in references_of(row))


def answer_scores(output: str, references: Sequence[str]) -> dict[str, float]:
    """SQuAD's exact match and word F1, each against its best reference."""
    words, answers = normalise(output).split(), [normalise(text).split() for text in references]
    shared = [(Counter(words) & Counter(answer)).total() for answer in answers]
    f1 = [2 * n / (len(words) + len(answer)) if n else 0.0 for n, answer in zip(shared, answers, strict=True)]
    return {"exact_match": float(words in answers), "f1": max(f1)}


@cache
def rouge_scorer() -> Any:
    from rouge_score import rouge_scorer, tokenizers  # slow to import

    return rouge_scorer.RougeScorer(list(ROUGE.values()), tokenizer=tokenizers.DefaultTokenizer(True))


def rouge_scores(output: str, references: Sequence[str]) -> dict[str, float]:
    """F-measures of stemmed words, averaged over the references."""
    scores = [rouge_scorer().score(reference, output) for reference in references]
    return {name: float(np.mean([own[key].fmeasure for own in scores])) for name, key in ROUGE.items()}


def repeats(output: str) -> int:
    """How many of the output's word trigrams it has used before."""
    words = re.findall(r"\w+", output.lower())
    grams = list(zip(words, words[1:], words[2:], strict=False))
    return len(grams) - len(set(grams))


def slots_covered(output: str, source: str) -> tuple[int, int]:
    """How many values of the source's `slot[value]` stand in the output, of how many. Not yes and no."""
    values = [value for value in map(normalise, SLOT.findall(source)) if value not in ("yes", "no")]
    return sum(f" {value} " in f" {normalise(output)} " for value in values), len(values)


def share(rows: np.ndarray) -> float:
    """Of rows of (part, whole)."""
    part, whole = rows.sum(0)
    return float(part / whole) if whole else 0.0
