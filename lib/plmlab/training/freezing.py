"""Freezing a model's lower layers, which then need no backward pass and no optimiser state."""

from torch import nn

from plmlab.errors import InputError


def freeze_lower_layers(method: nn.Module, count: int) -> None:
    """Freeze the first `count` layers of the method's transformer, and the embeddings below them.

    In an encoder-decoder model those are the encoder's layers.
    """
    model = next((part for part in method.modules() if hasattr(part, "get_input_embeddings")), method)
    below: list[nn.Parameter] = []
    for part in model.modules():
        if isinstance(part, nn.ModuleList):
            if count > len(part):
                raise InputError(f"frozen_layers is {count}, but the model has only {len(part)} layers.")
            for weight in [*below, *part[:count].parameters()]:
                weight.requires_grad_(False)
            return
        below += part.parameters(recurse=False)
    raise InputError("frozen_layers needs a model with a list of layers.")
