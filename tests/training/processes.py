"""Starting and watching real processes."""

import subprocess
import sys
from contextlib import contextmanager, suppress

import psutil


@contextmanager
def python(*arguments, **settings):
    """A process that, whatever the test does, ends with the block."""
    with subprocess.Popen([sys.executable, *map(str, arguments)], text=True, **settings) as process:
        try:
            yield process
        finally:
            if process.poll() is None:
                for member in [*psutil.Process(process.pid).children(recursive=True), process]:
                    with suppress(psutil.NoSuchProcess):
                        member.kill()


def caller(runs, options):
    """A process that executes `runs`, which is Python text, as a notebook would."""
    script = f"""
import signal
from plmlab.options import Options
from plmlab.training.cluster.workers import execute_all
from training.toys import *
signal.signal(signal.SIGINT, signal.default_int_handler)
execute_all({runs}, Options.model_validate_json({options.model_dump_json()!r}))
"""
    return python("-c", script, stderr=subprocess.DEVNULL)


def alive(pid):
    with suppress(psutil.NoSuchProcess):
        return psutil.Process(pid).status() != psutil.STATUS_ZOMBIE
    return False
