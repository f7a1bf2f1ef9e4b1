"""Vectors for answers, from spaCy or from a sentence encoder."""

from collections.abc import Hashable, Sequence
from functools import lru_cache
from importlib import metadata
from pathlib import Path
from typing import Any

import numpy as np

from plmlab.errors import InputError
from plmlab.models.sentences import SentenceEncoder
from plmlab.models.source import Model
from plmlab.training.scoring import sentence_vectors

PIPELINE = "en_core_web_lg"
COMPONENTS = ["tok2vec", "tagger", "parser", "senter", "attribute_ruler", "lemmatizer", "ner"]


def pipeline_version(name: str) -> str | None:
    """None where the spaCy pipeline is neither installed nor a folder."""
    if (meta := Path(name) / "meta.json").is_file():
        return meta.read_text(encoding="utf-8")
    try:
        return metadata.version(name)
    except metadata.PackageNotFoundError:
        return None


def missing_pipeline(name: str) -> InputError:
    return InputError(
        f"References below threshold 1 need spaCy's word vectors: run `python -m spacy download {name}`, "
        "or name a sentence encoder to use instead."
    )


@lru_cache(maxsize=1)
def load_pipeline(name: str) -> Any:
    if pipeline_version(name) is None:
        raise missing_pipeline(name)
    import spacy  # here, so that training at threshold 1 needs no spaCy

    nlp = spacy.load(name, exclude=COMPONENTS)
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
