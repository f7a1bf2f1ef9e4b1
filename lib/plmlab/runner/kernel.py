"""Execute one notebook with nbclient, in a kernel that leaves no process behind."""

import asyncio
import os
import signal
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, NamedTuple

import psutil
from jupyter_client.kernelspec import KernelSpec
from jupyter_client.manager import AsyncKernelManager
from nbclient import NotebookClient
from nbclient.exceptions import CellExecutionError
from nbformat import NotebookNode

from plmlab.errors import InputError
from plmlab.runner.messages import one_line

POLL_SECONDS = 0.2
GRACE_SECONDS = 5  # for an interrupted cell to stop its workers and cancel its Slurm jobs
LONGEST_SOCKET_FOLDER = 80  # a socket's whole path may have about 100 bytes
# Freezing spares the garbage collector a search of all of torch and transformers as the kernel exits.
LAUNCHER = (
    "import atexit, gc, runpy; atexit.register(gc.freeze); "
    "runpy.run_module('ipykernel_launcher', run_name='__main__', alter_sys=True)"
)


class Stopped(Exception):
    """The runner was told to stop by a signal."""


class Failure(NamedTuple):
    cell: int
    """Counted from 1, Markdown cells included."""
    cause: str
    bad_input: bool = False


class Kernel(AsyncKernelManager):
    @property
    def kernel_spec(self) -> KernelSpec:
        """This very Python: a `python3` kernel of the user's may belong to another environment."""
        return KernelSpec(argv=[sys.executable, "-c", LAUNCHER, "-f", "{connection_file}"], language="python")


async def execute(
    document: NotebookNode, environment: dict[str, str], scratch: Path, watch: Callable[[int], None]
) -> Failure | None:
    """Fill `document` with outputs, telling `watch` the running cell. Raises Stopped after a signal."""
    kernel: Any = Kernel(connection_file=str(scratch / "kernel.json"))
    if os.name == "posix" and len(bytes(scratch)) <= LONGEST_SOCKET_FOLDER:
        kernel.transport, kernel.ip = "ipc", str(scratch / "ipc")  # kernels would race for TCP ports
    client = NotebookClient(
        document, kernel, startup_timeout=300, iopub_timeout=60, coalesce_streams=True, record_timing=False
    )
    number, family = 0, set()

    async def run_cells() -> None:
        nonlocal number
        await client.async_start_new_kernel_client()
        for number, cell in enumerate(document.cells, 1):
            if not signals:
                await client.async_execute_cell(cell, number - 1)

    with noting_signals() as signals, (scratch / "kernel.log").open("wb") as log:
        await kernel.start_kernel(env=environment, stdout=log, stderr=log)
        process, cells = kernel.provisioner.process, asyncio.create_task(run_cells())
        try:
            while not cells.done() and not signals:
                await asyncio.wait([cells], timeout=POLL_SECONDS)
                with suppress(psutil.Error):  # noted while the kernel lives: orphans can't be traced to it
                    family |= set(psutil.Process(process.pid).children(recursive=True))
                watch(number)
            if not cells.done():
                await kernel.interrupt_kernel()
                await asyncio.wait([cells], timeout=GRACE_SECONDS)
        finally:
            status = process.poll()
            if kernel.has_kernel:
                await kernel.shutdown_kernel(now=bool(signals) or status is not None)
            for descendant in family:
                with suppress(psutil.Error):
                    descendant.kill()
            cells.cancel()
            (error,) = await asyncio.gather(cells, return_exceptions=True)
            if client.kc:
                client.kc.stop_channels()
    if signals:
        raise Stopped
    if isinstance(error, CellExecutionError):
        return raised(number, error.ename, error.evalue)
    if error and status is not None:
        return Failure(number, cause_of_death(status, scratch / "kernel.log"))
    return raised(number, type(error).__name__, str(error)) if error else None


@contextmanager
def noting_signals() -> Iterator[list[int]]:
    """Only note a signal: an exception could strike in the middle of cleaning up."""
    noted: list[int] = []
    numbers = [signal.SIGINT, signal.SIGTERM]
    if os.name == "posix" and signal.getsignal(signal.SIGHUP) != signal.SIG_IGN:  # as under nohup
        numbers.append(signal.SIGHUP)
    before = {number: signal.signal(number, lambda number, _: noted.append(number)) for number in numbers}
    try:
        yield noted
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)


def raised(cell: int, name: str, message: str) -> Failure:
    if name == InputError.__name__ or (name == "ValidationError" and "validation error" in message):
        return Failure(cell, one_line(message), bad_input=True)
    if name == "SystemExit":
        return Failure(cell, f"It called sys.exit({message}) before the notebook's end.")
    return Failure(cell, f"{name}: {one_line(message)}".removesuffix(": "))


def cause_of_death(status: int, log: Path) -> str:
    if status == -9:
        return "The kernel was killed (SIGKILL), most often for lack of memory."
    how = f"of {signal.Signals(-status).name}" if status < 0 else f"with exit status {status}"
    lines = log.read_text(encoding="utf-8", errors="replace").strip().splitlines()
    return f"The kernel died {how}." + (f" Its last words: {lines[-1]}" if lines else "")
