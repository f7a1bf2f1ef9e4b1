"""Through submitit's local executor, and against stand-ins for Slurm's commands."""

import os
import signal
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from plmlab.errors import InputError
from plmlab.training.cluster.workers import execute_all
from plmlab.training.execute import execute
from plmlab.training.job import WorkerError
from plmlab.training.store.folders import find_finished
from training.processes import alive, caller
from training.toys import Act, Toy, diary, gate, wait_until

submitit = pytest.importorskip("submitit")


@pytest.fixture
def local(options, on_cpu):
    return options.replace(slurm={"cluster": "local"})


@pytest.fixture
def cluster(tmp_path, monkeypatch):
    """Commands that run nothing. sbatch keeps its scripts, and squeue lists each job in the state given."""
    folder = tmp_path / "bin"
    folder.mkdir()
    monkeypatch.setenv("PATH", str(folder), prepend=os.pathsep)
    monkeypatch.setattr("plmlab.training.cluster.workers.time.sleep", lambda seconds: None)

    def install(state, sbatch='n=$(ls "$0"-* 2>/dev/null | wc -l); cp "$1" "$0"-$((n+1)); echo job $((n+1))'):
        squeue = f"for n in 1 2 3 4; do echo $n {state}; done"
        for name, script in {
            "sbatch": sbatch,
            "squeue": squeue,
            "scancel": "",
            "srun": "",
            "sacct": "",
        }.items():
            (folder / name).write_text(f"#!/bin/sh\n{script}\n")
            (folder / name).chmod(0o755)
        return folder

    return install


def test_a_pre_empted_run_over_two_processes_is_requeued_and_resumes(local, monkeypatch, tmp_path):
    monkeypatch.setenv("PLMLAB_CHECKPOINT_SECONDS", "0")
    run = Toy(gate_after=4)

    def pre_empt():
        try:
            wait_until(lambda: len(diary("waiting")) == 2)
            (first,) = (entry["pid"] for entry in diary("waiting") if entry["rank"] == 0)
            os.kill(first, signal.SIGUSR2)
            wait_until(lambda: not alive(first))
        finally:
            gate().touch()  # the other process now fails, for want of the first

    with ThreadPoolExecutor() as thread:
        pre_empting = thread.submit(pre_empt)
        execute_all([run], local.replace(devices=2))
    pre_empting.result()

    assert len(diary("began")) == 4
    assert [entry["step"] for entry in diary("step") if entry["rank"] == 0] == [0, 1, 2, 3, 4, 5]
    assert not list((local.out / "runs" / ".slurm").iterdir())
    alone = execute(run, local.replace(out=tmp_path / "alone"))
    np.testing.assert_allclose(
        find_finished(run, local).arrays["weights"], alone.arrays["weights"], atol=1e-5
    )


def test_a_jobs_bad_input_is_raised_here(local):
    with pytest.raises(InputError, match=r"^Row 3 has no answer\."):
        execute_all([Act(does="refuse")], local)


def test_stopping_the_caller_cancels_its_jobs(local):
    with caller("[Act(does='wait')]", local) as parent:
        (began,) = wait_until(lambda: diary("began"))
        parent.terminate()
        assert parent.wait() == -signal.SIGTERM
        wait_until(lambda: not alive(began["pid"]), seconds=30)


def test_what_slurm_is_asked_for(cluster, options):
    folder = cluster("TIMEOUT")
    asked = {
        "partition": "big",
        "nodes": 2,
        "gpus_per_node": 4,
        "setup": "module load cuda",
        "max_num_timeout": 2,
    }
    with pytest.raises(
        WorkerError, match=r"Job 1, which executed nothing-none-seed0, ended as TIMEOUT.*\.slurm"
    ):
        execute_all([Act()], options.replace(slurm=asked, devices=8))
    lines = (folder / "sbatch-1").read_text().splitlines()
    flags = ["partition=big", "nodes=2", "ntasks-per-node=4", "gpus-per-node=4", "time=240", "requeue"]
    assert {"module load cuda", *(f"#SBATCH --{flag}" for flag in flags)} <= set(lines)
    (submitted,) = options.out.glob("runs/.slurm/*/1_submitted.pkl")
    assert submitit.helpers.DelayedSubmission.load(submitted)._timeout_countdown == 2


def test_a_job_that_someone_cancels_is_named(cluster, options):
    cluster("CANCELLED")
    with pytest.raises(WorkerError, match=r"Job 1, .* ended as CANCELLED"):
        execute_all([Act()], options.replace(slurm={}))


@pytest.mark.parametrize(
    ("asked", "message"),
    [
        ({"partiton": "big"}, "Did you mean 'partition'"),
        ({"timeout_min": "2h"}, "timeout_min must be a whole number"),
        ({"nodes": 2}, "--devices 1 counts the processes on all nodes"),
        ({"cluster": "pbs"}, "Unknown --slurm cluster"),
        ({"partition": "none"}, "Slurm refused the job. sbatch: invalid partition"),
    ],
)
def test_bad_parameters(asked, message, cluster, options):
    cluster("PENDING", sbatch="echo sbatch: invalid partition >&2; exit 1")
    with pytest.raises(InputError, match=message):
        execute_all([Act()], options.replace(slurm=asked))


def test_without_slurm_nothing_runs_locally_instead(options, monkeypatch, tmp_path):
    monkeypatch.setenv("PATH", str(tmp_path))
    with pytest.raises(InputError, match="needs Slurm's commands"):
        execute_all([Act()], options.replace(slurm={}))


def test_without_submitit(local, monkeypatch):
    monkeypatch.setitem(sys.modules, "submitit", None)
    monkeypatch.delitem(sys.modules, "plmlab.training.cluster.slurm", raising=False)
    with pytest.raises(InputError, match=r"plmlab\[slurm\]"):
        execute_all([Act()], local)
