"""The study's diagrams and plots. Each function takes plain values and returns a figure."""

from collections.abc import Mapping

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from plmlab.reporting.figures import COLOURS, GREY, MARKERS, PUBLISHED, draw_diagram, plot_intervals
from plmlab.reporting.stats import Estimate

BLUE, ORANGE = COLOURS[:2]


def draw_causal_graph() -> Figure:
    """Draw fine-tuning's causal graph twice: with its collider blocking the path, and conditioned on."""
    figure, panels = plt.subplots(2, 1, figsize=(7, 3.9))
    titles = ["Fine-tuning: the collider H₀ blocks the path from P to Y", "CET: conditioning on H₀ opens it"]
    for panel, title, conditioned in zip(panels, titles, [False, True], strict=True):
        boxes = {
            "P": (0, 1, "P\npre-training data", BLUE),
            "H0": (0.75, 0, "H₀\npre-trained features", ORANGE if conditioned else GREY),
            "X": (1.5, 1, "X\ntraining question", GREY),
            "H": (2.6, 1, "H\nfine-tuned features", GREY),
            "Y": (3.7, 1, "Y\nprediction", BLUE),
        }
        draw_diagram(panel, boxes, [("P", "H0"), ("X", "H0"), ("X", "H"), ("H", "Y")], width=0.82)
        panel.set_title(title, loc="left")
        if conditioned:
            panel.plot([0.45, 1.05], [1, 1], "--", color=ORANGE)
            panel.text(0.75, 1.06, "dependent", color=ORANGE, ha="center", va="bottom", fontsize=8)
            note = "held fixed: a question is trained with its neighbours"
            panel.text(1.25, 0, note, color=ORANGE, va="center", fontsize=8)
    return figure


def draw_method() -> Figure:
    """Draw one training step of CET."""
    boxes = {
        "row": (0, 1, "Training question x\nwith its options\nand gold answer", BLUE),
        "search": (0, 0, "KNN: the K rows\nwith the most similar\ngold answers", ORANGE),
        "anchor": (1, 1, "x\n+ x's options", BLUE),
        "references": (1, 0, "Their questions r\n+ x's options", ORANGE),
        "model": (2, 0.5, "One model f,\nsoftmax over\nthe options", GREY),
        "mix": (3, 0.5, "p = W₀ · own\n+ (1 − W₀) · mean\nof the references", GREY),
        "loss": (4, 0.5, "loss =\n−log p(gold)", GREY),
    }
    arrows = [("row", "search"), ("row", "anchor"), ("search", "references"), ("anchor", "model")]
    arrows += [("references", "model"), ("model", "mix"), ("mix", "loss")]
    figure, axis = plt.subplots(figsize=(8, 2.3))
    draw_diagram(axis, boxes, arrows, width=0.78)
    axis.set_title("What does CET do with a question's references?")
    return figure


def plot_curves(curves: pd.DataFrame, untrained: Mapping[str, float]) -> Figure:
    """Plot dev accuracy and dev loss for each data set: a method's mean over seeds, in a band of their range.

    `curves` has a row for each evaluation of each run. `untrained` is a data set's dev accuracy (%) before.
    """
    data_sets, methods = list(curves["data"].unique()), list(curves["method"].unique())
    figure, axes = plt.subplots(len(data_sets), 2, figsize=(8.5, 0.6 + 2.2 * len(data_sets)), squeeze=False)
    curves = curves.assign(dev_accuracy=100 * curves["dev_accuracy"])
    for (data, method), points in curves.groupby(["data", "method"], sort=False):
        index = methods.index(method)
        colour, marker = COLOURS[index % len(COLOURS)], MARKERS[index % len(MARKERS)]
        for panel, column in zip(axes[data_sets.index(data)], ["dev_accuracy", "dev_loss"], strict=True):
            by_epoch = points.groupby("epoch")[column].agg(["mean", "min", "max"])
            panel.plot(by_epoch["mean"], color=colour, marker=marker, markersize=4, label=method)
            panel.fill_between(
                by_epoch.index, by_epoch["min"], by_epoch["max"], color=colour, alpha=0.12, lw=0
            )

    for data, (left, right) in zip(data_sets, axes, strict=True):
        left.axhline(untrained[data], color=GREY, linestyle=":", label="Untrained (cosine)")
        left.set(title=data, xlabel="Epoch", ylabel="Dev accuracy (%)", xlim=0)
        right.set(title=data, xlabel="Epoch", ylabel="Dev loss", xlim=0)
    figure.legend(*axes[0, 0].get_legend_handles_labels(), loc="outside right center")
    figure.suptitle("Do the models learn, and do they overfit?")
    return figure


def plot_large_curves(curves: pd.DataFrame, published: Mapping[str, float], model: str) -> Figure:
    """Plot one run on each data set: its dev accuracy under the published test accuracy, and its losses."""
    figure, axes = plt.subplots(len(published), 2, figsize=(8.5, 0.6 + 2.4 * len(published)), squeeze=False)
    for data, (left, right) in zip(published, axes, strict=True):
        points = curves[curves["data"] == data].set_index("epoch")
        left.plot(100 * points["dev_accuracy"], color=BLUE, marker="o", markersize=4, label="ours, dev")
        left.axhline(published[data], color="black", linestyle="--", lw=1, label="the paper's, test")
        right.plot(points["dev_loss"], color=BLUE, marker="o", markersize=4, label="dev")
        right.plot(points["train_loss"], color=ORANGE, marker="s", markersize=4, label="training")
        for panel, measure in [(left, "Accuracy (%)"), (right, "Loss")]:
            panel.set(title=data, xlabel="Epoch", ylabel=measure, xlim=0)
            panel.legend()
    figure.suptitle(f"How does {model} learn under CET?")
    return figure


def plot_gains(gains: Mapping[str, Estimate], published: list[float | None]) -> Figure:
    """Plot each of CET's gains with its confidence interval, beside the published one where there is one."""
    figure, axis = plt.subplots(figsize=(7.5, 1.2 + 0.4 * len(gains)))
    plot_intervals(axis, gains, label="ours")
    axis.axvline(0, color=GREY, lw=1)
    if any(gain is not None for gain in published):
        values = np.array(published, dtype=float)
        axis.plot(values, range(len(gains)), label="published,\nRoBERTa-large", **PUBLISHED)
        figure.legend(loc="outside right center")
    axis.set(xlabel="CET's gain in accuracy (points)")
    figure.suptitle("Is CET more accurate?")
    return figure


def plot_distances(accuracies: Mapping[str, Estimate], distances: Mapping[str, np.ndarray]) -> Figure:
    """Plot each method's accuracy beside each of its layers' distance (%) from the pre-trained weights."""
    figure, (left, right) = plt.subplots(1, 2, figsize=(8, 1.4 + 0.27 * len(accuracies)), sharey=True)
    plot_intervals(left, accuracies)
    left.set(xlabel="Accuracy (%)")
    for method, layers in distances.items():
        row = list(accuracies).index(method)
        dots = right.scatter(layers, [row] * len(layers), c=np.arange(len(layers)) + 1, s=18)
    right.axvline(distances["Fine-tuning"].mean(), color=GREY, linestyle=":")
    right.set(xscale="log", xlabel="Distance from the pre-trained weights (%)\nDotted: fine-tuning's mean")
    right.xaxis.set_major_formatter("{x:g}")
    right.xaxis.set_minor_formatter(plt.NullFormatter())
    right.grid(axis="y", visible=False)
    figure.colorbar(dots, label="Layer, from the bottom", ticks=plt.MaxNLocator(integer=True))
    figure.suptitle("Does staying near the pre-trained weights buy accuracy?")
    return figure


def plot_answer_maps(maps: Mapping[str, tuple[np.ndarray, np.ndarray]]) -> Figure:
    """Plot each data set's answers at their (n, 2) points, with areas that show their counts of rows."""
    figure, axes = plt.subplots(1, len(maps), figsize=(1.5 + 3.5 * len(maps), 4.1), squeeze=False)
    for axis, (name, (points, counts)) in zip(axes[0], maps.items(), strict=True):
        axis.scatter(*points.T, s=4 * counts, c=np.where(counts > 1, BLUE, ORANGE), alpha=0.55, lw=0)
        axis.set(title=f"{name}: {len(counts)} answers, {counts.sum():,} rows", xticks=[], yticks=[])
    keys = [plt.Line2D([], [], marker="o", linestyle="", color=colour) for colour in (BLUE, ORANGE)]
    figure.legend(keys, ["several rows", "one row"], title="The answer of", loc="outside right upper")
    figure.suptitle("Which answers do questions share?")
    return figure
