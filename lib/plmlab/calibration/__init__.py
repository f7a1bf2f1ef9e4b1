"""Calibration of pre-trained transformers (Desai and Durrett, EMNLP 2020).

Importing this loads neither torch nor transformers. The run class is in `plmlab.calibration.experiment`.
"""

from plmlab.calibration.losses import smoothed_cross_entropy
from plmlab.calibration.measures import brier, ece, ece_floor, nll
from plmlab.metrics.temperature import fit_temperature

__all__ = ["brier", "ece", "ece_floor", "fit_temperature", "nll", "smoothed_cross_entropy"]
