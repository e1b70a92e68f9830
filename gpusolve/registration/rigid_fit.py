"""The part of a rigid fit that `register` and `align` share: the solver, and the sums that feed it."""

from collections.abc import Callable
from typing import Any

import torch

from gpusolve.runtime import Records, constant, load, record
from gpusolve.solver import SE3, DenseSteps, LevenbergMarquardt, Rules

# Six unknowns and thousands of residuals: the undamped step is nearly always right.
_DAMPING = 1e-9
_MOST_STRETCH = 4.0


class RigidFit:
    """One pose for each of `items` pairs, of up to `points` source points each."""

    def __init__(
        self, points: int, items: int, device: torch.device, linear_solver: str, precision: str
    ) -> None:
        tile, most, sums = (constant("registration/sums.h", n) for n in ("kTile", "kMostPartials", "kSums"))
        self.parts, self._items = min(-(-points // tile), most), items
        self.solver = DenseSteps(LevenbergMarquardt(items, device), SE3(), 1, linear_solver, precision)
        self._kernels = load("registration/collect.h", device)
        self.record = record(
            "Pairs",
            partial_capacity=self.parts,
            frames=Records("Frame", device, items),
            fits=Records("Fit", device, 2 * items),
            partials=torch.empty((items, self.parts, sums), dtype=torch.float64, device=device),
        )

    def solving(
        self,
        sum_terms: Callable[[], None],
        inspect: Callable[[], None],
        outcomes: Records,
        iterations_per_look: int,
        tolerance: float,
    ) -> Callable[[int], Any]:
        """A function that solves within an iteration limit, and returns the outcomes.

        `sum_terms` launches the kernel that fills the partial sums, and `inspect` those that may
        overrule the status in an outcome.
        """
        solver, kernels, items = self.solver, self._kernels, self._items

        def evaluate() -> None:
            sum_terms()
            kernels.collect(1, solver.record, self.record, items=items)

        def report() -> None:
            kernels.conclude(items, solver.record, self.record, items, outcomes)
            inspect()

        advance = solver.rounds(evaluate, iterations_per_look, report)
        return lambda limit: solver.lm.solve(
            advance, Rules(limit, tolerance, 0.0, _DAMPING, _DAMPING, _MOST_STRETCH), outcomes
        )
