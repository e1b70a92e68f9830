"""Poses with a scale."""

from typing import Any

import numpy as np

from gpusolve.solver.manifolds import checks, rotations
from gpusolve.solver.manifolds.algebra import Matrix, Vector, added, cross, dot, homogeneous, scaled
from gpusolve.solver.manifolds.rotations import swept
from gpusolve.solver.manifolds.spatial import Spatial, rotate
from gpusolve.solver.tracing.elementwise import SMALL_SQUARE, sine_ratio
from gpusolve.solver.tracing.graph import select

_SERIES_TERMS = 11  # reach FP64's precision below SMALL_SQUARE


def _translation_map(square: Any, growth: Any) -> Vector:
    """c, a and b in (exp(Z) - I) / Z = c I + a W + b W^2, for Z = growth I + W and W^3 = -square W."""
    series: Vector = (1.0, 0.0, 0.0)
    for k in range(_SERIES_TERMS, 1, -1):  # Horner's rule: I + Z series / k
        c, a, b = scaled(1 / k, series)
        series = 1 + growth * c, c + growth * a - square * b, a + growth * b
    c = select(growth * growth < SMALL_SQUARE, series[0], np.expm1(growth) / growth)
    sine, versine = np.exp(growth) * sine_ratio(square), np.exp(growth) * rotations.cosine_ratio(square)
    size = growth * growth + square
    a, b = (growth * (sine - c) + square * versine) / size, (c - sine + growth * versine) / size
    return c, select(size < SMALL_SQUARE, series[1], a), select(size < SMALL_SQUARE, series[2], b)


class Sim3(Spatial):
    """Similarities, p -> scale R p + t, stored as `x y z qw qx qy qz scale`.

    A tangent is translation, rotation, then the logarithm of the scale.
    """

    stored_size, tangent_size, matrix_size, names = 8, 7, 4, "x y z qw qx qy qz scale"
    is_scaled = True

    def normalize_rows(self, rows: np.ndarray, name: str) -> None:
        checks.require(rows[..., 7] > 0, name, "has a scale that is not positive")
        super().normalize_rows(rows, name)

    def compose(self, a: Vector, b: Vector) -> Vector:
        return *self.act(a, b[:3]), *rotations.multiply(a[3:7], b[3:7]), a[7] * b[7]

    def invert(self, x: Vector) -> Vector:
        back, shrink = rotations.conjugate(x[3:7]), 1 / x[7]
        return *scaled(-shrink, rotate(back, x[:3])), *back, shrink

    def act(self, x: Vector, point: Vector) -> Vector:
        return added(scaled(x[7], rotate(x[3:7], point)), x[:3])

    def adjoint(self, x: Vector, tangent: Vector) -> Vector:
        slide, turn = scaled(x[7], rotate(x[3:7], tangent[:3])), rotate(x[3:7], tangent[3:6])
        return *added(slide, cross(x[:3], turn), scaled(-tangent[6], x[:3])), *turn, tangent[6]

    def exponential(self, tangent: Vector) -> Vector:
        slide, turn, growth = tangent[:3], tangent[3:6], tangent[6]
        c, a, b = _translation_map(dot(turn, turn), growth)
        return (
            *added(scaled(c, slide), swept(turn, a, b, slide)),
            *rotations.exponential(turn),
            np.exp(growth),
        )

    def logarithm(self, x: Vector) -> Vector:
        turn, growth = rotations.logarithm(x[3:7])[0], np.log(x[7])
        square = dot(turn, turn)
        c, a, b = _translation_map(square, growth)
        # The map multiplies by c along the axis, and by the complex number real + i a angle across it.
        real = c - square * b
        shrink, across = 1 / c, 1 / (real * real + square * a * a)
        sweep = swept(turn, -a * across, (a * a - real * b) * across * shrink, x[:3])
        return *added(scaled(shrink, x[:3]), sweep), *turn, growth

    def to_matrix(self, x: Vector) -> Matrix:
        return homogeneous(tuple(scaled(x[7], row) for row in rotations.to_matrix(x[3:7])), x[:3])

    def from_matrix(self, matrix: Matrix) -> Vector:
        linear = [row[:3] for row in matrix[:3]]
        scale = np.cbrt(dot(linear[0], cross(linear[1], linear[2])))
        rotation = rotations.from_matrix(tuple(scaled(1 / scale, row) for row in linear))
        return *(row[3] for row in matrix[:3]), *rotation, scale
