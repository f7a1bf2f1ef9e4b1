"""Encoder-decoders: from pairs of texts to batches, their loss, and decoding.

These functions take one batch. `training.scoring.map_batches` applies them to many rows.
"""

import unicodedata
from collections import Counter
from collections.abc import Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.nn import functional as F

from plmlab.errors import InputError
from plmlab.models.inputs import Tokens, pad, pad_rows

IGNORED = -100
"""The label of padding."""
ANY_SCRIPT = "google/byt5-small"
Ids = tuple[int, ...]


class Pair(NamedTuple):
    """Token ids, with the tokenizer's special tokens."""

    source: Ids
    target: Ids

    @property
    def tokens(self) -> int:
        return len(self.source) + len(self.target)


class Batch(NamedTuple):
    input_ids: Tensor
    attention_mask: Tensor
    decoder_input_ids: Tensor
    """The start token, then the target without its last token."""
    labels: Tensor
    label_count: int
    """The labels that aren't padding."""


def check_characters(tokenizer: Any, model: str, sources: Sequence[str], targets: Sequence[str]) -> str:
    """Refuse text that the tokenizer of `model` can't spell. Of stray characters, return a remark.

    Even in German, which it was made for, T5 loses an Ä or Ö in one legal sentence of twenty. So a side is
    refused if it loses 2% of its characters, or 0.1% of them spread over a tenth of its rows and a few more.
    """
    remarks = []
    for side, argument, texts in (("sources", "text", sources), ("targets", "text_target", targets)):
        texts = [unicodedata.normalize("NFC", text) for text in texts]
        counts = Counter("".join(texts))
        ids = {c: tokenizer(**{argument: c}, add_special_tokens=False)["input_ids"] for c in counts}
        lost = [
            character for character, _ in counts.most_common() if tokenizer.unk_token_id in ids[character]
        ]
        if not lost:
            continue
        rows = len(texts) - sum(map(set(lost).isdisjoint, texts))
        share = sum(counts[character] for character in lost) / counts.total()
        named = ", ".join(map(repr, lost[:8])) + (f" and {len(lost) - 8:,} more" if lost[8:] else "")
        remarks.append(
            f"{model} has no token for {named}, and drops them from "
            f"{rows:,} of {len(texts):,} {side} ({rows / len(texts):.1%})."
        )
        if share > 0.02 or (share > 0.001 and rows > 3 + 0.1 * len(texts)):
            raise InputError(f"{remarks[-1]} Set `model` to one that can write them, such as {ANY_SCRIPT}.")
    return " ".join(remarks)


def encode_pairs(
    tokenizer: Any, sources: Sequence[str], targets: Sequence[str], *, max_source: int, max_target: int
) -> tuple[list[Pair], int]:
    """The pairs, and how many of them lost the end of either side."""

    def encode(side: str, texts: Sequence[str], limit: int) -> tuple[list[Ids], list[bool]]:
        def ids(length: int) -> list[Ids]:
            # With split_special_tokens, "</s>" in a user's text is text.
            encoded = tokenizer(
                **{side: list(texts)}, truncation=True, max_length=length, split_special_tokens=True
            )
            return [tuple(row) for row in encoded["input_ids"]]

        limit = min(limit, tokenizer.model_max_length)
        rows = ids(limit + 1)
        cut = [len(row) > limit for row in rows]
        return ids(limit) if any(cut) else rows, cut

    if not sources:
        return [], 0
    tokenizer.truncation_side = "right"
    source_ids, source_cut = encode("text", sources, max_source)
    target_ids, target_cut = encode("text_target", targets, max_target)
    pairs = [Pair(*sides) for sides in zip(source_ids, target_ids, strict=True)]
    return pairs, sum(map(any, zip(source_cut, target_cut, strict=True)))


def pad_sources(model: Any, sources: Sequence[Ids]) -> dict[str, Tensor]:
    """`input_ids` and `attention_mask`, on the model's device."""
    return pad([Tokens(source) for source in sources], model.config.pad_token_id, model.device)


def make_batch(model: Any, pairs: Sequence[Pair]) -> Batch:
    start, targets = model.config.decoder_start_token_id, [pair.target for pair in pairs]
    shifted = [(start, *target[:-1]) for target in targets]
    return Batch(
        **pad_sources(model, [pair.source for pair in pairs]),
        decoder_input_ids=pad_rows(shifted, model.config.pad_token_id, model.device),
        labels=pad_rows(targets, IGNORED, model.device),
        label_count=sum(map(len, targets)),
    )


def forced_logits(model: Any, batch: Batch) -> Tensor:
    """(rows, target length, vocabulary): the decoder's scores when it is fed the gold prefix."""
    return model(
        input_ids=batch.input_ids,
        attention_mask=batch.attention_mask,
        decoder_input_ids=batch.decoder_input_ids,
        use_cache=False,
    ).logits


def token_losses(logits: Tensor, labels: Tensor, label_smoothing: float = 0.0) -> Tensor:
    """Cross-entropy in float32, shaped like `labels`, and 0 at padding."""
    return F.cross_entropy(
        logits.flatten(0, -2).float(),
        labels.flatten(),
        ignore_index=IGNORED,
        reduction="none",
        label_smoothing=label_smoothing,
    ).view_as(labels)


def summed_loss(model: Any, pairs: Sequence[Pair], label_smoothing: float = 0.0) -> tuple[Tensor, int]:
    """The teacher-forced loss summed over the target tokens, and their count: what a `Method` returns."""
    batch = make_batch(model, pairs)
    return token_losses(forced_logits(model, batch), batch.labels, label_smoothing).sum(), batch.label_count


@torch.no_grad()
def generate(model: Any, sources: Sequence[Ids], max_new_tokens: int, **options: Any) -> list[Ids]:
    """Decode with the cache: greedily, unless `options` for transformers' `generate` say otherwise.

    An output has neither the start token nor padding. It ends in the end token, unless it was cut off.
    """
    options = {"num_beams": 1, "do_sample": False} | options
    rows = model.generate(
        **pad_sources(model, sources), max_new_tokens=max_new_tokens, use_cache=True, **options
    )
    end = model.config.eos_token_id
    return [tuple(row[: row.index(end) + 1] if end in row else row) for row in rows[:, 1:].tolist()]


def to_texts(tokenizer: Any, outputs: Sequence[Ids]) -> list[str]:
    return [tokenizer.decode(list(ids), skip_special_tokens=True).strip() for ids in outputs]
