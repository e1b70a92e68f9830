"""The part of a rigid fit that `register` and `align` share: the solver, and the sums that feed it."""

from collections.abc import Callable
from typing import Any

import torch

from gpusolve.runtime import Records, constant, load, record
from gpusolve.solver import LevenbergMarquardt, Rules
from gpusolve.solver.manifolds import SE3

# Six unknowns and thousands of residuals: the undamped step is nearly always right.
_DAMPING = 1e-9


class RigidFit:
    """One pose for each of `items` pairs, of up to `points` source points each."""

    def __init__(
        self, points: int, items: int, device: torch.device, linear_solver: str, precision: str
    ) -> None:
        tile, most, sums = (
            constant("registration/sums.h", name) for name in ("kTile", "kMostPartials", "kSums")
        )
        self.parts, self._items = min(-(-points // tile), most), items
        self.solver = LevenbergMarquardt(SE3, 1, items, device, linear_solver, precision)
        self._kernels = load("registration/collect.h", device)
        self._outcomes = Records("Outcome", device, items)
        self._memory = {
            "frames": Records("Frame", device, items),
            "fits": Records("Fit", device, 2 * items),
            "partials": torch.empty((items, self.parts, sums), dtype=torch.float64, device=device),
        }
        self.record = record("Pairs", partial_capacity=self.parts, **self._memory)

    def collect(self) -> None:
        """Hand the partial sums of an evaluation to the solver."""
        self._kernels.collect(1, self.solver.record, self.record, items=self._items)

    def solve(self, advance: Callable[[], None], max_iterations: int, tolerance: float) -> Any:
        """Run the solver, and return the Outcome records."""
        self.solver.solve(advance, Rules(max_iterations, tolerance, 0.0, _DAMPING, _DAMPING))
        self._kernels.conclude(self._items, self.solver.record, self.record, self._items, self._outcomes)
        return self._outcomes.read_array()
