import os
from pathlib import Path

import pytest
import torch

from plmlab.options import Options
from plmlab.training.run import Work


@pytest.fixture(autouse=True)
def surroundings(monkeypatch, tmp_path):
    """One thread here and in every process started, since the last bits of a sum depend on the number."""
    monkeypatch.setenv("TOY_FOLDER", str(tmp_path))
    monkeypatch.setenv("OMP_NUM_THREADS", "1")
    monkeypatch.setenv("PYTHONPATH", str(Path(__file__).parents[1]), prepend=os.pathsep)
    monkeypatch.delenv("PLMLAB_CHECKPOINT_SECONDS", raising=False)
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    yield
    torch.set_num_threads(threads)


@pytest.fixture
def options(tmp_path):
    return Options(out=tmp_path / "out")


@pytest.fixture
def work(tmp_path):
    return Work(seed=3, scratch=tmp_path / "scratch", keyed=True)


@pytest.fixture
def on_cpu(monkeypatch):
    """For the processes that a test starts: a machine with one GPU can't give two of them one each."""
    monkeypatch.setenv("PLMLAB_DEVICE", "cpu")
