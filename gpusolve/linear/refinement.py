"""FP32 solvers for FP64 systems."""

from functools import cached_property

import torch

from gpusolve.kernels import dsxpy, fp32_to_fp64, fp64_to_fp32, set_zero
from gpusolve.linear.system import DampedSystem, LinearSolver, SolverFactory, empty_results
from gpusolve.runtime import Records, load, record

_TOLERANCE = 1e-10  # of the FP64 residual, relative to the right side


class Rounded:
    """Solves an FP32 copy of the system, and takes the answer as it is."""

    def __init__(self, system: DampedSystem, factory: SolverFactory) -> None:
        self._system = system
        self._rounded = DampedSystem(*(torch.empty_like(part, dtype=torch.float32) for part in system))
        self._inner = factory(self._rounded)
        self.solution, self.outcomes = torch.empty_like(system.right_side), self._inner.outcomes

    def prepare(self) -> None:
        fp64_to_fp32(self._system.matrix, out=self._rounded.matrix)
        fp64_to_fp32(self._system.damping, out=self._rounded.damping)
        self._inner.prepare()

    def solve_in_fp32(self, right_side: torch.Tensor) -> torch.Tensor:
        fp64_to_fp32(right_side, out=self._rounded.right_side)
        self._inner.solve()
        return self._inner.solution

    def solve(self) -> None:
        fp32_to_fp64(self.solve_in_fp32(self._system.right_side), out=self.solution)


class Refined:
    """Corrects FP32 solutions by their FP64 residual. An item on which that stalls is solved in FP64."""

    def __init__(self, system: DampedSystem, factory: SolverFactory) -> None:
        (self._items, size), device = system.right_side.shape, system.right_side.device
        self._system, self._factory, self._rough = system, factory, Rounded(system, factory)
        self._kernels = load("linear/refinement.h", device)
        self._states = Records("RefinementState", device, self._items)
        self.solution, self.outcomes = empty_results(system)
        self._residual, self._product = torch.empty_like(self.solution), torch.empty_like(self.solution)
        self._vectors = record(
            "RefinementVectors",
            size=size,
            right_side=system.right_side,
            solution=self.solution,
            residual=self._residual,
            states=self._states,
            outcomes=self.outcomes,
        )

    @cached_property
    def _fallback(self) -> LinearSolver:
        return self._factory(self._system)

    def prepare(self) -> None:
        self._rough.prepare()

    def solve(self) -> None:
        set_zero(self.solution)
        self._kernels.begin(1, self._vectors, items=self._items)
        while True:  # every pass gains a digit, or is the item's last
            dsxpy(self.solution, self._rough.solve_in_fp32(self._residual))
            self._system.multiply(self.solution, self._product)
            self._kernels.check(1, self._vectors, self._product, _TOLERANCE, items=self._items)
            states = self._states.read_array()
            if not states["is_running"].any():
                break
        fallback: tuple[object, object] = (0, 0)
        if states["has_stalled"].any():
            self._fallback.prepare()
            self._fallback.solve()
            fallback = (self._fallback.solution, self._fallback.outcomes)
        self._kernels.finish(1, self._vectors, *fallback, items=self._items)
