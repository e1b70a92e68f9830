"""How firmly a pose is held, and the motions that the clouds leave open."""

from typing import Any

import numpy as np
from matplotlib.ticker import NullFormatter

from gpusolve.choices import MOTIONS, motion_names
from gpusolve.report.charts import BLUE, GREEN, GREY, ORANGE, RED, chart, legend, say
from gpusolve.report.maps import Map, bounds
from gpusolve.report.page import Panel, Table
from gpusolve.report.values import floats, sample, text

_ARROW_COLOURS = (RED, BLUE, ORANGE, GREEN, "#cc79a7", "#000000", "#56b4e9")
_ARROWS = 12


class Weakness:
    """`points` are a sample of the moved source."""

    def __init__(self, result: Any, points: np.ndarray) -> None:
        self._points, self._is_trusted = points, bool(result.success)
        self._deviations = np.sqrt(np.maximum(floats(result.covariance).diagonal(), 0))
        self._motions = (*motion_names(points.shape[1]), "scale")[: len(self._deviations)]
        self._directions = floats(result.weak_directions).reshape(-1, len(self._motions))
        self._centre = points.mean(axis=0) if len(points) else np.zeros(points.shape[1])
        self._radius = float(np.median(np.linalg.norm(points - self._centre, axis=1))) if len(points) else 1.0
        self._levers = np.where(np.isin(self._motions, MOTIONS[:3]), 1, self._radius or 1)

    def __len__(self) -> int:
        return len(self._directions)

    def panel(self) -> Panel:
        return Panel(
            "Weak directions", *(self._arrows() if len(self) and len(self._points) else self._bars())
        )

    def tables(self) -> list[Table]:
        weak = [
            (self._name(at), *(text(part, 3) for part in twist.round(6) + 0.0))
            for at, twist in enumerate(self._directions)
        ]
        note = "In the target's axes, about the moved source's centroid."
        deviations = [
            (
                motion,
                f"{text(np.degrees(value), 3)}\N{DEGREE SIGN}" if motion in MOTIONS[3:] else text(value, 3),
            )
            for motion, value in zip(self._motions, self._deviations, strict=True)
            if self._is_trusted
        ]
        return [
            Table("Weak directions", weak, ("direction", *self._motions), f"{note} Turns are in radians."),
            Table("Standard deviations of the pose", deviations, note=note),
        ]

    def _name(self, at: int) -> str:
        shares = np.abs(self._directions[at]) * self._levers
        return f"{at + 1}: mostly {self._motions[shares.argmax()]}"

    def _bars(self) -> tuple[Any, str]:
        figure, axes = chart("standard deviation, as a distance", "")
        distances = self._deviations * self._levers
        if not (self._is_trusted and np.isfinite(distances).all()):  # it would lend credit to a wrong pose
            say(axes, "Unknown for a pose that failed")
            return figure, "The solve failed for another reason: see the verdict."
        bars = axes.barh(self._motions, distances, color=BLUE)
        axes.bar_label(bars, [text(each, 2) for each in distances], padding=3)
        axes.set_yticks(range(len(distances)), self._motions)
        axes.xaxis.set_major_formatter(NullFormatter())
        axes.margins(x=0.2)
        axes.invert_yaxis()
        axes.grid(False)
        return figure, (
            "None: the clouds and the constraints hold every motion. The longest bar is the least firm. "
            f"A turn counts by how far it moves a point {text(self._radius, 3)} from the centre."
        )

    def _arrows(self) -> tuple[Any, str]:
        box = bounds(self._points)
        length = 0.1 * (box[1] - box[0]).max()
        view = Map(box + np.array([[-length], [length]]) / 2)
        view.dots(self._points, GREY, alpha=0.4)
        feet = sample(self._points, _ARROWS * len(self))
        for at, colour in zip(range(len(self)), _ARROW_COLOURS, strict=False):
            own = feet[at :: len(self)] if len(feet) >= _ARROWS else feet
            flow = self._flow(self._directions[at], own - self._centre)
            flow *= length / (np.linalg.norm(flow, axis=1).max() or 1)
            for axes, plane in view.views():
                style: Any = {"angles": "xy", "scale_units": "xy", "scale": 1, "width": 0.006, "zorder": 3}
                axes.quiver(*own[:, plane].T, *flow[:, plane].T, color=colour, pivot="middle", **style)
                axes.plot([], [], color=colour, label=self._name(at))
        legend(view.figure)
        return view.figure, (
            "The source can move along these arrows, either way, and fit as well: "
            "the data do not say where it lies along them."
        )

    def _flow(self, direction: np.ndarray, offsets: np.ndarray) -> np.ndarray:
        """How a twist moves the points at these offsets from the centre."""
        parts = dict(zip(self._motions, direction, strict=True))
        twist, size = np.array([parts.get(name, 0.0) for name in (*MOTIONS, "scale")]), offsets.shape[1]
        spatial = np.pad(offsets, ((0, 0), (0, 3 - size)))
        return (twist[:3] + np.cross(twist[3:6], spatial) + twist[6] * spatial)[:, :size]
