"""Rotations and poses in space."""

from typing import Any

import numpy as np

from gpusolve.solver.manifolds import checks, rotations
from gpusolve.solver.manifolds.algebra import (
    Matrix,
    Vector,
    added,
    cross,
    dot,
    homogeneous,
    normalized,
    scaled,
    times,
)
from gpusolve.solver.manifolds.group import Group
from gpusolve.solver.manifolds.group_element import State
from gpusolve.solver.manifolds.rotations import swept
from gpusolve.solver.tracing.derivatives import Linearization
from gpusolve.solver.tracing.graph import Node


class Spatial(Group):
    """A group whose row holds a quaternion from `quaternion_at` on, and whose tangent holds a turn there."""

    dimension = 3
    quaternion_at = 3

    def normalized(self, row: Vector) -> Vector:
        at = self.quaternion_at
        return *row[:at], *normalized(row[at : at + 4]), *row[at + 4 :]

    def normalize_rows(self, rows: np.ndarray, name: str) -> None:
        checks.normalize(rows[..., self.quaternion_at : self.quaternion_at + 4], name, "quaternion")

    def rotation_of(self, x: State) -> tuple[Group, State]:
        at = self.quaternion_at
        return _SO3, State(x.parts[at : at + 4], x.twist[at : at + 3])


def rotate(q: Vector, point: Vector) -> Vector:
    # The matrix is shared by every vector, and every derivative, that the same rotation turns.
    return times(rotations.to_matrix(q), point)


def _skew_plus_symmetric(a: Vector, u: Vector, v: Vector, diagonal: Any) -> Matrix:
    """The cross product with `a`, plus `diagonal` I, plus u v^T - (u.v) I, of which one triangle is used."""
    xy, xz, yz = u[0] * v[1], u[0] * v[2], u[1] * v[2]
    xx, yy, zz = (x * y for x, y in zip(u, v, strict=True))
    return (
        (diagonal - (yy + zz), xy - a[2], xz + a[1]),
        (xy + a[2], diagonal - (xx + zz), yz - a[0]),
        (xz - a[1], yz + a[0], diagonal - (xx + yy)),
    )


def _log_jacobian(turn: Vector, coefficient: Any) -> Matrix:
    """I + W/2 + c W^2: how the logarithm answers a turn on the right."""
    return _skew_plus_symmetric(scaled(0.5, turn), scaled(coefficient, turn), turn, 1)


class SO3(Spatial):
    """Rotations, stored as the unit quaternion `qw qx qy qz`. A tangent is a rotation vector."""

    stored_size, tangent_size, matrix_size, names = 4, 3, 3, "qw qx qy qz"
    quaternion_at = 0

    def compose(self, a: Vector, b: Vector) -> Vector:
        return rotations.multiply(a, b)

    def invert(self, x: Vector) -> Vector:
        return rotations.conjugate(x)

    def act(self, x: Vector, point: Vector) -> Vector:
        return rotate(x, point)

    def adjoint(self, x: Vector, tangent: Vector) -> Vector:
        return rotate(x, tangent)

    def exponential(self, tangent: Vector) -> Vector:
        return rotations.exponential(tangent)

    def exp_state(self, tangent: Vector) -> State:
        if not any(type(x) is Node and x.moves for x in tangent):
            return super().exp_state(tangent)
        turn = tuple(Linearization(tangent).values)
        square, q = dot(turn, turn), rotations.exponential(turn)
        first, second = rotations.exp_coefficients(square, q)
        jacobian = _skew_plus_symmetric(scaled(-first, turn), scaled(second, turn), turn, 1)
        return State(q, times(jacobian, added(tangent, scaled(-1, turn))))

    def logarithm(self, x: Vector) -> Vector:
        return rotations.logarithm(x)[0]

    def log_of(self, x: State) -> Vector:
        turn, half_cotangent = rotations.logarithm(x.parts)
        if not x.twist:
            return turn
        coefficient = rotations.log_coefficient(dot(turn, turn), half_cotangent)
        return added(turn, times(_log_jacobian(turn, coefficient), x.twist))

    def to_matrix(self, x: Vector) -> Matrix:
        return rotations.to_matrix(x)

    def from_matrix(self, matrix: Matrix) -> Vector:
        return rotations.from_matrix(matrix)


_SO3 = SO3()


class SE3(Spatial):
    """Poses, stored as `x y z qw qx qy qz`. A tangent is translation, then rotation."""

    stored_size, tangent_size, matrix_size, names = 7, 6, 4, "x y z qw qx qy qz"

    def compose(self, a: Vector, b: Vector) -> Vector:
        return *self.act(a, b[:3]), *rotations.multiply(a[3:], b[3:])

    def invert(self, x: Vector) -> Vector:
        back = rotations.conjugate(x[3:])
        return *scaled(-1, rotate(back, x[:3])), *back

    def act(self, x: Vector, point: Vector) -> Vector:
        return added(rotate(x[3:], point), x[:3])

    def adjoint(self, x: Vector, tangent: Vector) -> Vector:
        turn = rotate(x[3:], tangent[3:])
        return *added(rotate(x[3:], tangent[:3]), cross(x[:3], turn)), *turn

    def exponential(self, tangent: Vector) -> Vector:
        slide, turn = tangent[:3], tangent[3:]
        q = rotations.exponential(turn)
        return *added(slide, swept(turn, *rotations.exp_coefficients(dot(turn, turn), q), slide)), *q

    def logarithm(self, x: Vector) -> Vector:
        turn, half_cotangent = rotations.logarithm(x[3:])
        coefficient = rotations.log_coefficient(dot(turn, turn), half_cotangent)
        return *added(x[:3], swept(turn, -0.5, coefficient, x[:3])), *turn

    def log_of(self, x: State) -> Vector:
        log = self.logarithm(x.parts)
        if not x.twist:
            return log
        slide, (turn, half_cotangent) = log[:3], rotations.logarithm(x.parts[3:])
        coefficient = rotations.log_coefficient(dot(turn, turn), half_cotangent)
        slope = rotations.log_coefficient_slope(dot(turn, turn), half_cotangent)
        # The Jacobian is [[J, K], [0, J]], where K is the derivative of J(turn) along `slide`.
        diagonal = _log_jacobian(turn, coefficient)
        mixed = added(scaled(coefficient, slide), scaled(slope * dot(turn, slide), turn))
        halves = (
            _skew_plus_symmetric(scaled(0.5, slide), mixed, turn, 0),
            _skew_plus_symmetric((0, 0, 0), turn, mixed, 0),
        )
        corner = tuple(map(added, *halves))
        shift = added(times(diagonal, x.twist[:3]), times(corner, x.twist[3:]))
        return added(log, (*shift, *times(diagonal, x.twist[3:])))

    def to_matrix(self, x: Vector) -> Matrix:
        return homogeneous(rotations.to_matrix(x[3:]), x[:3])

    def from_matrix(self, matrix: Matrix) -> Vector:
        return *(row[3] for row in matrix[:3]), *rotations.from_matrix(matrix)
