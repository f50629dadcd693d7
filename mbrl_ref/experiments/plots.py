"""Drawing panels. Importing this imports matplotlib, but never pyplot: no window opens."""

import io
import math
import os
from collections.abc import Sequence
from functools import partial
from pathlib import Path

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.colors import LinearSegmentedColormap
from matplotlib.figure import Figure
from matplotlib.layout_engine import ConstrainedLayoutEngine
from matplotlib.ticker import MaxNLocator, NullLocator
from numpy.typing import NDArray

from mbrl_ref.envs.grid import GOAL, MOVES, OPEN, START, WALL
from mbrl_ref.errors import InputError
from mbrl_ref.experiments.panel_data import CONFIDENCE, PICTURES, Chart, Curve, Panel, TreeView, ValueMap
from mbrl_ref.experiments.tree_plot import draw_tree
from mbrl_ref.formats.output import whole_file

COLOURS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9")  # Okabe and Ito's.
MAX_POINTS = 2000  # More than a panel has pixels.
MAX_CELLS_WITH_NUMBERS, MAX_CELLS_WITH_ARROWS = 16, 100  # Across. Beyond them, these would be illegible.
SHADES = LinearSegmentedColormap.from_list("values", ["#e1edf8", "#3d8dc4"])  # Black is legible on all.


class Picture(Figure):
    """A figure that a notebook shows even where pyplot was never imported."""

    def _repr_png_(self) -> bytes:
        picture = io.BytesIO()
        self.savefig(picture, format="png", dpi=90)
        return picture.getvalue()


def save(panels: Sequence[Panel], path: str | os.PathLike[str], *, dpi: int = 110) -> None:
    """Write the figure as PNG, SVG or PDF, whole or not at all."""
    if Path(path).suffix.lower() not in PICTURES:
        raise InputError(
            f"a picture's name must end in one of {', '.join(PICTURES)}, not {os.fspath(path)!r}"
        )
    with whole_file(path) as draft:
        draw(panels).savefig(draft, dpi=dpi)


def draw(panels: Sequence[Panel]) -> Picture:
    """The panels, two to a row."""
    if not panels:
        raise InputError("there is no panel to draw")
    columns, rows = min(len(panels), 2), math.ceil(len(panels) / 2)
    figure = Picture(figsize=(6.4 * columns, 4.2 * rows), layout=ConstrainedLayoutEngine(hspace=0.06))
    for place, panel in enumerate(panels, 1):
        axes = figure.add_subplot(rows, columns, place)
        heading, _, details = _plain(panel.title).partition("\n")
        axes.set_title(heading, pad=18 if details else 6)
        axes.text(0.5, 1.02, details, transform=axes.transAxes, ha="center", size="small", color="0.35")
        if isinstance(panel, Chart):
            _chart(axes, panel, legend_below=len(panels) > 1)
        elif isinstance(panel, TreeView):
            draw_tree(axes, panel)
        else:
            _value_map(axes, panel)
    return figure


def _plain(text: str) -> str:
    return text.replace("$", r"\$")  # Or matplotlib reads it as a formula.


def _chart(axes: Axes, chart: Chart, legend_below: bool) -> None:
    for number, curve in enumerate(chart.curves):
        colour = COLOURS[number % len(COLOURS)]
        x, mean, _ = _thinned(curve)
        axes.plot(x, mean, color=colour, label=_plain(curve.label), marker="o" if len(x) < 12 else None)
        x, mean, margin = _thinned(chart.references[number] if chart.references else curve)
        if chart.references:
            axes.add_collection(LineCollection([np.column_stack([x, mean])], colors=colour, lw=1, ls="--"))
        edges = np.clip([mean - margin, mean + margin], *chart.possible)
        axes.fill_between(x, edges[0], edges[1], color=colour, alpha=0.2, lw=0)
    if chart.optimum is not None:
        axes.axhline(chart.optimum, color="0.3", lw=1, ls="--", label=f"optimum, {chart.optimum:.4g}")
    for step in chart.changes:
        axes.axvline(step, color="0.3", lw=1, ls=":", label="the world changes")
    if chart.logarithmic:
        sizes = sorted({x for curve in chart.curves for x in curve.x})
        axes.set(xscale="log", yscale="log", xticks=sizes, xticklabels=[f"{x:g}" for x in sizes])
        axes.xaxis.set_minor_locator(NullLocator())
    else:
        axes.xaxis.set_major_locator(MaxNLocator("auto", integer=True, steps=[1, 2, 2.5, 5, 10]))
    runs = sorted({count for curve in chart.curves for count in curve.runs})
    note = ""
    if runs and runs[-1] > 1:
        span = f"{runs[0]} to {runs[-1]}" if len(runs) > 1 else runs[0]
        note = f"Mean of {span} runs, {CONFIDENCE:.0%} band"
    if chart.references:
        note = (
            f"Solid: your mean of {runs[-1]} runs. Dashed: the reference's "
            f"mean, with a {CONFIDENCE:.0%} band for yours"
        )
    axes.set(xlabel=_plain(chart.x_label), ylabel=_plain(chart.y_label))
    axes.spines[["top", "right"]].set_visible(False)
    axes.grid(alpha=0.25)
    lines = axes.lines[: len(axes.lines) - len(chart.changes[1:])]  # One entry serves all changes.
    labels = [str(line.get_label()) for line in lines]
    legend = partial(axes.legend, lines, labels, title=note, title_fontsize="small", fontsize="small")
    if legend_below:
        legend(loc="upper center", bbox_to_anchor=(0.5, -0.17), ncols=5, frameon=False, columnspacing=1.2)
    else:
        legend(loc="best", alignment="left")


def _thinned(curve: Curve) -> list[NDArray[np.float64]]:
    shown = np.linspace(0, len(curve.x) - 1, min(len(curve.x), MAX_POINTS)).round().astype(int)
    return [np.array(column, dtype=float)[shown] for column in (curve.x, curve.mean, curve.margin)]


def _value_map(axes: Axes, panel: ValueMap) -> None:
    grid = panel.grid
    marks, (height, width) = grid.marks(), grid.shape
    backdrop = np.ones((height, width, 3))
    backdrop[marks == WALL], backdrop[marks == GOAL] = (0.25, 0.25, 0.25), (1.0, 0.82, 0.3)
    axes.imshow(backdrop)
    values = np.where(np.isin(marks, [OPEN, START]), np.array(panel.values)[grid.numbers()], np.nan)
    shown = np.unique(values[np.isfinite(values)])
    if len(shown) > 1:  # One value has no scale.
        ticks = MaxNLocator(integer=bool((shown == shown.round()).all()))
        axes.figure.colorbar(
            axes.imshow(values, cmap=SHADES), ax=axes, shrink=0.8, label=panel.measure, ticks=ticks
        )

    across = max(width, 1.4 * height)
    size = 72 / max(across, 6)
    if across <= MAX_CELLS_WITH_NUMBERS:
        _arrows(axes, panel, lift=0.13, length=0.27)
        for row, column, state in grid.cells(OPEN + START):
            axes.text(column, row + 0.33, _brief(panel.values[state]), ha="center", va="center", size=size)
        axes.hlines(np.arange(1, height) - 0.5, -0.5, width - 0.5, color="0.85", lw=1)
        axes.vlines(np.arange(1, width) - 0.5, -0.5, height - 0.5, color="0.85", lw=1)
        for row, column, _ in grid.cells(GOAL):
            axes.text(column, row, GOAL, ha="center", va="center", size=1.8 * size, weight="bold")
    elif across <= MAX_CELLS_WITH_ARROWS:
        _arrows(axes, panel, lift=0.0, length=0.45)
    for row, column, _ in grid.cells(START):
        corner = column - 0.44, row - 0.44
        axes.text(
            *corner, START, ha="left", va="top", size=max(1.3 * size, 9), weight="bold", color="#B00000"
        )
    axes.set(xticks=range(len(grid.winds)), xticklabels=grid.winds, yticks=[])
    axes.set(xlabel="Wind" if grid.winds else "", xlim=(-0.5, width - 0.5), ylim=(height - 0.5, -0.5))
    axes.tick_params(length=0)


def _brief(value: float) -> str:
    """In few enough characters to fit a cell."""
    if math.isnan(value):
        return ""
    if value and not 0.01 <= abs(value) < 1e5:
        return f"{value:.0e}"
    return f"{value:.3g}" if abs(value) < 100 else f"{value:.0f}"


def _arrows(axes: Axes, panel: ValueMap, lift: float, length: float) -> None:
    arrows = [
        (column, row - lift, length * MOVES[action][1], length * MOVES[action][0])
        for row, column, state in panel.grid.cells(OPEN + START)
        for action in panel.best[state]
    ]
    if arrows:
        axes.quiver(
            *np.transpose(arrows), angles="xy", scale_units="xy", scale=1, units="xy",
            width=length / 8, headwidth=4, headlength=4, headaxislength=3.5,
        )  # fmt: skip
