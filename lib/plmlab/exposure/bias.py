"""From the arrays that `divergence.measure` gives to estimates of exposure bias."""

from collections.abc import Mapping
from functools import partial
from typing import NamedTuple

import numpy as np
import pandas as pd

from plmlab.exposure.measures import Records, arrays
from plmlab.reporting.stats import Estimate, estimate

ORACLE, STUDENT = 0, 1


class Bias(NamedTuple):
    """The mean KL in nats a token, after the oracle's prefixes and after the student's own."""

    on_oracle: Estimate
    on_own: Estimate

    @property
    def excess(self) -> Estimate:
        return self.on_own - self.on_oracle


def mean_kl(totals: np.ndarray, writer: int) -> float:
    """Average the KL after one writer's prefixes. Both writers' positions get the oracle's weights."""
    sums, counts = totals.sum(0).swapaxes(0, 1)  # each is (writers, positions)
    reached = counts.all(0)  # a position that only one writer reaches can't be compared
    return np.average(sums[writer, reached] / counts[writer, reached], weights=counts[ORACLE, reached])


def bias_of(records: Records, decoding: str) -> Bias:
    totals, trained = arrays(records, decoding), next(iter(records)).trains
    return Bias(*(estimate(totals, partial(mean_kl, writer=w), trained=trained) for w in (ORACLE, STUDENT)))


def pooled(records: Records, decoding: str) -> np.ndarray:
    """Return the sums and the counts over all rows and seeds, as (2, writers, positions)."""
    return np.array(list(arrays(records, decoding).values()), dtype=float).sum((0, 1)).swapaxes(0, 1)


def bias_table(biases: Mapping[str, Bias]) -> pd.DataFrame:
    rows = []
    for name, bias in biases.items():
        row = {"student": name, "seeds": bias.on_own.seeds}
        row |= {"oracle's prefixes": bias.on_oracle.value, "own prefixes": bias.on_own.value}
        rows.append(row | bias.excess.columns("excess"))
    return pd.DataFrame(rows)
