"""Encoding one long input: segments with the cross-segment layer, against the stock T5 encoder."""

from functools import partial
from typing import Any

from plmlab.bench import workloads
from plmlab.bench.timing import interleaved, peak_memory
from plmlab.generation.design import T5, Design
from plmlab.generation.probing import encode_random
from plmlab.training import devices

ENCODERS = ("stock", "segments")


def build(encoder: str, design: Design) -> Any:
    model = design.model.load() if encoder == "stock" else design.build()
    return model.to(devices.device()).eval()


def load_and_encode(encoder: str, design: Design, tokens: int) -> None:
    encode_random(build(encoder, design), tokens)


def measure(repeats: int, tiny: bool) -> dict[str, Any]:
    """In float32. Memory is all that loading the model and encoding add to a process."""
    tokens, length = (2048, 64) if tiny else (4096, 256)
    with workloads.t5_small(tiny) as (name, label):
        design = Design(model=T5(name=name), segment_length=length)
        contenders = {encoder: partial(encode_random, build(encoder, design), tokens) for encoder in ENCODERS}
        seconds = interleaved(contenders, repeats)
        peaks = {encoder: peak_memory(load_and_encode, encoder, design, tokens) for encoder in ENCODERS}
    return {
        "model": label,
        "tokens": tokens,
        "segment_length": length,
        **{f"{encoder}_seconds": seconds[encoder] for encoder in ENCODERS},
        **{f"{encoder}_megabytes": peaks[encoder] / 1e6 for encoder in ENCODERS},
        "time_ratio": seconds["segments"] / seconds["stock"],
        "memory_ratio": peaks["segments"] / peaks["stock"],
    }
