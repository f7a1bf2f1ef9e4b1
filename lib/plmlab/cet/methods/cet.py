"""Causal Effect Tuning (Zheng et al., ACL 2023)."""

from collections.abc import Callable, Sequence
from typing import Annotated

import numpy as np
import torch
from pydantic import Field
from torch import Tensor

from plmlab.cet.checks import check_loss_inputs
from plmlab.models.inputs import Item, on_device
from plmlab.training.finetuning import FineTuning
from plmlab.training.method import Step

W0 = 0.9


def cet_loss(
    logits: Tensor, reference_logits: Tensor, reference_mask: Tensor, labels: Tensor, w0: float = W0
) -> Tensor:
    """The mean of −log p(gold). Shapes: (b, c), (b, k, c), (b, k) bool, (b,)."""
    check_loss_inputs(logits, reference_logits, reference_mask, labels, w0)
    present = reference_mask.bool()
    everyone = torch.cat([logits[:, None], reference_logits.masked_fill(~present[..., None], 0)], 1)
    log_p = everyone.log_softmax(-1, dtype=torch.promote_types(everyone.dtype, torch.float32))
    log_p_gold = log_p.take_along_dim(labels.long()[:, None, None], -1)[..., 0]  # (b, 1 + k)

    n = present.sum(1, keepdim=True).to(log_p.dtype)
    own_weight = torch.ones_like(n).masked_fill(n > 0, w0)  # 1 without references
    weights = torch.cat([own_weight, present * (1 - w0) / n.clamp(1)], 1)
    return -(weights.log() + log_p_gold).logsumexp(1).mean()


class CET(FineTuning):
    """A group is a question, and then its references' questions with its options."""

    name = "cet"
    references: Callable[[list[int]], list[list[Item]]]  # lent by the run
    w0: Annotated[float, Field(ge=0, le=1)] = W0

    def groups(self, rows: list[int], step: Step) -> list[list[Item]]:
        return [[self.items[row], *found] for row, found in zip(rows, self.references(rows), strict=True)]

    def tokens(self, group: list[Item]) -> int:
        return sum(item.tokens for item in group)

    def loss(self, groups: Sequence[list[Item]], step: Step) -> tuple[Tensor, float]:
        logits = self.classifier([item for group in groups for item in group], step.token_limit)
        grouped, present = side_by_side(logits, [len(group) for group in groups])
        labels = self.classifier.labels([group[0] for group in groups])
        mean = cet_loss(grouped[:, 0], grouped[:, 1:], present[:, 1:], labels, self.w0)
        return mean * len(groups), len(groups)


def side_by_side(logits: Tensor, sizes: list[int]) -> tuple[Tensor, Tensor]:
    """Consecutive groups of rows as (groups, largest size, classes), and which places are filled."""
    counts, places = np.array(sizes)[:, None], np.arange(max(sizes))
    present = places < counts
    rows = counts.cumsum()[:, None] - counts + places * present
    return logits[on_device(rows, logits.device)], on_device(present, logits.device)
