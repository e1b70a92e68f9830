"""Rotations and poses in the plane. Parts end in heading, cosine and sine, so products take no sines."""

import math
from typing import Any

import numpy as np

from gpusolve.solver.manifolds import checks
from gpusolve.solver.manifolds.algebra import Matrix, Vector, added, homogeneous, scaled, times
from gpusolve.solver.manifolds.group import Group
from gpusolve.solver.manifolds.group_element import State
from gpusolve.solver.manifolds.rotations import log_coefficient
from gpusolve.solver.tracing.elementwise import sine_ratio
from gpusolve.solver.tracing.graph import select


def _wrapped(angle: Any) -> Any:
    return angle - math.tau * np.rint(angle * (1 / math.tau))


def _turn(x: Vector) -> Matrix:
    cosine, sine = x[-2:]
    return (cosine, -sine), (sine, cosine)


class _Planar(Group):
    dimension = 2

    def unpacked(self, row: Vector) -> Vector:
        return *row, np.cos(row[-1]), np.sin(row[-1])

    def packed(self, x: Vector) -> Vector:
        return *x[:-3], _wrapped(x[-3])

    def moved(self, row: Vector, step: Vector) -> Vector:
        *position, heading = super().moved(row, step)
        # Wrapping can leave it a rounding error outside.
        return *position, select(heading > math.pi, math.pi, select(heading < -math.pi, -math.pi, heading))

    def rotation_of(self, x: State) -> tuple[Group, State]:
        return _SO2, State(x.parts[-3:], x.twist[-1:])


class SO2(_Planar):
    """Rotations of the plane, stored as `heading` in radians."""

    stored_size, tangent_size, matrix_size, names = 1, 1, 2, "heading"

    def compose(self, a: Vector, b: Vector) -> Vector:
        return a[0] + b[0], *times(_turn(a), b[1:])

    def invert(self, x: Vector) -> Vector:
        return -x[0], x[1], -x[2]

    def act(self, x: Vector, point: Vector) -> Vector:
        return times(_turn(x), point)

    def adjoint(self, x: Vector, tangent: Vector) -> Vector:
        return tangent

    def exponential(self, tangent: Vector) -> Vector:
        return self.unpacked(tangent)

    def logarithm(self, x: Vector) -> Vector:
        return self.packed(x)

    def to_matrix(self, x: Vector) -> Matrix:
        return _turn(x)

    def from_matrix(self, matrix: Matrix) -> Vector:
        return (np.arctan2(matrix[1][0] - matrix[0][1], matrix[0][0] + matrix[1][1]),)


_SO2 = SO2()


class SE2(_Planar):
    """Poses in the plane, stored as `x y heading`. A tangent is translation, then rotation."""

    stored_size, tangent_size, matrix_size, names = 3, 3, 3, "x y heading"

    def _is_matrix(self, array: np.ndarray) -> bool:
        if array.shape != (3, 3) or array.dtype == object:
            return super()._is_matrix(array)
        # Three rows and one matrix have the same shape.
        return bool(checks.has_homogeneous_row(array) and checks.is_orthogonal(array[:2, :2]))

    def compose(self, a: Vector, b: Vector) -> Vector:
        return *self.act(a, b[:2]), *_SO2.compose(a[2:], b[2:])

    def invert(self, x: Vector) -> Vector:
        back = _SO2.invert(x[2:])
        return *scaled(-1, times(_turn(back), x[:2])), *back

    def act(self, x: Vector, point: Vector) -> Vector:
        return added(times(_turn(x), point), x[:2])

    def adjoint(self, x: Vector, tangent: Vector) -> Vector:
        return *added(times(_turn(x), tangent[:2]), scaled(tangent[2], (x[1], -x[0]))), tangent[2]

    def exponential(self, tangent: Vector) -> Vector:
        half = tangent[2] / 2
        chord = scaled(sine_ratio(half * half), times(_turn(self.unpacked((half,))), tangent[:2]))
        return self.unpacked((*chord, tangent[2]))

    def logarithm(self, x: Vector) -> Vector:
        angle, cosine, sine = _wrapped(x[2]), x[3], x[4]
        half, square = angle / 2, angle * angle
        cotangent = select(cosine > 0, 1 + cosine, sine) / select(cosine > 0, sine, 1 - cosine)  # of half
        diagonal = 1 - square * log_coefficient(square, half * cotangent)
        return *times(((diagonal, half), (-half, diagonal)), x[:2]), angle

    def to_matrix(self, x: Vector) -> Matrix:
        return homogeneous(_turn(x), x[:2])

    def from_matrix(self, matrix: Matrix) -> Vector:
        return matrix[0][2], matrix[1][2], *_SO2.from_matrix(matrix)
