"""A finished run on disk: `record.json` and `arrays.npz`. Analysis reads nothing else."""

import json
from dataclasses import dataclass, fields
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from plmlab.errors import InputError
from plmlab.files import replacing, write_text
from plmlab.training.run import Identity, Result, Score

FORMAT = 1
RECORD, ARRAYS, TEXTS = "record.json", "arrays.npz", "texts.json"


@dataclass(frozen=True)
class Record:
    folder: Path
    id: str
    study: str
    kind: str
    """The name of the run's class."""
    identity: Identity
    settings: dict[str, Any]
    scores: list[Score]
    curve: list[dict[str, float]]
    info: dict[str, Any]
    provenance: dict[str, Any]

    @property
    def seed(self) -> int:
        return self.settings["seed"]

    @cached_property
    def arrays(self) -> dict[str, np.ndarray]:
        with np.load(self.folder / ARRAYS, allow_pickle=False) as arrays:
            return dict(arrays)

    @cached_property
    def texts(self) -> dict[str, list[str]]:
        """Empty for a record that was reused from committed results."""
        path = self.folder / TEXTS
        return json.loads(path.read_text(encoding="utf-8")) if path.exists() else {}

    @property
    def kept(self) -> Path | None:
        """The folder of the kept model, if there is one."""
        return self.folder / "model" if (self.folder / "model").is_dir() else None


def read_record(folder: Path) -> Record:
    try:
        stored = json.loads((folder / RECORD).read_text(encoding="utf-8"))
        if (version := stored["format"]) <= FORMAT:
            stored["identity"] = Identity(**stored["identity"])
            stored["scores"] = [Score(**score) for score in stored["scores"]]
            return Record(folder, **{field.name: stored[field.name] for field in fields(Record)[1:]})
    except (ValueError, KeyError, TypeError) as error:
        raise InputError(
            f"{folder / RECORD} is damaged. Delete its folder to train the run again."
        ) from error
    raise InputError(f"{folder} was written by a newer plmlab (format {version}). Upgrade to read it.")


def write_record(folder: Path, header: dict[str, Any], result: Result) -> None:
    with replacing(folder / ARRAYS) as scratch:
        np.savez_compressed(scratch, allow_pickle=False, **result.arrays)
    if result.texts:
        write_text(folder / TEXTS, json.dumps(result.texts, ensure_ascii=False))
    scores = [score._replace(value=float(score.value))._asdict() for score in result.scores]
    stored = {"format": FORMAT, **header, "scores": scores, "curve": result.curve, "info": result.info}
    write_text(folder / RECORD, json.dumps(stored, indent=1, default=lambda value: value.tolist()) + "\n")
