"""The device and processes that Accelerate gives us, and the precision they are good at."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from typing import TypeVar

import torch
from accelerate import Accelerator
from accelerate.utils import gather_object

from plmlab.errors import InputError
from plmlab.training.allocator import cache_no_kernels
from plmlab.training.recipe import Precision

T = TypeVar("T")


@cache
def accelerator() -> Accelerator:
    """Precision is left to `autocast`: Accelerate fixes it once a process, and runs differ in it."""
    cache_no_kernels()  # here, since every run asks for its device before it computes
    gpu = torch.cuda.is_available() or torch.backends.mps.is_available()
    return Accelerator(cpu=not gpu or os.environ.get("PLMLAB_DEVICE") == "cpu", mixed_precision="no")


def device() -> torch.device:
    chosen = accelerator().device
    return torch.device("cpu") if chosen.type == "cpu" else chosen


def gather(values: list[T]) -> list[T]:
    """Every process's list, joined in the order of the processes. All of them must call it."""
    return gather_object(values) if accelerator().num_processes > 1 else values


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


def autocast(precision: Precision) -> torch.autocast:
    dtype = dtype_for(precision)
    mixed = dtype != torch.float32
    return torch.autocast(device().type, dtype=dtype if mixed else None, enabled=mixed)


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
