"""Post-processing of generated text."""

import re
from functools import cache

from spellchecker import SpellChecker

from plmlab.errors import unknown

SENTENCE_END = re.compile(r"(?<=[.!?])\s+|\s*\n\s*")
WORD = re.compile(r"\w+(?:['’]\w+)*")
LONGEST_PHRASE = 20
SHORTEST_CHECKED = 4


def sentences_of(text: str) -> list[str]:
    return [sentence for sentence in SENTENCE_END.split(text.strip()) if sentence]


def without_stutter(sentence: str) -> str:
    """A phrase that follows itself is said once. Names and numbers may double: Bora Bora, 20 20."""
    kept: list[str] = []
    for word in sentence.split():
        kept.append(word)
        bare = [each.strip(".,;:!?").casefold() for each in kept[-2 * LONGEST_PHRASE :]]
        for size in range(1 if word.islower() else 2, len(bare) // 2 + 1):
            if bare[-size:] == bare[-2 * size : -size]:
                # The first copy has the capital, and the last the closing punctuation.
                closing = word[len(word.rstrip(".,;:!?")) :]
                kept[-size - 1 :] = [kept[-size - 1].rstrip(".,;:!?") + closing]
                break
    return " ".join(kept)


def remove_repeats(text: str) -> str:
    """Drop sentences that were said before, and phrases that follow themselves."""
    first: dict[str, str] = {}
    for sentence in map(without_stutter, sentences_of(text)):
        first.setdefault(sentence.rstrip(".!?").casefold(), sentence)
    return " ".join(first.values())


@cache
def dictionary(language: str) -> SpellChecker:
    if language not in SpellChecker.languages():
        raise unknown("spelling language", language, SpellChecker.languages())
    return SpellChecker(language=language, distance=1)


def fix_spelling(text: str, source: str = "", language: str = "en") -> str:
    """Replace an unknown word by the commonest one that is a single edit away.

    Words of `source` stay, and so do short ones and any with a capital, a digit or an apostrophe.
    """
    checker, given = dictionary(language), set(WORD.findall(source.lower()))

    def fixed(match: re.Match[str]) -> str:
        word = match[0]
        if not (word.isalpha() and word.islower()) or len(word) < SHORTEST_CHECKED or word in given:
            return word
        return max(sorted(checker.candidates(word) or [word]), key=checker.word_usage_frequency)

    return WORD.sub(fixed, text)
