"""Vectors as tuples of components. A component is a graph node, a number or a NumPy batch."""

from functools import reduce
from operator import add
from typing import Any

import numpy as np

Vector = tuple[Any, ...]
Matrix = tuple[Vector, ...]  # of rows


def dot(a: Vector, b: Vector) -> Any:
    return reduce(add, [x * y for x, y in zip(a, b, strict=True)])


def cross(a: Vector, b: Vector) -> Vector:
    return a[1] * b[2] - a[2] * b[1], a[2] * b[0] - a[0] * b[2], a[0] * b[1] - a[1] * b[0]


def added(*vectors: Vector) -> Vector:
    return tuple(reduce(add, components) for components in zip(*vectors, strict=True))


def scaled(factor: Any, a: Vector) -> Vector:
    return tuple(factor * x for x in a)


def normalized(a: Vector) -> Vector:
    return scaled(1 / np.sqrt(dot(a, a)), a)


def times(matrix: Matrix, a: Vector) -> Vector:
    return tuple(dot(row, a) for row in matrix)


def homogeneous(linear: Matrix, translation: Vector) -> Matrix:
    rows = [(*row, shift) for row, shift in zip(linear, translation, strict=True)]
    return (*rows, (*[0.0] * len(rows), 1.0))
