"""What a system of damped normal equations, and a solver of one, provide."""

from collections.abc import Callable
from typing import Protocol

import torch

from gpusolve.runtime import constant

SOLVED, FAILED = (constant("linear/outcome.h", name) for name in ("kSolved", "kFailed"))


class System(Protocol):
    """A batch of symmetric systems in FP64. The contents change between solves; the memory does not."""

    @property
    def right_side(self) -> torch.Tensor:
        """(items, n)"""

    def multiply(self, x: torch.Tensor, product: torch.Tensor) -> None: ...


class LinearSolver:
    """Solves for the contents of one right side, in that tensor's precision."""

    def __init__(self, right_side: torch.Tensor) -> None:
        self.right_side, self.solution = right_side, torch.empty_like(right_side)
        self.outcomes = right_side.new_empty(len(right_side), dtype=torch.int32)  # see csrc/linear/outcome.h

    def restart(self) -> None:
        """Forget what earlier systems taught, so that the next results do not depend on them."""

    def prepare(self) -> None:
        """Take in the present matrix and damping."""
        raise NotImplementedError

    def solve(self, tolerance: float) -> None:
        """Solve. An iterative solver may stop when the residual has shrunk by the factor `tolerance`."""
        raise NotImplementedError


SolverFactory = Callable[[torch.Tensor], LinearSolver]  # from a right side
