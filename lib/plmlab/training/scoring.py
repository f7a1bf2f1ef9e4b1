"""Applying a model to many rows: in batches of similar length, shared among the processes."""

from collections.abc import Callable, Iterable, Sequence
from typing import TYPE_CHECKING, TypeVar

import numpy as np
import torch
from torch import nn

from plmlab.metrics.temperature import ABSENT
from plmlab.models.inputs import Item
from plmlab.models.kernels import inference_kernels
from plmlab.training import devices
from plmlab.training.allocator import reuse_freed_memory
from plmlab.training.batching import micro_batches
from plmlab.training.recipe import Precision

if TYPE_CHECKING:
    from plmlab.models.sentences import Role, SentenceEncoder

Row = TypeVar("Row")
Output = TypeVar("Output")


def map_batches(
    module: nn.Module,
    function: Callable[[list[Row]], Iterable[Output]],
    rows: Sequence[Row],
    tokens: Callable[[Row], int],
    *,
    precision: Precision = "auto",
    token_limit: int | None = None,
) -> list[Output]:
    """Return one output for each row, in order, with `module` on the device and in evaluation mode.

    `function` maps a batch to its rows' outputs, which must be on the CPU. Each row is scored once,
    and every process gets all the outputs. Torch is seeded for each batch, so that sampling repeats.
    """
    reuse_freed_memory()
    processes = devices.processes()
    token_limit = token_limit or devices.token_limit(module)
    batches = micro_batches([tokens(row) for row in rows], token_limit, processes.num_processes)
    seeds = torch.randint(2**31, (len(batches) + 1,)).tolist()
    module.to(devices.device()).eval()
    scored: list[tuple[int, Output]] = []
    kernels = inference_kernels(devices.device())
    with torch.no_grad(), devices.autocast(precision), devices.flushing_subnormals(), kernels:
        for number in range(processes.process_index, len(batches), processes.num_processes):
            torch.manual_seed(seeds[number])
            scored += zip(batches[number], function([rows[index] for index in batches[number]]), strict=True)
    torch.manual_seed(seeds[-1])
    return [output for _, output in sorted(devices.gather(scored), key=lambda pair: pair[0])]


def predict_logits(classifier: nn.Module, items: Sequence[Item], precision: Precision = "auto") -> np.ndarray:
    """Return (items, most classes) logits. An option that a question lacks has the logit ABSENT."""
    rows = map_batches(
        classifier,
        lambda batch: classifier(batch).cpu().numpy(),
        items,
        lambda item: item.tokens,
        precision=precision,
    )
    logits = np.full((len(rows), max(map(len, rows), default=1)), ABSENT, dtype=np.float32)
    for target, row in zip(logits, rows, strict=True):
        target[: len(row)] = row
    return logits


def sentence_vectors(
    encoder: "SentenceEncoder",
    texts: Sequence[str],
    role: "Role" = None,
    *,
    by_layer: bool = False,
    precision: Precision = "float32",
    token_limit: int | None = None,
) -> np.ndarray:
    """Return (texts, size) vectors, whose dot product is the encoder's similarity.

    `by_layer` gives (1 + layers, texts, size), from the embeddings up to the encoder's own vectors.
    """
    vectors = map_batches(
        encoder,
        lambda sequences: encoder(sequences, role, by_layer=by_layer).cpu().numpy(),
        encoder.tokenize(texts, role),
        lambda sequence: len(sequence.ids),
        precision=precision,
        token_limit=token_limit,
    )
    return np.stack(vectors, axis=-2)
