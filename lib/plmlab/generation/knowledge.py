"""What a question is given to read: passages from a knowledge base, or sentences at a distance."""

import hashlib
import json
from collections.abc import Callable, Sequence
from functools import cache
from pathlib import Path
from typing import Any, ClassVar, Literal

import numpy as np
from pydantic import NonNegativeInt, PositiveInt

from plmlab.data import Data, Parallel, read_passages
from plmlab.data.examples import SPLITS
from plmlab.errors import InputError
from plmlab.generation.cleaning import sentences_of
from plmlab.generation.inputs import ids_of
from plmlab.generation.metrics import Normaliser, holds, normaliser_for, references_of
from plmlab.generation.retrieval import NOTHING, Retriever
from plmlab.models.source import Model
from plmlab.settings import Input, Settings
from plmlab.training.run import Identity, Result, Run, Score, Work
from plmlab.training.store.record import read_record

RECALL_AT = (1, 3, 5, 10, 20)
Passages = list[list[str]]
"""For each question."""


class PassageFiles(Input):
    path: str
    """A file or a folder."""

    @property
    def label(self) -> str:
        return Path(self.path).name

    @property
    def is_local(self) -> bool:
        return True

    def fingerprint(self) -> str:
        return hashlib.sha256(json.dumps(read_passages(self.path)).encode()).hexdigest()

    def downloads(self) -> list[str]:
        return []


class KnowledgeBase(Settings):
    """The paragraphs of all of a data set's splits, and the user's passages."""

    data: Data
    files: PassageFiles | None = None

    def load(self) -> list[str]:
        splits = self.data.load()
        paragraphs = [row.context for split in SPLITS for row in getattr(splits, split) if row.context]
        if passages := paragraphs + (read_passages(self.files.path) if self.files else []):
            return list(dict.fromkeys(passages))
        raise InputError(
            f"The knowledge base is empty: {self.data.label} has no `context`, and no `passages` are set."
        )


def gold_paragraph(row: Parallel) -> str:
    if not row.context:
        raise InputError(f"The question {row.source[:60]!r} has no `context`, so it has no gold paragraph.")
    return row.context


class RetrievalRun(Run):
    """The best passages for every question."""

    study: ClassVar[str] = "generation"

    data: Data
    base: KnowledgeBase
    encoder: Model | None = None
    """Without one, BM25."""
    depth: PositiveInt = max(RECALL_AT)

    @property
    def trains(self) -> bool:
        return False

    def identity(self) -> Identity:
        return Identity(self.encoder.label if self.encoder else "bm25", "retrieval")

    def execute(self, work: Work) -> Result:
        splits, passages = self.data.load(), self.base.load()
        retriever = Retriever(passages, self.encoder)
        found = {
            split: retriever.search([row.source for row in getattr(splits, split)], self.depth)
            for split in SPLITS
        }
        normalise = cache(normaliser_for(self.data))
        tests: dict[str, Callable[[Parallel, int], bool]] = {
            "answer": lambda row, i: holds(normalise(passages[i]), list(map(normalise, references_of(row))))
        }
        if all(row.context for row in splits.test):
            tests["gold"] = lambda row, i: passages[i] == row.context
        result = Result(arrays=found, info={"passages": len(passages)})
        for kind, is_hit in tests.items():
            ranked = zip(splits.test, found["test"], strict=True)
            hits = [[i != NOTHING and is_hit(row, i) for i in best] for row, best in ranked]
            result.arrays[f"{kind}_within"] = within = np.logical_or.accumulate(hits, axis=1)
            for k in (k for k in RECALL_AT if k <= self.depth):
                variant = f"k={k},finds={kind}"
                result.scores.append(
                    Score(self.data.name, "test", "recall", within[:, k - 1].mean(), "", variant)
                )
        return result


class Knowledge(Settings):
    """Up to k passages for each question."""

    source: Literal["none", "random", "retrieved", "gold"]
    retrieval: RetrievalRun
    k: PositiveInt = 3

    @property
    def base(self) -> KnowledgeBase:
        return self.retrieval.base

    @property
    def variant(self) -> str:
        k = f",k={self.k}" if self.source in ("random", "retrieved") else ""
        by = f",by={self.retrieval.encoder.label}" if self.retrieval.encoder else ""
        return f"knowledge={self.source}{k}{by}"

    def passages(self, rows: Sequence[Parallel], split: str, work: Work) -> Passages:
        if self.source in ("none", "gold"):
            return [[gold_paragraph(row)] if self.source == "gold" else [] for row in rows]
        base = self.base.load()
        if self.source == "random":
            rng = np.random.default_rng([work.seed, SPLITS.index(split)])
            return [
                [base[i] for i in rng.choice(len(base), min(self.k, len(base)), replace=False)] for _ in rows
            ]
        found = read_record(work.folders[self.retrieval]).arrays[split]
        if len(found) != len(rows) or self.k > self.retrieval.depth:
            raise InputError("The retrieval must be of the same questions, and at least k deep.")
        return [[base[i] for i in best[: self.k] if i != NOTHING] for best in found]


class Distance(Settings):
    """The question is the first segment. Each sentence is another, and one of them holds the answer."""

    base: KnowledgeBase
    sentences: PositiveInt = 3
    """The most that are taken from the answer's paragraph: a run of one to this many."""
    tokens: NonNegativeInt = 0
    """The least length of the text. Sentences of other paragraphs, none with the answer, make it up."""

    @property
    def variant(self) -> str:
        return f"sentences={self.sentences},tokens={self.tokens}"

    def passages(self, rows: Sequence[Parallel], split: str, tokenizer: Any) -> Passages:
        """Each question's sentences. They are the same for every seed."""
        normalise = cache(normaliser_for(self.base.data))
        pool = [(s, text) for text in self.base.load() for s in sentences_of(text)] if self.tokens else []
        length = cache(lambda sentence: len(ids_of(tokenizer, [sentence])[0]))
        documents = []
        for number, row in enumerate(rows):
            rng = np.random.default_rng([SPLITS.index(split), number])
            answers = [normalise(text) for text in references_of(row)]
            near, others = self._around_the_answer(row, answers, normalise, rng), []
            missing = self.tokens and self.tokens - sum(map(length, near))
            for sentence, paragraph in (pool[i] for i in rng.permutation(len(pool))):
                if missing <= 0:
                    break
                if paragraph != row.context and not holds(normalise(sentence), answers):
                    others.append(sentence)
                    missing -= length(sentence)
            if missing > 0:
                raise InputError(
                    f"The paragraphs make a text of only {self.tokens - missing:,} tokens, not "
                    f"{self.tokens:,}. Add passages, lower `distance_tokens`, or `skip` distance."
                )
            place = rng.integers(len(others) + 1)
            documents.append([*others[:place], *near, *others[place:]])
        return documents

    def _around_the_answer(
        self, row: Parallel, answers: list[str], normalise: Normaliser, rng: np.random.Generator
    ) -> list[str]:
        sentences, asked = sentences_of(gold_paragraph(row)), set(normalise(row.source).split())
        holding = [i for i, sentence in enumerate(sentences) if holds(normalise(sentence), answers)]
        if not holding:  # the answer spans sentences, or is reworded
            return [gold_paragraph(row)]
        gold = max(holding, key=lambda i: len(asked.intersection(normalise(sentences[i]).split())))
        count = min(len(sentences), int(rng.integers(1, self.sentences + 1)))
        start = rng.integers(max(0, gold - count + 1), min(gold, len(sentences) - count) + 1)
        return sentences[start : start + count]
