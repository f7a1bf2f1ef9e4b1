"""Measures of calibration: pure functions of probabilities or logits, and labels. All give fractions."""

from numbers import Integral
from typing import Any, Literal, NamedTuple

import numpy as np
from scipy.special import gammaln, logsumexp, xlog1py, xlogy

from plmlab.errors import InputError, unknown
from plmlab.metrics.temperature import checked_labels, checked_logits, checked_scores, refuse_rows

Binning = Literal["width", "mass"]
MAX_BINS = 1000
SUM_TOLERANCE = 0.02  # room for bfloat16, and for probabilities rounded to two digits


class Reliability(NamedTuple):
    """For each bin. The means of an empty one are NaN."""

    rows: np.ndarray
    confidence: np.ndarray
    accuracy: np.ndarray

    @property
    def ece(self) -> float:
        return float(np.nansum(self.rows * np.abs(self.accuracy - self.confidence)) / self.rows.sum())


def checked_probabilities(probabilities: Any) -> np.ndarray:
    p = checked_scores(probabilities, "probabilities")
    cause = (
        "These look like logits, so apply softmax: probabilities lie in [0, 1] and sum to 1. A row does not"
    )
    refuse_rows((p < 0).any(1) | (p > 1 + 1e-6).any(1) | (np.abs(p.sum(1) - 1) > SUM_TOLERANCE), cause)
    return p


def check_bins(bins: int) -> None:
    if not isinstance(bins, Integral) or not 1 <= bins <= MAX_BINS:
        raise InputError(f"The number of bins must be a whole number from 1 to {MAX_BINS:,}, not {bins}.")


def top_label(logits: np.ndarray, labels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each row's confidence in its prediction, and whether that is right."""
    return 1 / np.exp(logits - logits.max(1, keepdims=True)).sum(1), logits.argmax(1) == labels


def bin_of(confidence: np.ndarray, bins: int, binning: Binning = "width") -> np.ndarray:
    check_bins(bins)
    if binning == "width":  # [low, high), and 1.0 belongs to the last
        return np.searchsorted(np.arange(1, bins) / bins, confidence, side="right")
    if binning != "mass":
        raise unknown("binning", binning, ("width", "mass"))
    size, larger = divmod(len(confidence), bins)
    index = np.empty(len(confidence), dtype=np.intp)
    index[confidence.argsort()] = np.repeat(np.arange(bins), size + (np.arange(bins) < larger))
    return index


def reliability(
    confidence: np.ndarray, right: np.ndarray, bins: int = 10, binning: Binning = "width"
) -> Reliability:
    index = bin_of(confidence, bins, binning)
    if binning == "mass":
        # Equal confidences can fall either side of an edge. They share their accuracy, or order would count.
        _, tie, tied = np.unique(confidence, return_inverse=True, return_counts=True)
        right = (np.bincount(tie, right) / tied)[tie]
    rows = np.bincount(index, minlength=bins)
    divisor = np.where(rows, rows, np.nan)
    return Reliability(rows, *(np.bincount(index, values, bins) / divisor for values in (confidence, right)))


def ece(probabilities: Any, labels: Any, bins: int = 10, binning: Binning = "width") -> float:
    """The expected calibration error of the top label, in bins of equal `width` or equal `mass`."""
    p = checked_probabilities(probabilities)
    return reliability(p.max(1), p.argmax(1) == checked_labels(labels, p.shape), bins, binning).ece


def ece_floor(probabilities: Any, bins: int = 10, binning: Binning = "width") -> float:
    """The ECE to expect of a perfectly calibrated model with these confidences, on as many rows."""
    return floor_of(checked_probabilities(probabilities).max(1), bins, binning)


def floor_of(confidence: np.ndarray, bins: int = 10, binning: Binning = "width") -> float:
    """A bin's right answers are taken as binomial, whose mean absolute deviation has a closed form."""
    confidence, index = confidence.clip(max=1), bin_of(confidence, bins, binning)
    filled = np.bincount(index) > 0
    n, total, variance = (
        np.bincount(index, weights)[filled] for weights in (None, confidence, confidence * (1 - confidence))
    )
    p, k = total / n, np.minimum(np.floor(total) + 1, n)
    log_choose = gammaln(n + 1) - gammaln(k + 1) - gammaln(n - k + 1)
    deviation = 2 * k * (1 - p) * np.exp(log_choose + xlogy(k, p) + xlog1py(n - k, -p))  # de Moivre's formula
    # Unequal confidences within a bin make the count vary less than a binomial does.
    narrowing = np.sqrt(variance / (n * p * (1 - p)).clip(1e-300)).clip(max=1)
    return float((deviation * narrowing).sum() / len(confidence))


def nll(logits: Any, labels: Any) -> float:
    """The mean negative log-likelihood of the gold class, in nats. It takes logits, which don't underflow."""
    return float(row_losses(*checked_logits(logits, labels)).mean())


def row_losses(logits: np.ndarray, labels: np.ndarray) -> np.ndarray:
    return logsumexp(logits, axis=1) - logits[np.arange(len(logits)), labels]


def brier(probabilities: Any, labels: Any) -> float:
    """The mean squared distance from the one-hot label, summed over classes: from 0 to 2."""
    p = checked_probabilities(probabilities)
    return float(row_briers(p, checked_labels(labels, p.shape)).mean())


def row_briers(p: np.ndarray, labels: np.ndarray) -> np.ndarray:
    return np.einsum("rc,rc->r", p, p) - 2 * p[np.arange(len(p)), labels] + 1
