"""Exposure bias in translation: measuring it, and the kinds of scheduled sampling meant to cure it."""

from plmlab.exposure.experiment import DomainRun
from plmlab.exposure.kept import load_translator
from plmlab.exposure.mixing import Sampling
from plmlab.exposure.sampling import ScheduledSampling
from plmlab.exposure.schedules import Schedule
from plmlab.exposure.small import SmallModel

__all__ = ["DomainRun", "Sampling", "Schedule", "ScheduledSampling", "SmallModel", "load_translator"]
