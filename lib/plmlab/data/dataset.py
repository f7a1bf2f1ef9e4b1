"""A data set as a setting of a run, and how its name is resolved."""

import logging
from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import replace
from functools import lru_cache
from pathlib import Path
from typing import Any, Self

from pydantic import Field, model_validator

from plmlab.data import ours, store
from plmlab.data.aligned import find_files
from plmlab.data.builtin import load_sample
from plmlab.data.catalogue import CATALOGUE, find_entry, label_of
from plmlab.data.examples import SPLITS, Splits, Task, has_answer
from plmlab.data.fetching import fetch
from plmlab.data.folders import cache_folder, check_folder, data_folder
from plmlab.data.languages import language_in
from plmlab.data.network import DownloadError
from plmlab.data.overlap import is_seen
from plmlab.data.reading import check_task, guess_task, understand, with_encoding
from plmlab.data.sources import Source, as_file, published_splits
from plmlab.data.splitting import limited
from plmlab.data.store import Stamps, load_real
from plmlab.data.user_files import UserFiles, load_files, without_seen
from plmlab.errors import InputError, unknown
from plmlab.profiles import find_profile
from plmlab.settings import Input

logger = logging.getLogger(__name__)

KINDS = {"choice": "multiple-choice questions", "label": "labelled texts", "parallel": "parallel text"}


class Data(Input):
    """A catalogue set or a user's files, with row limits. `resolve` makes one."""

    name: str
    """The set's name in the catalogue, or the name of the user's file."""
    subset: str = ""
    """The language, for a set that has several."""
    sample: bool = False
    """The built-in sample stands in for the set."""
    train: int | None = Field(default=None, ge=0)
    """At most this many rows: a fixed draw, which holds that of every lower limit."""
    dev: int | None = Field(default=None, ge=0)
    test: int | None = Field(default=None, ge=0)
    draw: int = Field(default=0, ge=0, exclude_if=lambda draw: not draw)
    """Another number draws other training rows."""
    own: UserFiles | None = None
    """The user's files, for a set that is not in the catalogue."""
    whole_copy: bool = Field(default=False, exclude_if=lambda whole: not whole)
    """A larger copy than the one behind the committed results is not cut to their rows."""
    test_for: "Data | None" = Field(default=None, exclude_if=lambda data: data is None)
    """The training data whose rows are left out of this test-only file."""

    @model_validator(mode="after")
    def _is_known(self) -> Self:
        if not self.own:
            find_entry(self.name, self.subset)
        return self

    @property
    def label(self) -> str:
        return label_of(self.name, self.subset)

    @property
    def task(self) -> Task:
        return self.own.task if self.own else CATALOGUE[self.name].task

    @property
    def is_local(self) -> bool:
        return self.own is not None

    @property
    def published(self) -> int:
        """This counts a complete copy's rows. It is 0 for the sample, a user's files, or where unknown."""
        return 0 if self.own or self.sample else CATALOGUE[self.name].published

    @property
    def caveat(self) -> str:
        """This is what a reader of a result must know of its rows, if anything. It needs no data."""
        if self.own or self.sample:
            return ""
        if self.label in ours.UNOBTAINABLE:
            return "no download has the committed results' rows"
        if self.name in ours.SUBSETS and not self.whole_copy:
            return "a fixed subset"
        names = self.name, self.subset
        with suppress(InputError):
            if self.published and available(*names) and load_real(*names).rows < self.published:
                return "a partial copy"
        return ""

    @property
    def source_language(self) -> str:
        """The code of the language that a user's file translates from, or "" where no name tells it."""
        return load_files(self.own, self.own.stamps()).source_language if self.own else ""

    @property
    def target_language(self) -> str:
        """The code of the language that the set translates into, or "" where no name tells it."""
        if self.own:
            return load_files(self.own, self.own.stamps()).target_language
        last_file = CATALOGUE[self.name].copies[0].files[-1]
        return (self.subset or language_in(last_file)) if self.task == "parallel" else ""

    def load(self) -> Splits[Any]:
        """Return the examples. The lists are the caller's to change."""
        splits = _load(self, self._stamps())
        return replace(splits, train=list(splits.train), dev=list(splits.dev), test=list(splits.test))

    def fingerprint(self) -> str:
        """Return a digest of the examples, which is the same for any format or copy of the same rows."""
        return _fingerprint(self, self._stamps())

    def downloads(self) -> list[str]:
        if self.own or self.sample:
            return []
        return [f"data set {label_of(*needed)}" for needed in _missing(self.name, self.subset)]

    def _stamps(self) -> Stamps:
        """Return a cache key for the set's files. A catalogue set that is missing is downloaded first."""
        if self.own:
            return self.own.stamps() + (self.test_for._stamps() if self.test_for else ())
        if self.sample:
            return ()
        try:
            _obtain(self, patient=True)
        except DownloadError as error:
            raise InputError(
                f"The data set {self.label} is not on this machine, and can't be downloaded ({error}). "
                f"Run `plmlab data fetch {self.name} --data DIR` where it can, "
                "and give that folder as `--data DIR` or PLMLAB_DATA."
            ) from error
        needed = store.required(self.name, self.subset)
        return store.stamps(path for name, subset in needed for path in store.locate(name, subset))


def _load_own(user: UserFiles, test_for: Data | None) -> Splits[Any]:
    splits = load_files(user, user.stamps())
    if test_for is None:
        return splits
    training, notes = test_for.load(), list(splits.notes)
    where = f"the train or dev rows of {test_for.label}"
    rows = without_seen(user.test[0], splits.test, training.train + training.dev, where, notes)
    return replace(splits, dev=rows, test=rows, notes=tuple(notes))


@lru_cache(maxsize=128)
def _load(data: Data, files: Stamps) -> Splits[Any]:
    if data.own:
        whole = _load_own(data.own, data.test_for)
    elif data.sample:
        whole = load_sample(data.name, data.subset)
    else:
        is_cut = ours.is_listed(data.name, data.subset) and not data.whole_copy
        cut = ours.committed_rows(data.name, data.subset, files) if is_cut else None
        whole = cut or load_real(data.name, data.subset)
    train = limited(whole.train, data.train, f"limit{data.draw or ''}")
    dev, test = limited(whole.dev, data.dev), limited(whole.test, data.test)
    return Splits(train, dev, test, whole.labels, whole.notes)


@lru_cache(maxsize=1024)
def _fingerprint(data: Data, files: Stamps) -> str:
    return ours.digest(_load(data, files))


def _missing(name: str, subset: str) -> list[tuple[str, str]]:
    return [needed for needed in store.required(name, subset) if not store.locate(*needed)]


def available(name: str, subset: str = "") -> bool:
    """Tell whether a catalogue set is in the data folder or the cache, without using the network."""
    return not _missing(name, subset)


def _obtain(data: Data, *, patient: bool) -> None:
    for needed in _missing(data.name, data.subset):
        fetch(*needed, cache_folder(), patient=patient)


def _real_or_sample(data: Data, profile: str) -> Data:
    """Return the catalogue set if this profile can have it. Otherwise return the sample, or raise."""
    folder, allowed = data_folder(), find_profile(profile)
    check_folder(folder)
    if allowed.sample == "never":
        data._stamps()  # This downloads the set, or says how to get it.
    try:
        _obtain(data, patient=False)
    except DownloadError as error:
        logger.warning(
            f"{data.label} can't be had ({error}), so the model-written built-in sample stands in."
        )
        return data.replace(sample=True)
    if allowed.needs_all_rows:
        rows = load_real(data.name, data.subset).rows
        if rows < data.published:
            into = f" --data {folder}" if folder else ""
            raise InputError(
                f"This copy of {data.label} has {rows:,} of the {data.published:,} published rows, "
                f"and the profile {profile} needs them all. Run `plmlab data fetch {data.name}{into}`."
            )
    return data


def _with_chosen_rows(data: Data, profile: str, check: bool) -> Data:
    """The profiles that repeat the committed results take their rows, and the others the copy as it is."""
    allowed, names = find_profile(profile), (data.name, data.subset)
    if allowed.sample != "never" or allowed.needs_all_rows:
        is_other = ours.is_listed(*names) and (
            not available(*names) or ours.differs(*names, load_real(*names))
        )
        return data.replace(whole_copy=is_other)
    if not check:
        return data
    rows = ours.committed_rows(*names, data._stamps())
    if rows is None:
        logger.warning(
            f"This copy of {data.label} has other rows than the committed results, so scores will differ."
        )
        return data.replace(whole_copy=ours.is_listed(*names))
    if ours.NOTE in rows.notes:
        logger.warning(f"{data.label}: {ours.NOTE}")
    return data


def _with_published_splits(user: UserFiles, published: Mapping[str, Path]) -> UserFiles:
    """Take a Hub set's own dev and test where the user gave no file, unless their answers are hidden."""
    for split, file in published.items():
        if getattr(user, split) or file in user.train:
            continue
        _, found = understand([user.train, (file,)], user.task, dict(user.columns), user.answer_format)
        if any(map(has_answer, found.examples)):
            user = user.replace(**{split: (file,)})
        else:
            logger.warning(f"{file.name} has no answers, so it is not used.")
    return user


def _existing(name: str, task: str | None, parameter: str) -> tuple[Path, ...]:
    """Return the absolute paths of the files that a parameter names."""
    files = find_files(name, task) if name else ()
    for file in files:
        if not file.exists() and parameter == "dataset" and "." not in name and "/" not in name:
            raise unknown("data set", name, CATALOGUE)
        if not file.is_file():
            state = "is a folder, not a file" if file.is_dir() else f"does not exist (seen from {Path.cwd()})"
            raise InputError(f"{file}, given as `{parameter}`, {state}.")
    return tuple(file.absolute() for file in files)


def _apart_from(data: Data, training: Data) -> Data:
    """Leave out of a test-only file what the model will have seen. Without overlap its settings stay."""
    if training.downloads():  # Only a dry run gets here without the data.
        return data
    splits = training.load()
    all_rows = data.replace(test=None).load().test
    return data.replace(test_for=training) if any(is_seen(all_rows, splits.train + splits.dev)) else data


def _log_notes(data: Data) -> None:
    """Tell how the user's files were read and split, and which row limits cut them."""
    whole = data.replace(train=None, dev=None, test=None).load()
    for note in whole.notes:
        logger.warning(note)
    for split in SPLITS:
        limit, rows = getattr(data, split), len(getattr(whole, split))
        if limit is not None and rows > limit:
            logger.warning(
                f"{data.name}: {limit:,} of {rows:,} {split} rows are taken. Raise the row limit for more."
            )


def resolve(
    name: Source,
    *,
    profile: str,
    task: str | None = None,
    subset: str = "",
    train: int | None = None,
    dev: int | None = None,
    test: int | None = None,
    dev_file: Source = "",
    test_file: Source = "",
    test_for: Data | None = None,
    answers_file: str = "",
    columns: Mapping[str, str] | None = None,
    answer_format: str = "auto",
    encoding: str | None = None,
    split_seed: int = 0,
    check: bool = True,
) -> Data:
    """Return the catalogue set or the user's file called `name`, as the profile allows.

    For a catalogue set, smoke takes the built-in sample. The others take the data folder's copy, else the
    cache's, else a download. Failing that, quick takes the sample and says so, while cpu and paper raise
    InputError, as paper does for a partial copy. With `check=False` nothing is downloaded or refused.
    A user's files, DataFrames or Hub data set are fetched and read at once, in every profile.
    Without `task`, their columns decide it. With `test_for`, the whole file is a test set for models
    trained on that data, less the rows that they have seen.
    """
    always_sample = find_profile(profile).sample == "always"
    limits: dict[str, Any] = {"train": train, "dev": dev, "test": test}
    for split, limit in limits.items():
        if limit is not None and limit < 0:
            raise InputError(f"The limit on {split} rows can't be negative, but is {limit}.")
    published = published_splits(name)
    name, dev_file, test_file = as_file(name), as_file(dev_file, "dev"), as_file(test_file, "test")
    if name in CATALOGUE:
        entry = find_entry(name, subset)
        if task and check_task(task) != entry.task:
            raise InputError(f"{name} holds {KINDS[entry.task]}, but {KINDS[task]} are needed here.")
        if dev_file or test_file or answers_file:
            raise InputError(
                f"`dev_file`, `test_file` and `answers_file` go with a file of your own, not with {name}."
            )
        data = Data(name=name, subset=subset, sample=always_sample, **limits)
        data = _real_or_sample(data, profile) if check and not data.sample else data
        return data if data.sample else _with_chosen_rows(data, profile, check)

    files = _existing(name, task, "dataset")
    if not files:
        raise unknown("data set", name, CATALOGUE)
    if answers_file:
        files = (files[0], _existing(answers_file, task, "answers_file")[0])
    mapping = with_encoding(columns, encoding)
    kind = check_task(task) if task else guess_task(files, mapping)
    user = UserFiles(
        task=kind,
        train=files,
        dev=files if test_for else _existing(dev_file, kind, "dev_file"),
        test=files if test_for else _existing(test_file, kind, "test_file"),
        columns=tuple(sorted(mapping.items())),
        answer_format=answer_format,
        split_seed=split_seed,
    )
    if user.is_test_only and not test_for:
        raise InputError(
            f"{files[0]} is given for train, dev and test, so every score would come from training rows. "
            "Leave out `dev_file` and `test_file`, and the file is split."
        )
    # A Hub set's files are called NAME.train.parquet.
    label = Path(files[0].stem).stem if published else files[0].name
    data = Data(name=label, subset=subset, own=_with_published_splits(user, published), **limits)
    if test_for:
        data = _apart_from(data, test_for)
    _log_notes(data)
    return data


def by_label(data_sets: Iterable[Data]) -> dict[str, Data]:
    """Tables tell data sets apart by their labels, so two different ones can't share one."""
    labelled: dict[str, Data] = {}
    for data in data_sets:
        if labelled.setdefault(data.label, data) != data:
            raise InputError(f"Two data sets are called {data.label}. Rename one of the files.")
    return labelled
