"""Freezing a model's lower layers, which then need no backward pass and no optimiser state."""

from torch import nn

from plmlab.errors import InputError


def freeze_lower_layers(method: nn.Module, count: int) -> list[nn.Module]:
    """Freeze the first `count` layers of the method's transformer, and the embeddings below them.

    In an encoder-decoder model those are the encoder's layers. Every module up to their end is returned.
    """
    model = next((part for part in method.modules() if hasattr(part, "get_input_embeddings")), method)
    below: list[nn.Module] = []
    for part in model.modules():
        if isinstance(part, nn.ModuleList):
            if count > len(part):
                raise InputError(f"frozen_layers is {count}, but the model has only {len(part)} layers.")
            below += part[:count].modules()
            for module in below:
                for weight in module.parameters(recurse=False):
                    weight.requires_grad_(False)
            return below
        below.append(part)
    raise InputError("frozen_layers needs a model with a list of layers.")
