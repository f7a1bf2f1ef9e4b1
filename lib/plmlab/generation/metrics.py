"""Scores of one generated text, as fractions."""

import string
import unicodedata
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from functools import cache
from types import SimpleNamespace
from typing import Any

import numpy as np
import regex

from plmlab.data import Data, Parallel
from plmlab.metrics.text import words

Normaliser = Callable[[str], str]
"""From a text to the words by which answers are compared, with a space between them."""

NO_PUNCTUATION = str.maketrans("", "", string.punctuation)
NUMBER_WORD_OR_SYMBOL = regex.compile(r"(?:(?<![\w.])[-.]+)?\d+(?:[.,:]\d+)+|(?<![\w.])[-.]+\d+|\w+|\S")
MEANS_NOTHING = regex.compile(r"[\p{Terminal_Punctuation}\p{Quotation_Mark}\p{Ps}\p{Pe}¿¡]")
SLOT = regex.compile(r"\w\[([^\]]+)\]")
ROUGE = {"rouge_1": "rouge1", "rouge_2": "rouge2", "rouge_l": "rougeL"}


def references_of(row: Parallel) -> list[str]:
    return [row.target, *row.others]


def as_squad(text: str) -> str:
    """Without case, any punctuation and English articles, so that -5 is 5, and 1.5 is 15."""
    return " ".join(regex.sub(r"\b(a|an|the)\b", " ", text.lower().translate(NO_PUNCTUATION)).split())


def as_written(text: str) -> str:
    """Without case, and the punctuation of a sentence. Signs, decimal points, symbols and articles stay."""
    text = regex.sub(r"\p{Dash}", "-", unicodedata.normalize("NFKC", text).casefold())
    text = regex.sub(r"(?<=\p{L})-(?=\p{L})", " ", text)
    parts = NUMBER_WORD_OR_SYMBOL.findall(" ".join(words(text, punctuation=True)))
    return " ".join([part for part in parts if not MEANS_NOTHING.fullmatch(part)] or parts)


def normaliser_for(data: Data) -> Normaliser:
    """SQuAD's rules keep the scores of our data sets comparable with published ones."""
    return as_written if data.is_local else as_squad


def holds(passage: str, answers: Sequence[str]) -> bool:
    """Whether one of the answers stands in the passage, word for word. All must be normalised."""
    return any(f" {answer} " in f" {passage} " for answer in answers)


def answer_scores(
    output: str, references: Sequence[str], normalise: Normaliser = as_written
) -> dict[str, float]:
    """Exact match and word F1, each against its best reference."""
    said, answers = normalise(output).split(), [normalise(text).split() for text in references]
    shared = [(Counter(said) & Counter(answer)).total() for answer in answers]
    f1 = [2 * n / (len(said) + len(answer)) if n else 0.0 for n, answer in zip(shared, answers, strict=True)]
    return {"exact_match": float(said in answers), "f1": max(f1)}


@cache
def english_stemmer() -> Callable[[str], list[str]]:
    from rouge_score import tokenizers  # slow to import

    return cache(tokenizers.DefaultTokenizer(use_stemmer=True).tokenize)  # it drops all but a to z and digits


def stem(word: str) -> str:
    return english_stemmer()(word)[0] if word.isascii() else word


@cache
def rouge_scorer() -> Any:
    from rouge_score import rouge_scorer

    tokenizer = SimpleNamespace(tokenize=lambda text: list(map(stem, words(text.lower()))))
    return rouge_scorer.RougeScorer(list(ROUGE.values()), tokenizer=tokenizer)


def rouge_scores(output: str, references: Sequence[str]) -> dict[str, float]:
    """F-measures of the words of any script, stemmed as English, averaged over the references."""
    scores = [rouge_scorer().score(reference, output) for reference in references]
    return {name: float(np.mean([score[key].fmeasure for score in scores])) for name, key in ROUGE.items()}


def repeats(output: str) -> int:
    """How many of the output's word trigrams it has used before."""
    said = words(output.lower())
    grams = list(zip(said, said[1:], said[2:], strict=False))
    return len(grams) - len(set(grams))


def slots_covered(output: str, source: str, normalise: Normaliser = as_written) -> tuple[int, int]:
    """How many values of the source's `slot[value]` stand in the output, of how many. Not yes and no."""
    values = [value for value in map(normalise, SLOT.findall(source)) if value not in ("yes", "no")]
    return sum(holds(normalise(output), [value]) for value in values), len(values)


def slot_values(sources: Iterable[str], normalise: Normaliser = as_written) -> set[str]:
    found = {value for source in sources for value in SLOT.findall(source)}
    return set(map(normalise, found)) - {"yes", "no", ""}


def slots_invented(output: str, row: Parallel, known: set[str], normalise: Normaliser = as_written) -> int:
    """How many `known` values of other records the output states.

    Not those that the row's source or a reference states too: "cheap" may stand for "less than £20".
    """
    said, allowed = (
        normalise(output),
        [normalise(t) for t in (*SLOT.findall(row.source), *references_of(row))],
    )
    stated = [value for value in known if holds(said, [value])]
    return sum(not any(holds(text, [value]) for text in allowed) for value in stated)


def share(rows: np.ndarray) -> float:
    """Of rows of (part, whole)."""
    part, whole = rows.sum(0)
    return float(part / whole) if whole else 0.0
