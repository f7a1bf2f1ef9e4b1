"""Overcorrection: the model writes "abide" for the reference's "comply", and goes on with its "with"."""

from collections.abc import Iterable, Sequence
from difflib import SequenceMatcher
from itertools import pairwise
from typing import NamedTuple

from plmlab.metrics.text import words


class Seam(NamedTuple):
    """Where a translation comes back to its reference after words of its own."""

    written: str
    instead_of: str
    following: str


def seams(output: str, reference: str) -> list[Seam]:
    said, gold = words(output.lower()), words(reference.lower())
    return [
        Seam(said[said_end - 1], gold[gold_end - 1], said[said_end])
        for edit, _, said_end, _, gold_end in SequenceMatcher(None, said, gold, autojunk=False).get_opcodes()
        if edit == "replace" and said_end < len(said)
    ]


def overcorrections(
    outputs: Sequence[str], references: Sequence[str], corpus: Iterable[str]
) -> list[list[Seam]]:
    """Each output's seams at which `corpus` knows the written word, but never before the following one."""
    pairs = {pair for text in corpus for pair in pairwise(words(text.lower()))}
    known = {word for pair in pairs for word in pair}
    return [
        [seam for seam in found if seam.written in known and (seam.written, seam.following) not in pairs]
        for found in map(seams, outputs, references)
    ]
