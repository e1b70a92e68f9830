"""Manifolds whose points reach a residual as plain vectors."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import torch

from gpusolve.solver.manifolds import checks
from gpusolve.solver.manifolds.algebra import Vector, added, dot, normalized, scaled
from gpusolve.solver.manifolds.base import Manifold, check_size
from gpusolve.solver.manifolds.operands import sent_home
from gpusolve.solver.tracing.elementwise import sine_ratio
from gpusolve.solver.tracing.graph import Node, remembered, select
from gpusolve.solver.tracing.values import stand_in


class _Vectors(Manifold):
    def presented(self, rows: Any, home: torch.device | None) -> Any:
        return sent_home(rows, home)

    def stand_in(self, row: tuple[Node, ...], step: tuple[Node, ...]) -> Any:
        return stand_in(_nudged(self, row, step) if step else row)

    def embedded(self, row: Vector, step: Vector) -> Vector:
        """A tangent in the coordinates of the stored row."""
        return step


@remembered
def _nudged(manifold: _Vectors, row: Vector, step: Vector) -> Vector:
    return added(row, manifold.embedded(row, step))


@dataclass(unsafe_hash=True)
class Euclidean(_Vectors):
    """Plain vectors of `size` numbers."""

    size: int

    def __post_init__(self) -> None:
        check_size(self.size, 1)
        self.size = self.stored_size = self.tangent_size = int(self.size)

    @property
    def flat_components(self) -> tuple[int, ...]:
        return tuple(range(self.size))

    def moved(self, row: Vector, step: Vector) -> Vector:
        return added(row, step)


@dataclass(unsafe_hash=True)
class Sphere(_Vectors):
    """Unit vectors of `size` numbers. A step follows a great circle, and its length is the angle."""

    size: int = 3

    def __post_init__(self) -> None:
        check_size(self.size, 2)
        self.size = self.stored_size = int(self.size)
        self.tangent_size = self.size - 1

    def embedded(self, row: Vector, step: Vector) -> Vector:
        # The Householder reflection that takes the farther pole to the point, and so the axes to a basis.
        *head, last = row
        pole = select(last < 0, -1.0, 1.0)
        along = dot(tuple(head), step)
        return *added(step, scaled(-along / (1 + pole * last), tuple(head))), -pole * along

    def moved(self, row: Vector, step: Vector) -> Vector:
        square = dot(step, step)
        aside = scaled(sine_ratio(square), self.embedded(row, step))
        return normalized(added(scaled(np.cos(np.sqrt(square)), row), aside))

    def normalized(self, row: Vector) -> Vector:
        return normalized(row)

    def normalize_rows(self, rows: np.ndarray, name: str) -> None:
        checks.normalize(rows, name, "vector")
