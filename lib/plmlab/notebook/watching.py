"""The curves of the runs in progress, redrawn as they grow. They come through the store, from any process."""

import io
import threading
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path

from IPython.display import HTML, Image, display
from matplotlib.figure import Figure

from plmlab.training.run import Run
from plmlab.training.store import listing

POLL_SECONDS = 2
MOST_PANELS = 3
Curves = Mapping[str, list[dict[str, float]]]


@contextmanager
def watching(runs: Sequence[Run], store: Path) -> Iterator[None]:
    """The picture goes when the block ends: the notebook then draws from the records."""
    picture, over = display(HTML(""), display_id=True), threading.Event()

    def follow() -> None:
        drawn: Curves = {}
        while not over.wait(POLL_SECONDS):
            if (curves := growing(runs, store)) and curves != drawn:
                draw(drawn := curves).savefig(png := io.BytesIO(), format="png", dpi=100)
                picture.update(Image(data=png.getvalue()))

    (thread := threading.Thread(target=follow, daemon=True)).start()
    try:
        yield
    finally:
        over.set()
        thread.join()
        picture.update(HTML(""))


def growing(runs: Sequence[Run], store: Path) -> Curves:
    names = {run.name for run in runs}
    return {
        name: curve
        for folder in listing.unfinished_in(store)
        if (name := listing.id_of(folder).rpartition("-")[0]) in names
        and (curve := listing.curve_so_far(folder))
        and listing.is_running(folder)
    }


def draw(curves: Curves) -> Figure:
    every = (name for curve in curves.values() for name in curve[-1] if name not in ("step", "epoch"))
    measures = list(dict.fromkeys(every))[:MOST_PANELS] or ["epoch"]
    figure = Figure(figsize=(9, 2.8 + 0.2 * len(curves)), layout="constrained")
    for axes, measure in zip(figure.subplots(1, len(measures), squeeze=False)[0], measures, strict=True):
        for run, curve in curves.items():
            points = [point for point in curve if measure in point]
            axes.plot([p["step"] for p in points], [p[measure] for p in points], ".-", label=run)
        axes.set(title=measure.replace("_", " "), xlabel="Step")
    figure.legend(*figure.axes[0].get_legend_handles_labels(), loc="outside lower center")
    return figure
