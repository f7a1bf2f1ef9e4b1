"""Roughly how long runs will train on this machine, from their arithmetic and a timed matrix product."""

import time
from collections.abc import Sequence
from functools import cache
from typing import Any

from plmlab.data import Choice, Data, Labelled
from plmlab.events import duration
from plmlab.training.recipe import Precision
from plmlab.training.run import Run, parts_of

SAMPLED_ROWS = 200
BYTES_A_TOKEN = 4.5
EFFICIENCY = 0.6  # of a bare matrix product's speed, which a training step reaches
DECODING = 10  # how many forward passes a generated token costs as much as: its products are thin
SECONDS_A_STEP = 0.02  # Python and kernel launches, which bound a small model on a GPU


def forecast(pending: Sequence[Run]) -> str:
    """A sentence, or nothing if none of the runs trains. Downloads nothing."""
    trained = [run for run in pending if run.trains and getattr(run, "recipe", None)]
    costs = [seconds for run in trained if (seconds := seconds_for(run)) is not None]
    if not costs:
        return "The time of training can be told once its data and model are here." if trained else ""
    runs = "1 run" if len(costs) == 1 else f"{len(costs)} runs"
    others = f" That leaves out {len(pending) - len(costs)} more." if len(pending) > len(costs) else ""
    return f"Training {runs} will take roughly {duration(sum(costs))} on this machine.{others}"


def seconds_for(run: Any) -> float | None:
    """For a run with a recipe. None if its data or model has yet to be downloaded, or it has none."""
    if any(source.downloads() for source in run.inputs()):
        return None
    # A run's first field with data is what it trains on.
    fields = ([part for part in parts_of([value]) if isinstance(part, Data)] for _, value in run)
    splits = [data.load() for data in next(filter(None, fields), [])]
    train = [row for split in splits for row in split.train]
    if not train or not (shape := shape_of(run)):
        return None
    weights, weights_a_word = shape
    sampled = [tokens_of(row) for row in train[:: max(1, len(train) // SAMPLED_ROWS)]]
    read, written = (sum(counts) / len(sampled) for counts in zip(*sampled, strict=True))
    read = max(read, getattr(run, "padded_tokens", 0))  # where it reads more than the row itself
    reading, writing = 2 * read * weights, 2 * written * weights_a_word  # operations in a row's forward pass

    def limited(rows: int, setting: str) -> int:
        return min(rows, getattr(run, setting, None) or rows)

    rows = limited(len(train), "train_rows")
    steps = run.recipe.total_steps(rows)
    evaluations = -(-steps // (run.recipe.evaluate_every or run.recipe.steps_per_epoch(rows)))
    tested = limited(sum(len(split.test) for split in splits), "test_rows")
    scored = tested + evaluations * limited(sum(len(split.dev) for split in splits), "watched_rows")
    operations = 3 * (reading + writing) * steps * min(run.recipe.batch_size, rows)
    operations += (reading + DECODING * writing) * scored
    return operations / (EFFICIENCY * operations_a_second(run.recipe.precision)) + steps * SECONDS_A_STEP


def shape_of(run: Run) -> tuple[float, float] | None:
    """The weights that a token of the input passes through, and those that a generated one does."""
    parts: list[Any] = [run, *parts_of(run)]
    pretrained = next((part.config() for part in parts if hasattr(part, "config")), None)
    sized = next((part for part in parts if hasattr(part, "width")), None)
    if sized:  # an encoder-decoder from random weights
        width, layers = sized.width, sized.layers
        words = getattr(sized, "vocabulary", 0) or getattr(pretrained, "vocab_size", 0)
    elif pretrained:
        width, layers = pretrained.hidden_size, getattr(run, "layers", None) or pretrained.num_hidden_layers
        words = pretrained.vocab_size if pretrained.is_encoder_decoder else 0
    else:
        return None
    encoder = 12 * layers * width**2
    return encoder, (4 / 3 * encoder + words * width if words else encoder)


def tokens_of(row: Any) -> tuple[float, float]:
    """How many a model reads for this row, and how many it writes."""

    def count(*texts: str | None) -> float:
        return 3 + sum(len(text.encode()) for text in texts if text) / BYTES_A_TOKEN

    if isinstance(row, Choice):
        return sum(count(row.question, option) for option in row.options), 0
    if isinstance(row, Labelled):
        return min(count(row.text, row.text_pair), 512), 0
    return count(row.source), count(row.target)


@cache
def operations_a_second(precision: Precision) -> float:
    """By the clock on the wall, so that other work on the machine counts."""
    import torch  # slow to import, and cached runs need none

    from plmlab.training import devices

    size = 768 if devices.device().type == "cpu" else 2048
    matrix = torch.ones(size, size, device=devices.device(), dtype=devices.dtype_for(precision))
    (matrix @ matrix)[0, 0].item()  # the first product loads its kernel
    started, products = time.perf_counter(), 0
    while (elapsed := time.perf_counter() - started) < 0.3:
        (matrix @ matrix)[0, 0].item()
        products += 1
    return 2 * size**3 * products / elapsed
