"""Places seen along the coordinate axes, to scale and in their own coordinates."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.ticker import MaxNLocator

from gpusolve.report.charts import dots, new_figure
from gpusolve.report.values import finite, sample

_FLATTEST = 0.3  # height over width
_TALLEST = 0.85
_STEPS = [1, 2, 5, 10]


def bounds(*clouds: np.ndarray, strays: float = 0.002) -> np.ndarray:
    """The lowest and the highest corner of the clouds, without the few points that lie far from their own."""
    corners = []
    for points in filter(len, (finite(sample(each)) for each in clouds)):
        low, high = np.quantile(points, [strays, 1 - strays], axis=0, method="nearest")
        reach = 0.25 * (high - low).max()
        corners += [np.maximum(points.min(0), low - reach), np.minimum(points.max(0), high + reach)]
    corners = corners or [np.zeros(clouds[0].shape[1])]
    return np.array([np.min(corners, axis=0), np.max(corners, axis=0)])


def planes_of(box: np.ndarray) -> list[list[int]]:
    """The plane in which the box is largest, with a liking for the plan; and in 3D, a view from its side."""
    spans = box[1] - box[0]
    if len(spans) == 2:
        return [[0, 1]]
    depth = 2 - int(np.argmin((spans * [2, 2, 1])[::-1]))
    across, up = (axis for axis in range(3) if axis != depth)
    return [[across, up], [across, depth]]


class Map:
    """A figure with a view of `box` for each of `planes`, one above the other."""

    def __init__(self, box: np.ndarray, planes: list[list[int]] | None = None) -> None:
        self.planes = planes or planes_of(box)
        centre, spans = box.mean(axis=0), 1.08 * (box[1] - box[0])
        across, ups = self.planes[0][0], [plane[1] for plane in self.planes]
        least = 1e-9 * np.abs(centre).max() if spans.any() else 1.0
        spans[across] = max(spans[across], spans[ups].max() / _TALLEST, least)
        spans[ups] = np.maximum(spans[ups], _FLATTEST * spans[across])
        self.box = np.array([centre - spans / 2, centre + spans / 2])
        heights = spans[ups] / spans[across]
        self.figure = new_figure(0.95 + 4.0 * heights.sum())
        self._axes = self.figure.subplots(len(ups), sharex=True, squeeze=False, height_ratios=heights)[:, 0]
        for axes, (_, up) in self.views():
            axes.set(xlim=self.box[:, across], ylim=self.box[:, up], ylabel="xyz"[up])
            axes.set_box_aspect(spans[up] / spans[across])
            axes.ticklabel_format(useOffset=False, scilimits=(-4, 9))
            axes.xaxis.set_major_locator(MaxNLocator(5, steps=_STEPS))
            axes.yaxis.set_major_locator(MaxNLocator(3 + int(4 * spans[up] / spans[across]), steps=_STEPS))
            axes.tick_params(labelsize=9)
        self._axes[-1].set_xlabel("xyz"[across])

    def views(self) -> Iterator[tuple[Axes, list[int]]]:
        return zip(self._axes, self.planes, strict=True)

    def dots(self, points: np.ndarray, colour: Any, **style: Any) -> None:
        for axes, (across, up) in self.views() if len(points) else ():
            dots(axes, points[:, across], points[:, up], colour, **style)

    def lines(self, ends: np.ndarray, colour: str, name: str, **style: Any) -> None:
        """`ends` are (n, 2, dimensions)."""
        for axes, plane in self.views() if len(ends) else ():
            axes.add_collection(LineCollection(list(ends[..., plane]), colors=colour, **style), autolim=False)
            axes.plot([], [], color=colour, label=name)
