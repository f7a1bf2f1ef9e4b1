"""A trained translator on disk: a transformers folder, plus its prefix and languages."""

import json
from pathlib import Path

from plmlab.errors import InputError
from plmlab.exposure.languages import set_languages
from plmlab.exposure.translator import DESCRIPTION, FORMAT, Translator
from plmlab.models.source import Model


def load_translator(folder: str | Path) -> Translator:
    """From a run's `model` folder."""
    folder = Path(folder).expanduser().resolve()
    source = Model(name=str(folder), kind="seq2seq")
    model, tokenizer = source.load(), source.tokenizer()
    if not (folder / DESCRIPTION).is_file():  # version 0.1 said it in the run's record, and forced no token
        record = json.loads((folder.parent / "record.json").read_bytes())
        settings, prefix = record["settings"], record["info"].get("prefix", "")
        model.generation_config.forced_bos_token_id = None
        return Translator(model, tokenizer, settings["max_length"], "float32", prefix)
    kept = json.loads((folder / DESCRIPTION).read_bytes())
    if kept["format"] > FORMAT:
        raise InputError(f"{folder} was kept by a newer plmlab (format {kept['format']}). Upgrade to use it.")
    languages = set_languages(model, tokenizer, *kept["languages"])
    return Translator(model, tokenizer, kept["max_length"], "float32", kept["prefix"], languages)
