"""Files and Hub data sets in, typed examples out. See docs/data.md and docs/own-data.md."""

from plmlab.data.dataset import Data, available, resolve
from plmlab.data.examples import Choice, Labelled, Parallel, Splits
from plmlab.data.formats import read_table
from plmlab.data.labels import label_key
from plmlab.data.literals import parse_list
from plmlab.data.passages import read_passages
from plmlab.data.reading import read_examples
from plmlab.data.sources import as_file
from plmlab.data.table import Table

__all__ = [
    "Choice",
    "Data",
    "Labelled",
    "Parallel",
    "Splits",
    "Table",
    "as_file",
    "available",
    "label_key",
    "parse_list",
    "read_examples",
    "read_passages",
    "read_table",
    "resolve",
]
