"""Label smoothing. Torch is imported on the first call, so that the measures can do without it."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from plmlab.errors import InputError
from plmlab.metrics.temperature import ABSENT, check_smoothing, checked_logits

if TYPE_CHECKING:
    from torch import Tensor


def smoothed_cross_entropy(logits: Any, labels: Any, alpha: float = 0.1) -> Tensor:
    """The mean cross-entropy with 1 − α on the gold class and α / (C − 1) on each other.

    Shapes: (b, c) and (b,). C counts the classes that a row has: a masked one gets no share.
    """
    import torch

    check_smoothing(alpha)
    # On a GPU the whole check would make the host wait; there, gather reports a label out of range.
    if not torch.is_tensor(logits) or logits.device.type == "cpu":
        checked_logits(logits, labels)
    z = torch.as_tensor(logits)
    gold = torch.as_tensor(labels, device=z.device).long()
    if z.ndim != 2 or not len(z) or gold.shape != z.shape[:1]:
        raise InputError(f"Expected shapes (b, c) and (b,) with b > 0, got {z.shape} and {gold.shape}.")
    return smoothed_losses(z, gold, alpha).mean()


def smoothed_losses(logits: Tensor, labels: Tensor, alpha: float) -> Tensor:
    """Each row's loss, unchecked."""
    log_p = (logits if logits.dtype.itemsize > 4 else logits.float()).log_softmax(1)
    others = (logits > ABSENT).scatter(1, labels[:, None], False)
    of_gold = log_p.gather(1, labels[:, None])[:, 0]
    of_others = log_p.masked_fill(~others, 0).sum(1) / others.sum(1).clamp(1)
    return -((1 - alpha) * of_gold + alpha * of_others)
