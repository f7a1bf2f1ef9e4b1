"""From examples to token sequences."""

import string
from collections.abc import Sequence
from typing import Any, Literal, NamedTuple

import numpy as np
import torch

from plmlab.data import Choice, Labelled
from plmlab.errors import InputError, unknown
from plmlab.settings import Settings

UNLABELLED = -1


class Tokens(NamedTuple):
    ids: tuple[int, ...]
    types: tuple[int, ...] | None = None


class Item(NamedTuple):
    """One example, ready for a classifier."""

    sequences: tuple[Tokens, ...]
    classes: int
    label: int

    @property
    def tokens(self) -> int:
        return sum(len(sequence.ids) for sequence in self.sequences)


class Format(Settings):
    """How examples become inputs, and how many logits come back."""

    kind: Literal["each_option", "all_option", "label"]
    """One string for each option; one string with every option; or a text (or pair) with a label."""
    labels: tuple[str, ...] = ()
    """The class names, for `label`."""
    options: int = 0
    """The most options that a question has, for `all_option`."""
    max_length: int = 128

    @property
    def outputs(self) -> int:
        return {"each_option": 1, "all_option": self.options, "label": len(self.labels)}[self.kind]


def tokenize(
    tokenizer: Any,
    texts: Sequence[str],
    pairs: Sequence[str | None] | None = None,
    *,
    max_length: int,
    cut: Literal["left", "right"] = "right",
) -> list[Tokens]:
    if not texts:
        return []
    inputs = [
        (text, pair) if pair else text for text, pair in zip(texts, pairs or [None] * len(texts), strict=True)
    ]
    tokenizer.truncation_side = cut
    encoded = tokenizer(
        inputs,
        truncation=True,
        max_length=min(max_length, tokenizer.model_max_length),
        return_attention_mask=False,
        split_special_tokens=True,  # "</s>" in a user's text is text
    )
    types = encoded.get("token_type_ids") or [()] * len(texts)
    return [
        Tokens(tuple(ids), tuple(kinds) if any(kinds) else None)
        for ids, kinds in zip(encoded["input_ids"], types, strict=True)
    ]


def encode(tokenizer: Any, examples: Sequence[Any], form: Format) -> list[Item]:
    """Items for `Choice` examples, or for `Labelled` ones where the format's kind is `label`."""
    return (_labelled if form.kind == "label" else _choices)(tokenizer, examples, form)


def _labelled(tokenizer: Any, examples: Sequence[Labelled], form: Format) -> list[Item]:
    index = {None: UNLABELLED} | {name: position for position, name in enumerate(form.labels)}
    for row in examples:
        if row.label not in index:
            raise unknown("label", str(row.label), form.labels)
    texts, pairs = [row.text for row in examples], [row.text_pair for row in examples]
    sequences = tokenize(tokenizer, texts, pairs, max_length=form.max_length)
    return [
        Item((ids,), form.outputs, index[row.label]) for ids, row in zip(sequences, examples, strict=True)
    ]


def choice_texts(row: Choice, form: Format) -> list[str]:
    if form.kind == "each_option":
        return [f"{row.question} {option}" for option in row.options]
    if len(row.options) > (most := min(form.options, len(string.ascii_uppercase))):
        raise InputError(
            f"A question has {len(row.options)} options, but this all_option model scores {most}."
        )
    listed = (
        f"({letter}) {option}" for letter, option in zip(string.ascii_uppercase, row.options, strict=False)
    )
    return [" ".join([row.question, *listed])]


def _choices(tokenizer: Any, examples: Sequence[Choice], form: Format) -> list[Item]:
    texts = [choice_texts(row, form) for row in examples]
    # Cut from the left: cutting the options off a long question would leave nothing to choose by.
    flat = [text for row in texts for text in row]
    sequences = iter(tokenize(tokenizer, flat, max_length=form.max_length, cut="left"))
    return [
        Item(
            tuple(next(sequences) for _ in own),
            len(row.options),
            UNLABELLED if row.answer is None else row.answer,
        )
        for own, row in zip(texts, examples, strict=True)
    ]


def on_device(values: Any, device: torch.device) -> torch.Tensor:
    """A tensor on `device`, sent without making the host wait."""
    tensor = torch.as_tensor(values)
    return tensor.pin_memory().to(device, non_blocking=True) if device.type == "cuda" else tensor.to(device)


def pad_rows(rows: Sequence[Sequence[int]], value: int, device: torch.device) -> torch.Tensor:
    padded = np.full((len(rows), max(map(len, rows))), value, dtype=np.int64)
    for target, row in zip(padded, rows, strict=True):
        target[: len(row)] = row
    return on_device(padded, device)


def pad(sequences: Sequence[Tokens], pad_id: int, device: torch.device) -> dict[str, torch.Tensor]:
    """The keyword arguments of a stock model."""
    batch = {
        "input_ids": pad_rows([sequence.ids for sequence in sequences], pad_id, device),
        "attention_mask": pad_rows([[1] * len(sequence.ids) for sequence in sequences], 0, device),
    }
    if any(sequence.types for sequence in sequences):
        types = [sequence.types or [0] * len(sequence.ids) for sequence in sequences]
        batch["token_type_ids"] = pad_rows(types, 0, device)
    return batch
