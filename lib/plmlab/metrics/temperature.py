"""The temperature that makes a classifier's confidence honest. Needs neither torch nor transformers."""

import math
import warnings
from functools import cache
from typing import Any, NamedTuple

import numpy as np
from scipy.optimize import brentq

from plmlab.errors import InputError

LOWEST, HIGHEST = 0.01, 100.0
AT_BOUND = {
    LOWEST: "the rows hold no mistake to learn from, or the logits are tiny",
    HIGHEST: "the predictions are no better than chance, or the logits are huge",
}
FEWEST_ROWS, FEWEST_MISTAKES = 30, 5
ABSENT = -1e4
"""A logit this low or lower, such as a classifier's MASKED, marks a class that its row lacks."""


class BoundWarning(UserWarning):
    """The best temperature lies at a bound of the search, or beyond it."""


def as_numbers(values: Any, what: str) -> np.ndarray:
    """float64, from a list, an array, or a tensor of any type on any device."""
    try:
        array = np.asarray(values.detach().cpu().double() if hasattr(values, "detach") else values)
    except ValueError:
        raise InputError(f"The {what} have rows of unequal length.") from None
    if array.dtype.kind not in "biuf":
        raise InputError(f"The {what} must be numbers, not {array.dtype.name}.")
    return array.astype(np.float64, copy=False)


def refuse_rows(bad: np.ndarray, cause: str) -> None:
    if bad.any():
        raise InputError(f"{cause}, first at index {np.nonzero(bad)[0][0]}.")


def checked_scores(values: Any, what: str) -> np.ndarray:
    """(rows, classes). Minus infinity passes, as the logit of a class that a row lacks."""
    scores = as_numbers(values, what)
    if not scores.size:
        raise InputError(f"The {what} are empty.")
    if scores.ndim != 2 or scores.shape[1] < 2:
        raise InputError(
            f"The {what} need the shape (rows, classes), with two classes or more: {scores.shape}."
        )
    if not np.isfinite(scores).all():
        refuse_rows(np.isnan(scores), f"The {what} hold NaN")
        refuse_rows(np.isinf(scores.max(1)), f"The {what} hold an infinite value")
    return scores


def checked_labels(values: Any, shape: tuple[int, ...]) -> np.ndarray:
    """The class of each row, for scores of this `shape`."""
    labels, (rows, classes) = as_numbers(values, "labels"), shape
    if labels.ndim != 1:
        raise InputError(f"The labels need the shape (rows,), one class number a row: {labels.shape}.")
    if len(labels) != rows:
        raise InputError(f"Unequal lengths: {rows:,} rows, but {len(labels):,} labels.")
    refuse_rows(np.isnan(labels), "The labels hold NaN")
    refuse_rows((labels < 0) | (labels >= classes), f"A label is out of range (0 to {classes - 1})")
    refuse_rows(labels != labels.round(), "A label is not a whole number")
    return labels.astype(np.intp)


def checked_logits(logits: Any, labels: Any) -> tuple[np.ndarray, np.ndarray]:
    z = checked_scores(logits, "logits")
    gold = checked_labels(labels, z.shape)
    refuse_rows(np.isinf(z[np.arange(len(z)), gold]), "A gold class has an infinite logit")
    return z, gold


def check_smoothing(alpha: float) -> None:
    if not 0 <= alpha < 1:
        raise InputError(f"The smoothing α must be at least 0 and below 1, not {alpha}.")


def fit_temperature(logits: Any, labels: Any, *, smoothing: float = 0.0) -> float:
    """The T between 0.01 and 100 at which softmax(logits / T) has the least NLL. Warns at a bound.

    With `smoothing`, the targets are smoothed labels instead of the gold ones.
    """
    check_smoothing(smoothing)
    given, gold = checked_logits(logits, labels)
    rows = np.arange(len(given))
    z = np.array(given.T, order="C")  # (classes, rows): sums over a few classes are far faster this way
    z -= z.max(0)
    np.maximum(z, -1e100, out=z)  # finite, so that it counts for nothing at probability 0
    if not z.any():
        return 1.0  # equal logits: every temperature gives the same

    target = z[gold, rows]
    if smoothing:
        others = given.T > ABSENT
        others[gold, rows] = False
        count = others.sum(0)
        target = target + smoothing * ((z * others).sum(0) - count * target) / count.clip(1)
    temperature = best_temperature(z, target.mean())
    if temperature in AT_BOUND:
        message = f"The temperature stopped at its bound of {temperature:g}: {AT_BOUND[temperature]}."
        warnings.warn(message, BoundWarning, stacklevel=2)
    return temperature


def best_temperature(z: np.ndarray, mean_gold_logit: float) -> float:
    """`z` is (classes, rows), with each row's highest logit at 0."""

    @cache
    def slope(log_temperature: float) -> float:
        """T² · dNLL/dT. The NLL is convex in 1 / T, so this rises with T and has at most one root."""
        weights = np.exp(z * math.exp(-log_temperature))
        expected_logit = np.einsum("cr,cr->r", weights, z) / weights.sum(0)
        return mean_gold_logit - expected_logit.mean()

    bound = LOWEST if slope(0.0) >= 0 else HIGHEST
    if (slope(math.log(bound)) >= 0) == (slope(0.0) >= 0):
        return bound
    return math.exp(brentq(slope, 0.0, math.log(bound), xtol=1e-9))


class Temperature(NamedTuple):
    value: float
    """1, which changes nothing, where none was fitted."""
    why_none: str = ""
    """A sentence for the user where none was fitted."""


def supported_temperature(logits: Any, labels: Any, *, smoothing: float = 0.0) -> Temperature:
    """`fit_temperature`, where the rows can support a fit.

    Only mistakes hold T up: with none it falls to its bound, and with a few it is mostly their luck.
    """
    z, gold = checked_logits(logits, labels)
    with warnings.catch_warnings(action="ignore", category=BoundWarning):
        fitted = fit_temperature(z, gold, smoothing=smoothing)
    mistakes = np.count_nonzero(z.argmax(1) != gold)
    if len(gold) < FEWEST_ROWS or mistakes < FEWEST_MISTAKES:
        cause = (
            f"that takes at least {FEWEST_ROWS} rows with {FEWEST_MISTAKES} mistakes among them, "
            f"and there are {len(gold):,} with {mistakes:,}"
        )
    elif fitted in AT_BOUND:
        cause = f"it would lie beyond {fitted:g}, since {AT_BOUND[fitted]}"
    else:
        return Temperature(fitted)
    return Temperature(1.0, f"No temperature was fitted: {cause}.")
