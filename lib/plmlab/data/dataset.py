"""A data set as a setting of a run, and the policy by which each profile finds its data."""

import hashlib
import json
from collections.abc import Mapping
from dataclasses import replace
from operator import attrgetter
from typing import Any

from pydantic import Field

from plmlab.data.builtin import load_sample
from plmlab.data.catalogue import CATALOGUE, find_entry, label_of
from plmlab.data.examples import Splits, Task
from plmlab.data.splitting import limited
from plmlab.data.store import load_real, locate, required
from plmlab.errors import InputError
from plmlab.settings import Input


class Data(Input):
    """A catalogue set or a user's files, with row limits. `resolve` makes one."""

    name: str
    subset: str = ""
    sample: bool = False
    train: int | None = Field(default=None, ge=0)
    dev: int | None = Field(default=None, ge=0)
    test: int | None = Field(default=None, ge=0)

    @property
    def label(self) -> str:
        return label_of(self.name, self.subset)

    @property
    def task(self) -> Task:
        return CATALOGUE[self.name].task

    def load(self) -> Splits[Any]:
        whole = (load_sample if self.sample else load_real)(self.name, self.subset)
        return replace(
            whole,
            train=limited(whole.train, self.train),
            dev=limited(whole.dev, self.dev),
            test=limited(whole.test, self.test),
        )

    def fingerprint(self) -> str:
        splits = self.load()
        content = [
            [attrgetter(*row.__slots__)(row) for row in part]
            for part in (splits.train, splits.dev, splits.test)
        ]
        return hashlib.sha256(json.dumps([splits.labels, content]).encode()).hexdigest()[:16]

    def downloads(self) -> list[str]:
        return [] if self.sample or available(self.name, self.subset) else [f"data set {self.label}"]


def available(name: str, subset: str = "") -> bool:
    return all(locate(*needed) for needed in required(name, subset))


def resolve(
    name: str,
    *,
    profile: str,
    task: Task | None = None,
    subset: str = "",
    train: int | None = None,
    dev: int | None = None,
    test: int | None = None,
    dev_file: str = "",
    test_file: str = "",
    columns: Mapping[str, str] | None = None,
    answer_format: str = "auto",
    split_seed: int = 0,
    check: bool = True,
) -> Data:
    find_entry(name, subset)
    data = Data(name=name, subset=subset, sample=profile == "smoke", train=train, dev=dev, test=test)
    if data.sample or not check or available(name, subset):
        return data
    if profile == "quick":
        return data.replace(sample=True)
    raise InputError(f"{data.label} is not on this machine. Set PLMLAB_DATA.")
