"""Looking at the encoder: where its cross-segment layer attends, and what a long input costs."""

import os
from collections.abc import Callable
from functools import partial
from timeit import timeit
from typing import ClassVar

import numpy as np
import torch
from pydantic import PositiveInt

from plmlab.errors import InputError
from plmlab.generation.design import Design
from plmlab.generation.experiment import GenerationRun
from plmlab.generation.inputs import closed
from plmlab.generation.model import SegmentedT5
from plmlab.training import devices
from plmlab.training.run import Identity, Result, Run, Work
from plmlab.training.store.record import read_record


class AttentionRun(Run):
    study: ClassVar[str] = "generation"

    generator: GenerationRun
    """It must have the cross-segment layer, and keep its model."""
    text: str

    def identity(self) -> Identity:
        return self.generator.identity()._replace(method="attention", variant="")

    @torch.no_grad()
    def execute(self, work: Work) -> Result:
        model, tokenizer = self.generator.load(read_record(work.folders[self.generator]))
        ids, encoder = torch.tensor(closed(tokenizer, [self.generator.prefix + self.text])), model.encoder
        if encoder.cross_segment is None:
            raise InputError(f"{self.generator.name} has no cross-segment layer to look at.")
        real = torch.ones_like(ids, dtype=torch.bool)
        segments = encoder.segments(ids, real)
        states = encoder.encode_apart(ids, segments)
        queries, keys, _ = encoder.cross_segment.project(states)
        weights = (queries @ keys.mT * keys.shape[-1] ** -0.5).softmax(-1)[0].mean(0)
        change = encoder.cross_segment(states, real).norm() / states.norm()
        arrays = {"weights": weights.numpy().astype(np.float16), "segments": segments[0].numpy()}
        return Result(arrays=arrays, info={"change": change.item()})


@torch.no_grad()
def encode_random(model: SegmentedT5, tokens: int) -> None:
    """Encode one input of that length. It waits for the device, and has no end token to cut it short."""
    ids = np.random.default_rng(0).integers(model.config.eos_token_id + 1, model.config.vocab_size, tokens)
    model.encoder(input_ids=torch.as_tensor(ids, device=model.device)[None]).last_hidden_state.sum().item()


def peak_tensor_bytes(function: Callable[[], object]) -> int:
    """The most that the function's tensors hold at once. Unlike the process's size, this is repeatable."""
    if devices.device().type == "cuda":
        torch.cuda.reset_peak_memory_stats()
        before = torch.cuda.memory_allocated()
        function()
        return torch.cuda.max_memory_allocated() - before
    os.environ.setdefault("KINETO_LOG_LEVEL", "6")  # or the profiler logs each start and stop in the notebook
    with torch.autograd.profiler.profile(profile_memory=True) as profile:
        function()
    events = sorted(profile.kineto_results.events(), key=lambda event: event.start_ns())
    return int(np.cumsum([0, *(event.nbytes() for event in events if event.name() == "[memory]")]).max())


class CostRun(Run):
    """Time and memory of encoding one input in float32, in segments and with full attention."""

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
        device = devices.device() if devices.device().type == "cuda" else torch.device("cpu")
        readings, rows = ("cross_segment", "full"), []
        models = [self.design.replace(reading=reading).build().to(device).eval() for reading in readings]
        for done, tokens in enumerate(self.lengths):
            calls = [partial(encode_random, model, tokens) for model in models]
            peaks = [peak_tensor_bytes(call) for call in calls]  # also the warm-up
            in_turns = [[timeit(call, number=1) for call in calls] for _ in range(self.repeats)]
            for reading, seconds, peak in zip(readings, np.median(in_turns, 0).tolist(), peaks, strict=True):
                rows.append({"reading": reading, "tokens": tokens, "seconds": seconds, "bytes": peak})
            work.progress(done + 1, len(self.lengths))
        return Result(info={"rows": rows, "device": device.type})
