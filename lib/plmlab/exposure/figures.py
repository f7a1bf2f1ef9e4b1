"""The notes' three figures, and the others of the notebooks on exposure bias."""

from collections.abc import Mapping
from typing import Any

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from plmlab.exposure import published
from plmlab.exposure.bias import Bias, pooled
from plmlab.exposure.measures import Records
from plmlab.exposure.mitigations import BASELINE, title_of
from plmlab.exposure.mixing import Sampling
from plmlab.exposure.schedules import Schedule
from plmlab.reporting.figures import COLOURS, GREY, MARKERS, plot_intervals

LABELS = {"loss": "Loss", "accuracy": "Token accuracy (%)", "approximate_bleu": "Approximate BLEU"}


def draw_bias(records: Records, name: str, biases: Mapping[str, Bias]) -> Figure:
    """Draw one student's KL by position, beside the excess of each student in `biases`."""
    figure, (curves, excess) = plt.subplots(1, 2, figsize=(8.5, 3.5), width_ratios=[1.4, 1])
    sums, counts = pooled(records)
    common = (counts >= 0.05 * counts[:, :1]).all(0)  # later positions are mostly noise
    positions, (on_oracle, on_own) = 1 + np.flatnonzero(common), sums[:, common] / counts[:, common]
    curves.plot(positions, on_own, color=COLOURS[1], label="After its own prefixes")
    curves.plot(positions, on_oracle, color=COLOURS[0], ls="--", label="After the oracle's")
    curves.fill_between(positions, on_oracle, on_own, color=COLOURS[1], alpha=0.15, label="Excess")
    curves.set(title=name, xlabel="Position", ylabel="KL from the oracle (nats)", ylim=(0, None))
    curves.legend(loc="lower right")
    plot_intervals(excess, {student: bias.excess for student, bias in biases.items()}, color=COLOURS[1])
    excess.axvline(0, color=GREY, lw=1)
    excess.set(title="Exposure bias", xlabel="Mean excess (nats a token, 95% CI)")
    figure.suptitle("Does a model err more after its own prefixes?")
    return figure


def plot_curve(axes: Axes, records: Records, score: str, label: str, colour: int) -> None:
    """Draw a score against the step: the mean of the seeds, over a thin line for each."""
    points = [point | {"seed": run.seed} for run, record in records.items() for point in record.curve]
    by_seed = pd.DataFrame(points).pivot(index="step", columns="seed", values=score)
    if score.endswith("accuracy"):
        by_seed *= 100
    style: dict[str, Any] = {"color": COLOURS[colour % len(COLOURS)]}
    axes.plot(by_seed, lw=0.5, alpha=0.35, **style)
    axes.plot(by_seed.mean(axis=1), marker=MARKERS[colour % len(MARKERS)], ms=3.5, label=label, **style)
    axes.set_xlabel("Step")


def mark_published(axes: Axes, value: float, label: str, linestyle: str) -> None:
    axes.axhline(value, color="black", lw=0.9, ls=linestyle, label=f"The notes: {label} ({value})")


def add_legend(axes: Axes) -> None:
    low, high = axes.get_ylim()
    _, labels = axes.get_legend_handles_labels()
    axes.set_ylim(low, high + 0.1 * len(labels) * (high - low))  # room above the curves
    axes.legend(loc="upper left", fontsize=7.5)


def draw_teacher_forcing(records: Records) -> Figure:
    """Draw the notes' first figure: BLEU beside the teacher-forced scores, on the training pairs."""
    figure, (bleu, loss, accuracy) = plt.subplots(1, 3, figsize=(8.5, 3.6), width_ratios=[1.5, 1, 1])
    plot_curve(bleu, records, "seen_bleu", "BLEU (free-running)", 0)
    plot_curve(bleu, records, "seen_approximate_bleu", "Approximate BLEU (teacher-forced)", 2)
    peak, last = published.PEAK_BLEU[BASELINE], published.LAST_BLEU
    bleu.axhspan(last, peak, color="black", lw=0.5, label=f"The notes' BLEU falls from {peak} to {last}")
    bleu.set_title("BLEU")
    for axes, metric in ((loss, "loss"), (accuracy, "accuracy")):
        plot_curve(axes, records, f"seen_{metric}", "", 2)
        axes.set_title(LABELS[metric])
    figure.suptitle("Does BLEU on the training pairs fall while the teacher-forced scores improve?")
    add_legend(bleu)
    return figure


def draw_bleu(methods: Mapping[str, Records]) -> Figure:
    """Draw the notes' second figure, BLEU with and without sampling, and the same on held-out pairs."""
    figure, (training, held_out) = plt.subplots(1, 2, figsize=(8.5, 3.9))
    for colour, (method, records) in enumerate(methods.items()):
        plot_curve(training, records, "seen_bleu", title_of(method), colour)
        plot_curve(held_out, records, "dev_bleu", title_of(method), colour)
    mark_published(training, published.PEAK_BLEU["sentence_coin"], "peak with sampling", "-")
    mark_published(training, published.PEAK_BLEU[BASELINE], "peak without", "--")
    mark_published(training, published.LAST_BLEU, "final without", ":")
    training.set(title="Training pairs, as in the notes", ylabel="BLEU")
    held_out.set(title="Held-out pairs (note the scale)", ylabel="BLEU")
    figure.suptitle("Does scheduled sampling raise BLEU?")
    add_legend(training)
    return figure


def draw_forced_scores(methods: Mapping[str, Records]) -> Figure:
    """Draw the notes' third figure: the teacher-forced scores with and without sampling."""
    figure, panels = plt.subplots(1, 3, figsize=(8.5, 3.2))
    for axes, (metric, title) in zip(panels, LABELS.items(), strict=True):
        for colour, (method, records) in enumerate(methods.items()):
            plot_curve(axes, records, f"seen_{metric}", title_of(method), colour)
        axes.set_title(title)
    figure.suptitle("Does scheduled sampling worsen the teacher-forced scores on the training pairs?")
    panels[0].legend(fontsize=7.5)
    return figure


def draw_schedule(decay: Any, end: float, coin: Any) -> None:
    """Draw p against the step, beside the inputs that it has replaced in a sentence of 24 tokens."""
    sampling = Sampling(schedule=Schedule(kind=decay, end=end), coin=coin)
    steps, rng = range(0, 1000, 10), np.random.default_rng(0)
    probabilities = [sampling.schedule.p(step, 1000) for step in steps]
    replaced = np.array([sampling.toss(24, p, rng) for p in probabilities])

    _, (left, right) = plt.subplots(1, 2, figsize=(8, 3))
    left.plot(steps, probabilities)
    left.set(xlabel="Step", ylabel="p, the probability of the gold token", ylim=(-0.03, 1.03))
    right.imshow(replaced, cmap="Blues", vmin=0, vmax=1, aspect="auto", extent=(-0.5, 23.5, 1000, 0))
    right.set(xlabel="Position", ylabel="Step", title=f"{replaced[:, 1:].mean():.0%} of the tokens replaced")
    right.grid(visible=False)
