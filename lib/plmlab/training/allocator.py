"""Keeping freed memory for the next micro-batch, in pieces large enough to use."""

import ctypes
import os
import platform
from functools import cache

import torch

M_TRIM_THRESHOLD, M_MMAP_MAX = -1, -4  # from glibc's malloc.h


@cache
def reuse_freed_memory() -> None:
    """Otherwise glibc returns each large tensor to the system, and the next faults on every page."""
    if platform.libc_ver()[0] == "glibc":
        libc = ctypes.CDLL(None)
        libc.mallopt(M_MMAP_MAX, 0)
        libc.mallopt(M_TRIM_THRESHOLD, 2**31 - 1)


def cache_no_kernels() -> None:
    """oneDNN keeps a kernel for each new shape. These split the freed memory, so a long run keeps growing.

    The cache stays where matrix products need it: with bfloat16, and on ARM. Elsewhere it serves only GELU.
    oneDNN reads the setting at its first kernel.
    """
    if platform.machine() in ("x86_64", "AMD64") and not torch.cpu._is_avx512_bf16_supported():
        os.environ.setdefault("ONEDNN_PRIMITIVE_CACHE_CAPACITY", "0")
