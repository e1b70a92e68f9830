"""From the gradients by some poses to those by the ends of their matches."""

from typing import Any

import numpy as np
import torch

from gpusolve.registration.constraints import Constraints
from gpusolve.registration.options import SolveOptions
from gpusolve.registration.rigid_fit import TILE, part_count
from gpusolve.registration.surface import SURFEL_SIZE
from gpusolve.runtime import constant, load, on_device, record

_SLOPE_SUMS = constant("registration/gradients/equations.h", "kSlopeSums")
_BALANCES = constant("registration/gradients/balances.h", "kBalances")
_NEWTON_STEPS = 2  # a loss scale that is 5% off is then right to five digits


def newton_steps(options: SolveOptions) -> int:
    """How many a solve needs to reach the point where its equations hold."""
    return 0 if options.precision == "double" else _NEWTON_STEPS


def depends_on_centroid(constraints: Constraints) -> bool:
    return constraints.priors is not None or any(
        axis < 3 for axis in {*constraints.shown} - {*constraints.free}
    )


class Adjoint:
    """The backward pass of some converged solves. It changes `rests`.

    Solve i has `counts[i]` possible matches, which are numbered from `firsts[i]` on.
    """

    def __init__(
        self,
        macros: dict[str, Any],
        inputs: torch.Tensor,
        rests: torch.Tensor,
        firsts: np.ndarray,
        counts: np.ndarray,
        is_planar: bool,
    ) -> None:
        self._device, self._dtype, self._items = rests.device, macros["Real"], len(rests)
        self._kernels = load("registration/gradients/adjoint.h", rests.device, kDimension=3, **macros)
        self._blocks = part_count(int(counts.mean()))
        parts = int(firsts[-1] + counts[-1]) // TILE + len(rests)
        self.solved = record(
            "Solved",
            inputs=inputs,
            rests=rests,
            firsts=on_device(firsts, rests.device),
            partials=torch.empty((parts, _SLOPE_SUMS), dtype=torch.float64, device=rests.device),
            is_planar=is_planar,
        )
        self._multipliers = torch.empty((len(rests), _BALANCES), dtype=torch.float64, device=rests.device)

    def solve(self, pulls: torch.Tensor, steps: int) -> torch.Tensor:
        """Find the multipliers, after some Newton steps. Returns the gradients by the sources' centroids."""
        kernels, solved, items = self._kernels, self.solved, self._items
        kernels.sum_slopes.on_blocks(self._blocks, solved, items=items)
        for _ in range(steps):
            kernels.polish(1, solved, items=items)
            kernels.sum_slopes.on_blocks(self._blocks, solved, items=items)
        centroids = torch.empty((items, SURFEL_SIZE), dtype=self._dtype, device=self._device)
        kernels.find_multipliers(1, solved, pulls, self._multipliers, centroids, items=items)
        return centroids

    def pull_ends(self, is_target: bool, slopes: torch.Tensor, first_surfels: Any = 0, keys: Any = 0) -> None:
        """Fill a row of `slopes` for each match. See the kernel."""
        self._kernels.pull_ends.on_blocks(
            self._blocks,
            self.solved,
            self._multipliers,
            is_target,
            slopes,
            first_surfels,
            keys,
            items=self._items,
        )
