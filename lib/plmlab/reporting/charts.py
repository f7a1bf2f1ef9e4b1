"""The chart in which the studies compare scores: a dot and its 95% confidence interval for each."""

from collections.abc import Iterable

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from plmlab.reporting.figures import COLOURS, GREY, MARKERS, plot_intervals


def draw_scores(
    table: pd.DataFrame, score: str, rows: str, *, series: str = "", panels: str = "", title: str, xlabel: str
) -> Figure:
    """Draw the column `score` with `low` and `high`. `rows`, `series` and `panels` name columns too.

    A score that is called a gain gets a line at zero. Unequal `seeds` are named in the labels.
    """
    table = table.rename(columns={score: "value"}).assign(**{"": ""})  # an unnamed column has one group
    if "seeds" not in table:  # nothing was trained
        table = table.assign(seeds=0)
    if "low" not in table:  # too few seeds for any interval
        table = table.assign(low=np.nan, high=np.nan)
    names, kinds, headings = (table[column].unique() for column in (rows, series, panels))
    size = (6.5 if series else 5) + 1.8 * len(headings), 1.4 + len(names) * (0.18 + 0.12 * len(kinds))
    figure, grid = plt.subplots(1, len(headings), figsize=size, sharex=True, sharey=True, squeeze=False)
    for axes, heading in zip(grid.flat, headings, strict=True):
        for number, kind in enumerate(kinds):
            group = table[(table[panels] == heading) & (table[series] == kind)]
            cells = dict(zip(group[rows], group.itertuples(), strict=True))
            offset = 0.6 * ((number + 0.5) / len(kinds) - 0.5)  # side by side within their row
            style = {"color": COLOURS[number % len(COLOURS)], "marker": MARKERS[number % len(MARKERS)]}
            plot_intervals(
                axes, {name: cells.get(name) for name in names}, offset=offset, label=kind, **style
            )
        if "gain" in score:
            axes.axvline(0, color=GREY, lw=1)
        axes.set(title=heading, xlabel=xlabel)

    trained = table[table["seeds"].fillna(0) > 0]
    if panels and trained.groupby(rows)["seeds"].nunique().max() > 1:
        for axes, heading in zip(grid.flat, _with_seeds(headings, trained, panels), strict=True):
            axes.set_title(heading)
    elif table["seeds"].nunique() > 1:
        grid[0, 0].set_yticks(range(len(names)), _with_seeds(names, trained, rows))
    if series:
        figure.legend(*grid[0, 0].get_legend_handles_labels(), loc="outside right center")
    figure.suptitle(title)
    return figure


def _with_seeds(names: Iterable[str], trained: pd.DataFrame, column: str) -> list[str]:
    labels = {}
    for name, seeds in trained.groupby(column)["seeds"]:
        counts = seeds.min() if seeds.nunique() == 1 else f"{seeds.min()} to {seeds.max()}"
        labels[name] = f"{name} (seeds: {counts})"
    return [labels.get(name, name) for name in names]
