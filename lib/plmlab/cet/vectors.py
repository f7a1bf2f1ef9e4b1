"""Vectors for answers, from spaCy or from a sentence encoder."""

from collections.abc import Hashable, Sequence
from functools import lru_cache
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np
from huggingface_hub import try_to_load_from_cache

from plmlab.data.network import DownloadError, hub_file
from plmlab.errors import InputError
from plmlab.models.sentences import SentenceEncoder
from plmlab.models.source import Model
from plmlab.training.scoring import sentence_vectors

PIPELINE = "en_core_web_lg"
REPOSITORY = f"spacy/{PIPELINE}"
VOCABULARY = ["key2row", "lookups.bin", "strings.json", "vectors.cfg", "vectors"]
FILES = ["meta.json", "config.cfg", "tokenizer", *(f"vocab/{name}" for name in VOCABULARY)]
COMPONENTS = ["tok2vec", "tagger", "parser", "senter", "attribute_ruler", "lemmatizer", "ner"]


def is_here(pipeline: str) -> bool:
    """Whether the pipeline is a folder, is installed, or was downloaded. Touches no network."""
    cached = pipeline == PIPELINE and isinstance(try_to_load_from_cache(REPOSITORY, FILES[-1]), str)
    return cached or Path(pipeline).is_dir() or bool(pipeline.isidentifier() and find_spec(pipeline))


def pipeline_folder(pipeline: str) -> Path:
    """Where the pipeline's `meta.json` lies. The paper's is downloaded if it is not installed."""
    if Path(pipeline).is_dir():
        return Path(pipeline)
    if pipeline.isidentifier() and (installed := find_spec(pipeline)):
        return Path(str(installed.origin)).parent
    advice = f"Run `python -m spacy download {pipeline}`, or name a sentence encoder to use instead."
    if pipeline != PIPELINE:
        raise InputError(f"The spaCy pipeline {pipeline} is not installed. {advice}")
    if is_here(pipeline):
        return Path(str(try_to_load_from_cache(REPOSITORY, FILES[-1]))).parents[1]
    try:
        paths = [hub_file(REPOSITORY, file, patient=True) for file in FILES]
    except DownloadError as error:
        raise InputError(f"The word vectors {REPOSITORY} can't be downloaded ({error}). {advice}") from error
    return paths[0].parent


@lru_cache(maxsize=1)
def load_pipeline(name: str) -> Any:
    folder = pipeline_folder(name)
    import spacy  # here, so that training at threshold 1 needs no spaCy

    nlp = spacy.load(folder if (folder / "vocab").is_dir() else name, exclude=COMPONENTS)
    if not nlp.vocab.vectors.size:
        raise InputError(f"The spaCy pipeline {name!r} has no word vectors. Use {PIPELINE}.")
    return nlp


def answer_vectors(
    answers: Sequence[str], encoder: str | None, pipeline: str
) -> tuple[np.ndarray, list[Hashable]]:
    """A vector for each answer, and a key that is equal for answers that count as identical."""
    if encoder:
        return sentence_vectors(SentenceEncoder.pretrained(Model(name=encoder)), answers), list(answers)
    nlp = load_pipeline(pipeline)
    vectors = np.zeros((len(answers), nlp.vocab.vectors_length), dtype=np.float32)
    keys: list[Hashable] = []
    for row, document in enumerate(nlp.tokenizer.pipe(answers)):
        vectors[row] = document.vector
        keys.append(tuple(token.orth for token in document))
    return vectors, keys
