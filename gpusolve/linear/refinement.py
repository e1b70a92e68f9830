"""FP32 solvers for FP64 systems."""

import sys
from functools import cached_property

import numpy as np
import torch

from gpusolve.kernels import dsxpy, fp32_to_fp64, fp64_to_fp32, set_zero
from gpusolve.linear.system import SOLVED, LinearSolver, SolverFactory, System
from gpusolve.runtime import send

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
        self._sides = self.solution.new_empty((2, *self.solution.shape))
        self._goal, self._residual = self._sides
        self._has_stalled = np.zeros(len(self.solution), bool)
        self.outcomes.fill_(SOLVED)

    @cached_property
    def _rough(self) -> Rounded:
        return Rounded(self.right_side, self._factory)

    @cached_property
    def _fallback(self) -> LinearSolver:
        return self._factory(self.right_side)

    def restart(self) -> None:
        if self._has_stalled.any():
            self._has_stalled[:] = False
            self.outcomes.fill_(SOLVED)
            del self._fallback

    def prepare(self) -> None:
        if not self._has_stalled.all():
            self._rough.prepare()

    def solve(self, tolerance: float) -> None:
        if not self._has_stalled.all():
            self._refine(max(tolerance, _LEAST_TOLERANCE))
            if self._has_stalled.all():
                del self._rough  # its memory serves the other
        if self._has_stalled.any():
            self._fallback.prepare()
            self._fallback.solve(tolerance)
            stalled = self._mask(self._has_stalled)
            torch.where(stalled, self._fallback.solution, self.solution, out=self.solution)
            torch.where(stalled[:, 0], self._fallback.outcomes, self.outcomes, out=self.outcomes)

    def _mask(self, items: np.ndarray) -> torch.Tensor:
        return send(torch.from_numpy(items), self.solution.device)[:, None]

    def _refine(self, tolerance: float) -> None:
        # Dividing out the size of the right side gives FP32 the range for it.
        scale = torch.linalg.vector_norm(self.right_side, torch.inf, 1, True).clamp_(min=sys.float_info.min)
        residual = torch.div(self.right_side, scale, out=self._goal)
        is_running, error = ~self._has_stalled, np.ones(len(scale))
        set_zero(self.solution)
        while is_running.any():  # every pass gains a digit, or is the item's last
            if not is_running.all():
                residual = torch.where(self._mask(is_running), residual, 0)
            dsxpy(self.solution, self._rough.solve_in_fp32(residual, tolerance))
            self._system.multiply(self.solution, self._residual)
            residual = torch.sub(self._goal, self._residual, out=self._residual)
            last_error, error = error, self._errors(tolerance)
            is_running &= ~(error <= tolerance)
            has_gained = error < _LEAST_PROGRESS * last_error
            self._has_stalled |= is_running & ~has_gained
            is_running &= has_gained
        self.solution *= scale

    def _errors(self, tolerance: float) -> np.ndarray:
        goal, residual = torch.linalg.vector_norm(self._sides, dim=2).numpy(force=True)
        with np.errstate(all="ignore"):
            errors = np.where(residual == 0, 0, residual / goal)
            if tolerance < _LEAST_LOOSE_TOLERANCE:
                return errors
            # A truncated CG leaves a residual that need not be short, but is orthogonal to its solution.
            slope, tilt = torch.linalg.vecdot(self._sides, self.solution).numpy(force=True)
            is_truncated = self._rough.outcomes.numpy(force=True) == SOLVED
            return np.where(is_truncated, np.fmin(errors, abs(tilt / slope)), errors)


def in_precision(system: System, factory: SolverFactory, precision: str) -> LinearSolver:
    """A solver of the system that takes and gives FP64, and works in the given precision."""
    if precision == "double":
        return factory(system.right_side)
    return Refined(system, factory) if precision == "mixed" else Rounded(system.right_side, factory)
