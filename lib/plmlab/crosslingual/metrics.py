"""Retrieval accuracy, with the centring that may precede it, and macro-F1."""

import numpy as np
import torch
from numpy.typing import ArrayLike
from sklearn.metrics import f1_score
from torch.nn import functional as F

from plmlab.errors import InputError

QUERIES_AT_ONCE = 2048


def retrieval_hits(queries: ArrayLike, candidates: ArrayLike) -> np.ndarray:
    """Tell for each query i whether its nearest candidate by cosine is candidate i. Both are (n, hidden)."""
    x = torch.as_tensor(np.asarray(queries, dtype=np.float32))
    y = torch.as_tensor(np.asarray(candidates, dtype=np.float32))
    if x.ndim != 2 or x.shape != y.shape or not x.numel():
        raise InputError(f"Expected two (n, hidden) arrays, got {tuple(x.shape)} and {tuple(y.shape)}.")
    x, y = F.normalize(x), F.normalize(y)
    nearest = [(chunk @ y.T).argmax(1) for chunk in x.split(QUERIES_AT_ONCE)]  # chunks bound the memory
    return torch.cat(nearest).numpy() == np.arange(len(x))


def centred(vectors: ArrayLike, others: ArrayLike) -> np.ndarray:
    """Subtract the mean of `others`, which are further sentences of the same language.

    Both are (..., sentences, hidden), and are scaled to unit length first.
    """
    unit, other_unit = (
        x / np.linalg.norm(x, axis=-1, keepdims=True) for x in map(np.array, (vectors, others))
    )
    return unit - other_unit.mean(-2, keepdims=True)


def macro_f1(labels: ArrayLike, answers: ArrayLike) -> float:
    """Average F1 over the classes that occur in either, so a rare class counts as much as a common one."""
    return float(f1_score(labels, answers, average="macro", zero_division=0))
