"""What `cet_loss` refuses, kept apart so that the loss reads as its equation does."""

import math

from torch import Tensor

from plmlab.errors import InputError


def check_loss_inputs(
    logits: Tensor, reference_logits: Tensor, mask: Tensor, labels: Tensor, w0: float
) -> None:
    if math.isnan(w0) or not 0 <= w0 <= 1:
        raise InputError(f"w0 is a weight between 0 and 1, not {w0}.")
    shapes = [tuple(tensor.shape) for tensor in (logits, reference_logits, mask, labels)]
    b, k, c = shapes[1] if len(shapes[1]) == 3 else (0, 0, 0)
    if not b or shapes != [(b, c), (b, k, c), (b, k), (b,)]:
        raise InputError(f"Expected shapes (b, c), (b, k, c), (b, k) and (b,) with b > 0, got {shapes}.")
    # On a GPU this check would make the host wait; there, gather reports it.
    if labels.device.type == "cpu" and not 0 <= labels.min() <= labels.max() < c:
        raise InputError(f"A label is out of range: expected 0 to {c - 1}.")
