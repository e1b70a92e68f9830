"""What the result of every model says about its solve."""

from dataclasses import dataclass, fields
from typing import Any

from gpusolve.solver import Summary
from gpusolve.status import Status


@dataclass(frozen=True, eq=False)
class Solution:
    success: bool
    status: Status
    message: str  # on failure, what to try
    initial_cost: float
    cost: float
    iterations: int
    device: str
    summary: Summary  # of the last solve, with its history and report()


def outcome(summary: Summary) -> dict[str, Any]:
    """The fields of a `Solution`, as the summary has them."""
    names = (field.name for field in fields(Solution) if field.name != "summary")
    return {name: getattr(summary, name) for name in names} | {"summary": summary}
