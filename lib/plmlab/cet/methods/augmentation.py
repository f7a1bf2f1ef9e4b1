"""Data augmentation with CET's references: the baseline that tells whether CET's mixture matters."""

from collections.abc import Sequence

from torch import Tensor
from torch.nn.functional import cross_entropy

from plmlab.cet.methods.cet import CET
from plmlab.models.inputs import Item, on_device
from plmlab.training.method import Step


class Augmentation(CET):
    """The references are ordinary rows with CET's weights. So this mixes losses, and CET probabilities."""

    name = "augmentation"
    sparse_embeddings = True

    def loss(self, groups: Sequence[list[Item]], step: Step) -> tuple[Tensor, float]:
        weights = []
        for _, *references in groups:
            weights.append(self.w0 if references else 1.0)
            weights += [(1 - self.w0) / len(references) for _ in references]
        logits = self.classifier([item for group in groups for item in group], step.token_limit)
        labels = self.classifier.labels([group[0] for group in groups for _ in group])
        losses = cross_entropy(logits, labels, reduction="none")
        return (on_device(weights, logits.device) * losses).sum(), len(groups)
