"""Files and Hub data sets in, typed examples out. See docs/data.md and docs/own-data.md."""

from plmlab.data.dataset import Data, available, resolve
from plmlab.data.examples import Choice, Labelled, Parallel, Splits

__all__ = ["Choice", "Data", "Labelled", "Parallel", "Splits", "available", "resolve"]
