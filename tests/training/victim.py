"""Executes a job three times, and is killed in each: mid-epoch, mid-checkpoint and mid-record.

It lacks all that a bare GPU node may lack, and forks for each attempt so as to import only once.
"""

import itertools
import json
import os
import signal
import sys
from importlib import import_module
from pathlib import Path

ABSENT = [
    "IPython",
    "ipykernel",
    "ipywidgets",
    "jupyter_client",
    "nbformat",
    "papermill",
    "spacy",
    "submitit",
]
STUDIES = ["cet", "calibration", "exposure", "crosslingual", "generation"]


def die_in(owner, name, call, written=None):
    """Die once `owner.name` has returned for the `call`th time, with half of the file that it wrote."""
    function, calls = getattr(owner, name), itertools.count(1)

    def fatal(*arguments, **settings):
        result = function(*arguments, **settings)
        if next(calls) == call:
            if written is not None:
                os.truncate(arguments[written], os.path.getsize(arguments[written]) // 2)
            os.kill(os.getpid(), signal.SIGKILL)
        return result

    setattr(owner, name, fatal)


if __name__ == "__main__":
    sys.modules.update(dict.fromkeys(ABSENT))
    import numpy as np
    from safetensors import safe_open

    from plmlab.training import checkpoint, job, step
    from plmlab.training.cluster import workers  # noqa: F401

    for study in STUDIES:
        import_module(f"plmlab.{study}")
    import_module("transformers.models.roberta.modeling_roberta")

    for death in [(step, "accumulate", 3), (checkpoint, "save_file", 5, 1), (np, "savez_compressed", 1, 0)]:
        if (child := os.fork()) == 0:
            die_in(*death)
            job.execute_job(Path(sys.argv[1]))
            os._exit(0)
        status = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
        (saved,) = Path(sys.argv[2]).glob("runs/*/.partial-*/train.safetensors")
        with safe_open(saved, framework="np") as file:
            print(status, json.loads(file.metadata()["history"])["steps"], flush=True)
