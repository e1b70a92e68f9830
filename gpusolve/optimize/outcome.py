"""Where fits stopped, and why."""

from typing import Any, NamedTuple

import torch

from gpusolve.runtime import constant
from gpusolve.runtime.pages import empty
from gpusolve.solver import stop_code
from gpusolve.status import Status

CONVERGED, MAX_ITERATIONS, DEGENERATE, NUMERICAL_FAILURE, STOPPED = map(
    stop_code,
    (Status.CONVERGED, Status.MAX_ITERATIONS, Status.DEGENERATE, Status.NUMERICAL_FAILURE, Status.STOPPED),
)
NEEDS_CARE, LACKS_RANK, HAS_FADED, SEES_NOTHING, STALLED, UNRESOLVED = (
    constant("optimize/rules.h", name)
    for name in ("kNeedsCare", "kLacksRank", "kHasFaded", "kSeesNothing", "kStalled", "kUnresolved")
)


class Outcome(NamedTuple):
    """Tensors with one row for each item."""

    x: Any
    cost: Any
    covariance: Any
    stop: Any
    doubts: Any
    iterations: Any
    rank: Any
    reason: Any

    @classmethod
    def empty(cls, items: int, n: int, device: torch.device) -> "Outcome":
        x, cost, covariance = (empty((items, *shape), torch.float64, device) for shape in ((n,), (), (n, n)))
        return cls(x, cost, covariance, *empty((5, items), torch.int32, device))

    def only(self, rows: torch.Tensor | slice) -> "Outcome":
        return Outcome(*(part[rows] for part in self))

    def put(self, rows: torch.Tensor, other: "Outcome") -> None:
        for whole, part in zip(self, other, strict=True):
            whole[rows] = part


class Solution(NamedTuple):
    """One fit. The members up to `reason` are those of Outcome."""

    x: Any
    cost: float
    covariance: Any
    stop: int
    doubts: int
    iterations: int
    rank: int | None
    reason: int
    residuals: Any = None
    jacobian: Any = None  # with each row scaled by the root of the loss's curvature
    gradient: Any = None
