"""The study's claims, each a comparison of two scores, and their verdicts."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Literal, NamedTuple

import pandas as pd

from plmlab.calibration.analysis import DEV, IN, OUT, Condition, Measure, by_task, with_most_seeds
from plmlab.calibration.published import FAMILIES, SHIFTED, TITLES, published
from plmlab.reporting.claims import Claim, Role, judge, not_tested
from plmlab.reporting.stats import FEWEST_SEEDS, Estimate

PLAIN = "finetune"
SMOOTHING = "smoothing"
MIXUP = "mixup"
BOTH = "mixup_smoothing"

Term = tuple[str, Measure, str]
"""A score: its method, its measure and its part of the data."""


class Comparison(NamedTuple):
    """The claim that one score lies below or above another. ">=" allows a loss of one point."""

    text: str
    left: Term
    relation: Literal["<", ">", ">="]
    right: Term
    family: str = "BERT"
    """The model of the report whose difference stands beside ours, if ours is neither BERT nor RoBERTa."""


# The fitted temperature is above 1 exactly when the NLL exceeds the entropy of the predictions.
CONTROLS = [
    Comparison("is overconfident (dev NLL above entropy)", (PLAIN, "nll", DEV), ">", (PLAIN, "entropy", DEV)),
    Comparison("has a dev ECE above the floor", (PLAIN, "ece", DEV), ">", (PLAIN, "floor", DEV)),
]

# fmt: off
SCALING = Comparison("Temperature scaling lowers ECE in domain",
                     (PLAIN, "scaled_ece", IN), "<", (PLAIN, "ece", IN))
PRIMARY = [
    SCALING,
    Comparison("Temperature scaling lowers ECE out of domain",
               (PLAIN, "scaled_ece", OUT), "<", (PLAIN, "ece", OUT)),
    Comparison("ECE is higher out of domain",
               (PLAIN, "ece", OUT), ">", (PLAIN, "ece", IN)),
    Comparison("Label smoothing raises ECE in domain",
               (SMOOTHING, "ece", IN), ">", (PLAIN, "ece", IN)),
    Comparison("Label smoothing lowers ECE out of domain",
               (SMOOTHING, "ece", OUT), "<", (PLAIN, "ece", OUT)),
    Comparison("Mixup costs accuracy in domain",
               (MIXUP, "accuracy", IN), "<", (PLAIN, "accuracy", IN)),
    Comparison("Mixup raises ECE in domain",
               (MIXUP, "ece", IN), ">", (PLAIN, "ece", IN)),
]

# The report's other claims. Where its text and its tables disagree, a claim is worded as the tables have it.
EXPLORATORY = [
    Comparison("Label smoothing costs accuracy in domain",
               (SMOOTHING, "accuracy", IN), "<", (PLAIN, "accuracy", IN)),
    Comparison("Label smoothing holds accuracy out of domain",
               (SMOOTHING, "accuracy", OUT), ">=", (PLAIN, "accuracy", OUT)),
    Comparison("Mixup costs accuracy out of domain",
               (MIXUP, "accuracy", OUT), "<", (PLAIN, "accuracy", OUT)),
    Comparison("Mixup raises ECE out of domain",
               (MIXUP, "ece", OUT), ">", (PLAIN, "ece", OUT)),
    Comparison("Adding label smoothing to Mixup raises accuracy in domain",
               (BOTH, "accuracy", IN), ">", (MIXUP, "accuracy", IN)),
    Comparison("Adding label smoothing to Mixup raises accuracy out of domain",
               (BOTH, "accuracy", OUT), ">", (MIXUP, "accuracy", OUT)),
    Comparison("Adding Mixup to label smoothing raises accuracy in domain",
               (BOTH, "accuracy", IN), ">", (SMOOTHING, "accuracy", IN)),
    Comparison("Temperature scaling raises a smoothed model's ECE in domain",
               (SMOOTHING, "scaled_ece", IN), ">", (SMOOTHING, "ece", IN)),
    # On MNLI three of Table 3's four "+ LS" rows rise. The report's BERT is the one that falls.
    Comparison("Temperature scaling raises a smoothed model's ECE out of domain",
               (SMOOTHING, "scaled_ece", OUT), ">", (SMOOTHING, "ece", OUT), family="RoBERTa"),
    Comparison("Temperature scaling lowers a Mixup model's ECE in domain",
               (MIXUP, "scaled_ece", IN), "<", (MIXUP, "ece", IN)),
    Comparison("Temperature scaling lowers a Mixup model's ECE out of domain",
               (MIXUP, "scaled_ece", OUT), "<", (MIXUP, "ece", OUT)),
]
# fmt: on

Task = Mapping[str, Condition]
"""The conditions of one model and training set, by method."""


def our_difference(claim: Comparison, task: Task) -> Estimate | None:
    """Return left minus right, paired by seed and row, or None if the task lacks either score."""
    terms = claim.left, claim.right
    if not all(method in task and task[method].rows(part) for method, _, part in terms):
        return None
    # ECE is biased upward on fewer rows, so two test sets are compared on equally many.
    rows = min(task[method].rows(part) for method, _, part in terms)
    left, right = (task[method].score(measure, part, rows) for method, measure, part in terms)
    return left - right


def has_learnt(claim: Comparison, task: Task) -> bool:
    """Tell whether the compared models learnt. For accuracy one is enough, since not learning is a cost."""
    learnt = [task[method].has_learnt for method, _, _ in (claim.left, claim.right)]
    _, measure, _ = claim.left
    return any(learnt) if measure == "accuracy" else all(learnt)


def published_difference(claim: Comparison, task: Task, family: str) -> float | None:
    """Return left minus right in the report's tables, if it has both scores on the same data sets."""
    scores = []
    for method, measure, part in (claim.left, claim.right):
        trained_on = task[method].trained_on
        tested_on = task[method].tested_on.get(part)
        if trained_on not in SHIFTED or tested_on not in (trained_on, SHIFTED[trained_on]):
            return None
        scores.append(published(family, method, "report", measure, tested_on))
    left, right = scores
    return None if left is None or right is None else left - right


def verdict(
    claim: Comparison,
    conditions: Iterable[Condition],
    role: Role,
    controls: Sequence[Claim] = (),
    table: str = "calibration_differences",
) -> Claim:
    """Judge the claim on its mean difference over the tasks whose models have learnt."""
    tasks = by_task(with_most_seeds(conditions))
    by_names = {names: our_difference(claim, task) for names, task in tasks.items()}
    found = {names: difference for names, difference in by_names.items() if difference}
    differences = {names: found[names] for names in found if has_learnt(claim, tasks[names])}
    if found and not differences:
        return not_tested(claim.text, "the models did not learn the task", role=role)

    text, theirs = claim.text, None
    if len(differences) == 1:  # a mean over tasks has no counterpart in the report's tables
        [(model, trained_on)] = differences
        family = FAMILIES.get(model, claim.family)
        theirs = published_difference(claim, tasks[model, trained_on], family)
        if theirs is not None:
            text += f" (published: the report's {family})"

    # The source's claims are about overconfident models. With too few seeds a control can't tell.
    control_failed = any(one.verdict != "supported" and (one.seeds or 0) >= FEWEST_SEEDS for one in controls)
    return judge(
        text,
        list(differences.values()),
        sign=-1 if claim.relation == "<" else 1,
        margin=1 if claim.relation == ">=" else 0,
        published=theirs,
        role=role,
        in_regime=not control_failed,
        table=table,
    )


def controls_for(subject: str) -> list[Comparison]:
    return [control._replace(text=f"{subject} {control.text}") for control in CONTROLS]


def verdicts(conditions: Sequence[Condition], saved: Sequence[Condition] = ()) -> list[Claim]:
    """Judge every claim on our models, and temperature scaling on the `saved` logits too, if any."""
    claims = []
    if saved:
        table = "calibration_bert"
        controls = [verdict(one, saved, "control", table=table) for one in controls_for("Zhou et al.'s BERT")]
        text = "Temperature scaling lowers the ECE of Zhou et al.'s BERT (mean of SNLI and MNLI)"
        scaling = SCALING._replace(text=text)
        claims += [*controls, verdict(scaling, saved, "primary", controls, table)]

    controls = [verdict(claim, conditions, "control") for claim in controls_for("Our plain model")]
    claims += controls
    claims += [verdict(claim, conditions, "primary", controls) for claim in PRIMARY]
    return claims + [verdict(claim, conditions, "exploratory", controls) for claim in EXPLORATORY]


def differences_table(conditions: Iterable[Condition]) -> pd.DataFrame:
    """Return each claim's difference in each task, beside that of each of the report's two models."""
    tasks = by_task(conditions)
    rows = []
    for claim in [*controls_for("Our plain model"), *PRIMARY, *EXPLORATORY]:
        for (model, trained_on), task in tasks.items():
            ours = our_difference(claim, task)
            if ours is None:
                continue
            theirs = [published_difference(claim, task, family) for family in FAMILIES.values()]
            names = claim.text, model, TITLES.get(trained_on, trained_on)
            rows.append([*names, ours.seeds, ours.value, ours.low, ours.high, *theirs])
    ours_columns = ["claim", "model", "trained on", "seeds", "ours", "low", "high"]
    published_columns = [f"report's {family}" for family in FAMILIES.values()]
    table = pd.DataFrame(rows, columns=ours_columns + published_columns)
    return table.drop(columns=[name for name in published_columns if table[name].isna().all()])


def smoothing_verdicts(conditions: Iterable[Condition], alpha: float) -> list[Claim]:
    """Judge two explanations of label smoothing's results."""
    matched, smoothed_fit = [], []
    for task in by_task(with_most_seeds(conditions)).values():
        if not all(method in task and task[method].has_learnt for method in (PLAIN, SMOOTHING)):
            continue
        plain, smoothed = task[PLAIN], task[SMOOTHING]
        smoothed_fit.append(smoothed.scaled(alpha).score("ece", IN) - smoothed.score("ece", IN))
        if plain.rows(OUT):
            matched.append(plain.at_confidence_of(smoothed).score("ece", OUT) - smoothed.score("ece", OUT))
    table = "calibration_smoothing"
    claims = [
        judge(
            "A temperature fitted to smoothed labels raises a smoothed model's ECE in domain",
            smoothed_fit,
            table=table,
        ),
        judge(
            "At the smoothed model's confidence, the plain model has the lower ECE out of domain",
            matched,
            sign=-1,
            table=table,
            role="primary",
        ),
    ]
    return [claim for claim in claims if claim.ours is not None]
