"""Measuring time and memory on a noisy machine."""

import multiprocessing
import statistics
import sys
import time
from collections.abc import Callable, Mapping
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any

import psutil
import torch

from plmlab.training import devices


def interleaved(
    contenders: Mapping[str, Callable[[], object]], repeats: int, *, warm_up: bool = True
) -> dict[str, float]:
    """Each contender's median seconds. They take turns, so that a slow spell hits them all."""
    if warm_up:
        for contender in contenders.values():
            contender()
    rounds = [{name: seconds(contender) for name, contender in contenders.items()} for _ in range(repeats)]
    return {name: statistics.median(times[name] for times in rounds) for name in contenders}


def seconds(function: Callable[[], object]) -> float:
    wait = torch.accelerator.synchronize if devices.device().type != "cpu" else lambda: None
    wait()
    started = time.perf_counter()
    function()
    wait()
    return time.perf_counter() - started


def peak_memory(function: Callable[..., object], *arguments: Any, whole_process: bool = False) -> int:
    """The most bytes that a module-level function adds, in a fresh process; on a GPU, of the GPU's memory."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as fresh:
        return fresh.submit(_peak_memory, function, arguments, whole_process).result()


def _peak_memory(function: Callable[..., object], arguments: tuple[Any, ...], whole_process: bool) -> int:
    before = 0 if whole_process else psutil.Process().memory_info().rss
    function(*arguments)
    if devices.device().type == "cuda":
        return torch.cuda.max_memory_allocated()
    if sys.platform == "linux":  # there, getrusage would include the parent's peak
        return 1024 * int(Path("/proc/self/status").read_text().split("VmHWM:")[1].split()[0]) - before
    import resource

    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss - before
