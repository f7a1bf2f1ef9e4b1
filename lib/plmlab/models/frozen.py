"""A cache of what an encoder's frozen layers give, which is the same in every epoch, method and seed."""

import hashlib
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor, nn

from plmlab.models import fast
from plmlab.models.inputs import Tokens

MAX_BYTES = 2 * 2**30


class StateCache:
    """It holds the states of one set of weights. Once it is full, further states are computed each time."""

    def __init__(self) -> None:
        self.states: dict[tuple[Any, ...], Tensor] = {}
        self.weights, self.bytes = "", 0

    def start(self, frozen: nn.Module) -> None:
        """Begin a run with these frozen modules. What earlier runs left stays, if it fits and leaves room."""
        digest = hashlib.sha256(repr(frozen).encode())
        for weight in frozen.parameters():
            digest.update(weight.detach().numpy().data)
        if digest.hexdigest() != self.weights or self.bytes >= MAX_BYTES:
            self.states, self.weights, self.bytes = {}, digest.hexdigest(), 0

    def lower_states(self, encoder: Any, sequences: Sequence[Tokens], depth: int) -> list[Tensor]:
        """Return `fast.lower_states`, in the precision of the surrounding autocast."""
        dtype = torch.get_autocast_dtype("cpu") if torch.is_autocast_enabled("cpu") else encoder.dtype
        # Training and scoring use other kernels, whose last bits differ.
        mode = dtype, torch.is_grad_enabled()
        found = {sequence: self.states.get((*mode, sequence)) for sequence in sequences}
        states = {sequence: state for sequence, state in found.items() if state is not None}
        if missing := [sequence for sequence in found if sequence not in states]:
            for sequence, state in zip(missing, fast.lower_states(encoder, missing, depth), strict=True):
                states[sequence] = state.to(dtype)
                if self.bytes < MAX_BYTES:
                    self.states[*mode, sequence] = states[sequence]
                    self.bytes += states[sequence].nbytes
        return [states[sequence] for sequence in sequences]


CACHE = StateCache()
