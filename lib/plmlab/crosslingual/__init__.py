"""Cross-lingual encoders: which to take, and which pre-training objective aligns languages best.

The runs are imported on first use, so that importing a loss or a metric loads no file reader.
"""

from typing import TYPE_CHECKING

from plmlab.crosslingual.methods.ranking import ranking_loss
from plmlab.crosslingual.metrics import retrieval_hits
from plmlab.crosslingual.sampling import sampling_shares
from plmlab.lazy import lazy_imports

if TYPE_CHECKING:
    from plmlab.crosslingual.continuation import ContinuationRun
    from plmlab.crosslingual.corpus import Bitext
    from plmlab.crosslingual.layouts import LayoutRun
    from plmlab.crosslingual.linear import LinearRun
    from plmlab.crosslingual.retrieval import RetrievalRun
    from plmlab.crosslingual.transfer import TransferRun
else:
    __getattr__ = lazy_imports(__file__)

__all__ = [
    "Bitext",
    "ContinuationRun",
    "LayoutRun",
    "LinearRun",
    "RetrievalRun",
    "TransferRun",
    "ranking_loss",
    "retrieval_hits",
    "sampling_shares",
]
