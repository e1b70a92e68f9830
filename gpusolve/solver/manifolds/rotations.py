"""Unit quaternions (w first), and the functions of an angle that exponentials and logarithms need.

Those take the angle's square, which unlike the angle is smooth at zero, and use a series where it is small.
"""

from typing import Any

import numpy as np

from gpusolve.solver.manifolds.algebra import Matrix, Vector, added, cross, dot, scaled
from gpusolve.solver.tracing.elementwise import SMALL_SQUARE, polynomial, sine_ratio
from gpusolve.solver.tracing.graph import select

_LOG_SERIES = (1 / 12, 1 / 720, 1 / 30240, 1 / 1209600, 1 / 47900160)


def multiply(a: Vector, b: Vector) -> Vector:
    return a[0] * b[0] - dot(a[1:], b[1:]), *added(
        scaled(a[0], b[1:]), scaled(b[0], a[1:]), cross(a[1:], b[1:])
    )


def conjugate(q: Vector) -> Vector:
    return q[0], -q[1], -q[2], -q[3]


def to_matrix(q: Vector) -> Matrix:
    w, x, y, z = q
    x2, y2, z2 = 2 * x, 2 * y, 2 * z
    return (
        (1 - (y * y2 + z * z2), x * y2 - w * z2, x * z2 + w * y2),
        (x * y2 + w * z2, 1 - (x * x2 + z * z2), y * z2 - w * x2),
        (x * z2 - w * y2, y * z2 + w * x2, 1 - (x * x2 + y * y2)),
    )


def from_matrix(m: Matrix) -> Vector:
    """A multiple of the quaternion: the row of 4 q q^T with the largest diagonal entry, with w >= 0."""
    wx, wy, wz = m[2][1] - m[1][2], m[0][2] - m[2][0], m[1][0] - m[0][1]
    xy, xz, yz = m[0][1] + m[1][0], m[0][2] + m[2][0], m[1][2] + m[2][1]
    trace = m[0][0] + m[1][1] + m[2][2]
    xx, yy, zz = (1 + 2 * m[k][k] - trace for k in range(3))
    best: Vector = (1 + trace, wx, wy, wz)
    largest = best[0]
    for size, row in ((xx, (wx, xx, xy, xz)), (yy, (wy, xy, yy, yz)), (zz, (wz, xz, yz, zz))):
        best = tuple(select(size > largest, new, old) for new, old in zip(row, best, strict=True))
        largest = select(size > largest, size, largest)
    return scaled(select(best[0] < 0, -1.0, 1.0), best)


def exponential(turn: Vector) -> Vector:
    square = dot(turn, turn) / 4  # of half the angle
    series = polynomial(square, 1, -1 / 2, 1 / 24, -1 / 720, 1 / 40320, -1 / 3628800)
    cosine = select(square < SMALL_SQUARE, series, np.cos(np.sqrt(square)))
    return cosine, *scaled(sine_ratio(square) / 2, turn)


def logarithm(q: Vector) -> tuple[Vector, Any]:
    """The rotation vector, the same for q and -q; and (a/2) cot(a/2) for its angle a."""
    w, axis = q[0], q[1:]
    square = dot(axis, axis)  # of the sine of half the angle
    sine = np.sqrt(square)
    # The series is that of arcsin(s) / s. The closed form does not cancel, so it serves down to small angles.
    ratio = select(
        square < 1e-6, polynomial(square, 1, 1 / 6, 3 / 40), np.arctan2(sine, select(w < 0, -w, w)) / sine
    )
    ratio = select(w < 0, -ratio, ratio)
    return scaled(2 * ratio, axis), ratio * w


def cosine_ratio(square: Any) -> Any:
    """(1 - cos a) / a^2."""
    half = sine_ratio(square / 4)
    return half * half / 2


def exp_coefficients(square: Any, q: Vector) -> tuple[Any, Any]:
    """(1 - cos a) / a^2 and (a - sin a) / a^3, from the half angle whose sine and cosine `q` already took."""
    series = polynomial(square, 1 / 6, -1 / 120, 1 / 5040, -1 / 362880, 1 / 39916800)
    closed = (1 - sine_ratio(square / 4) * q[0]) / square
    return cosine_ratio(square), select(square < SMALL_SQUARE, series, closed)


def log_coefficient(square: Any, half_cotangent: Any) -> Any:
    """(1 - (a/2) cot(a/2)) / a^2."""
    return select(
        square < SMALL_SQUARE, polynomial(square, *_LOG_SERIES), (1 - half_cotangent) * (1 / square)
    )


def log_coefficient_slope(square: Any, half_cotangent: Any) -> Any:
    """The derivative of that by a^2."""
    series = polynomial(square, *[power * term for power, term in enumerate(_LOG_SERIES)][1:])
    closed = (1 / 8 - log_coefficient(square, half_cotangent) * (1 + half_cotangent / 2)) * (1 / square)
    return select(square < SMALL_SQUARE, series, closed)


def swept(turn: Vector, first: Any, second: Any, vector: Vector) -> Vector:
    """(first W + second W^2) vector, where W is the cross product with `turn`."""
    once = cross(turn, vector)
    return added(scaled(first, once), scaled(second, cross(turn, once)))
