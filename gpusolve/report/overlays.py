"""The source over the target, in two colours."""

import numpy as np
from matplotlib.axes import Axes

from gpusolve.report.charts import BLUE, ORANGE, dots, legend
from gpusolve.report.maps import Map, bounds
from gpusolve.report.page import Panel
from gpusolve.report.values import sample, text

_LAYERS = 12
_FAR = 15  # sizes of a cloud, at which it is a speck on a map of both
_LEAST_TO_CUT = 5000  # points
_SLICE = 0.006  # the share of the points that a section holds
_LEAST_IN_SLICE = 300


def section_through(source: np.ndarray, target: np.ndarray, planes: list[list[int]]) -> np.ndarray | None:
    """The limits of a thin slice, along the first view's upward axis. None for few points, or in 2D."""
    if len(planes) < 2 or min(len(source), len(target)) < _LEAST_TO_CUT:
        return None
    share = max(_SLICE, _LEAST_IN_SLICE / min(len(source), len(target)))
    # Off the median, where a scanner stands in the hole under itself.
    return np.quantile(target[:, planes[0][1]], [0.4 - share / 2, 0.4 + share / 2])


def overlay(
    heading: str,
    source: np.ndarray,
    target: np.ndarray,
    planes: list[list[int]],
    section: np.ndarray | None,
    caption: str,
) -> Panel:
    """With a `section`, the view from the side shows that slice alone: whole clouds would hide a gap."""
    both, each = bounds(source, target), [bounds(source), bounds(target)]
    view = Map(both, planes)
    is_far = np.ptp(both, axis=0).max() > _FAR * max(np.ptp(box, axis=0).max() for box in each)
    for axes, plane in view.views():
        if section is None or is_far or plane == planes[0]:
            _interleave(axes, sample(source)[:, plane], sample(target)[:, plane])
            continue
        cut = planes[0][1]
        slices = [
            each[(section[0] <= each[:, cut]) & (each[:, cut] <= section[1])] for each in (source, target)
        ]
        _interleave(axes, sample(slices[0])[:, plane], sample(slices[1])[:, plane], largest=2)
        low, high = bounds(*(each[:, plane[1:]] for each in slices))[:, 0]
        if high - low > 1e-9 * abs(high):
            axes.set_ylim(low - 0.08 * (high - low), high + 0.08 * (high - low))
        view.figure.axes[0].axhline(section.mean(), color="black", linewidth=0.8, linestyle="--")
        caption += " Below is the section along the dashed line, with its height stretched to fit."
    if is_far:
        centres = np.mean(each, axis=1)
        for centre, colour in zip(centres, (ORANGE, BLUE), strict=True):
            view.dots(centre[None], colour, markersize=9)
        caption += f" They lie {text(np.linalg.norm(centres[0] - centres[1]))} apart, so each is a dot."
    legend(view.figure)
    return Panel(heading, view.figure, caption)


def _interleave(axes: Axes, source: np.ndarray, target: np.ndarray, largest: float = 4) -> None:
    """Many points take turns, and few differ in size, so that both colours show where they coincide."""
    size = float(np.clip(70 / np.sqrt(max(len(source), len(target), 1)), 1.1, largest))
    layers = _LAYERS if size < 2.5 else 1
    for layer in range(layers):
        for name, points, colour in (("target", target, BLUE), ("source", source, ORANGE)):
            wider = 1.7 if layers == 1 and name == "target" else 1
            x, y = points[layer::layers].T
            dots(axes, x, y, colour, markersize=size * wider, label=None if layer else name)
