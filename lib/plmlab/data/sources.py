"""A DataFrame or a Hub data set's id in place of a file. Each becomes files in the cache, for workers too."""

import hashlib
import json
import os
import re
import shutil
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeAlias
from urllib.parse import quote, unquote

import huggingface_hub as hub
from huggingface_hub import constants
from huggingface_hub.utils import build_hf_headers

from plmlab.data import network
from plmlab.data.examples import SPLITS
from plmlab.data.fetching import hub_data_file
from plmlab.data.store import cache_folder
from plmlab.data.table import as_text
from plmlab.data.text import MAX_BYTES, TABLE_SUFFIXES, suffix, too_large
from plmlab.errors import InputError

if TYPE_CHECKING:
    import pandas as pd

Source: TypeAlias = "str | Path | pd.DataFrame"
# A Path has one slash where two were typed.
HUB_ID = re.compile(
    r"(hf:/+datasets/)?(?P<repository>\w[\w.-]*/[\w.-]+)(@(?P<revision>[^/]+))?(/(?P<part>.*))?"
)
SPLIT_WORD = re.compile(
    r"(?i)(?<![a-z])(?:(?P<train>train(ing)?)|(?P<dev>valid(ation)?|val|dev)|(?P<test>test(ing)?|eval(uation)?))"
    r"(?![a-z])"
)
SHARD = re.compile(r"-\d{5}(-of-\d{5})?(-[0-9a-f]+)?(?=\.)|/\d{4}(?=\.parquet)")


def _stored(cells: "pd.Series") -> Any:
    """As Arrow has them or, where Parquet can't hold that, as text."""
    import pyarrow as pa
    import pyarrow.parquet

    try:
        column = pa.array(cells)
        pyarrow.parquet.write_table(pa.table([column[:1]], ["trial"]), pa.BufferOutputStream())
    except (pa.ArrowException, OverflowError, UnicodeError):  # such as texts beside numbers, or pd.cut's bins
        texts = map(as_text, cells.astype(object).where(cells.notna(), None))
        return pa.array([text.encode(errors="replace").decode() for text in texts], pa.string())
    return column


def _frame_file(frame: "pd.DataFrame") -> Path:
    import pyarrow as pa
    import pyarrow.parquet

    if any(frame.index.names):
        frame = frame.reset_index(allow_duplicates=True)
    columns = [_stored(cells) for _, cells in frame.items()]
    names = [str(name) for name in frame.columns]
    digest = hashlib.sha256(json.dumps(names).encode())
    for column in columns:
        digest.update(json.dumps(column.to_pylist(), default=str).encode())
    path = (
        cache_folder().with_name("frames")
        / digest.hexdigest()[:32]
        / f"frame-{digest.hexdigest()[:6]}.parquet"
    )
    if not path.exists():
        path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        pyarrow.parquet.write_table(pa.table(columns, names), scratch := path.with_suffix(f".{os.getpid()}"))
        scratch.replace(path)
    return path


def _hub_id(source: Source) -> re.Match[str] | None:
    """Without `hf://`, only what is no slip in a path: no such folder is here, and it has no ending."""
    match = HUB_ID.fullmatch(str(source)) if isinstance(source, str | Path) else None
    if not match or match[1]:
        return match
    return None if Path(match[0].partition("/")[0]).exists() or Path(match[0]).suffix else match


def _by_split(files: Sequence[str], part: str, shown: str) -> dict[str, list[str]]:
    """The files of the one part that `part` names by its folders and names, split as the Hub does by name."""

    def words(path: str) -> set[str]:
        return set(re.split(r"[/.]", SHARD.sub("", path))) - {"", "*"}

    tables = [file for file in files if suffix(Path(file)) in (*TABLE_SUFFIXES, ".txt")]
    chosen = [file for file in tables if words(part) <= words(file) and "dataset_info" not in file]
    chosen = [part] if part in tables else list(filter(SPLIT_WORD.search, chosen)) or chosen
    parts: dict[str, dict[str, list[str]]] = {}
    for file in sorted(chosen):
        name, split = SHARD.sub("", file), "train"
        if marks := list(SPLIT_WORD.finditer(name)):
            name, split = f"{name[: marks[-1].start()]}*{name[marks[-1].end() :]}", str(marks[-1].lastgroup)
        parts.setdefault(name, {}).setdefault(split, []).append(file)
    if not parts:
        raise InputError(f"{shown} has no table of that name among: {', '.join(sorted(files)[:10])}.")
    if len(parts) > 1:
        raise InputError(
            f"{shown} has {len(parts)} parts, such as {', '.join(list(parts)[:5])}. "
            "Add a slash and the folder or name that tells yours apart."
        )
    return parts.popitem()[1]


def _join(shards: Sequence[Path], target: Path) -> None:
    import pyarrow.parquet as pq

    if not shards[1:]:
        shards[0].replace(target)
        return
    with pq.ParquetWriter(target, pq.read_schema(shards[0])) as writer:
        for shard in shards:
            for batch in pq.ParquetFile(shard).iter_batches():
                writer.write_batch(batch)


def _download(match: re.Match[str], folder: Path) -> None:
    repository, revision, part = (
        match["repository"],
        unquote(match["revision"] or "main"),
        match["part"] or "",
    )
    with network.explained():
        network.check_host(
            f"{constants.ENDPOINT}/api/datasets/{repository}", build_hf_headers(), patient=True
        )
        tree = hub.list_repo_tree(repository, recursive=True, revision=revision, repo_type="dataset")
        sizes = {entry.path: entry.size for entry in tree if isinstance(entry, hub.RepoFile)}
    splits = _by_split(list(sizes), part, match[0])
    for files in splits.values():
        if sum(sizes[file] for file in files) > MAX_BYTES:
            raise too_large(Path(repository, files[0]).parent)
        if files[1:] and suffix(Path(files[0])) != ".parquet":
            raise InputError(f"{match[0]} has a split in several files. Name one, such as {files[0]}.")
    name = "-".join([repository.partition("/")[2], *re.findall(r"[\w-]+", part)])
    folder.parent.mkdir(parents=True, exist_ok=True)
    with network.explained(), tempfile.TemporaryDirectory(prefix=".partial-", dir=folder.parent) as scratch:
        (whole := Path(scratch, "whole")).mkdir()
        for split, files in splits.items():
            shards = [
                hub_data_file(repository, revision, file, Path(scratch, "hub"), patient=True)
                for file in files
            ]
            _join(shards, whole / f"{name}.{split}{suffix(shards[0])}")
        if not folder.exists():  # another process may have been quicker
            shutil.move(whole, folder)


def hub_files(source: Source) -> dict[str, Path]:
    """Each split's file, downloaded once, if `source` names a data set on the Hub. Otherwise nothing."""
    if not (match := _hub_id(source)):
        return {}
    folder = cache_folder().with_name("datasets") / quote(match[0].removeprefix(match[1] or ""), safe="")
    try:
        if not folder.exists():
            _download(match, folder)
    except network.DownloadError as error:
        raise InputError(
            f"{source} is no file, and can't be had as a data set of the Hub ({error})."
        ) from error
    return {split: file for split in SPLITS for file in folder.iterdir() if file.stem.endswith(f".{split}")}


def as_file(source: Source, split: str = "train") -> str:
    """The path of a file with the same rows. A Hub data set gives that split, or the only one that it has."""
    if not isinstance(source, str | os.PathLike):
        if not hasattr(source, "reset_index") or not hasattr(source, "columns"):
            raise InputError(f"Give a file's name or a pandas DataFrame, not a {type(source).__name__}.")
        return str(_frame_file(source))
    if not (files := hub_files(source)):
        return str(source)
    if split not in files and split != "train" and len(files) > 1:
        raise InputError(f"{source} has no {split} split. Add a slash and the name of the one to take.")
    return str(files.get(split) or next(iter(files.values())))
