"""Lie groups: the formulas that each supplies, and what follows from them."""

from abc import abstractmethod
from typing import Any, ClassVar

import numpy as np
import torch

from gpusolve.runtime import home_of
from gpusolve.solver.manifolds import checks
from gpusolve.solver.manifolds.algebra import Matrix, Vector, added, scaled
from gpusolve.solver.manifolds.base import Manifold
from gpusolve.solver.manifolds.group_element import GroupElement, State, evaluate
from gpusolve.solver.manifolds.operands import as_vectors, joined, nodes_of, split
from gpusolve.solver.tracing.graph import Node


class Group(Manifold):
    """Formulas work on "parts": the stored row, with whatever `unpacked` adds to it.

    In a trace an element is a State, `parts` times exp(`twist`), whose twist is zero in value and carries the
    derivative. Products then move twists by the adjoint, which takes far fewer operations than
    differentiating each component.
    """

    dimension: ClassVar[int]  # of the points that it acts on
    matrix_size: ClassVar[int]
    names: ClassVar[str]  # of the stored components
    is_scaled: ClassVar[bool] = False

    def __eq__(self, other: object) -> bool:
        return type(other) is type(self)

    def __hash__(self) -> int:
        return hash(type(self))

    def __repr__(self) -> str:
        return f"{type(self).__name__}()"

    def exp(self, tangent: Any) -> GroupElement:
        """The exponential of a tangent, or of a batch of them."""
        state = evaluate(self.exp_state, split(as_vectors(tangent, self.tangent_size, "tangent")))
        return GroupElement(self, state=state, home=home_of(tangent))

    def identity(self) -> GroupElement:
        return self.exp(np.zeros(self.tangent_size))

    def element(self, rows: Any, home: torch.device | None = None) -> GroupElement:
        return GroupElement(self, rows, home)

    def stand_in(self, row: tuple[Node, ...], step: tuple[Node, ...]) -> GroupElement:
        return GroupElement(self, state=evaluate(self.state_of, row, step))

    def moved(self, row: Vector, step: Vector) -> Vector:
        return self.normalized(self.packed(self.compose(self.unpacked(row), self.exponential(step))))

    def _layout(self) -> str:
        return f"rows of `{self.names}` or {self.matrix_size}x{self.matrix_size} matrices"

    def _is_matrix(self, array: np.ndarray) -> bool:
        return array.shape[-2:] == (self.matrix_size, self.matrix_size)

    def _as_rows(self, array: np.ndarray, name: str) -> np.ndarray:
        if not self._is_matrix(array):
            return super()._as_rows(array, name)
        if array.dtype == object:
            return np.asarray(joined(evaluate(self.from_matrix, tuple(map(nodes_of, array)))))
        checks.require_finite(array, 2, name)
        checks.require_motions(array, self.dimension, self.is_scaled, name)
        return joined(self.from_matrix(tuple(map(split, np.moveaxis(array, -2, 0)))))

    def state_of(self, row: Vector, twist: Vector = ()) -> State:
        return State(self.unpacked(row), twist)

    def exp_state(self, tangent: Vector) -> State:
        return State(self.exponential(tangent))

    def settled(self, x: State) -> Vector:
        """The parts, with the twist multiplied in."""
        return self.compose(x.parts, self.exponential(x.twist)) if x.twist else x.parts

    def row_of(self, x: State) -> Vector:
        return self.packed(self.settled(x))

    def entries_of(self, x: State) -> Vector:
        return tuple(entry for row in self.to_matrix(self.settled(x)) for entry in row)

    def product_of(self, a: State, b: State) -> State:
        carried = self.adjoint(self.invert(b.parts), a.twist) if a.twist else ()
        twist = added(carried, b.twist) if carried and b.twist else carried or b.twist
        return State(self.compose(a.parts, b.parts), twist)

    def inverse_of(self, x: State) -> State:
        return State(self.invert(x.parts), scaled(-1, self.adjoint(x.parts, x.twist)) if x.twist else ())

    def log_of(self, x: State) -> Vector:
        return self.logarithm(self.settled(x))

    def image_of(self, x: State, point: Vector) -> Vector:
        return self.act(x.parts, self.act(self.exponential(x.twist), point) if x.twist else point)

    def unpacked(self, row: Vector) -> Vector:
        return row

    def packed(self, x: Vector) -> Vector:
        return x

    @abstractmethod
    def compose(self, a: Vector, b: Vector) -> Vector: ...

    @abstractmethod
    def invert(self, x: Vector) -> Vector: ...

    @abstractmethod
    def act(self, x: Vector, point: Vector) -> Vector: ...

    @abstractmethod
    def adjoint(self, x: Vector, tangent: Vector) -> Vector:
        """The tangent t with exp(t) x = x exp(tangent)."""

    @abstractmethod
    def exponential(self, tangent: Vector) -> Vector: ...

    @abstractmethod
    def logarithm(self, x: Vector) -> Vector: ...

    @abstractmethod
    def to_matrix(self, x: Vector) -> Matrix: ...

    @abstractmethod
    def from_matrix(self, matrix: Matrix) -> Vector:
        """The stored row, not yet normalised."""

    @abstractmethod
    def rotation_of(self, x: State) -> tuple["Group", State]:
        """The group of rotations, and the element's part in it."""
