"""What the figures share, and the two that every kind of result has."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.font_manager import FontProperties, findfont, get_font
from matplotlib.ticker import MaxNLocator

from gpusolve.report.page import Panel
from gpusolve.report.values import floats, sample, text

# Okabe and Ito's colours, which colour-blind readers tell apart, with a stronger red.
BLUE, ORANGE, GREEN, RED, GREY = "#0072b2", "#e69f00", "#009e73", "#d7191c", "#9aa3ad"
WIDTH = 5.0  # inches: on a phone, 10 points are then still readable
_LONGEST_LABEL = 40
_BINS = 60


def new_figure(height: float = 3.6) -> Figure:
    return Figure((WIDTH, height), layout="constrained")


def chart(x_label: str, y_label: str) -> tuple[Figure, Axes]:
    figure = new_figure()
    axes = figure.add_subplot()
    axes.set_xlabel(x_label, parse_math=False, usetex=False)
    axes.set_ylabel(y_label, parse_math=False, usetex=False)
    axes.spines[["top", "right"]].set_visible(False)
    axes.locator_params(nbins=6)
    axes.grid(alpha=0.25)
    axes.set_axisbelow(True)
    return figure, axes


def whole_ticks() -> MaxNLocator:
    return MaxNLocator(6, steps=[1, 2, 5, 10], integer=True, min_n_ticks=1)


def label(name: str, otherwise: str) -> str:
    """A user's name, if a figure can show it. Captions, which have the browser's fonts, give it anyway."""
    glyphs = get_font(findfont(FontProperties())).get_charmap()
    return name if len(name) <= _LONGEST_LABEL and all(ord(each) in glyphs for each in name) else otherwise


def dots(axes: Axes, x: Any, y: Any, colour: Any, **style: Any) -> None:
    """The more there are, the smaller."""
    size = float(np.clip(130 / np.sqrt(len(x) + 1), 1.2, 5))
    chosen: Any = {"marker": "o", "markersize": size} | style
    axes.plot(x, y, linestyle="", color=colour, markeredgewidth=0, **chosen)


def legend(figure: Figure, columns: int = 4) -> None:
    """Of the first axes, above them, so that it hides nothing."""
    handles, names = figure.axes[0].get_legend_handles_labels()
    if handles:
        columns = columns if len(names) <= columns and len("".join(names)) < 40 else 3
        style: Any = {"frameon": False, "handlelength": 1, "handletextpad": 0.4, "columnspacing": 0.9}
        drawn = figure.legend(handles, names, loc="outside upper center", ncols=columns, **style)
        for line in drawn.get_lines():
            line.set(markersize=7, linewidth=2, alpha=1)


def say(axes: Axes, words: str) -> None:
    """In place of data."""
    axes.text(0.5, 0.5, words, ha="center", va="center", transform=axes.transAxes)
    axes.set(xticks=[], yticks=[])


def history(costs: Any, quantity: str = "cost", caption: str = "", step: str = "iteration") -> Panel:
    """Costs that are not finite were not recorded."""
    figure, axes = chart(step, quantity)
    values = floats([] if costs is None else costs)
    steps = np.flatnonzero(np.isfinite(values))
    if not len(steps):
        say(axes, "No history was recorded")
        return Panel("Cost history", figure, caption)
    values = values[steps]
    axes.plot(steps, values, "o-" if len(steps) <= 60 else "-", color=BLUE, markersize=4)
    axes.xaxis.set_major_locator(whole_ticks())
    if values.max() / 100 > values.min() > 0:
        axes.set_yscale("log")
    return Panel("Cost history", figure, f"From {text(values[0])} to {text(values[-1])}. {caption}")


def histogram(values: np.ndarray, quantity: str, counted: str, caption: str = "") -> Panel:
    """Of every finite value. Those far from the bulk share the end bars, and a count of one still shows."""
    figure, axes = chart(quantity, counted)
    values = values[np.isfinite(values)]
    if not len(values):
        say(axes, f"No {counted} have one")
        return Panel("Histogram", figure, caption)
    lowest, highest = float(values.min()), float(values.max())
    largest = max(-lowest, highest)
    reach = min(largest, 4 * float(np.quantile(np.abs(sample(values)), 0.9)) or largest) or 1.0
    start = -reach if lowest < 0 else 0.0
    counts, edges = np.histogram(
        values, min(2 * round(len(values) ** 0.5), _BINS), (np.float64(start), np.float64(reach))
    )
    width = edges[1] - edges[0]
    axes.bar(edges[:-1], counts, width, align="edge", color=BLUE)
    below = int(np.count_nonzero(values < np.float64(start)))
    above = len(values) - int(counts.sum()) - below
    for place, count in ((start - 1.5 * width, below), (reach + 1.5 * width, above)):
        if count:
            axes.bar(place, count, 1.5 * width, color=RED)
    if counts.max() > 100:
        axes.set(yscale="log", ylim=(0.6, 2 * max(counts.max(), below, above)))
    else:
        axes.yaxis.set_major_locator(whole_ticks())
    axes.ticklabel_format(axis="x", scilimits=(-4, 6))
    beyond = f" Red: the {below + above:,} beyond {text(reach, 3)}." if below + above else ""
    extent = f"All {len(values):,} {counted}; the largest is {text(largest)}."
    return Panel("Histogram", figure, f"{extent}{beyond} {caption}")
