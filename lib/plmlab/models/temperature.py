"""The temperature that makes a classifier's confidence honest."""

import numpy as np
from numpy.typing import ArrayLike
from scipy.optimize import minimize_scalar
from scipy.special import log_softmax


def fit_temperature(logits: ArrayLike, labels: ArrayLike) -> float:
    z, gold = np.asarray(logits, dtype=np.float64), np.asarray(labels)

    def nll(log_temperature: float) -> float:
        return -log_softmax(z / np.exp(log_temperature), axis=1)[np.arange(len(z)), gold].mean()

    return float(np.exp(minimize_scalar(nll, bounds=np.log([0.01, 100]), method="bounded").x))
