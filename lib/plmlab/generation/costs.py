"""The time and memory that a generator's encoder takes."""

import os
import time
from collections.abc import Callable, Collection
from typing import Any, ClassVar

import numpy as np
import torch
from pydantic import PositiveInt

from plmlab.generation.design import Design
from plmlab.generation.methods.meeting_layers import encode_meeting_in
from plmlab.generation.model import SegmentedT5
from plmlab.models.kernels import inference_kernels
from plmlab.training import devices
from plmlab.training.run import Identity, Result, Run, Work


def peak_tensor_bytes(function: Callable[[], object]) -> int:
    """Measure the most that the function's tensors hold at once. The process's size varies more."""
    if devices.device().type == "cuda":
        torch.cuda.reset_peak_memory_stats()
        before = torch.cuda.memory_allocated()
        function()
        return torch.cuda.max_memory_allocated() - before
    os.environ.setdefault("KINETO_LOG_LEVEL", "6")  # or the profiler logs each start and stop in the notebook
    with torch.autograd.profiler.profile(profile_memory=True) as profile:
        function()
    events = sorted(profile.kineto_results.events(), key=lambda event: event.start_ns())
    changes = [event.nbytes() for event in events if event.name() == "[memory]"]  # negative when freed
    return int(np.cumsum([0, *changes]).max())


def encoder_cost(
    model: SegmentedT5, source: Any, layers: Collection[int] | None = None
) -> tuple[float, float]:
    """Return the seconds and the peak megabytes of encoding one input in float32, without the weights.

    `source` is token ids or, with the `layers` in which they meet, segments of them.
    Without CUDA the seconds are the process's CPU time, which other jobs disturb less than the wall clock.
    """
    on_cuda = devices.device().type == "cuda"
    device = devices.device() if on_cuda else torch.device("cpu")
    clock = time.perf_counter if on_cuda else time.process_time
    encoder = model.to(device).eval().encoder

    def encode() -> None:
        if layers is None:
            states = encoder(input_ids=torch.tensor([source], device=device)).last_hidden_state
        else:
            (states,) = encode_meeting_in(layers, encoder, [source])
        states.sum().item()  # reading a number waits for the device

    with torch.no_grad(), devices.flushing_subnormals(), inference_kernels(device):
        encode()  # the warm-up, in which the kernels may copy the weights
        start = clock()
        encode()
        return clock() - start, peak_tensor_bytes(encode) / 1e6


class CostRun(Run):
    """Measures the cost of encoding random tokens, by their number and by where the segments meet."""

    study: ClassVar[str] = "generation"

    design: Design
    lengths: tuple[PositiveInt, ...]
    repeats: PositiveInt = 3

    @property
    def trains(self) -> bool:
        return False

    def identity(self) -> Identity:
        return Identity(self.design.label, "cost")

    def execute(self, work: Work) -> Result:
        with_layer, stock = (self.design.replace(reading=how).build() for how in ("cross_segment", "full"))
        config, step, rows = stock.config, self.design.segment_length, []
        for done, tokens in enumerate(self.lengths):
            # No end token is drawn, since it would close a segment early.
            ids = (
                np.random.default_rng(0).integers(config.eos_token_id + 1, config.vocab_size, tokens).tolist()
            )
            segments = [ids[start : start + step] for start in range(0, tokens, step)]
            ways: dict[str, tuple[Any, ...]] = {
                "cross_segment": (with_layer, ids),
                "one_layer": (stock, segments, [1]),
                "full": (stock, ids),
            }
            # They take turns, so that a busy machine slows all alike.
            costs = [[encoder_cost(*way) for way in ways.values()] for _ in range(self.repeats)]
            for reading, (seconds, megabytes) in zip(ways, np.median(costs, axis=0), strict=True):
                rows.append(
                    {"reading": reading, "tokens": tokens, "seconds": seconds, "bytes": 1e6 * megabytes}
                )
            work.progress(done + 1, len(self.lengths))
        return Result(info={"rows": rows, "device": "cuda" if devices.device().type == "cuda" else "cpu"})
