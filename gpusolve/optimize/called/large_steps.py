"""The steps of a called fit whose Jacobian is sparse, or has too many columns for the kernels' triangle."""

from typing import Any

import numpy as np

from gpusolve.optimize.called.derivatives import Differences, Given, scaled_rows
from gpusolve.optimize.called.systems import DenseSystem, Shared, System, system_for
from gpusolve.optimize.called.workspace import Workspace, kernels
from gpusolve.optimize.outcome import CONVERGED, DEGENERATE, UNRESOLVED

# Far above any gain at which the step rule stops: as shares of the cost, and of the parameters' terms.
_SMALL_GAIN, _SMALL_GAIN_OF_TERMS = 1e-6, 1e-20


class LargeSteps:
    """Stands in for the kernels `step_directly` and `conclude_directly`."""

    def __init__(self, work: Workspace, derivatives: Differences | Given, options: dict[str, Any]) -> None:
        self._work, self._derivatives, self._shared = work, derivatives, Shared(options)
        self.covariance: np.ndarray | None = None  # unless the Jacobian is sparse

    def step(self) -> None:
        work = self._work
        fresh = self._linearize() if work.fit.wants_jacobian else None
        work.settle_outside()
        if fresh and work.fit.is_accepted:
            self._kept = fresh
        if not work.state.stop:
            self._propose(fresh if fresh and work.state.is_venturing else self._kept, was_reopened=False)

    def conclude(self) -> None:
        work = self._work
        self._kept = self._linearize()
        work.reopen_outside()
        if not work.state.stop:
            self._propose(self._kept, was_reopened=True)
        if work.state.stop:
            work.fit.rank = work.n
            if isinstance(self._kept, DenseSystem):
                self.covariance = self._invert(self._kept)
            work.review_outside()
        if work.state.stop == CONVERGED and not (work.progress.reason or self._is_resolved()):
            work.state.stop, work.progress.doubts = DEGENERATE, UNRESOLVED

    def _is_resolved(self) -> bool:
        """Whether small steps show a minimum. No direction can hide in residuals that are all rounding."""
        work = self._work
        rounding = work.differences.epsilon**2 * work.progress.terms
        return self._shared.is_resolved or work.state.cost <= rounding

    def _invert(self, system: DenseSystem) -> np.ndarray:
        """Also sets the rank."""
        work = self._work
        is_free = (system.squared_norms > 0) & (work.lower != work.upper if work.box.lower else True)
        spectrum, _ = system.spectrum(np.where(is_free, system.squared_norms, np.inf) ** -0.5)
        covariance = np.empty((work.n, work.n))
        kernels().invert_outside(1, work.address, *(array.ctypes.data for array in (*spectrum, covariance)))
        return covariance

    def _linearize(self) -> System:
        work = self._work
        errors = work.probes["error"].copy() if work.fit.has_differences else np.zeros(work.n)
        jacobian = scaled_rows(self._derivatives.matrix(work), work.row_scales)
        return self._announce(system_for(jacobian, work.sides, errors, self._shared))

    def _announce(self, system: System) -> System:
        self._work.summary[:] = system.squared_norms, system.gradient
        return system

    def _propose(self, system: System, was_reopened: bool) -> None:
        work = self._work
        self._announce(system)
        work.open_outside()
        small_gain = _SMALL_GAIN * work.state.cost + _SMALL_GAIN_OF_TERMS * work.progress.terms
        work.fit.is_revising = True
        while work.fit.is_revising:
            system.solve(work.metric, work.state.damping, work.step, small_gain)
            work.fit.curvature = np.square(system.jacobian @ work.step).sum()
            work.revise_outside()
        kernels().close_outside(1, work.address, self._is_resolved(), was_reopened)
