"""From the arrays that `divergence.measure` gives to estimates of exposure bias."""

from collections.abc import Mapping
from functools import partial
from typing import NamedTuple

import numpy as np
import pandas as pd

from plmlab.exposure.divergence import WRITERS, mean_kl
from plmlab.exposure.measures import Records, arrays, score
from plmlab.reporting.stats import Estimate, estimate

TITLES = {
    "teacher_forcing": "Teacher forcing",
    "two_pass": "Two-pass sampling",
    "random": "Random tokens",
}


class Bias(NamedTuple):
    """The mean KL in nats a token, after the oracle's prefixes and after the student's own."""

    on_oracle: Estimate
    on_own: Estimate

    @property
    def excess(self) -> Estimate:
        return self.on_own - self.on_oracle


def biases(students: Mapping[str, Records], decoding: str) -> dict[str, Bias]:
    """Estimate the bias of each student that was measured with this decoding."""
    found = {}
    for name, records in students.items():
        totals, trained = arrays(records, decoding), next(iter(records)).trains
        if totals:
            means = [partial(mean_kl, writer=writer) for writer in WRITERS]
            found[name] = Bias(*(estimate(totals, mean, trained=trained) for mean in means))
    return found


def pooled(records: Records) -> np.ndarray:
    """Return the sampled prefixes' sums and counts over all rows and seeds, as (2, WRITERS, positions)."""
    return np.array(list(arrays(records, "sampled").values()), dtype=float).sum((0, 1)).swapaxes(0, 1)


def bias_table(by_decoding: Mapping[str, Mapping[str, Bias]]) -> pd.DataFrame:
    rows = []
    for decoding, students in by_decoding.items():
        for name, bias in students.items():
            row = {"prefixes": decoding, "student": name, "seeds": bias.on_own.seeds}
            row |= {"after the oracle's": bias.on_oracle.value, "after its own": bias.on_own.value}
            rows.append(row | bias.excess.columns("excess"))
    return pd.DataFrame(rows)


def students_table(oracle: Records, students: Mapping[str, Records], split: str) -> pd.DataFrame:
    """Tabulate each model's size, its BLEU, and the mean length of its samples."""
    rows = []
    for name, records in {"Oracle": oracle, **students}.items():
        is_oracle = records is oracle
        _, counts = pooled(students["Teacher forcing"] if is_oracle else records)
        reached = counts[WRITERS.index("oracle" if is_oracle else "student")]
        row = {"model": name, "parameters": next(iter(records.values())).info["parameters"]}
        bleu = score(records, "test" if is_oracle else split, "bleu")
        rows.append(row | {"BLEU": bleu and bleu.value, "length": reached.sum() / reached[0]})
    return pd.DataFrame(rows)
