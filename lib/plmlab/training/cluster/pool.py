"""Worker processes on this machine. Each imports torch once, and executes one job after another."""

import os
import signal
import subprocess
import sys
import tempfile
import threading
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from queue import SimpleQueue

import psutil

from plmlab import events
from plmlab.errors import InputError
from plmlab.files import write_text
from plmlab.options import Options
from plmlab.training.cluster.rendezvous import host_meeting, rank_environment
from plmlab.training.job import Job, WorkerError, execute_and_report, failure_of, has_succeeded, report_file
from plmlab.training.run import Run

THREAD_VARIABLES = ("OMP_NUM_THREADS", "MKL_NUM_THREADS", "OPENBLAS_NUM_THREADS", "RAYON_NUM_THREADS")


def visible_gpus() -> list[str]:
    """The GPUs that the caller may use, as CUDA_VISIBLE_DEVICES names them."""
    import torch

    count = 0 if os.environ.get("PLMLAB_DEVICE") == "cpu" else torch.cuda.device_count()
    listed = os.environ.get("CUDA_VISIBLE_DEVICES")
    return [name.strip() for name in listed.split(",")][:count] if listed else [str(n) for n in range(count)]


def share_out(workers: int, devices: int) -> list[dict[str, str]]:
    """Each worker's part of the machine, as environment variables. A worker is `devices` processes."""
    import torch

    gpus = visible_gpus()
    if devices > 1 and torch.backends.mps.is_available() and os.environ.get("PLMLAB_DEVICE") != "cpu":
        raise InputError(
            "--devices needs CUDA GPUs. Set PLMLAB_DEVICE=cpu to share a run among CPU processes."
        )
    if 0 < len(gpus) < devices:
        raise InputError(f"--devices {devices} needs as many GPUs, and this process sees {len(gpus)}.")
    if 0 < len(gpus) < workers * devices:
        events.emit("note", text=f"There are more worker processes than GPUs ({len(gpus)}): some share one.")
    threads = max(1, torch.get_num_threads() // (workers * devices))
    shares = [dict.fromkeys(THREAD_VARIABLES, str(threads)) for _ in range(workers)]
    for number, share in enumerate(shares if gpus else []):
        own = [gpus[(number * devices + rank) % len(gpus)] for rank in range(devices)]
        share["CUDA_VISIBLE_DEVICES"] = ",".join(own)
    return shares


class Worker:
    """The processes that share one run at a time. They start with their first job."""

    def __init__(self, share: dict[str, str], devices: int, log: Path) -> None:
        self.run: Run | None = None
        self._share, self._devices, self._log = share, devices, log
        self._processes: list[subprocess.Popen] = []
        self._meeting: object = None

    def start(self, run: Run, path: Path) -> None:
        if any(process.poll() is not None for process in self._processes):
            self.stop()
        if not self._processes:
            self._launch()
        self.run, self._path = run, path
        for process in self._processes:
            assert process.stdin
            with suppress(BrokenPipeError):  # its death is reported by `outcome`
                process.stdin.write(bytes(path) + b"\n")

    def _launch(self) -> None:
        ranks: list[dict[str, str]] = [{}]
        if self._devices > 1:
            self._meeting = meeting = host_meeting()
            ranks = [rank_environment(rank, self._devices, meeting.port) for rank in range(self._devices)]
        # This very copy of plmlab, however the caller came by it.
        root = str(Path(__file__).resolve().parents[3])
        script = f"import sys; sys.path.append({root!r}); from {__name__} import serve; serve()"
        with self._log.open("ab") as log:
            for rank in ranks:
                self._processes.append(
                    subprocess.Popen(
                        [sys.executable, "-P", "-u", "-c", script],
                        env=os.environ | self._share | rank,
                        stdin=subprocess.PIPE,
                        stdout=log,
                        stderr=log,
                        bufsize=0,
                    )
                )

    def outcome(self) -> tuple[Run, Exception | None] | None:
        """The run and its error, once it has ended."""
        if (run := self.run) is None:
            return None
        error = None
        if not has_succeeded(self._path):
            # A death comes first: the errors of the run's other processes only follow from it.
            reported = failure_of(self._path, run)
            if not (error := self._death(run) or reported):
                return None
            self.stop()
        self.run = None
        return run, error

    def _death(self, run: Run) -> WorkerError | None:
        for status in (process.poll() for process in self._processes):
            if status is None:
                continue
            if status == -9:
                how = "was killed (SIGKILL), most often for lack of memory."
            elif status < 0:
                how = f"died of signal {-status} ({signal.strsignal(-status)})."
            else:
                lines = self._log.read_text(encoding="utf-8", errors="replace").strip().splitlines()
                how = f"ended with exit status {status}." + (f" Its last words: {lines[-1]}" if lines else "")
            return WorkerError(f"The process that executed {run.name} {how}")
        return None

    def stop(self) -> None:
        """At once: a run that is killed at any moment can resume."""
        for process in self._processes:
            if process.poll() is None:
                kill_family(process.pid)
        for process in self._processes:
            process.communicate()
        self._processes, self._meeting = [], None


class LocalPool:
    poll_seconds = 0.05

    def __init__(self, options: Options, runs: int) -> None:
        shares = share_out(min(options.jobs, runs), options.devices)
        # Not under --out, so that a full disk there can still be reported.
        self._temporary = tempfile.TemporaryDirectory(prefix="plmlab-jobs-", ignore_cleanup_errors=True)
        self._folder = Path(self._temporary.name)
        self._workers = [
            Worker(share, options.devices, self._folder / f"{number}.log")
            for number, share in enumerate(shares)
        ]
        self._started = 0
        self.size = len(shares)

    def start(self, run: Run, job: Job) -> None:
        self._started += 1
        path = self._folder / f"{self._started}.json"
        write_text(path, job.model_dump_json())
        next(worker for worker in self._workers if worker.run is None).start(run, path)

    def ended(self) -> Iterator[tuple[Run, Exception | None]]:
        return filter(None, (worker.outcome() for worker in self._workers))

    def close(self) -> None:
        for worker in self._workers:
            worker.stop()
        self._temporary.cleanup()


def kill_family(pid: int) -> None:
    with suppress(psutil.NoSuchProcess):
        head = psutil.Process(pid)
        for process in [*head.children(recursive=True), head]:
            with suppress(psutil.NoSuchProcess):
                process.kill()


def serve() -> None:
    """Execute the job files named on standard input. It closes when the parent ends, however that ends."""
    paths: SimpleQueue[Path] = SimpleQueue()

    def listen() -> None:
        with open(os.dup(0), "rb") as lines:
            for line in lines:
                paths.put(Path(os.fsdecode(line.removesuffix(b"\n"))))
        kill_family(os.getpid())

    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C reaches the parent too, which decides
    threading.Thread(target=listen, daemon=True).start()
    while True:
        path = paths.get()
        try:
            execute_and_report(path)
        except Exception:
            # Having reported, wait to be stopped: to exit would make the run's other processes fail too.
            if not report_file(path).exists():
                raise
