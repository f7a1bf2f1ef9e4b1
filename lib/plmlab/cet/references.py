"""A row's references: the training rows whose gold answers are most like its own."""

import math
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import replace
from numbers import Integral

import numpy as np
from pydantic import NonNegativeInt

from plmlab import events
from plmlab.cet.vectors import PIPELINE, answer_vectors, is_here, pipeline_folder
from plmlab.data import Choice
from plmlab.errors import InputError
from plmlab.models.hub import read_json
from plmlab.models.source import Model
from plmlab.options import Options
from plmlab.settings import Input

STAND_IN = "sentence-transformers/all-MiniLM-L6-v2"
BLOCK_CELLS = 2**24  # similarities held at once: 128 MB
# Unit vectors are rounded to this grid. Their products and sums are then exact in float64,
# so no machine's order of summation can reorder two neighbours.
GRID = 2.0**24
BELOW_ONE = 1 - 2.0**-24

Neighbourhood = tuple[np.ndarray, np.ndarray, np.ndarray]
"""The rows with one answer, their candidates, and those candidates' similarities."""


def normalise(answer: str) -> str:
    return answer.strip().lower()


def gold_answers(rows: Sequence[Choice]) -> list[str]:
    return [row.options[row.answer] for row in rows if row.answer is not None]


def reference_inputs(rows: Sequence[Choice], indices: np.ndarray, row: int) -> list[Choice]:
    """The row's reference inputs: each neighbour's question with the row's options."""
    return [replace(rows[row], question=rows[other].question) for other in indices[row] if other >= 0]


def find_references(
    answers: Sequence[str],
    k: int = 5,
    threshold: float = 1.0,
    *,
    encoder: str | None = None,
    pipeline: str = PIPELINE,
    seed: int = 0,
) -> tuple[np.ndarray, np.ndarray]:
    """For each answer, the `k` most similar others at or above `threshold`, the most similar first.

    Returns indices and similarities, both (n, k); where there is no reference they are -1 and 0.
    Only identical answers have similarity 1, so that threshold needs no vectors. Below it, similarity is
    the cosine of spaCy's mean word vectors or, if named, of a sentence `encoder`'s. A threshold of 0 or
    less keeps all `k`. Ties are broken by `seed`.
    """
    texts = checked(answers, k, threshold)
    indices, similarities = np.full((len(texts), k), -1), np.zeros((len(texts), k))
    if not texts or not k or threshold > 1:
        return indices, similarities

    # Work in a shuffled order, in which a row takes the tied candidates that follow it.
    order = np.argsort(np.random.PCG64(seed).random_raw(len(texts)), kind="stable")
    shuffled = [texts[row] for row in order]
    if threshold == 1:
        found: Iterator[Neighbourhood] = (
            (rows, rows, np.ones(len(rows))) for rows in rows_by_key(shuffled) if len(rows) > 1
        )
    else:
        found = similar_rows(shuffled, threshold, encoder, pipeline)
    for rows, candidates, scores in found:
        chosen = choose(rows, candidates, scores, k)
        indices[order[rows], : chosen.shape[1]] = order[candidates[chosen]]
        similarities[order[rows], : chosen.shape[1]] = scores[chosen]
    return indices, similarities


def checked(answers: Sequence[str], k: int, threshold: float) -> list[str]:
    if isinstance(answers, str):
        raise InputError("Expected a list of answers, not one string.")
    if not isinstance(k, Integral) or k < 0:
        raise InputError(f"k is a count of references, not {k!r}.")
    if math.isnan(threshold):
        raise InputError("The threshold is NaN.")
    for row, answer in enumerate(answers):
        if not isinstance(answer, str):
            raise InputError(f"Answer {row} is {answer!r}, not text.")
    return [normalise(answer) for answer in answers]


def rows_by_key(keys: Sequence[Hashable]) -> list[np.ndarray]:
    groups: dict[Hashable, list[int]] = {}
    for row, key in enumerate(keys):
        groups.setdefault(key, []).append(row)
    return [np.array(rows) for rows in groups.values()]


def similar_rows(
    texts: list[str], threshold: float, encoder: str | None, pipeline: str
) -> Iterator[Neighbourhood]:
    distinct = {text: index for index, text in enumerate(sorted(set(texts)))}
    vectors, keys = answer_vectors(list(distinct), encoder, pipeline)
    which = [distinct[text] for text in texts]
    unit = vectors[which].astype(np.float64)
    del vectors
    lengths = np.sqrt(np.einsum("ij,ij->i", unit, unit))[:, None]
    unit *= GRID / np.where(lengths > 0, lengths, 1)
    unit.round(out=unit)
    unit /= GRID

    groups = rows_by_key([keys[index] for index in which])
    size = max(1, BLOCK_CELLS // len(texts))
    for start in range(0, len(groups), size):
        block = groups[start : start + size]
        cosines = unit[[rows[0] for rows in block]] @ unit.T
        for rows, scores in zip(block, np.minimum(cosines, BELOW_ONE, out=cosines), strict=True):
            scores[rows] = 1
            candidates = np.flatnonzero(scores >= (threshold if threshold > 0 else -np.inf))
            yield rows, candidates, scores[candidates]


def choose(rows: np.ndarray, candidates: np.ndarray, scores: np.ndarray, k: int) -> np.ndarray:
    """Each row's references, as positions in `candidates`, which are sorted and include `rows`."""
    wanted = min(k + 1, len(candidates))  # one spare, in case it is the row itself
    cut = np.partition(scores, -wanted)[-wanted]
    certain, tied = np.flatnonzero(scores > cut), np.flatnonzero(scores == cut)
    certain = certain[np.argsort(-scores[certain], kind="stable")]
    following = np.searchsorted(candidates[tied], rows)[:, None] + np.arange(wanted - len(certain))
    chosen = np.hstack([np.tile(certain, (len(rows), 1)), tied[following % len(tied)]])
    self_last = np.argsort(candidates[chosen] == rows[:, None], axis=1, kind="stable")
    return np.take_along_axis(chosen, self_last[:, :-1], axis=1)


def randomised(indices: np.ndarray, seed: int) -> np.ndarray:
    """The control: each row gets as many references as in `indices`, drawn from all the other rows."""
    rng, drawn = np.random.default_rng(seed), np.full_like(indices, -1)
    for row, count in enumerate((indices >= 0).sum(1)):
        others = rng.choice(len(indices) - 1, count, replace=False)
        drawn[row, :count] = others + (others >= row)
    return drawn


class References(Input):
    """How a CET run picks its references."""

    k: NonNegativeInt = 5
    threshold: float = 1.0
    encoder: str | None = None
    """A sentence encoder to measure similarity by. By default, spaCy's word vectors."""
    random: bool = False
    """The control: as many references for each row, but drawn at random."""

    @property
    def label(self) -> str:
        return "identical answers" if self.threshold >= 1 else Model(name=self.encoder or PIPELINE).label

    @property
    def is_local(self) -> bool:
        return self.threshold < 1 and bool(self.encoder and Model(name=self.encoder).is_local)

    def downloads(self) -> list[str]:
        if self.threshold >= 1:
            return []
        if self.encoder:
            return Model(name=self.encoder).downloads()
        return [] if is_here(PIPELINE) else [f"word vectors {PIPELINE}"]

    def fingerprint(self) -> str:
        if self.threshold >= 1:
            return ""
        if self.encoder:
            return Model(name=self.encoder).fingerprint()
        return read_json(pipeline_folder(PIPELINE) / "meta.json")["version"]

    def obtainable(self, options: Options) -> "References":
        """For a notebook: these references or, where spaCy's vectors can't be had, a sentence encoder's."""
        if self.threshold < 1 and not (self.encoder or options.reuse or options.dry_run):
            try:
                pipeline_folder(PIPELINE)
            except InputError as error:
                events.emit("note", text=f"{error} Until then, {STAND_IN} stands in.")
                return self.replace(encoder=STAND_IN)
        return self

    def find(self, answers: Sequence[str], seed: int) -> np.ndarray:
        indices, _ = find_references(answers, self.k, self.threshold, encoder=self.encoder, seed=seed)
        return randomised(indices, seed) if self.random else indices
