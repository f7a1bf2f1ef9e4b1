"""All of the releases' records, those too that the committed results have since replaced."""

import gzip
import json

import numpy as np
import pytest

from plmlab.errors import InputError
from plmlab.training.store.folders import find_reusable
from plmlab.training.store.record import read_record
from plmlab_tools.reproduction import run_of
from released.examples import RELEASES


@pytest.mark.parametrize(("release", "count"), [("0.1.0", 174), ("0.2.0", 348)])
def test_each_record_opens_and_reuse_finds_it_for_its_own_run(release, count, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)  # away from the folders that stand in for Hub models
    folders = []
    for line in gzip.decompress((RELEASES[release] / "records.jsonl.gz").read_bytes()).splitlines():
        stored = json.loads(line)
        folders.append(folder := tmp_path / stored["study"] / stored["id"])
        folder.mkdir(parents=True)
        (folder / "record.json").write_bytes(line)
        np.savez(folder / "arrays.npz")
    records = [read_record(folder).checked() for folder in folders]
    assert len(records) == count
    for record in records:
        if record.kind in ("AttentionRun", "AnswersRun"):
            with pytest.raises(InputError, match="which this library lacks"):
                run_of(record)
        elif release == "0.1.0" and "experiment=distance" in record.id:
            with pytest.raises(InputError, match="can't repeat the settings"):
                run_of(record)
        else:
            assert find_reusable(run_of(record), [tmp_path]).folder == record.folder
