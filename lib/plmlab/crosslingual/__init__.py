"""Cross-lingual encoders: which to take, and which pre-training objective aligns languages best."""

from plmlab.crosslingual.continuation import ContinuationRun
from plmlab.crosslingual.corpus import Bitext, sampling_shares
from plmlab.crosslingual.layouts import LayoutRun
from plmlab.crosslingual.methods.ranking import ranking_loss
from plmlab.crosslingual.retrieval import RetrievalRun, retrieval_hits
from plmlab.crosslingual.transfer import TransferRun

__all__ = [
    "Bitext",
    "ContinuationRun",
    "LayoutRun",
    "RetrievalRun",
    "TransferRun",
    "ranking_loss",
    "retrieval_hits",
    "sampling_shares",
]
