"""The one training loop."""

import os
import time
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import torch

from plmlab.errors import InputError
from plmlab.training import checkpoint, devices
from plmlab.training.allocator import release_freed_memory
from plmlab.training.batching import rows_of_step
from plmlab.training.checkpoint import History
from plmlab.training.digest import digest
from plmlab.training.freezing import freeze_lower_layers
from plmlab.training.method import Method, Step
from plmlab.training.recipe import Recipe
from plmlab.training.run import Work
from plmlab.training.sparse_embeddings import sparse_embeddings
from plmlab.training.step import check_finite, make_optimizer, make_scaler, seed_torch, take_step

Scores = Mapping[str, float]
MAX_UNREAD_STEPS = 20  # reading a loss makes the host wait for a GPU, which then idles
STEPS_BETWEEN_RELEASES = 20


def train(
    method: Method[Any],
    rows: int,
    recipe: Recipe,
    work: Work,
    *,
    evaluate: Callable[[], Scores] = dict,
    select: Callable[[Scores], float] | None = None,
    evaluate_start: bool = False,
    before_restoring: Callable[[], object] = lambda: None,
    stage: str = "train",
) -> History:
    """Train `method` on rows 0 to `rows` - 1, going on from where the same training was interrupted.

    `evaluate` gives the scores of a point on the curve. `select` turns them into a dev score, larger being
    better: unless the recipe takes the last checkpoint, the best weights are restored and patience applies.
    `evaluate_start` adds a point at step 0. `before_restoring` sees the last weights, if others were better.
    A run that trains twice gives each call its own `stage`.
    """
    if rows < 1:
        raise InputError("There are no rows to train on.")
    if recipe.checkpoint == "last":
        select = None
    name = stage if work.keyed else f"{stage}-{signature(method, rows, recipe, work.seed)}"
    path = work.scratch / f"{name}.safetensors"
    method.to(devices.device())
    frozen = freeze_lower_layers(method, recipe.frozen_layers) if recipe.frozen_layers else []
    if devices.device().type == "mps":
        use_eager_attention(method)
    with sparse_embeddings(method):
        history = take_steps(
            method, frozen, rows, recipe, work, path, evaluate, select, evaluate_start, before_restoring
        )
    if devices.processes().is_main_process and not work.keyed:  # a further call is a further training
        checkpoint.drop_other_best(path)
        path.unlink(missing_ok=True)
    method.eval()
    seed_torch(work.seed)  # what follows must not depend on whether the run was resumed
    return history


def use_eager_attention(method: Any) -> None:
    """Avoid MPS's fused attention, which has no dropout for a frozen layer or a pass without gradients."""
    for module in method.modules():
        if hasattr(module, "set_attn_implementation"):
            module.set_attn_implementation("eager")


def take_steps(
    method: Method[Any],
    frozen: list[torch.nn.Module],
    rows: int,
    recipe: Recipe,
    work: Work,
    path: Path,
    evaluate: Callable[[], Scores],
    select: Callable[[Scores], float] | None,
    evaluate_start: bool,
    before_restoring: Callable[[], object],
) -> History:
    optimizer, scaler = make_optimizer(method, recipe), make_scaler(recipe)
    per_epoch, total = recipe.steps_per_epoch(rows), recipe.total_steps(rows)
    token_limit = recipe.micro_batch_tokens or devices.token_limit(method)
    history = History()
    if path.exists():
        history = checkpoint.load(path, method, optimizer)
        if history.scaler:  # a run may have begun on a GPU that needed no scaling
            scaler.load_state_dict(history.scaler)
    devices.processes().wait_for_everyone()  # nobody may write a checkpoint that another has yet to read
    writes, checkpointed_best = devices.processes().is_main_process, history.best_step

    def add_point() -> None:
        method.eval()
        seed_torch(work.seed, history.steps)
        with torch.no_grad():
            scores = {name: float(value) for name, value in evaluate().items()}
        loss = {"train_loss": history.loss_sum / history.loss_count} if history.loss_count else {}
        history.curve.append({"step": history.steps, "epoch": history.steps / per_epoch, **loss, **scores})
        work.watch(history.curve)
        history.loss_sum = history.loss_count = 0.0
        history.stale += select is not None
        if select and (history.best_score is None or select(scores) > history.best_score):
            history.best_step, history.best_score, history.stale = history.steps, select(scores), 0
            if writes:
                checkpoint.drop_other_best(path, checkpointed_best)
                checkpoint.write(checkpoint.best_path(path, history.steps), checkpoint.tensors_of(method))

    if evaluate_start and not history.curve:
        add_point()
    next_save = time.monotonic() + seconds_to_next_save(0)
    unread: list[tuple[Step, torch.Tensor]] = []
    while not history.finished:
        index, started = history.steps, time.monotonic()
        rng = np.random.default_rng([work.seed, index, 1])
        rate = recipe.learning_rate * recipe.rate_factor(index, total)
        step = Step(index, total, index // per_epoch, rng, token_limit, rate)
        batch = rows_of_step(rows, recipe, work.seed, index)
        method.train(bool(recipe.dropout))
        if recipe.dropout == "unfrozen":
            for module in frozen:
                module.training = False
        unread.append((step, take_step(method, batch, step, recipe, work.seed, optimizer, scaler)))
        history.steps += 1
        scoring = history.steps % (recipe.evaluate_every or per_epoch) == 0 or history.steps == total
        saving = time.monotonic() >= next_save
        if scoring or saving or len(unread) == MAX_UNREAD_STEPS:
            for taken, report in unread:
                values = report.tolist()
                check_finite(values, taken, recipe)
                history.loss_sum += values[0]
                history.loss_count += values[1]
            unread.clear()
        if history.steps % STEPS_BETWEEN_RELEASES == 0:
            release_freed_memory()
        history.step_seconds += time.monotonic() - started
        work.progress(history.steps, total)

        if scoring:
            add_point()
        history.finished = history.steps == total or history.stale == recipe.patience
        if history.finished and history.best_step is not None:
            if history.best_step < history.steps:
                before_restoring()
            devices.processes().wait_for_everyone()
            checkpoint.restore_best(path, history.best_step, method)
        if writes and (work.keyed if history.finished else saving):
            started, history.scaler = time.monotonic(), scaler.state_dict()
            checkpoint.save(path, history, method, optimizer)
            checkpointed_best = history.best_step
            checkpoint.drop_other_best(path, checkpointed_best)
            next_save = time.monotonic() + seconds_to_next_save(time.monotonic() - started)
    return history


def signature(method: Method[Any], rows: int, recipe: Recipe, seed: int) -> str:
    """Tell apart the trainings that share a folder. A head is left out: it is drawn anew on every start."""
    weights = {
        name: tensor.shape if "head" in name.split(".") else tensor.cpu().double().sum().item()
        for name, tensor in checkpoint.tensors_of(method).items()
    }
    attributes = {
        name: value for name, value in vars(method).items() if not name.startswith(("_", "training"))
    }
    return digest(type(method), rows, recipe.model_dump_json(), seed, weights, attributes)[:12]


def seconds_to_next_save(last_save_took: float) -> float:
    """Wait a minute, or longer where saving would take more than a fiftieth of the time."""
    chosen = os.environ.get("PLMLAB_CHECKPOINT_SECONDS")
    return float(chosen) if chosen else max(60.0, 50 * last_save_took)
