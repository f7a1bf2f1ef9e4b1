"""The run that asks in which layers of a stock T5's encoder segments must see each other."""

from collections.abc import Mapping
from functools import partial
from itertools import pairwise
from typing import Any

import numpy as np
import torch
from torch.nn.utils.rnn import pad_sequence

from plmlab.generation.costs import encoder_cost
from plmlab.generation.decoding import BATCH_TOKENS
from plmlab.generation.experiment import GenerationRun
from plmlab.generation.methods.meeting_layers import Segments, count_tokens, encode_meeting_in
from plmlab.models.seq2seq import Ids, to_texts
from plmlab.reporting.stats import Estimate, estimate
from plmlab.training.run import Identity, Result, Score, Work
from plmlab.training.scoring import map_batches
from plmlab.training.store.record import Record, read_record

Layers = tuple[int, ...]
"""The layers in which segments meet: consecutive, and counted from 1."""


def label_of(layers: Layers) -> str:
    if len(layers) > 1:
        return f"{layers[0]}-{layers[-1]}"
    return str(layers[0]) if layers else "none"


def swept_masks(depth: int) -> list[Layers]:
    """List no layer, each layer alone, and each band that reaches the top."""
    every = tuple(range(1, depth + 1))
    return [(), *((layer,) for layer in every), *(every[start:] for start in range(depth - 1))]


def choose_masks(exact_match: Mapping[Layers, float]) -> dict[str, Layers]:
    """Pick from a sweep the best single layer, and the band from there to the top."""
    every = max(exact_match, key=len)
    best = max(every, key=lambda layer: exact_match[(layer,)])  # a tie goes to the lower one
    return {
        "none": (),
        "top layer": every[-1:],
        "best layer": (best,),
        "band": every[best - 1 :],
        "all": every,
    }


def exact_match_by_mask(record: Record) -> dict[Layers, Estimate]:
    """Read a `MaskRun`'s scores, in percent."""
    rows = zip(record.info["masks"], record.arrays["exact_match"], strict=True)
    return {tuple(layers): estimate([100 * right], trained=False) for layers, right in rows}


def split_segments(source: Ids) -> Segments:
    """Cut at the end tokens, and drop all but the last: T5 answers far worse with them inside a text."""
    ends = [index for index, token in enumerate(source) if token == source[-1]]
    *others, last = (source[before + 1 : end] for before, end in pairwise([-1, *ends]))
    return [*filter(None, others), (*last, source[-1])]


def answer_greedily(model: Any, layers: Layers, limit: int, batch: list[Segments]) -> list[Ids]:
    """Generate as `model.generate` does, but drop each finished row, since most answers are a few tokens."""
    encoded = encode_meeting_in(layers, model.encoder, batch)
    states = pad_sequence(encoded, batch_first=True)
    real = pad_sequence([each.new_ones(len(each), dtype=torch.long) for each in encoded], batch_first=True)
    answers = real.new_full((len(batch), 1 + limit), model.config.decoder_start_token_id)
    rows, cache = torch.arange(len(batch), device=real.device), None
    for step in range(limit):
        last = answers[rows, step, None]
        output = model(None, real, last, encoder_outputs=(states,), cache=cache, use_cache=True)
        tokens = output.logits[:, -1].argmax(1)
        answers[rows, step + 1] = tokens
        (unfinished,) = torch.where(tokens != model.config.eos_token_id)
        if not len(unfinished):
            break
        cache = output.cache
        if len(unfinished) < len(rows):
            rows, states, real = rows[unfinished], states[unfinished], real[unfinished]
            cache.batch_select_indices(unfinished)
    return answers.tolist()


class MaskRun(GenerationRun):
    """Sweeps the masks on the dev questions or, given that sweep, scores its choices on the test ones."""

    recipe: None = None
    sweep: "MaskRun | None" = None

    def identity(self) -> Identity:
        identity = super().identity()
        return identity._replace(method="chosen_masks" if self.sweep else "swept_masks")

    def execute(self, work: Work) -> Result:
        model, tokenizer = self.design.build(), self.design.model.tokenizer()
        result = Result(info={"unknown_characters": self._check_characters(tokenizer)})
        if self.sweep:
            swept = exact_match_by_mask(read_record(work.folders[self.sweep]))
            result.info["chosen"] = choose_masks({layers: score.value for layers, score in swept.items()})
            split, masks = "test", list(dict.fromkeys(result.info["chosen"].values()))
        else:
            split, masks = "dev", swept_masks(model.config.num_layers)

        rows = getattr(self.data.load(), split)
        texts = [split_segments(pair.source) for pair in self._pairs(tokenizer, split, work)]
        limit, scored = self.output_limit(tokenizer), []
        for layers in masks:
            answer = partial(answer_greedily, model, layers, limit)
            outputs = map_batches(model, answer, texts, count_tokens, token_limit=BATCH_TOKENS)
            scores = self._row_scores(to_texts(tokenizer, outputs), rows)
            variant = f"layers={label_of(layers)}"
            for metric, values in scores.items():
                result.scores.append(Score(self.data.name, split, metric, values.mean(), variant=variant))
            scored.append(scores["exact_match"])
            work.progress(len(scored), len(masks))

        result.info |= {"masks": masks, "tokens": np.mean(list(map(count_tokens, texts)))}
        result.arrays["exact_match"] = np.stack(scored)  # (masks, questions)
        if self.timed:  # the masks take turns, so that a busy machine slows all alike
            costs = [[encoder_cost(model, text, layers) for layers in masks] for text in texts[: self.timed]]
            result.arrays["costs"] = np.stack(costs, axis=1)  # (masks, inputs, seconds and megabytes)
        return result
