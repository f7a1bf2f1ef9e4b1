"""Encoding one long input: segments with the cross-segment layer, against the stock T5 encoder."""

from functools import partial
from typing import Any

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
    name, tokens, length = ("tiny-t5", 2048, 64) if tiny else ("google-t5/t5-small", 4096, 256)
    design = Design(model=T5(name=name), segment_length=length)
    seconds = interleaved({e: partial(encode_random, build(e, design), tokens) for e in ENCODERS}, repeats)
    peaks = {encoder: peak_memory(load_and_encode, encoder, design, tokens) for encoder in ENCODERS}
    return {
        "model": design.label,
        "tokens": tokens,
        "segment_length": length,
        **{f"{encoder}_seconds": seconds[encoder] for encoder in ENCODERS},
        **{f"{encoder}_megabytes": peaks[encoder] / 1e6 for encoder in ENCODERS},
        "time_ratio": seconds["segments"] / seconds["stock"],
        "memory_ratio": peaks["segments"] / peaks["stock"],
    }
