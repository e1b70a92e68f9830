"""FP32 solvers for FP64 systems."""

from functools import cached_property

import torch

from gpusolve.kernels import dsxpy, fp32_to_fp64, fp64_to_fp32, set_zero
from gpusolve.linear.system import FAILED, SOLVED, LinearSolver, SolverFactory, System

_LEAST_TOLERANCE = 1e-10
_LEAST_PROGRESS = 0.1  # of the error, in each pass
_LEAST_LOOSE_TOLERANCE = 1e-4


class Rounded(LinearSolver):
    """Solves in FP32, and takes the answer as it is."""

    def __init__(self, right_side: torch.Tensor, factory: SolverFactory) -> None:
        super().__init__(right_side)
        self._inner = factory(torch.empty_like(right_side, dtype=torch.float32))
        self.outcomes = self._inner.outcomes

    def prepare(self) -> None:
        self._inner.prepare()

    def solve_in_fp32(self, right_side: torch.Tensor, tolerance: float) -> torch.Tensor:
        fp64_to_fp32(right_side, out=self._inner.right_side)
        self._inner.solve(tolerance)
        return self._inner.solution

    def solve(self, tolerance: float) -> None:
        fp32_to_fp64(self.solve_in_fp32(self.right_side, tolerance), out=self.solution)


class Refined(LinearSolver):
    """Corrects FP32 solutions by their FP64 residual. An item on which that stalls moves to FP64 for good."""

    def __init__(self, system: System, factory: SolverFactory) -> None:
        super().__init__(system.right_side)
        self._system, self._factory = system, factory
        self._product = torch.empty_like(self.solution)
        self._has_stalled = torch.zeros_like(self.outcomes, dtype=torch.bool)
        self._stalled_count = 0

    @cached_property
    def _rough(self) -> Rounded:
        return Rounded(self.right_side, self._factory)

    @cached_property
    def _fallback(self) -> LinearSolver:
        return self._factory(self.right_side)

    def restart(self) -> None:
        if self._stalled_count:
            self._has_stalled.zero_()
            self._stalled_count = 0
            del self._fallback

    def prepare(self) -> None:
        if self._stalled_count < len(self.outcomes):
            self._rough.prepare()

    def solve(self, tolerance: float) -> None:
        if self._stalled_count < len(self.outcomes):
            self._refine(max(tolerance, _LEAST_TOLERANCE))
            if self._stalled_count == len(self.outcomes):
                del self._rough  # its memory serves the other
        if self._stalled_count:
            self._fallback.prepare()
            self._fallback.solve(tolerance)
            torch.where(self._has_stalled[:, None], self._fallback.solution, self.solution, out=self.solution)
            torch.where(self._has_stalled, self._fallback.outcomes, self.outcomes, out=self.outcomes)

    def _refine(self, tolerance: float) -> None:
        # Dividing out the size of the right side gives FP32 the range for it.
        scale = self.right_side.abs().amax(dim=1, keepdim=True)
        is_running = (scale[:, 0] != 0) & ~self._has_stalled
        residual = goal = torch.where(is_running[:, None], self.right_side / scale, 0)
        norm, error = goal.norm(dim=1), torch.ones_like(scale[:, 0])
        set_zero(self.solution)
        while True:  # every pass gains a digit, or is the item's last
            dsxpy(self.solution, self._rough.solve_in_fp32(residual, tolerance))
            self._system.multiply(self.solution, self._product)
            residual = goal - self._product
            last_error, error = error, residual.norm(dim=1) / norm
            if tolerance >= _LEAST_LOOSE_TOLERANCE:
                # A truncated CG leaves a residual that need not be short, but is orthogonal to its solution.
                tilt = torch.linalg.vecdot(self.solution, residual) / torch.linalg.vecdot(self.solution, goal)
                error = torch.where(self._rough.outcomes == SOLVED, error.minimum(tilt.abs()), error)
            is_running &= ~(error <= tolerance)
            has_gained = (error < _LEAST_PROGRESS * last_error) & (self._rough.outcomes != FAILED)
            self._has_stalled |= is_running & ~has_gained
            is_running &= has_gained
            running, self._stalled_count = torch.stack([is_running, self._has_stalled]).sum(dim=1).tolist()
            if not running:
                break
            residual = torch.where(is_running[:, None], residual, 0)
        self.solution *= scale
        self.outcomes.fill_(SOLVED)


def in_precision(system: System, factory: SolverFactory, precision: str) -> LinearSolver:
    """A solver of the system that takes and gives FP64, and works in the given precision."""
    if precision == "double":
        return factory(system.right_side)
    return Refined(system, factory) if precision == "mixed" else Rounded(system.right_side, factory)
