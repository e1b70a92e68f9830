"""The damped normal equations, and what a solver of them provides."""

from collections.abc import Callable
from typing import NamedTuple, Protocol

import torch

from gpusolve.kernels import dtdxpy
from gpusolve.runtime import load


class DampedSystem(NamedTuple):
    """(matrix + diag(damping)^2) x = right_side, for each item of a batch. The matrices are symmetric."""

    matrix: torch.Tensor  # (items, n, n)
    damping: torch.Tensor  # (items, n)
    right_side: torch.Tensor  # (items, n)

    def multiply(self, x: torch.Tensor, product: torch.Tensor) -> None:
        items, size = x.shape
        load("linear/dense.h", x.device, Real=x.dtype).multiply(
            size, self.matrix, x, size, product, items=items
        )
        dtdxpy(product, self.damping, x)


class LinearSolver(Protocol):
    """Bound to the memory of one system, whose contents change between solves."""

    solution: torch.Tensor  # (items, n)
    outcomes: torch.Tensor  # (items,), the codes of csrc/linear/outcome.h

    def prepare(self) -> None:
        """Take in the present matrix and damping."""

    def solve(self) -> None:
        """Solve for the present right side."""


SolverFactory = Callable[[DampedSystem], LinearSolver]


def empty_results(system: DampedSystem) -> tuple[torch.Tensor, torch.Tensor]:
    """Memory for a solver's solution and outcomes."""
    return torch.empty_like(system.right_side), system.right_side.new_empty(
        len(system.right_side), dtype=torch.int32
    )
