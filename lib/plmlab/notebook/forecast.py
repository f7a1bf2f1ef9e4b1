"""Roughly how long runs will train on this machine, from their arithmetic and a timed matrix product."""

import time
from collections.abc import Sequence
from functools import cache
from typing import Any

from plmlab.data import Choice, Data, Labelled
from plmlab.events import duration
from plmlab.notebook.concerns import trained_on
from plmlab.training.recipe import Precision
from plmlab.training.run import Run, parts_of

SAMPLED_ROWS = 200
BYTES_A_TOKEN = 4.5
EFFICIENCY = 0.6  # of a bare matrix product's speed, which a training step reaches
DECODING = 10  # how many forward passes a generated token costs as much as: its products are thin
SECONDS_A_STEP = 0.02  # Python and kernel launches, which bound a small model on a GPU
SPLIT_SHARES = {"train": 0.8, "dev": 0.1, "test": 0.1}
SHAPES = {  # the width, layers and generated words of the profiles' models, for before they are downloaded
    "all-MiniLM-L6-v2": (384, 6, 0),
    "bert-base-uncased": (768, 12, 0),
    "bert-base-multilingual-cased": (768, 12, 0),
    "roberta-base": (768, 12, 0),
    "xlm-roberta-base": (768, 12, 0),
    "roberta-large": (1024, 24, 0),
    "t5-small": (512, 6, 32128),
    "t5-base": (768, 12, 32128),
}


def forecast(pending: Sequence[Run]) -> str:
    """A sentence, or nothing if none of the runs trains. Downloads nothing."""
    trained: list[Any] = [run for run in pending if run.trains and getattr(run, "recipe", None)]
    costs = [seconds for run in trained if (seconds := seconds_for(run)) is not None]
    if not costs:
        return "The time of training can be told once its data and model are here." if trained else ""
    runs = "1 run" if len(costs) == 1 else f"{len(costs)} runs"
    early = ", or less where patience ends a run" if any(run.recipe.patience for run in trained) else ""
    others = f" That leaves out {len(pending) - len(costs)} more." if len(pending) > len(costs) else ""
    return f"Training {runs} will take roughly {duration(sum(costs))} on this machine{early}.{others}"


def seconds_for(run: Any) -> float | None:
    """For a run with a recipe. None if there is no telling the size of its data or model."""
    sets = [rows_of(data) for data in trained_on(run)]
    train = [row for examples, _ in sets for row in examples]
    if not train or not (shape := shape_of(run)):
        return None
    weights, weights_a_word = shape
    sampled = [tokens_of(row) for row in train[:: max(1, len(train) // SAMPLED_ROWS)]]
    read, written = (sum(counts) / len(sampled) for counts in zip(*sampled, strict=True))
    read = max(read, getattr(run, "padded_tokens", 0))  # where it reads more than the row itself
    reading, writing = 2 * read * weights, 2 * written * weights_a_word  # operations in a row's forward pass

    def limited(split: str, setting: str) -> int:
        rows = sum(sizes[split] for _, sizes in sets)
        return min(rows, getattr(run, setting, None) or rows)

    rows = limited("train", "train_rows")
    steps = run.recipe.total_steps(rows)
    evaluations = -(-steps // (run.recipe.evaluate_every or run.recipe.steps_per_epoch(rows)))
    scored = limited("test", "test_rows") + evaluations * limited("dev", "watched_rows")
    passes = run.passes(train) if hasattr(run, "passes") else 1
    operations = 3 * passes * (reading + writing) * steps * min(run.recipe.batch_size, rows)
    operations += (reading + DECODING * writing) * scored
    return operations / (EFFICIENCY * operations_a_second(run.recipe.precision)) + steps * SECONDS_A_STEP


def rows_of(data: Data) -> tuple[list[Any], dict[str, int]]:
    """Training rows, and each split's size. For a set that isn't here, the sample's rows and a guess."""
    if not data.downloads():
        splits = data.load()
        return splits.train, {split: len(getattr(splits, split)) for split in SPLIT_SHARES}
    sizes = {split: round(share * data.published) for split, share in SPLIT_SHARES.items()}
    sizes = {split: min(rows, getattr(data, split) or rows) for split, rows in sizes.items()}
    return data.replace(sample=True).load().train if sizes["train"] else [], sizes


def shape_of(run: Run) -> tuple[float, float] | None:
    """The weights that a token of the input passes through, and those that a generated one does."""
    parts: list[Any] = [run, *parts_of(run)]
    model = next((part for part in parts if hasattr(part, "config")), None)
    shape = model and SHAPES.get(model.label)
    if model and not model.downloads():
        config = model.config()
        shape = config.hidden_size, config.num_hidden_layers, config.vocab_size * config.is_encoder_decoder
    if sized := next((part for part in parts if hasattr(part, "width")), None):  # from random weights
        shape = sized.width, sized.layers, getattr(sized, "vocabulary", 0) or (shape[2] if shape else 0)
    if not shape:
        return None
    width, layers, words = shape
    encoder = 12 * (getattr(run, "layers", None) or layers) * width**2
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
