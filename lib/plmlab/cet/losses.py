"""The losses of CET, BSS and R3F."""

import math

import torch
from torch import Tensor

from plmlab.errors import InputError


def cet_loss(
    logits: Tensor, reference_logits: Tensor, reference_mask: Tensor, labels: Tensor, w0: float = 0.9
) -> Tensor:
    """The mean of −log p(gold), where p = w0 · softmax(logits) + (1 − w0) · meanₖ softmax(reference_logitsₖ).

    Shapes: (b, c), (b, k, c), (b, k) bool, (b,). A row with no reference takes its own softmax.
    Whatever stands in a masked reference's place is ignored, and gets no gradient.
    """
    check_inputs(logits, reference_logits, reference_mask, labels, w0)
    present = reference_mask.bool()
    everyone = torch.cat([logits[:, None], reference_logits.masked_fill(~present[..., None], 0)], dim=1)
    everyone = everyone.to(torch.promote_types(everyone.dtype, torch.float32))  # (b, 1 + k, c)
    gold = labels.long()[:, None, None].expand(-1, everyone.shape[1], 1)
    log_p_gold = everyone.log_softmax(-1).gather(-1, gold)[..., 0]  # (b, 1 + k)

    counts = present.sum(1, keepdim=True).to(log_p_gold.dtype)
    weights = torch.cat(
        [torch.ones_like(counts).masked_fill(counts > 0, w0), present * (1 - w0) / counts.clamp(1)], 1
    )
    return -(weights.log() + log_p_gold).logsumexp(1).mean()


def check_inputs(logits: Tensor, reference_logits: Tensor, mask: Tensor, labels: Tensor, w0: float) -> None:
    if math.isnan(w0) or not 0 <= w0 <= 1:
        raise InputError(f"w0 is a weight between 0 and 1, not {w0}.")
    shapes = [tuple(tensor.shape) for tensor in (logits, reference_logits, mask, labels)]
    b, k, c = shapes[1] if len(shapes[1]) == 3 else (0, 0, 0)
    if not b or shapes != [(b, c), (b, k, c), (b, k), (b,)]:
        raise InputError(f"Expected shapes (b, c), (b, k, c), (b, k) and (b,) with b > 0, got {shapes}.")
    # On a GPU this check would make the host wait; there, gather reports it.
    if labels.device.type == "cpu" and not 0 <= labels.min() <= labels.max() < c:
        raise InputError(f"A label is out of range: expected 0 to {c - 1}.")


def smallest_singular_value_squared(features: Tensor) -> Tensor:
    """BSS's penalty (Chen et al. 2019) on a (rows, hidden) matrix of pooled features."""
    return torch.linalg.svdvals(features.float())[-1] ** 2


def symmetric_kl(logits: Tensor, other_logits: Tensor) -> Tensor:
    """KL(p ‖ q) + KL(q ‖ p) for each row: R3F's penalty (Aghajanyan et al. 2021)."""
    log_p, log_q = logits.log_softmax(-1), other_logits.log_softmax(-1)
    return ((log_p.exp() - log_q.exp()) * (log_p - log_q)).sum(-1)
