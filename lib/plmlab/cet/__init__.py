"""Causal Effect Tuning (Zheng et al., ACL 2023), and the baselines it was compared with."""

from plmlab.cet.experiment import ChoiceRun
from plmlab.cet.methods.cet import CET, cet_loss
from plmlab.cet.references import References, find_references

__all__ = ["CET", "ChoiceRun", "References", "cet_loss", "find_references"]
