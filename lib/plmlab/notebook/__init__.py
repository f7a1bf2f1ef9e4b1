"""What a notebook holds: its plan, its results and its exhibits."""

from plmlab.notebook.lab import Lab

__all__ = ["Lab"]
