"""Sentence vectors: the mean of an encoder's token states."""

import torch
from torch import Tensor


def mean_pool(states: Tensor, attention_mask: Tensor) -> Tensor:
    """(sequences, length, hidden) to (sequences, hidden) in float32, leaving out padding."""
    weights = attention_mask[..., None].to(torch.float32)
    return (states * weights).sum(1) / weights.sum(1)
