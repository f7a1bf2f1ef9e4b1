"""The figure of retrieval by layer. `diagrams` draws the objectives themselves."""

from collections.abc import Mapping, Sequence
from itertools import cycle

import matplotlib.pyplot as plt
from matplotlib.figure import Figure

from plmlab.crosslingual.analysis import Records
from plmlab.crosslingual.published import language_name
from plmlab.reporting.figures import GREY, MARKERS


def draw_layers(encoders: Mapping[str, Records], codes: Sequence[str], source: str) -> Figure:
    """Draw retrieval at every layer: into the language `source` above, and from it below."""
    size = (3 + 2.4 * len(encoders), 4.8)
    figure, panels = plt.subplots(2, len(encoders), figsize=size, sharex="col", sharey=True, squeeze=False)
    for column, (name, records) in zip(panels.T, encoders.items(), strict=True):
        (record,) = records.values()
        for direction, axes in enumerate(column):
            for code, marker in zip(codes, cycle(MARKERS)):
                by_layer = 100 * record.arrays[f"hits_{code}"][:, direction].mean(1)
                axes.plot(by_layer, lw=1, ms=3, marker=marker, label=language_name(code))
            axes.axvline(record.info["layer"], color=GREY, lw=1, ls=":", label="best on dev pairs")
            axes.set(title=f"{name}, {['into', 'from'][direction]} {source}", ylim=(0, 103))
        column[1].set(xlabel="Layer (0 is the embeddings)")
        column[1].locator_params(axis="x", integer=True)
    figure.supylabel("Retrieval accuracy (%)", size=9)
    figure.suptitle("In which layer do translations lie together?")
    figure.legend(*panels[0, 0].get_legend_handles_labels(), loc="outside right center")
    return figure
