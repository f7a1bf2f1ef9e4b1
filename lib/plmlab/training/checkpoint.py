"""All that an interrupted run needs to go on, in one safetensors file that is replaced atomically."""

import json
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

import torch
from safetensors import SafetensorError, safe_open
from safetensors.torch import save_file
from torch import Tensor, nn

from plmlab.errors import InputError
from plmlab.files import replacing


@dataclass
class History:
    """Where training stands. No random state is needed: every step seeds itself."""

    steps: int = 0
    curve: list[dict[str, float]] = field(default_factory=list)
    """For each evaluation: step, epoch, the mean `train_loss` since the last one, and its scores."""
    best_step: int | None = None
    best_score: float | None = None
    stale: int = 0
    """Evaluations since the best one."""
    loss_sum: float = 0.0
    loss_count: float = 0.0
    step_seconds: float = 0.0
    """Time spent in optimiser steps, without evaluation."""
    finished: bool = False
    scaler: dict[str, Any] = field(default_factory=dict)


def tensors_of(module: nn.Module) -> dict[str, Tensor]:
    """Parameters and buffers; tied ones appear once."""
    return {name: tensor.detach() for name, tensor in [*module.named_parameters(), *module.named_buffers()]}


def restore(module: nn.Module, tensors: dict[str, Tensor]) -> None:
    for name, tensor in tensors_of(module).items():
        tensor.copy_(tensors[name])


def save(
    path: Path, history: History, module: nn.Module, optimizer: torch.optim.Optimizer, best: dict[str, Tensor]
) -> None:
    """Once training has finished, the weights alone."""
    sections = {"weights": tensors_of(module)}
    if not history.finished:
        sections["best"] = best
        sections |= {str(index): state for index, state in optimizer.state_dict()["state"].items()}
    flat = {
        f"{section}/{name}": tensor.contiguous()
        for section, tensors in sections.items()
        for name, tensor in tensors.items()
    }
    with replacing(path) as scratch:
        try:
            save_file(flat, scratch, metadata={"history": json.dumps(asdict(history))})
        except SafetensorError as error:
            raise OSError(
                f"Could not write {path}: {error}. The run can resume from its last one."
            ) from error


def load(
    path: Path, module: nn.Module, optimizer: torch.optim.Optimizer
) -> tuple[History, dict[str, Tensor]]:
    """Restore the module and optimiser in place. Returns the history and the best weights so far."""
    sections: dict[str, dict[str, Tensor]] = {}
    try:
        opened = safe_open(path, framework="pt")
    except SafetensorError as error:
        raise InputError(f"{path} is damaged. Delete its folder to start the run again.") from error
    with opened as file:
        history = History(**json.loads(file.metadata()["history"]))
        for key in file.keys():  # noqa: SIM118 - not a dict
            section, name = key.split("/", 1)
            # Copied, so that nothing keeps the file mapped once it has been replaced.
            tensor = file.get_tensor(key)
            sections.setdefault(section, {})[name] = tensor if section == "weights" else tensor.clone()
    restore(module, sections.pop("weights"))
    best = sections.pop("best", {})
    state = {int(index): tensors for index, tensors in sections.items()}
    optimizer.load_state_dict({"state": state, "param_groups": optimizer.state_dict()["param_groups"]})
    return history, best
