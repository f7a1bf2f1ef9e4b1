"""From texts and passages to the generator's input. The end token closes a segment."""

from collections.abc import Sequence
from itertools import chain
from typing import Any

from plmlab.metrics.text import words
from plmlab.models.seq2seq import Ids, check_characters

CHECKED_TEXTS = 500
UNANSWERABLE = "unanswerable"
INSTRUCTION = f'Read this and answer the question. If the question is unanswerable, say "{UNANSWERABLE}".'


def check_letters(tokenizer: Any, model: str, texts: Sequence[str]) -> None:
    """Refuse texts in a language that the model can't spell. Markup and the odd foreign name may pass."""
    sample = texts[:: 1 + len(texts) // CHECKED_TEXTS]
    check_characters(tokenizer, model, words=[word for text in sample for word in words(text)])


def ids_of(tokenizer: Any, texts: Sequence[str]) -> list[Ids]:
    """Uncut, and with no end token: not even where the text spells one."""
    if not texts:
        return []
    spaced = [text.replace(tokenizer.eos_token, " ".join(tokenizer.eos_token)) for text in texts]
    rows = tokenizer(spaced, add_special_tokens=False, split_special_tokens=True)["input_ids"]
    return [tuple(row) for row in rows]


def closed(tokenizer: Any, texts: Sequence[str]) -> list[Ids]:
    return [(*ids, tokenizer.eos_token_id) for ids in ids_of(tokenizer, texts)]


def with_passages(
    tokenizer: Any,
    question: str,
    passages: Sequence[str],
    segment_length: int | None,
    passage_reading: str = "segments",
) -> Ids:
    """The question and its passages, worded as T5 was taught to answer.

    In segments, each passage comes with a copy of the question. One that is too long fills several segments
    or, with no `segment_length`, runs on. The other readings take the question once.
    """
    if passage_reading == "instructed":
        return closed(tokenizer, [" ".join([INSTRUCTION, *passages, question])])[0]
    asked, marker, *texts = ids_of(tokenizer, [f"question: {question}", "context:", *passages])
    end, texts = tokenizer.eos_token_id, [text for text in texts if text]
    if not texts:
        return (*asked, end)
    if passage_reading == "knowledge":
        return (*asked, *marker, *chain(*((end, *text) for text in texts)))
    if passage_reading == "concatenated":
        return (*asked, *marker, *chain(*texts), end)
    head = (*asked, *marker)[: segment_length and segment_length // 2]
    # A question that would crowd out the passages is also given whole, by itself.
    ids = [*asked, end] if len(head) < len(asked) else []
    for text in texts:
        room = segment_length - len(head) - 1 if segment_length else len(text)
        for start in range(0, len(text), room):
            ids += [*head, *text[start : start + room], end]
    return tuple(ids)


def with_sentences(tokenizer: Any, question: str, sentences: Sequence[str], reading: str) -> Ids:
    """The question and each sentence as a segment; the first of those alone; or, read in `full`, one text."""
    if reading == "full":
        return with_passages(tokenizer, question, sentences, None, "concatenated")
    segments = closed(tokenizer, [f"question: {question} context:", *sentences])
    return segments[0] if reading == "truncated" else tuple(chain(*segments))
