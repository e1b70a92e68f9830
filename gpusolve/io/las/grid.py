"""LAS stores a coordinate as an int32 count of steps from an offset. This chooses the step and the offset."""

import math
from dataclasses import dataclass, replace

import numpy as np

from gpusolve.io.cloud_file import centre_and_radius

_MOST_STEPS = 2**31 - 1
_USUAL_DIGITS = 3
_FINEST_DIGITS = 30
_REMEDY = "Write .ply, .npy or .csv, which hold doubles."


@dataclass(frozen=True, eq=False)
class Grid:
    scales: np.ndarray
    offsets: np.ndarray

    def holds(self, bounds: np.ndarray) -> bool:
        """`bounds` are the least corner and the greatest."""
        with np.errstate(over="ignore", invalid="ignore"):
            steps = np.rint((bounds - self.offsets) / self.scales)
        return bool(((steps >= -_MOST_STEPS - 1) & (steps <= _MOST_STEPS)).all())

    def centred(self, centre: np.ndarray) -> "Grid":
        """The same steps, from a round number near the centre."""
        return replace(self, offsets=np.rint(centre / self._round()) * self._round() + 0.0)

    def around(self, bounds: np.ndarray) -> "Grid":
        """The same steps, from this offset if that reaches the bounds, or else from their centre."""
        centre = bounds.mean(axis=0)
        exact = replace(self, offsets=np.rint(centre / self.scales) * self.scales)
        for grid in self, self.centred(centre), exact:
            if grid.holds(bounds):
                return grid
        spans = bounds[1] - bounds[0]
        axis = int(np.argmax(spans / np.abs(self.scales)))
        raise ValueError(
            f"the points span {spans[axis]:.6g} in {'xyz'[axis]}, and the 32-bit integers of LAS span only "
            f"{2 * _MOST_STEPS * self.scales[axis]:.6g} in steps of {self.scales[axis]:g}. {_REMEDY}"
        )

    def moved(self, factor: float, centre: np.ndarray, new_centre: np.ndarray) -> "Grid":
        """For a cloud that is scaled by `factor`. A cloud that stays near its place keeps its offset."""
        decades = math.floor(math.log10(factor) + 0.1)
        if decades == 0 and (np.abs(new_centre - centre) < self._round() / 2).all():
            return self
        return replace(self, scales=self.scales * 10.0**decades).centred(new_centre)

    def _round(self) -> np.ndarray:
        """A million steps, without the product's rounding error."""
        return np.array([float(f"{abs(scale) * 1e6:.12g}") for scale in self.scales])


def bounds_of(points: np.ndarray) -> np.ndarray:
    """The least corner and the greatest. They are finite only if all the points are."""
    if points.shape[1] != 3:
        raise ValueError("LAS holds only 3D points. Write .ply, .npy or .csv.")
    if not len(points):
        return np.zeros((2, 3))
    return np.array([[axis.min(), axis.max()] for axis in points.T], np.float64).T


def grid_for(points: np.ndarray, bounds: np.ndarray) -> Grid:
    """For a cloud from another format: the decimals that it has, or else as many as there is room for."""
    centre = bounds.mean(axis=0)
    digits = []
    for axes, reached in (slice(0, 2), slice(0, 2)), (slice(2, 3), slice(0, 3)):
        # The whole diagonal on either side leaves room to turn the cloud later.
        room = math.hypot(*(bounds[1] - bounds[0])[reached]) / _MOST_STEPS
        rounding = max(2 * float(np.spacing(np.abs(bounds[:, axes]).max())), 10.0**-_FINEST_DIGITS)
        most = math.floor(-math.log10(max(room, rounding)))
        found = _decimals(points[:, axes], most)
        if found is None and room > rounding:
            _check_step(points, 10.0**-most)
        digits += [most if found is None else found] * (axes.stop - axes.start)
    return Grid(np.array([float(f"1e{-each}") for each in digits]), centre).centred(centre).around(bounds)


def _decimals(values: np.ndarray, most: int) -> int | None:
    sample = values[:: len(values) // 1000 + 1]
    tried = range(min(_USUAL_DIGITS, most), most + 1)
    return next((each for each in tried if _has_digits(sample, each) and _has_digits(values, each)), None)


def _check_step(points: np.ndarray, step: float) -> None:
    """As for float32, rounding may cost a millionth of the radius."""
    radius = centre_and_radius(points)[1]
    if 0 < radius < 1e6 * step / 2:
        raise ValueError(
            f"to reach the furthest point, the 32-bit integers of LAS need steps of {step:g}, which are "
            f"too coarse for the rest, most of which lie within {radius:.3g} of their centre. {_REMEDY}"
        )


def _has_digits(values: np.ndarray, digits: int) -> bool:
    """Whether rounding to this many decimals changes the values by no more than float64's own error."""
    steps = np.multiply(values, 10.0**digits, dtype=np.float64)
    return bool((np.abs(steps - np.rint(steps)) <= 2**-50 * np.abs(steps).max(initial=0)).all())
