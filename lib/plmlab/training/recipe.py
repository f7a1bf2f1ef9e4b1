"""How to optimise. Methods under comparison share one recipe."""

import math
from typing import Literal, Self

from pydantic import Field, NonNegativeInt, PositiveFloat, PositiveInt, model_validator

from plmlab.settings import Settings

Precision = Literal["auto", "float32", "bfloat16", "float16"]
BETA2 = 0.999


class Recipe(Settings):
    optimizer: Literal["adamw", "radam"] = "adamw"
    """Both decouple their weight decay."""
    learning_rate: PositiveFloat = 1e-4
    head_learning_rate: PositiveFloat | None = None
    """For the parameters of a module named `head`. By default, the learning rate."""
    weight_decay: float = Field(default=0.01, ge=0)
    """Not applied to biases and normalisation."""
    beta2: float = Field(default=BETA2, gt=0, lt=1)
    batch_size: PositiveInt = 32
    """Rows in one optimiser step, over all devices."""
    epochs: PositiveInt = 1
    steps: PositiveInt | None = None
    """Train for this many steps instead, in as many epochs as that takes."""
    warmup: float = Field(default=0, ge=0)
    """Warm-up steps or, below 1, their share of the run."""
    schedule: Literal["constant", "linear", "inverse_sqrt"] = "linear"
    """What the rate does after warm-up."""
    clip_norm: PositiveFloat | None = 1.0
    dropout: bool | Literal["unfrozen"] = True
    """False trains without the model's dropout, and "unfrozen" without that of the frozen layers."""
    frozen_layers: NonNegativeInt = 0
    """So many of the lowest layers are not trained, and with them the embeddings."""
    sum_of_means: PositiveInt | None = None
    """With n, the step's loss is the sum of the means of n rows each, not the mean of the batch."""
    skip_short_batch: bool = False
    """Leave out an epoch's last batch if it isn't full."""
    evaluate_every: PositiveInt | None = None
    """Steps between dev scores. By default, an epoch."""
    patience: PositiveInt | None = None
    """Stop after this many dev scores without a better one."""
    checkpoint: Literal["best", "last"] = "best"
    """The weights to score: those with the best dev score, or the last, which leaves the dev rows unused."""
    precision: Precision = "auto"
    """`auto` is bfloat16 where the hardware has it, else float32."""
    micro_batch_tokens: PositiveInt | None = None
    """Tokens in one forward pass. It sets memory and speed, not the gradient. By default, the device's."""

    @model_validator(mode="after")
    def _patience_needs_a_best(self) -> Self:
        if self.patience and self.checkpoint == "last":
            raise ValueError("patience stops by the dev score, so it needs checkpoint: best")
        return self

    def steps_per_epoch(self, rows: int) -> int:
        return max(1, rows // self.batch_size if self.skip_short_batch else math.ceil(rows / self.batch_size))

    def total_steps(self, rows: int) -> int:
        return self.steps or self.epochs * self.steps_per_epoch(rows)

    def rate_factor(self, step: int, total: int) -> float:
        """Return the share of the full learning rate at `step`, which counts from 0."""
        warmup = round(self.warmup * total) if self.warmup < 1 else round(self.warmup)
        if step < warmup:
            return (step + 1) / warmup
        if self.schedule == "linear":
            return (total - step) / (total - warmup)
        return math.sqrt(max(warmup, 1) / (step + 1)) if self.schedule == "inverse_sqrt" else 1.0

    def summary(self) -> str:
        length = f"steps {self.steps}" if self.steps else f"epochs {self.epochs}"
        optional = {
            "head rate": self.head_learning_rate,
            "decay": self.weight_decay,
            "beta2": self.beta2 if self.beta2 != BETA2 else None,
            "warm-up": self.warmup,
            "clip": self.clip_norm,
            "patience": self.patience,
            "frozen layers": self.frozen_layers,
            "summed means of": self.sum_of_means,
        }
        extras = [f"{name} {value:g}" for name, value in optional.items() if value]
        extras += {True: [], False: ["no dropout"], "unfrozen": ["no dropout in frozen layers"]}[self.dropout]
        extras += ["last checkpoint"] if self.checkpoint == "last" else []
        rate = f"rate {self.learning_rate:g} {self.schedule}"
        return ", ".join([self.optimizer, rate, f"batch {self.batch_size}", length, *extras])
