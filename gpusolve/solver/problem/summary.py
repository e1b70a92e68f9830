"""What a solve reports."""

from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from gpusolve.status import Status

HEADING = "iteration          cost    damping   seconds"


class Iteration(NamedTuple):
    """The state after a step; iteration 0 is the start."""

    iteration: int
    cost: float  # at the current point, which a rejected step does not move
    damping: float  # of the next step
    accepted: bool
    seconds: float  # since the solve began

    def __str__(self) -> str:
        verdict = "" if self.accepted else "  rejected"
        return f"{self.iteration:9} {self.cost:13.7e} {self.damping:10.2e} {self.seconds:9.4f}{verdict}"


@dataclass(frozen=True)
class Summary:
    success: bool
    status: Status
    message: str
    initial_cost: float
    cost: float
    iterations: int
    linear_solver: str
    precision: str
    device: str
    unknowns: int
    residuals: int
    times: dict[str, float] = field(repr=False)  # in seconds, by task; they add up to "total"
    steps: tuple[Iteration, ...] = field(repr=False)

    @property
    def history(self) -> np.ndarray:
        """The cost at the start, and after each iteration."""
        return np.array([step.cost for step in self.steps])

    def report(self) -> str:
        """The outcome, the cost history and where the time went, as text."""
        total = self.times["total"]
        return "\n".join(
            [
                f"{'Success' if self.success else 'Failure'} ({self.status}): {self.message}",
                f"{self.unknowns:,} unknowns and {self.residuals:,} residuals, on {self.device}, "
                f"by {self.linear_solver} in {self.precision} precision",
                f"Cost {self.initial_cost:.9g} -> {self.cost:.9g} in {self.iterations} iterations",
                "",
                HEADING,
                *map(str, self.steps),
                "",
                "Time                   seconds  share",
                *(f"{task:20} {time:9.4f} {time / total:6.0%}" for task, time in self.times.items()),
            ]
        )
