"""Several manifolds in one block."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import torch

from gpusolve.solver.manifolds.algebra import Vector
from gpusolve.solver.manifolds.base import Element, Manifold
from gpusolve.solver.tracing.graph import Node


class ProductElement(Element):
    """Unpacks and indexes like a tuple of its parts, each as a residual would receive it alone."""

    def __init__(
        self, manifold: Manifold, parts: tuple[Any, ...], values: Any = None, home: torch.device | None = None
    ) -> None:
        super().__init__(manifold, values, home)
        self._parts = parts

    @property
    def values(self) -> Any:
        if self._values is None:
            return np.concatenate(
                [part.values if isinstance(part, Element) else part for part in self._parts]
            )
        return self._values

    def __len__(self) -> int:
        return len(self._parts)

    def __getitem__(self, index: int | slice) -> Any:
        return self._parts[index]

    def __iter__(self) -> Iterator[Any]:
        return iter(self._parts)


class Product(Manifold):
    """The rows of its parts, one after another; and so are the tangents."""

    def __init__(self, *manifolds: Manifold) -> None:
        if not manifolds or not all(isinstance(part, Manifold) for part in manifolds):
            raise ValueError(f"manifolds must be one or more of gs.SE3() and the like, not {manifolds!r}.")
        self.manifolds = manifolds
        self.stored_size = self.tangent_size = 0
        self._parts = []
        for part in manifolds:
            stored = slice(self.stored_size, self.stored_size + part.stored_size)
            tangent = slice(self.tangent_size, self.tangent_size + part.tangent_size)
            self._parts.append((part, stored, tangent))
            self.stored_size, self.tangent_size = stored.stop, tangent.stop

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Product) and other.manifolds == self.manifolds

    def __hash__(self) -> int:
        return hash(self.manifolds)

    def __repr__(self) -> str:
        return f"Product({', '.join(map(repr, self.manifolds))})"

    @property
    def flat_components(self) -> tuple[int, ...]:
        return tuple(
            at if at < 0 else stored.start + at
            for part, stored, _ in self._parts
            for at in part.flat_components
        )

    def element(self, rows: Any, home: torch.device | None = None) -> ProductElement:
        parts = tuple(part.presented(rows[..., stored], home) for part, stored, _ in self._parts)
        return ProductElement(self, parts, rows, home)

    def stand_in(self, row: tuple[Node, ...], step: tuple[Node, ...]) -> ProductElement:
        return ProductElement(
            self, tuple(part.stand_in(row[at], step[along]) for part, at, along in self._parts)
        )

    def moved(self, row: Vector, step: Vector) -> Vector:
        return tuple(
            x for part, stored, tangent in self._parts for x in part.moved(row[stored], step[tangent])
        )

    def normalized(self, row: Vector) -> Vector:
        return tuple(x for part, stored, _ in self._parts for x in part.normalized(row[stored]))

    def normalize_rows(self, rows: np.ndarray, name: str) -> None:
        for part, stored, _ in self._parts:
            part.normalize_rows(rows[..., stored], name)
