"""Post-processing of generated text."""

from functools import cache

import regex
from spellchecker import SpellChecker

from plmlab.errors import unknown

SENTENCE_END = regex.compile(
    r"(?<=\p{Sentence_Terminal})\s+|\s*\n\s*|(?<=[。！？][」』”）]*)(?![。！？」』”）])"
)
CLOSING = regex.compile(r"\p{Terminal_Punctuation}*$")
WORD = regex.compile(r"\w+(?:['’]\w+)*")
# Two characters may rightly double: 研究研究.
UNSPACED_STUTTER = regex.compile(
    r"([\p{Han}\p{Hiragana}\p{Katakana}ー\p{Line_Break=SA}]{3,40}?)(?:[，、]?\1)+"
)
RIGHTLY_DOUBLED = {"had", "that", "nous", "vous", "der", "die", "das", "sie", "dat"}
# Not "is", "of" or "was", which other languages have too.
ONLY_IN_ENGLISH = regex.compile(r"^(The|This|It)\b|\b(the|and|with|that|this|from|you|(is|was|has) an?)\b")
LONGEST_PHRASE = 20
SHORTEST_CHECKED = 4


def sentences_of(text: str) -> list[str]:
    return [sentence.strip() for sentence in SENTENCE_END.split(text) if sentence.strip()]


def bare(text: str) -> str:
    return CLOSING.sub("", text)


def without_stutter(sentence: str) -> str:
    """A phrase that follows itself is said once. Only a word in lower case counts alone: Bora Bora, 20 20."""
    kept: list[str] = []
    for word in UNSPACED_STUTTER.sub(r"\1", sentence).split():
        kept.append(word)
        last = [bare(each).casefold() for each in kept[-2 * LONGEST_PHRASE :]]
        shortest = 1 if word.islower() and word not in RIGHTLY_DOUBLED else 2
        for size in range(shortest, len(last) // 2 + 1):
            if last[-size:] == last[-2 * size : -size]:
                # The first copy has the capital, and the last the closing punctuation.
                kept[-size - 1 :] = [bare(kept[-size - 1]) + word[len(bare(word)) :]]
                break
    return " ".join(kept)


def remove_repeats(text: str) -> str:
    """Drop sentences that were said before, and phrases that follow themselves."""
    first: dict[str, str] = {}
    for sentence in map(without_stutter, sentences_of(text)):
        first.setdefault(bare(sentence).casefold(), sentence)
    return regex.sub(r"(?<=[。！？][」』”）]*) ", "", " ".join(first.values()))


@cache
def dictionary(language: str) -> SpellChecker:
    if language not in SpellChecker.languages():
        raise unknown("spelling language", language, SpellChecker.languages())
    return SpellChecker(language=language, distance=1)


def is_english(text: str) -> bool:
    """In doubt it is not: a missed slip costs less than another language's word made English."""
    known = [word in dictionary("en") for word in WORD.findall(text) if word.islower()]
    return bool(ONLY_IN_ENGLISH.search(text)) and 2 * sum(known) >= len(known)


def fix_spelling(text: str, source: str = "", language: str = "auto") -> str:
    """Replace an unknown word by the commonest one that is a single edit away.

    Words of `source` stay, and so do short ones and any with a capital, a digit or an apostrophe.
    With no `language` named, only text that is plainly English is respelt.
    """
    if language == "auto":
        return fix_spelling(text, source, "en") if is_english(text) else text
    checker, given = dictionary(language), set(WORD.findall(source.lower()))

    def fixed(match: regex.Match[str]) -> str:
        word = match[0]
        if not (word.isalpha() and word.islower()) or len(word) < SHORTEST_CHECKED or word in given:
            return word
        return max(sorted(checker.candidates(word) or [word]), key=checker.word_usage_frequency)

    return WORD.sub(fixed, text)
