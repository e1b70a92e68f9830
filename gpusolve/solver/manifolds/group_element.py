"""Rotations and poses as users hold them: one traced element, or a batch of numbers."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import torch

from gpusolve.runtime import home_of
from gpusolve.solver.manifolds.algebra import Vector
from gpusolve.solver.manifolds.base import Element
from gpusolve.solver.manifolds.operands import as_vectors, joined, nodes_of, sent_home, split
from gpusolve.solver.tracing import refusals, session
from gpusolve.solver.tracing.graph import Node, as_node, remembered
from gpusolve.solver.tracing.values import stand_in

if TYPE_CHECKING:
    from gpusolve.solver.manifolds.group import Group


class State(NamedTuple):
    parts: Vector
    twist: Vector = ()


@remembered
def _on_nodes(owner: "Group", formula: Callable[..., Any], *operands: Any) -> Any:
    return formula(owner, *operands)


def _holds_nodes(operand: Any) -> bool:
    while isinstance(operand, tuple):
        operand = operand[0]
    return type(operand) is Node


def evaluate(method: Any, *operands: Any) -> Any:
    """A group's formula on nodes, which is cached, or on batches of numbers."""
    if _holds_nodes(operands):
        return _on_nodes(method.__self__, method.__func__, *operands)
    with np.errstate(all="ignore"):  # in branches that are not taken
        return method(*operands)


class GroupElement(Element):
    """`a @ b` composes, and `a @ point` transforms a point or rows of points."""

    manifold: "Group"

    def __init__(
        self,
        manifold: "Group",
        values: Any = None,
        home: torch.device | None = None,
        state: State | None = None,
    ) -> None:
        super().__init__(manifold, values, home)
        self._known_state, self._session = state, session.current

    @property
    def _state(self) -> State:
        if self._known_state is None:  # not kept, since the user may write to `values`
            return evaluate(self.manifold.state_of, split(np.asarray(self._values)))
        if self._session is not session.current and _holds_nodes(self._known_state):
            raise session.refuse(refusals.LEAK)
        return self._known_state

    @property
    def _traced_state(self) -> State:
        """Numbers become constants of the graph."""
        state = self._state
        return state if _holds_nodes(state) else State(tuple(map(as_node, nodes_of(joined(state.parts)))))

    def _result(self, components: Vector, shape: tuple[int, ...] | None = None) -> Any:
        return sent_home(joined(components, shape), self.home)

    def _stored(self, names: str, what: str) -> Vector:
        start = self.manifold.names.find(names)
        if start < 0:
            raise AttributeError(f"An element of {self.manifold} has no {what}.")
        first = self.manifold.names.count(" ", 0, start)
        return evaluate(self.manifold.row_of, self._state)[first : first + len(names.split())]

    def __matmul__(self, other: Any) -> Any:
        group = self.manifold
        if not isinstance(other, Element):
            return self._transform(as_vectors(other, group.dimension, "point"), self.home or home_of(other))
        if not isinstance(other, GroupElement) or other.manifold != group:
            raise ValueError(f"An element of {group} cannot be multiplied by one of {other.manifold}.")
        a, b = self._state, other._state
        if _holds_nodes(a) != _holds_nodes(b):
            a, b = self._traced_state, other._traced_state
        return GroupElement(group, state=evaluate(group.product_of, a, b), home=self.home or other.home)

    def _transform(self, points: np.ndarray, home: torch.device | None) -> Any:
        group = self.manifold
        if points.dtype != object and not _holds_nodes(self._state):
            return sent_home(joined(evaluate(group.image_of, self._state, split(points))), home)
        state, rows = self._traced_state, points.reshape(-1, group.dimension)
        return stand_in(
            [x for row in rows for x in evaluate(group.image_of, state, nodes_of(row))], points.shape
        )

    def inverse(self) -> "GroupElement":
        return GroupElement(
            self.manifold, state=evaluate(self.manifold.inverse_of, self._state), home=self.home
        )

    def log(self) -> Any:
        """The tangent whose exponential this is, with a rotation of at most pi."""
        return self._result(evaluate(self.manifold.log_of, self._state))

    def matrix(self) -> Any:
        """The rotation matrix, or the homogeneous matrix of a pose."""
        return self._result(evaluate(self.manifold.entries_of, self._state), (self.manifold.matrix_size,) * 2)

    @property
    def values(self) -> Any:
        return joined(evaluate(self.manifold.row_of, self._state)) if self._values is None else self._values

    @property
    def rotation(self) -> "GroupElement":
        """An element of SO2 or SO3."""
        group, state = evaluate(self.manifold.rotation_of, self._state)
        return GroupElement(group, state=state, home=self.home)

    @property
    def translation(self) -> Any:
        return self._result(self._stored("x y z"[: 2 * self.manifold.dimension - 1], "translation"))

    @property
    def quaternion(self) -> Any:
        """w x y z."""
        return self._result(self._stored("qw qx qy qz", "quaternion"))

    @property
    def angle(self) -> Any:
        """The heading, in [-pi, pi]."""
        return self._result(
            self._stored("heading", "angle; that of a 3D rotation is the norm of its log"), ()
        )

    @property
    def scale(self) -> Any:
        return self._result(self._stored("scale", "scale"), ())
