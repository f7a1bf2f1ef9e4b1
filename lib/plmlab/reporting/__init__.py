"""Statistics, verdicts, tables, the figures' style and the report."""

from plmlab.reporting.stats import compare

__all__ = ["compare"]
