"""The device and processes that Accelerate gives us, and the precision they are good at."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any, TypeVar

import torch
from accelerate import Accelerator
from accelerate.utils import gather_object

from plmlab.errors import InputError
from plmlab.training.allocator import cache_no_kernels
from plmlab.training.recipe import Precision

T = TypeVar("T")
CPU_TOKENS, MOST_GPU_TOKENS = 2048, 32768
GPU_SHARERS = "PLMLAB_PROCESSES_A_GPU"


@cache
def accelerator() -> Accelerator:
    """Precision is left to `autocast`: Accelerate fixes it once a process, and runs differ in it."""
    cache_no_kernels()  # here, since every run asks for its device before it computes
    torch.backends.cuda.enable_cudnn_sdp(False)  # it would build a plan for each new shape of batch
    gpu = torch.cuda.is_available() or torch.backends.mps.is_available()
    return Accelerator(cpu=not gpu or os.environ.get("PLMLAB_DEVICE") == "cpu", mixed_precision="no")


def device() -> torch.device:
    chosen = accelerator().device
    return torch.device("cpu") if chosen.type == "cpu" else chosen


def gather(values: list[T]) -> list[T]:
    """Every process's list, joined in the order of the processes. All of them must call it."""
    return gather_object(values) if accelerator().num_processes > 1 else values


def token_limit(module: torch.nn.Module) -> int:
    """The tokens of a micro-batch: what suits a CPU's cache, or fills half of a GPU's spare memory."""
    model: Any = next((part for part in module.modules() if hasattr(part, "get_output_embeddings")), None)
    if device().type != "cuda" or model is None:
        return CPU_TOKENS
    state = 20 * sum(weight.numel() for weight in module.parameters())  # with gradient, moments and a cast
    sharers = int(os.environ.get(GPU_SHARERS, 1))
    spare = torch.cuda.get_device_properties(device()).total_memory // sharers - state
    activations = 64 * model.config.hidden_size * model.config.num_hidden_layers
    logits = 0 if model.get_output_embeddings() is None else 12 * model.config.vocab_size
    return min(max(spare // 2 // (activations + logits), CPU_TOKENS // 2), MOST_GPU_TOKENS)


def has_bfloat16() -> bool:
    """In hardware. Emulated bfloat16 is far slower than float32."""
    if device().type == "cuda":
        return torch.cuda.is_bf16_supported(including_emulation=False)
    return device().type == "cpu" and torch.cpu._is_avx512_bf16_supported()


def dtype_for(precision: Precision) -> torch.dtype:
    if precision == "auto":
        return (
            torch.bfloat16 if has_bfloat16() else torch.float16 if device().type == "cuda" else torch.float32
        )
    if precision == "float16" and device().type != "cuda":
        raise InputError("Precision float16 needs a CUDA GPU. Use auto.")
    return getattr(torch, precision)


def autocast(precision: Precision, *, cache: bool = True) -> torch.autocast:
    dtype = dtype_for(precision)
    mixed = dtype != torch.float32
    return torch.autocast(device().type, dtype=dtype if mixed else None, enabled=mixed, cache_enabled=cache)


@contextmanager
def flushing_subnormals() -> Iterator[None]:
    """Round floats below 1e-38 to zero. A CPU is slow at them, and T5's word probabilities are full of them.

    The switch is the calling thread's, so it helps most at one thread a run. It acts on NumPy and Python too.
    """
    was_flushing = not torch.tensor(1e-40, dtype=torch.float32).item()
    torch.set_flush_denormal(True)
    try:
        yield
    finally:
        torch.set_flush_denormal(was_flushing)
