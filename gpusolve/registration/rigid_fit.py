"""The part of a fit that `register` and `align` share: the solver, and the kernels between its steps."""

from abc import ABC, abstractmethod
from functools import cached_property, lru_cache

import numpy as np
import torch

from gpusolve.runtime import Mail, Records, Replay, constant, load, post_mail, record, target_for
from gpusolve.solver import DenseSteps, Euclidean, LevenbergMarquardt, Rules

# Six unknowns and thousands of residuals: the undamped step is nearly always right.
_DAMPING = 1e-9
_MOST_STRETCH = 4.0
_MOST_HISTORIES = 64  # as many solves as one pair's search asks for

MANY_ITEMS = 256  # from here on, kernels that have one block for each item get narrow ones
TILE, MOST_PARTS = (constant("registration/sums.h", name) for name in ("kTile", "kMostPartials"))


def part_count(points: int) -> int:
    """How many partial sums a cloud is cut into."""
    return min(-(-points // TILE), MOST_PARTS)


def new_aims(items: int, dtype: torch.dtype, device: torch.device) -> torch.Tensor:
    return torch.empty((items, constant("registration/sums.h", "kAimSize")), dtype=dtype, device=device)


@lru_cache(16)
def _rules(most_iterations: int, tolerance: float) -> Rules:
    return Rules(most_iterations, tolerance, 0.0, _DAMPING, _DAMPING, _MOST_STRETCH)


class RigidFit(ABC):
    """One pose for each of `items` pairs. A subclass launches the kernels that go through the points.

    Its inputs and outputs are `Mail`, so on the GPU a usual solve is one graph and one wait.
    """

    iterations_per_look: int

    def __init__(
        self,
        items: int,
        dtype: torch.dtype,
        device: torch.device,
        is_scaled: bool,
        linear_solver: str,
        precision: str,
    ) -> None:
        self.items, self.device, self._target = items, device, target_for(device)
        lm = LevenbergMarquardt(items, device)
        self.solver = DenseSteps(lm, Euclidean(6 + is_scaled), 1, linear_solver, precision)
        self._stepping = load(
            "registration/advance.h", device, Real=dtype, kScaled=int(is_scaled), **self.solver.macros
        )
        self.reports = Mail("Report", device, items)
        self.outputs = [self.reports]
        self.errors = np.empty((items, 0))  # of each one's steps, and past them; none in a large batch
        histories = None
        if items <= _MOST_HISTORIES:
            self.outputs.append(histories := Mail("History", device, items))
            self.errors = histories.array["errors"]
        self._stops = self.reports.array["outcome"]["stop"]
        self.record = record(
            "Pairs",
            frames=Records("Frame", device, items),
            fits=Records("Fit", device, 2 * items),
            aims=new_aims(items, dtype, device),
            histories=histories,
        )

    @abstractmethod
    def begin(self) -> None:
        """Launch the kernels that collect the inputs, clear the states and set the frames."""

    @abstractmethod
    def sum_terms(self) -> None:
        """Launch those that fill the partial sums."""

    @abstractmethod
    def report(self) -> None:
        """Launch those that write a report for each item that has stopped."""

    def _iterate(self) -> None:
        solver, kernels, items = self.solver, self._stepping, self.items
        self.sum_terms()
        if solver.is_small:
            advance = kernels.advance_many if items >= MANY_ITEMS else kernels.advance
            advance(1, solver.record, self.record, items=items)
        else:
            solver.iterate(lambda: kernels.collect(1, solver.record, self.record, items=items))
            kernels.renew_aim(1, solver.record, self.record, items=items)

    def _launch_round(self) -> None:
        is_ahead = self.solver.is_small and self._target.is_asynchronous  # otherwise the host waits anyway
        for _ in range(self.iterations_per_look if is_ahead else 1):
            self._iterate()
        self.report()
        post_mail(*self.outputs)

    def _launch_first_round(self) -> None:
        self.begin()
        self._launch_round()

    @cached_property
    def _first_round(self) -> Replay:
        return Replay(self.device, self._launch_first_round, are_brief=self.items == 1)

    @cached_property
    def _later_round(self) -> Replay:
        return Replay(self.device, self._launch_round, are_brief=self.items == 1)

    def start(self, most_iterations: int, tolerance: float) -> None:
        """Queue the first iterations."""
        self.solver.lm.follow(_rules(most_iterations, tolerance))
        self._first_round() if self.solver.is_small else self._launch_first_round()

    def finish(self) -> None:
        """Go on until every item has its report. Nothing is then under way."""
        self._target.wait()
        while np.count_nonzero(self._stops) < self.items:
            self._later_round() if self.solver.is_small else self._launch_round()
            self._target.wait()
