"""The chart in which the studies compare scores: a dot and its 95% confidence interval for each."""

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from plmlab.reporting.figures import COLOURS, GREY, MARKERS, plot_intervals


def draw_scores(
    table: pd.DataFrame, score: str, rows: str, *, series: str = "", panels: str = "", title: str, xlabel: str
) -> Figure:
    """Draw the column `score` with `low` and `high`. `rows`, `series` and `panels` name columns too.

    A score that is called a gain gets a line at zero. If the rows differ in `seeds`, each label has its own.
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

    seeds = table.groupby(rows, sort=False)["seeds"].max()
    if seeds.nunique() > 1:
        labels = [f"{name} (seeds: {count})" if count else name for name, count in seeds.items()]
        grid[0, 0].set_yticks(range(len(names)), labels)
    if series:
        figure.legend(*grid[0, 0].get_legend_handles_labels(), loc="outside right center")
    figure.suptitle(title)
    return figure
