"""One style for every figure: Okabe and Ito's colours, which colour-blind readers can tell apart."""

import textwrap
from collections.abc import Iterable, Mapping, Sequence
from io import BytesIO
from typing import Any

import matplotlib as mpl
import numpy as np
from cycler import cycler
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.font_manager import get_font_names
from matplotlib.patches import FancyBboxPatch
from PIL import Image

from plmlab.reporting.stats import Estimate

COLOURS = ["#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#555555", "#F0E442"]
MARKERS = "os^vPXD*"
GREY = "#777777"
PUBLISHED: dict[str, Any] = {"marker": "D", "color": "black", "markerfacecolor": "none", "linestyle": "none"}
"""How a published value is drawn. Label it "published"."""
FALLBACK_FONTS = [
    "Noto Sans CJK SC", "Noto Sans CJK JP", "Noto Sans SC", "Source Han Sans SC", "WenQuanYi Zen Hei",
    "WenQuanYi Micro Hei", "Droid Sans Fallback", "Noto Sans Arabic", "Noto Sans Bengali",
    "Noto Sans Devanagari", "Noto Sans Tamil", "Noto Sans Thai",  # Linux
    "PingFang SC", "Hiragino Sans GB", "Arial Unicode MS",  # macOS
    "Microsoft YaHei", "Malgun Gothic", "Nirmala UI", "Leelawadee UI",  # Windows
]  # fmt: skip
"""Fonts for the scripts that matplotlib's own lacks. Each character comes from the first that has it."""


def use_style() -> None:
    installed = set(get_font_names())  # matplotlib warns about every listed font that is missing
    mpl.rcParams.update(
        {
            "font.family": ["DejaVu Sans", *(name for name in FALLBACK_FONTS if name in installed)],
            "axes.prop_cycle": cycler(color=COLOURS),
            "axes.spines.top": False,
            "axes.spines.right": False,
            "axes.grid": True,
            "axes.axisbelow": True,
            "axes.titlesize": 10,
            "grid.color": "#E6E6E6",
            "font.size": 9,
            "figure.figsize": (7, 3.2),
            "figure.constrained_layout.use": True,
            "image.cmap": "cividis",
            "legend.frameon": False,
            "pdf.fonttype": 42,
            "savefig.dpi": 150,
            "text.parse_math": False,  # a dollar sign in a user's label is text; write symbols in Unicode
        }
    )


def short_labels(names: Iterable[str], width: int = 24) -> list[str]:
    """Shorten long names for an axis, so that different names stay different.

    A name loses its middle. If two then look alike, every name is shown whole, on several lines.
    """
    names = list(names)
    start, end = width // 2, (width - 1) // 2
    short = [name if len(name) <= width else f"{name[:start]}…{name[-end:]}" for name in names]
    if len(set(short)) == len(set(names)):
        return short
    return [textwrap.fill(name, 2 * width) for name in names]


def render(figure: Figure, stamp: str) -> dict[str, bytes]:
    """Return the files `png` and `pdf`, with the stamp underneath. The same figure gives the same bytes."""
    lines = textwrap.fill(stamp, int(figure.get_figwidth() * 19))
    figure.text(0.005, -0.01, lines, fontsize=6.5, color=GREY, va="top", in_layout=True)
    files = {}
    for suffix, metadata in (("png", {}), ("pdf", {"CreationDate": None})):
        figure.savefig(file := BytesIO(), format=suffix, bbox_inches="tight", metadata=metadata)
        figure.set_layout_engine("none")  # laying out is most of the work, and once serves both formats
        files[suffix] = file.getvalue()
    return files | {"png": with_palette(files["png"])}


def with_palette(png: bytes) -> bytes:
    """Reduce a picture to 256 colours and a third of its size, since executed notebooks hold a copy."""
    picture = Image.open(BytesIO(png))
    # Pillow's other methods grey the white, or give a rare colour, such as one marker's, to a common one.
    # One round of k-means then moves each colour to its pixels' mean, or the grid would come out tinted.
    one_round = picture.width * picture.height
    reduced = picture.convert("RGB").quantize(method=Image.Quantize.MAXCOVERAGE, kmeans=one_round)
    reduced.save(file := BytesIO(), "png", optimize=True, dpi=picture.info["dpi"])
    return file.getvalue()


def plot_intervals(
    axes: Axes, estimates: Mapping[str, Estimate | None], *, offset: float = 0, **style: Any
) -> None:
    """Draw each estimate in a row, from the top: a dot with its 95% CI, or a hollow dot if it has none."""
    rows = np.arange(len(estimates)) + offset
    cells = [(cell.value, cell.low, cell.high) if cell else [np.nan] * 3 for cell in estimates.values()]
    values, low, high = np.array(cells).reshape(-1, 3).T
    bare = np.isnan(low)
    style = {"marker": "o", "linestyle": "none", **style}
    hollow: dict[str, Any] = style | {"markerfacecolor": "white"}
    all_hollow = bare.all() and not np.isnan(values).all()
    (dots,) = axes.plot(values, rows, **(hollow if all_hollow else style))  # the legend shows this one
    if not bare.all():
        hollow |= {"color": dots.get_color(), "label": None}
        axes.plot(values[bare], rows[bare], **hollow)
        axes.hlines(rows[~bare], low[~bare], high[~bare], color=dots.get_color())
    axes.set_yticks(range(len(estimates)), list(estimates))
    axes.set_ylim(len(estimates) - 0.5, -0.5)
    axes.grid(axis="y", visible=False)


def draw_diagram(
    axes: Axes,
    boxes: Mapping[str, tuple[float, float, str, str]],
    arrows: Sequence[tuple[str, str]],
    *,
    width: float = 0.8,
    height: float = 0.6,
) -> None:
    """Draw named boxes, each given as (x, y, text, colour) and a unit apart, and arrows between them."""
    patches = {}
    for name, (x, y, text, colour) in boxes.items():
        corner = (x - width / 2, y - height / 2)
        patches[name] = FancyBboxPatch(
            corner, width, height, boxstyle="round,pad=0.02", fc=(colour, 0.15), ec=colour
        )
        axes.add_patch(patches[name])
        axes.text(x, y, text, ha="center", va="center", fontsize=8)
    for start, end in arrows:
        style = {"arrowstyle": "->", "color": GREY, "patchA": patches[start], "patchB": patches[end]}
        axes.annotate("", xy=boxes[end][:2], xytext=boxes[start][:2], arrowprops=style)
    axes.autoscale_view()
    axes.margins(0.01, 0.03)
    axes.axis("off")
