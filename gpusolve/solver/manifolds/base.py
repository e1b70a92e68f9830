"""What every manifold has."""

from abc import ABC, abstractmethod
from typing import Any

import numpy as np
import torch

from gpusolve.runtime import home_of
from gpusolve.solver.manifolds import checks
from gpusolve.solver.manifolds.algebra import Vector
from gpusolve.solver.manifolds.operands import as_vectors, is_traced, joined, nodes_of, sent_home, split
from gpusolve.solver.tracing.graph import Node, remembered
from gpusolve.solver.tracing.values import stand_in


class Element:
    """One point of a manifold, or a batch of them.

    `values` holds the stored rows, as a NumPy array or a traced one. `home` is the device of the tensor that
    they came from, if they did; whatever is computed from the element is then a tensor there.
    """

    __array_ufunc__ = None  # `array @ element` is an error, not an array of objects

    def __init__(self, manifold: "Manifold", values: Any, home: torch.device | None = None) -> None:
        self.manifold, self._values, self.home = manifold, values, home

    @property
    def values(self) -> Any:
        return self._values

    def __repr__(self) -> str:
        return f"{self.manifold}.wrap({self.values!r})"


class Manifold(ABC):
    """A block is stored as a row of `stored_size` numbers, and moves along `tangent_size` directions."""

    stored_size: int
    tangent_size: int

    @property
    def flat_components(self) -> tuple[int, ...]:
        """For each tangent component, the stored one that it is simply added to, or -1."""
        return (-1,) * self.tangent_size

    def rows(self, values: Any, name: str = "values") -> np.ndarray:
        """Checked and normalised rows, (..., stored_size) float64, in new memory."""
        if isinstance(values, list | tuple) and values and all(isinstance(v, Element) for v in values):
            return np.stack([self.rows(element, name) for element in values])
        if isinstance(values, Element):
            if values.manifold != self:
                raise ValueError(f"{name} lies on {values.manifold}, not on {self}.")
            values = values.values
        rows = self._as_rows(checks.numbers(values, name), name)
        checks.require_finite(rows, 1, name)
        self.normalize_rows(rows, name)
        return rows

    def wrap(self, values: Any) -> Any:
        """The element, or batch of elements, with these stored rows or matrices."""
        if isinstance(values, Element) and values.manifold == self:
            return values
        if is_traced(values):
            row = self._as_rows(as_vectors(values, (np.shape(values) or (1,))[-1], "values"), "values")
            return self.element(stand_in(_normalized(self, nodes_of(row))))
        return self.element(self.rows(values), home_of(values))

    def plus(self, x: Any, step: Any) -> Any:
        """The stored rows of `x` moved along the tangent `step`, as the solver moves them."""
        start = self.wrap(x)
        rows, steps = np.asarray(start.values), as_vectors(step, self.tangent_size, "step")
        if object in (rows.dtype, steps.dtype):
            return stand_in(self.moved(nodes_of(rows), nodes_of(steps)))
        with np.errstate(all="ignore"):  # in branches that are not taken
            return sent_home(joined(self.moved(split(rows), split(steps))), start.home or home_of(step))

    def element(self, rows: Any, home: torch.device | None = None) -> Element:
        """`wrap` for rows that are known to be valid."""
        return Element(self, rows, home)

    def presented(self, rows: Any, home: torch.device | None) -> Any:
        """Valid rows in the form that a residual receives."""
        return self.element(rows, home)

    @abstractmethod
    def stand_in(self, row: tuple[Node, ...], step: tuple[Node, ...]) -> Any:
        """What a residual receives: `row` moved by `step`, to first order. Data has no step."""

    @abstractmethod
    def moved(self, row: Vector, step: Vector) -> Vector:
        """The formula of `plus`."""

    def normalized(self, row: Vector) -> Vector:
        """The formula that puts a row on the manifold."""
        return row

    def normalize_rows(self, rows: np.ndarray, name: str) -> None:  # noqa: B027
        """The same in place, for numbers, with errors."""

    def _as_rows(self, array: np.ndarray, name: str) -> np.ndarray:
        if self.stored_size == 1 and array.ndim < 2 and array.shape != (1,):
            return array[..., None]
        if array.shape[-1:] != (self.stored_size,):
            raise ValueError(f"{name} must be {self._layout()} for {self}, but has the shape {array.shape}.")
        return array

    def _layout(self) -> str:
        return f"rows of {self.stored_size} numbers"


@remembered
def _normalized(manifold: Manifold, row: Vector) -> Vector:
    return manifold.normalized(row)


def check_size(size: Any, least: int) -> None:
    if not isinstance(size, int | np.integer) or isinstance(size, bool) or size < least:
        raise ValueError(f"size must be an integer of at least {least}, not {size!r}.")
