"""Asking a generator a question, and seeing which passage its answer drew on."""

from typing import Any, ClassVar, NamedTuple

import numpy as np
from pydantic import PositiveInt

from plmlab.errors import InputError
from plmlab.generation.cleaning import fix_spelling, remove_repeats
from plmlab.generation.decoding import GREEDY, Decoding, write
from plmlab.generation.design import T5
from plmlab.generation.experiment import GenerationRun, load_generator, loss_rows
from plmlab.generation.inputs import UNANSWERABLE, check_letters, closed, with_passages
from plmlab.generation.metrics import as_written
from plmlab.generation.model import SegmentedT5
from plmlab.generation.retrieval import NOTHING, Retriever
from plmlab.metrics.text import words
from plmlab.models.seq2seq import Pair
from plmlab.training.run import Identity, Result, Run, Work
from plmlab.training.store.record import read_record

NO_MATCH = "No passage matches the question, so this answer was generated without any."
DROPPED = "The model has no token for some characters of the question or passages, and read past them."
ANSWER_TOKENS = 32


class Answer(NamedTuple):
    text: str
    passages: list[str]
    """In the retriever's order."""
    support: list[float]
    """The probability of the generated answer, given each passage alone."""
    note: str = ""


def ask(
    model: SegmentedT5,
    tokenizer: Any,
    retriever: Retriever,
    question: str,
    *,
    k: int = 3,
    decoding: Decoding = GREEDY,
    max_tokens: int | None = None,
    spelling: str = "auto",
) -> Answer:
    """Retrieve, generate and post-process. An empty `spelling` skips the spelling check.

    By default an answer may be as long as those that the model was trained on, or 32 tokens.
    """
    if not question.strip():
        raise InputError("The question is empty.")
    max_tokens = max_tokens or max(ANSWER_TOKENS, model.generation_config.max_new_tokens or 0)
    passages = [retriever.passages[i] for i in retriever.search([question], k)[0] if i != NOTHING]
    check_letters(tokenizer, "The model", [question])  # a foreign name in a passage only earns a note
    together, *alone = (
        with_passages(tokenizer, question, given, model.config.segment_length, model.config.passage_reading)
        for given in [passages, *([passage] for passage in passages)]
    )
    (output,) = write(model, tokenizer, [together], max_tokens, decoding)
    (target,) = closed(tokenizer, [output])
    support = np.exp(-loss_rows(model, [Pair(source, target) for source in alone])[:, 0]).tolist()
    text = remove_repeats(output)
    if spelling:
        text = fix_spelling(text, " ".join([question, *passages]), spelling)
    dropped = DROPPED if tokenizer.unk_token_id in together else ""
    return Answer(text, passages, support, dropped if passages else NO_MATCH)


def load_reader(name: str) -> tuple[SegmentedT5, Any]:
    """A kept model reads as it was trained to. Any other T5 gets its passages as one text."""
    source = T5(name=name)
    if hasattr(source.config(), "segment_length"):
        return load_generator(name)
    reading = "instructed" if "flan-t5" in source.label.lower() else "concatenated"
    return source.load(SegmentedT5, passage_reading=reading), source.tokenizer()


def abstains(answer: Answer) -> bool:
    return as_written(answer.text) in ("", UNANSWERABLE)


def supporting(answer: Answer) -> dict[str, float]:
    """The passages that state the answer's words, best first, and none with under half of the best support.

    So neither what the model knows by heart, nor a word that merely recurs in another passage, passes.
    """
    said = set() if as_written(answer.text) in ("yes", "no") else set(words(answer.text.casefold()))
    pairs = [] if abstains(answer) else zip(answer.support, answer.passages, strict=True)
    stating = sorted((pair for pair in pairs if said <= set(words(pair[1].casefold()))), reverse=True)
    return {text: support for support, text in stating if support >= stating[0][0] / 2}


class AnswersRun(Run):
    """A few answers to show. Questions and passages are stored with the record."""

    study: ClassVar[str] = "generation"

    reader: GenerationRun
    """It must keep its model."""
    questions: tuple[str, ...]
    passages: tuple[str, ...]
    k: PositiveInt = 3

    def identity(self) -> Identity:
        return self.reader.identity()._replace(method="answers", variant="")

    def execute(self, work: Work) -> Result:
        generator = self.reader.load(read_record(work.folders[self.reader]))
        retriever = Retriever(self.passages)
        answers = [ask(*generator, retriever, question, k=self.k) for question in self.questions]
        return Result(info={"answers": [answer._asdict() for answer in answers]})
