"""Batched Levenberg-Marquardt. The policy itself is `csrc/solver/step_rule.h`."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import torch

from gpusolve.linear import DampedSystem, make_solver
from gpusolve.runtime import Records, Replay, constant, load, record, target_for
from gpusolve.solver.shapes import Manifold
from gpusolve.status import Status

_LARGEST_SMALL_SIZE = 8  # unknowns whose Cholesky factor fits in a thread's registers
# Past a condition number of 1e13, J^T J in FP64 keeps too few digits of its weakest direction.
_LEAST_CURVATURE = 1e-13


def _stop_code(status: Status) -> int:
    return constant("solver/step_rule.h", "k" + status.name.title().replace("_", ""))


STATUS_OF_CODE = {_stop_code(status): status for status in Status}


class Rules(NamedTuple):
    """The members of the record StepRules. The defaults solve as far as FP64 allows."""

    max_iterations: int = 200
    function_tolerance: float = 1e-14
    step_tolerance: float = 1e-12
    initial_damping: float = 1e-4
    least_damping: float = 1e-16
    most_stretch: float = 1.0


class LevenbergMarquardt:
    """Minimises a batch of problems, each of `blocks` parameter blocks, with its own damping and status.

    A model puts its start in `trial`. Its `evaluate` then gives the cost, gradient and J^T J at `trial`
    whenever it is called, through `record` or the tensors of the same names.
    """

    def __init__(
        self,
        manifold: Manifold,
        blocks: int,
        items: int,
        device: torch.device,
        linear_solver: str,
        precision: str,
    ) -> None:
        stored, size = blocks * manifold.stored_size, blocks * manifold.tangent_size
        self._items, self._device = items, device
        self._written_rules: Rules | None = None
        self._is_small = size <= _LARGEST_SMALL_SIZE and linear_solver != "cg"
        self._kernels = load("solver/lm.h", device, Manifold=manifold.name, kSmallSize=size * self._is_small)

        def empty(*shape: int) -> torch.Tensor:
            return torch.empty((items, *shape), dtype=torch.float64, device=device)

        self.point, self.gradient, self.hessian = empty(stored), empty(size), empty(size, size)
        self.trial, self.trial_gradient, self.trial_hessian = empty(stored), empty(size), empty(size, size)
        self.states = Records("StepState", device, items)
        self.evaluations = Records("Evaluation", device, items)
        self.rules = Records("StepRules", device)
        shared = {name: value for name, value in vars(self).items() if not name.startswith("_")}
        self.record = record("Iterate", tangent_size=size, **shared)
        if not self._is_small:
            system = DampedSystem(empty(size, size), empty(size), empty(size))
            self._linear = make_solver(system, linear_solver, precision)
            self._scaled = record(
                "ScaledSystem", **system._asdict(), scales=empty(size), solution=self._linear.solution
            )

    def iterate(self, evaluate: Callable[[], None]) -> None:
        """Evaluate the trial point, accept or reject it, and propose the next."""
        evaluate()
        if self._is_small:
            self._kernels.iterate_small(1, self.record, items=self._items)
            return
        self._kernels.before_solve(1, self.record, self._scaled, items=self._items)
        self._linear.prepare()
        self._linear.solve()
        self._kernels.after_solve(1, self.record, self._scaled, self._linear.outcomes, items=self._items)

    def rounds(
        self, evaluate: Callable[[], None], count: int, report: Callable[[], None]
    ) -> Callable[[], None]:
        """Up to `count` iterations and then `report`, as one call. Both functions only launch kernels."""

        if not (self._is_small and target_for(self._device).is_asynchronous):
            count = 1  # the host waits at each iteration anyway

        def launch_all() -> None:
            for _ in range(count):
                self.iterate(evaluate)
            report()

        return Replay(self._device, launch_all) if self._is_small else launch_all

    def solve(self, advance: Callable[[], None], rules: Rules, watched: Records | None = None) -> Any:
        """Call `advance`, which iterates, until every item has stopped, and return the StepState records.

        If `advance` copies each item's `stop` to the start of the model's own records, watching those
        instead saves reading the device twice.
        """
        if rules != self._written_rules:
            self.rules.write(record("StepRules", **rules._asdict()))
            self._written_rules = rules
        self._kernels.reset(self._items, self.states, self._items)
        while True:
            advance()
            states = (watched or self.states).read_array()
            if np.count_nonzero(states.getfield(np.int64)) == self._items:
                return states

    def statuses(self, states: Any) -> list[Status]:
        """Each item's status, for a model with no check of its own that the minimum is a single point."""
        hessian = self.hessian.nan_to_num(0, 0, 0).numpy(force=True)
        norms = np.sqrt(hessian.diagonal(axis1=1, axis2=2))
        norms = np.where(norms > 0, norms, 1)
        curvatures = np.linalg.eigvalsh(hessian / norms[:, :, None] / norms[:, None, :])
        is_free = curvatures[:, 0] <= _LEAST_CURVATURE * curvatures[:, -1]
        found = [STATUS_OF_CODE[code] for code in states["stop"]]
        return [
            Status.DEGENERATE if s is Status.CONVERGED and free else s
            for s, free in zip(found, is_free, strict=True)
        ]
