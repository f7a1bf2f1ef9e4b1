"""A weighted sum of objectives, as a method for the training loop."""

import re
from collections.abc import Callable, Mapping, Sequence
from functools import cache
from typing import Any, Literal, NamedTuple, get_args

import numpy as np
from torch import Tensor, nn

from plmlab.crosslingual.contrast import Contrast
from plmlab.crosslingual.methods.btmlm import BTMLM
from plmlab.crosslingual.methods.camlm import CAMLM
from plmlab.crosslingual.methods.clm import CLM
from plmlab.crosslingual.methods.mass import MASS
from plmlab.crosslingual.methods.mbart import MBART
from plmlab.crosslingual.methods.mlm import MLM
from plmlab.crosslingual.methods.ranking import Ranking
from plmlab.crosslingual.methods.rtd import MRTD, TRTD, Detector
from plmlab.crosslingual.methods.tlm import TLM
from plmlab.crosslingual.methods.veco import VECO
from plmlab.crosslingual.methods.xlco import XLCO
from plmlab.crosslingual.network import Network
from plmlab.crosslingual.objective import Example, Objective, views_of
from plmlab.crosslingual.views import Pair, Vocabulary, either_way, joined
from plmlab.errors import InputError, unknown
from plmlab.training.method import Method, Step

Name = Literal[
    "mlm", "clm", "tlm", "ranking", "xlco", "mrtd", "trtd", "camlm", "btmlm", "veco", "mass", "mbart"
]
JOINING = {"tlm", "trtd", "camlm", "btmlm"}
CONTRASTING = {"ranking", "xlco"}
WITH_NEW_MODULE = {"mrtd", "trtd", "veco", "mass", "mbart"}


def weights_of(recipe: str) -> dict[str, float]:
    """Parse a weighted sum: `mlm+0.5*tlm` gives {"mlm": 1, "tlm": 0.5}."""
    weights = {}
    for term in recipe.lower().replace(" ", "").split("+"):
        weight, star, name = term.rpartition("*")
        if name not in get_args(Name):
            raise unknown("objective", name, get_args(Name))
        is_positive = re.fullmatch(r"\d*\.?\d+", weight) and float(weight) > 0
        if name in weights or (star and not is_positive):
            raise InputError(f"{recipe!r} must name each objective once, with a weight above 0: mlm+0.5*tlm.")
        weights[name] = float(weight or 1)
    return weights


def make_objectives(
    weights: Mapping[Name, float], network: Network, vocabulary: Vocabulary, contrast: Contrast
) -> list[tuple[float, Objective]]:
    detector = cache(lambda: Detector(network, vocabulary))  # MRTD and TRTD share one
    makers: dict[Name, Callable[[], Objective]] = {
        "mlm": MLM,
        "clm": CLM,
        "tlm": TLM,
        "ranking": lambda: Ranking(contrast),
        "xlco": lambda: XLCO(network, contrast),
        "mrtd": lambda: MRTD(detector()),
        "trtd": lambda: TRTD(detector()),
        "camlm": CAMLM,
        "btmlm": lambda: BTMLM(vocabulary),
        "veco": lambda: VECO(network),
        "mass": lambda: MASS(network),
        "mbart": lambda: MBART(network),
    }
    return [(weights[name], make()) for name, make in makers.items() if name in weights]


class Group(NamedTuple):
    objective: Objective
    examples: list[Example]
    scales: list[float]
    """The factor on each term of the objective's loss."""


class Mixture(Method[Group]):
    """A step's pairs are dealt out among the objectives, so every recipe reads the same text.

    The step's loss is Σ weight × (an objective's summed loss / its count over the whole step). All masks
    are drawn before the step is cut, so those counts are known to every micro-batch.
    """

    def __init__(
        self,
        network: Network,
        objectives: Sequence[tuple[float, Objective]],
        pairs: Sequence[Pair],
        vocabulary: Vocabulary,
    ) -> None:
        super().__init__()
        self.network, self.pairs, self.vocabulary = network, pairs, vocabulary
        self.weighted = list(objectives)
        self.objectives = nn.ModuleList(objective for _, objective in objectives)

    def examples(self, objective: Objective, pairs: list[Pair], rng: np.random.Generator) -> list[Example]:
        seeds = rng.integers(2**31, size=len(pairs))
        return [
            Example(objective.views(pair, self.vocabulary, rng), pair.meaning, seed)
            for pair, seed in zip(pairs, seeds.tolist(), strict=True)
        ]

    def groups(self, rows: list[int], step: Step) -> list[Group]:
        groups = []
        for turn, (weight, objective) in enumerate(self.weighted):
            pairs = [self.pairs[row] for row in rows[turn :: len(self.weighted)]]
            examples = self.examples(objective, pairs, step.rng)
            counts = np.sum([objective.counts(example.views) for example in examples], axis=0)
            scales = (weight * len(rows) / np.maximum(counts, 1)).tolist()  # the loop divides by the rows
            size = objective.together
            groups += [Group(objective, examples[i : i + size], scales) for i in range(0, len(pairs), size)]
        return groups

    def tokens(self, group: Group) -> int:
        return sum(len(view.ids) for view in views_of(group.examples))

    def loss(self, groups: Sequence[Group], step: Step) -> tuple[Tensor, float]:
        # A contrastive group is a forward pass of its own. Each other objective's examples share one.
        passes = [group for group in groups if group.objective.together > 1]
        for objective in self.objectives:
            singles = [group for group in groups if group.objective is objective and objective.together == 1]
            if singles:
                passes.append(singles[0]._replace(examples=[group.examples[0] for group in singles]))

        terms = []
        for objective, examples, scales in passes:
            losses = objective.loss(self.network, examples)
            terms += [scale * loss for scale, loss in zip(scales, losses, strict=True)]
        return sum(terms[1:], terms[0]), sum(len(group.examples) for group in groups)

    def after_step(self, step: Step) -> None:
        for _, objective in self.weighted:
            objective.after_step(self.network)


class SameMasks(Mixture):
    """MLM, TLM or TLM on shuffled pairs. A step masks its sentences first, and only then joins them."""

    def __init__(self, *parts: Any, shuffled: bool) -> None:
        super().__init__(*parts)
        self.shuffled = shuffled

    def examples(self, objective: Objective, pairs: list[Pair], rng: np.random.Generator) -> list[Example]:
        english, foreign = zip(*(MLM.views(pair, self.vocabulary, rng) for pair in pairs), strict=True)
        if self.shuffled:  # each English sentence gets the next one's translation, with its masks
            foreign = foreign[1:] + foreign[:1]
        sides = [either_way(list(both), rng) for both in zip(english, foreign, strict=True)]
        if isinstance(objective, TLM):
            sides = [[joined(first, second, pairs[0].layout)] for first, second in sides]
        return [Example(views) for views in sides]
