"""The chart of scores and their confidence intervals."""

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd

from plmlab.reporting.charts import draw_scores


def test_each_score_is_in_its_own_panel_series_and_row():
    rows = [("A", "x", "one", 5, 1.0), ("B", "x", "one", 3, 2.0), ("B", "y", "one", 3, 3.0)]
    table = pd.DataFrame(
        [*rows, ("A", "y", "two", 5, 4.0)], columns=["row", "kind", "test", "seeds", "score"]
    )
    figure = draw_scores(table, "score", "row", series="kind", panels="test", title="", xlabel="")
    drawn = [[line.get_xdata() for line in axes.lines] for axes in figure.axes]
    np.testing.assert_equal(drawn, [[[1, 2], [np.nan, 3]], [[np.nan, np.nan], [4, np.nan]]])
    assert [label.get_text() for label in figure.axes[0].get_yticklabels()] == [
        "A (seeds: 5)",
        "B (seeds: 3)",
    ]
    plt.close(figure)


def test_seeds_that_differ_between_panels_are_named_in_their_titles():
    rows = [("A", "none", 0), ("A", "short", 5), ("B", "short", 3), ("A", "long", 1)]
    table = pd.DataFrame(rows, columns=["row", "training", "seeds"]).assign(score=1.0)
    figure = draw_scores(table, "score", "row", panels="training", title="", xlabel="")
    assert [axes.get_title() for axes in figure.axes] == ["none", "short (seeds: 3 to 5)", "long (seeds: 1)"]
    assert [label.get_text() for label in figure.axes[0].get_yticklabels()] == ["A", "B"]
    plt.close(figure)
