"""The study's figures."""

from collections.abc import Mapping

import matplotlib.pyplot as plt
import pandas as pd
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from plmlab.generation.masks import Layers
from plmlab.reporting.figures import COLOURS, GREY, MARKERS
from plmlab.reporting.stats import Estimate

ByMask = Mapping[Layers, Estimate]


def draw_masks(dev: Mapping[str, ByMask], test: Mapping[str, ByMask], title: str) -> Figure:
    """Draw a panel for each model: its sweep on dev as lines, and its test scores as dots with 95% CIs."""
    figure, axes = plt.subplots(1, len(dev), figsize=(2.4 + 3.4 * len(dev), 3.6), sharey=True, squeeze=False)
    for axis, (model, swept) in zip(axes[0], dev.items(), strict=True):
        every = max(swept, key=len)
        for name, layers in {"never meet": (), "meet in every layer": every}.items():
            score = test[model][layers]
            axis.axhspan(score.low, score.high, color=GREY, alpha=0.2, lw=0)
            height, anchor = (score.high, "bottom") if layers else (score.low - 1, "top")
            axis.text(every[-1] + 0.4, height, name, ha="right", va=anchor)
        families: dict[str, list[Layers]] = {
            "in that layer and above": [every[n - 1 :] for n in every],
            "in that layer alone": [(n,) for n in every],
        }
        for colour, (name, masks) in zip(COLOURS, families.items(), strict=False):
            axis.plot(every, [swept[layers].value for layers in masks], color=colour, label=f"{name} (dev)")
            for layers in test[model].keys() & masks:
                score = test[model][layers]
                dot = axis.errorbar(layers[0], score.value, score.half_width, fmt="o", color=colour)
        axis.set(
            title=model, xlabel="Encoder layer", xticks=every, xlim=(0.5, every[-1] + 0.5), ylim=(-8, 100)
        )
    axes[0, 0].set_ylabel("Exact match (%)")
    lines, names = axes[0, 0].get_legend_handles_labels()
    figure.legend(
        [*lines, dot], [*names, "test, with 95% CI"], title="Segments meet", loc="outside right center"
    )
    figure.suptitle(title)
    return figure


def draw_lines(table: pd.DataFrame, x: str, series: str, panels: Mapping[str, str], title: str) -> Figure:
    """Draw each column of `panels` against `x`, a line for each `series`, and the first one's CI."""
    figure, axes = plt.subplots(1, len(panels), figsize=(2 + 2.7 * len(panels), 3.2), squeeze=False)
    for number, (name, line) in enumerate(table.groupby(series, sort=False)):
        for axis, column in zip(axes[0], panels, strict=True):
            axis.plot(line[x], line[column], color=COLOURS[number], marker=MARKERS[number], label=name)
        if "low" in line:
            axes[0, 0].fill_between(
                line[x], line["low"], line["high"], color=COLOURS[number], alpha=0.1, lw=0
            )
    for axis, label in zip(axes[0], panels.values(), strict=True):
        axis.set(xlabel=x.capitalize(), ylabel=label, ylim=(0, None))
        axis.xaxis.set_major_locator(MaxNLocator(5, integer=True))
    figure.legend(*axes[0, 0].get_legend_handles_labels(), loc="outside right center")
    figure.suptitle(title)
    return figure


def draw_trade_off(
    xs: Mapping[str, Estimate], xlabel: str, panels: Mapping[str, Mapping[str, Estimate]], title: str
) -> Figure:
    """Draw each panel's scores against `xs`, with a point and its two 95% CIs for each name."""
    figure, axes = plt.subplots(1, len(panels), figsize=(2 + 3.2 * len(panels), 3.2), squeeze=False)
    for axis, (label, scores) in zip(axes[0], panels.items(), strict=True):
        for number, (name, x) in enumerate(xs.items()):
            y = scores[name]
            colour = COLOURS[number % len(COLOURS)]
            axis.plot(x.value, y.value, MARKERS[number % len(MARKERS)], color=colour, label=name)
            axis.hlines(y.value, x.low, x.high, color=colour, lw=1)
            axis.vlines(x.value, y.low, y.high, color=colour, lw=1)
        axis.set(xlabel=xlabel, ylabel=label)
    figure.legend(*axes[0, 0].get_legend_handles_labels(), loc="outside right center")
    figure.suptitle(title)
    return figure
