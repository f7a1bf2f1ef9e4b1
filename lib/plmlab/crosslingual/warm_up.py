"""A new module trains first, on a frozen encoder. Until it reads that, its gradients only wear it down."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from plmlab.crosslingual.mixture import Mixture
from plmlab.crosslingual.objective import Example, NewModule
from plmlab.crosslingual.views import Pair, View
from plmlab.errors import InputError
from plmlab.training.loop import train
from plmlab.training.recipe import Recipe
from plmlab.training.run import Work
from plmlab.training.scoring import map_batches

MOST_ROUNDS, LEARNING_RATE = 4, 3e-4
CHECKED_PAIRS, PREPARING_PAIRS = 100, 32


def held_out(corpus: Mapping[str, Sequence[Pair]]) -> tuple[list[Pair], list[tuple[Pair, Pair]]]:
    """The pairs to warm up on, and those to check on, each with a wrong pair of its own language."""
    taught: list[Pair] = []
    checked: list[tuple[Pair, Pair]] = []
    for pairs in corpus.values():
        count = min(max(2, len(pairs) // 5), max(2, CHECKED_PAIRS // len(corpus))) if len(pairs) > 2 else 0
        taught += pairs[count:]
        checked += [(pairs[place], pairs[(place + 1) % count]) for place in range(count)]
    if not checked:
        raise InputError("A warm-up is checked on held-out pairs, so a language needs three different ones.")
    return taught, checked


def reading_check(
    method: Mixture, objective: NewModule, checked: Sequence[tuple[Pair, Pair]]
) -> dict[str, Any]:
    """How much lower a pair's loss is when the new module reads it than when it reads a wrong one."""
    rng, loss = np.random.default_rng(0), partial(objective.reading_loss, method.network)
    rows = [[objective.views(pair, method.vocabulary, rng) for pair in both] for both in checked]

    def leads_of(batch: list[list[list[View]]]) -> list[float]:
        return [float(loss(own, wrong) - loss(own, own)) for own, wrong in batch]

    leads = np.array(map_batches(method, leads_of, rows, len))
    error = leads.std(ddof=1) / len(leads) ** 0.5
    return {"lead": leads.mean(), "error": error, "passed": bool(leads.mean() > 2 * error)}


def warm_up(
    method: Mixture, corpus: Mapping[str, Sequence[Pair]], recipe: Recipe, work: Work
) -> dict[str, Any]:
    """Rounds of `recipe.steps`, until all checks pass. Returns the weakest, with its cost."""
    taught, checked = held_out(corpus)
    new = [(weight, objective) for weight, objective in method.weighted if isinstance(objective, NewModule)]
    warming, seconds = Mixture(method.network, new, taught, method.vocabulary), 0.0
    recipe = recipe.replace(learning_rate=LEARNING_RATE, warmup=0.1, schedule="linear", evaluate_every=None)
    rng, some = np.random.default_rng(work.seed), taught[:: max(1, len(taught) // PREPARING_PAIRS)]
    for _, objective in new:
        objective.prepare(method.network, [Example(objective.views(p, method.vocabulary, rng)) for p in some])
    method.network.requires_grad_(False)
    for rounds in range(1, MOST_ROUNDS + 1):
        its_work = replace(work, seed=work.seed * MOST_ROUNDS + rounds)  # so that each round has new masks
        seconds += train(warming, len(taught), recipe, its_work, stage=f"warm-up-{rounds}").step_seconds
        checks = [reading_check(warming, objective, checked) for _, objective in new]
        weakest = min(checks, key=lambda check: check["lead"] - 2 * check["error"])
        if weakest["passed"]:
            break
    method.network.requires_grad_(True)
    return weakest | {"steps": rounds * recipe.total_steps(len(taught)), "seconds": seconds}
