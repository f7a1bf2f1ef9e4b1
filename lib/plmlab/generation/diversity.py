"""One way of decoding, scored for quality and diversity before and after post-processing."""

from collections.abc import Sequence
from typing import ClassVar

import numpy as np

from plmlab.data import Data
from plmlab.generation.cleaning import fix_spelling, remove_repeats
from plmlab.generation.decoding import Decoding
from plmlab.generation.experiment import GenerationRun, all_rows
from plmlab.generation.metrics import (
    normaliser_for,
    references_of,
    repeats,
    share,
    slot_values,
    slots_covered,
    slots_invented,
)
from plmlab.metrics.text import bleu_rows, corpus_bleu, distinct_rows
from plmlab.training.run import Identity, Result, Run, Score, Work
from plmlab.training.store.record import read_record


def count_rows(outputs: Sequence[str], data: Data) -> dict[str, np.ndarray]:
    """For each metric, the counts of each output. Slots only where the sources have some."""
    rows, normalise = data.load().test, normaliser_for(data)
    slots = np.array([slots_covered(o, row.source, normalise) for o, row in zip(outputs, rows, strict=True)])
    counts = {
        "bleu": bleu_rows(outputs, [references_of(row) for row in rows]),
        "distinct_1": distinct_rows(outputs, 1),
        "distinct_2": distinct_rows(outputs, 2),
        "repeats": np.array([(repeats(output), 1) for output in outputs]),
    }
    if slots.any():
        known = slot_values((row.source for row in all_rows(data.replace(train=None))), normalise)
        invented = [slots_invented(o, row, known, normalise) for o, row in zip(outputs, rows, strict=True)]
        counts |= {"slots_covered": slots, "slots_invented": np.stack([invented, slots[:, 1]], axis=1)}
    return counts


class DecodingRun(Run):
    study: ClassVar[str] = "generation"

    generator: GenerationRun
    """It must keep its model."""
    decoding: Decoding
    spelling: str = "auto"
    """As `fix_spelling`'s language; empty for no spelling check."""
    example: str = ""
    """A source whose output is stored with the record."""

    @property
    def trains(self) -> bool:
        return self.generator.trains

    def identity(self) -> Identity:
        parent = self.generator.identity()
        return parent._replace(variant=f"{parent.variant},decoding={self.decoding.label}")

    def execute(self, work: Work) -> Result:
        model, tokenizer = self.generator.load(read_record(work.folders[self.generator]))
        data = self.generator.data
        rows = data.load().test
        sources = [*(row.source for row in rows), self.example]
        *raw, example = self.generator.generate(model, tokenizer, sources, decoding=self.decoding)
        cleaned = shortened = [remove_repeats(output) for output in raw]
        if self.spelling:
            cleaned = [
                fix_spelling(text, row.source, self.spelling)
                for text, row in zip(shortened, rows, strict=True)
            ]
        respelt = sum(before != after for before, after in zip(shortened, cleaned, strict=True))
        result = Result(texts={"raw": raw, "cleaned": cleaned}, info={"respelt": respelt, "example": example})
        for stage, outputs in result.texts.items():
            for metric, counts in count_rows(outputs, data).items():
                result.arrays[f"{stage}_{metric}"] = counts
                value = corpus_bleu(counts) if metric == "bleu" else share(counts)
                result.scores.append(Score(data.name, "test", metric, value, variant=f"text={stage}"))
        return result
