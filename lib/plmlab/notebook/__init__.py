"""What a notebook holds: its plan, its results and its exhibits."""

from plmlab.notebook.lab import Lab
from plmlab.notebook.results import Pooled, Results, accuracy
from plmlab.notebook.stamps import mixed_clocks, name_of

__all__ = ["Lab", "Pooled", "Results", "accuracy", "mixed_clocks", "name_of"]
