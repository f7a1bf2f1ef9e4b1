"""From a model's name to a folder on disk."""

import json
import re
from contextlib import suppress
from pathlib import Path
from typing import Any

import huggingface_hub as hub
from huggingface_hub import errors
from huggingface_hub.utils import filter_repo_objects

from plmlab.errors import InputError

PATIENCE_SECONDS = 10
SMALL_FILES = ["*.json", "*.txt", "*.model", "*.spm"]
USUAL_FILES = (
    "config.json", "generation_config.json", "tokenizer.json", "tokenizer_config.json",
    "special_tokens_map.json", "added_tokens.json", "vocab.json", "vocab.txt", "merges.txt",
    "spiece.model", "sentencepiece.bpe.model", "source.spm", "target.spm",
    "model.safetensors", "pytorch_model.bin",
)  # fmt: skip
# In order of preference. transformers reads the last pair with torch's tensors-only loader.
WEIGHTS = (
    ["model.safetensors", "model-*.safetensors"],
    ["pytorch_model.bin", "pytorch_model-*.bin"],
)


def has_weights(folder: Path) -> bool:
    return any(any(folder.glob(pattern)) for patterns in WEIGHTS for pattern in patterns)


def find(name: str, revision: str | None) -> Path | None:
    """The local folder or cached download of that name, without asking the network."""
    if Path(name).expanduser().is_dir():
        return Path(name).expanduser()
    try:
        config = hub.try_to_load_from_cache(name, "config.json", revision=revision)
    except errors.HFValidationError:
        return None
    if not isinstance(config, str):
        return None
    folder = Path(config).parent
    # A download that was cut off leaves its unfinished files in the cache's blobs.
    unfinished = any(folder.parents[1].glob("blobs/*.incomplete"))
    return folder if has_weights(folder) and not unfinished else None


def fetch(name: str, revision: str | None) -> Path:
    if folder := find(name, revision):
        return folder
    try:
        # Our own time-out: the environment's may be hours.
        url = hub.hf_hub_url(name, "config.json", revision=revision)
        hub.get_hf_file_metadata(url, timeout=PATIENCE_SECONDS)
    except (errors.HFValidationError, errors.HfHubHTTPError) as error:
        raise InputError(
            f"Model {name!r} is neither a local folder nor a model that the Hub will serve. "
            "Check the name, and log in if the model is private."
        ) from error
    except Exception as error:
        raise InputError(
            f"Model {name!r} is not on this machine, and the Hub can't be reached ({type(error).__name__}). "
            "Give a local folder, or use the smoke profile, which needs no network."
        ) from error
    try:
        return download(name, revision)
    except (errors.HfHubHTTPError, errors.EntryNotFoundError) as error:
        raise InputError(
            f"The download of model {name!r} failed ({type(error).__name__}). "
            "Try again, or give a local folder."
        ) from error


def download(name: str, revision: str | None) -> Path:
    try:
        files = [entry.path for entry in hub.list_repo_tree(name, revision=revision)]
    except errors.HfHubHTTPError:  # some mirrors serve a model's files, but no list of them
        files = list(USUAL_FILES)

    def take(patterns: list[str]) -> list[str]:
        paths = []
        for file in filter_repo_objects(files, allow_patterns=patterns):
            with suppress(errors.RemoteEntryNotFoundError):
                paths.append(
                    hub.hf_hub_download(name, file, revision=revision, etag_timeout=PATIENCE_SECONDS)
                )
        return paths

    take(SMALL_FILES)
    # The weights go last: with them, `find` takes a download for complete.
    for patterns in WEIGHTS:
        if weights := take(patterns):
            return complete_modules(name, Path(weights[0]).parent)
    raise InputError(f"Model {name!r} has no weights on the Hub, as safetensors or pytorch_model.bin.")


def read_json(path: Path) -> Any:
    """Empty where the model has no such file."""
    try:
        return json.loads(path.read_bytes()) if path.is_file() else {}
    except ValueError as error:
        raise InputError(f"{path} is not valid JSON ({error}).") from error


def modules_of(folder: Path) -> list[tuple[str, str]]:
    """The class and the sub-folder of each module that a sentence encoder declares."""
    modules = read_json(folder / "modules.json")
    return [(re.sub(r"^sentence_transformers\..*\.", "", each["type"]), each["path"]) for each in modules]


def complete_modules(name: str, folder: Path) -> Path:
    """Add a sentence encoder's own files to its download. One made by transformers lacks them."""

    def have(file: str) -> bool:
        if hub.try_to_load_from_cache(name, file, revision=folder.name) is None:
            try:
                hub.hf_hub_download(name, file, revision=folder.name, etag_timeout=PATIENCE_SECONDS)
            except errors.RemoteEntryNotFoundError:
                # The cache's mark for an absent file, which it leaves out behind some mirrors.
                mark = folder.parents[1] / ".no_exist" / folder.name / file
                with suppress(OSError):
                    mark.parent.mkdir(parents=True, exist_ok=True)
                    mark.touch()
        return (folder / file).is_file()

    if Path(name).expanduser().is_dir():
        return folder
    try:
        if have("modules.json"):
            have("sentence_bert_config.json")
            have("config_sentence_transformers.json")
        for kind, path in modules_of(folder):
            if kind in ("Pooling", "Dense"):
                have(f"{path}/config.json")
            if kind == "Dense" and not have(f"{path}/model.safetensors"):
                have(f"{path}/pytorch_model.bin")
    except (errors.HfHubHTTPError, errors.EntryNotFoundError) as error:
        # A sentence encoder is saved without a head, so a plain checkpoint needs no Hub to be told apart.
        if not modules_of(folder) and "For" in str(read_json(folder / "config.json").get("architectures")):
            return folder
        raise InputError(
            f"Can't get the files that say how model {name!r} makes sentence vectors "
            f"({type(error).__name__}). Try again where the Hub can be reached, or give a local folder."
        ) from error
    return folder
