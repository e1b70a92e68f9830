"""The ways in which a PointSet measures. Each names a struct of `csrc/neighbors/metrics.h`."""

from dataclasses import dataclass
from numbers import Real
from typing import NamedTuple

from gpusolve.choices import check_choice
from gpusolve.neighbors.scalars import unwrapped

__all__ = ["R2S1", "SE3", "Dubins", "Euclidean", "Metric"]

_LARGEST_SCALE = 1e15  # its square, and that of its inverse, are still far from the ends of FP32


class Layout(NamedTuple):
    """What the kernels need to know of a metric."""

    struct: str
    row: str  # a caller's row, in words
    width: int  # of that row
    positions: int  # its leading numbers that are coordinates
    columns: int  # that the struct stores
    lengths: tuple[float, ...] | None = None  # what a unit of each leading column is worth, if not all are 1
    scale: float = 1.0
    is_reversed: bool = False


def _as_scale(name: str, value: float, may_be_zero: bool) -> float:
    value, least = unwrapped(value), 1 / _LARGEST_SCALE
    if not isinstance(value, Real) or not (least <= value <= _LARGEST_SCALE or (may_be_zero and value == 0)):
        kind = "0 or a positive" if may_be_zero else "a positive"
        raise ValueError(
            f"{name} must be {kind} number, from {least:g} to {_LARGEST_SCALE:g}, not {value!r}."
        )
    return value


@dataclass(frozen=True)
class Euclidean:
    """The straight distance between points of 1 to 8 coordinates."""

    def layout(self, width: int) -> Layout:
        return Layout("Euclidean", "like the points", width, width, width)


@dataclass(frozen=True)
class _Weighted:
    weight: float = 1.0

    def __post_init__(self) -> None:
        object.__setattr__(self, "weight", _as_scale("weight", self.weight, may_be_zero=True))


class SE3(_Weighted):
    """`sqrt(|dt|^2 + (weight * angle)^2)` between rows `x y z qw qx qy qz`, with the angle in [0, pi].

    `weight` is the length that a radian is worth. Quaternions may have either sign, and any length but zero.
    """

    def layout(self, width: int) -> Layout:
        weight = float(self.weight)
        return Layout("SE3", "x y z qw qx qy qz", 7, 3, 7, (1.0,) * 3 + (2 * weight,) * 4, weight)


class R2S1(_Weighted):
    """`sqrt(|dt|^2 + (weight * angle)^2)` between rows `x y heading`, with the angle in [0, pi].

    `weight` is the length that a radian is worth. Headings are in radians, in any range.
    """

    def layout(self, width: int) -> Layout:
        weight = float(self.weight)
        return Layout("R2S1", "x y heading", 3, 2, 3, (1.0, 1.0, weight), weight)


@dataclass(frozen=True)
class Dubins:
    """The length of the shortest forward path between rows `x y heading` that turns no tighter than `radius`.

    With `direction="to"` it leads from the query to each member, and with `"from"` from each member to the
    query. A planner that grows a tree from its start wants `"from"`.
    """

    radius: float
    direction: str = "to"

    def __post_init__(self) -> None:
        object.__setattr__(self, "radius", _as_scale("radius", self.radius, may_be_zero=False))
        check_choice("direction", self.direction, ("to", "from"))

    def layout(self, width: int) -> Layout:
        radius = float(self.radius)
        # A range of headings loosens a bound twice: it moves the turning circles, and it adds to the arcs.
        lengths = (1.0, 1.0, 2 * radius)
        return Layout("Dubins", "x y heading", 3, 2, 6, lengths, radius, self.direction == "from")


Metric = Euclidean | SE3 | R2S1 | Dubins
