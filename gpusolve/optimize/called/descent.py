"""The loop of a called fit. It evaluates what the kernels ask for, and they do the rest."""

from collections.abc import Callable
from typing import Any

import numpy as np

from gpusolve.optimize.called.derivatives import Differences, Given, scaled_rows
from gpusolve.optimize.called.function import OUT_OF_DOMAIN, Function
from gpusolve.optimize.called.large_steps import LargeSteps
from gpusolve.optimize.called.workspace import Workspace
from gpusolve.optimize.outcome import NUMERICAL_FAILURE, STOPPED, Solution
from gpusolve.optimize.settings import Box, Settings, rules_for
from gpusolve.solver import LEAST_DAMPING_OF_QR

Watcher = Callable[[np.ndarray, np.ndarray, float], bool]  # given x, the residuals and the cost; True stops


class Descent:
    """May run several times, and counts its evaluations across them."""

    def __init__(
        self,
        function: Function,
        derivatives: Differences | Given,
        wants_arrays: bool = True,
        lsmr_options: dict[str, Any] | None = None,
    ) -> None:
        self.function, self.derivatives = function, derivatives
        self._wants_arrays, self._lsmr_options = wants_arrays, lsmr_options or {}
        self.evaluations, self.jacobians = 1, 0
        self.costs: list[float] = []  # of the first run, at its start and after each iteration
        self.error: Exception | None = None  # the last that the function raised

    def run(
        self, box: Box, settings: Settings, is_first: bool = True, watch: Watcher | None = None
    ) -> Solution:
        """`is_first` says that the function's first values are those at this start."""
        function, derivatives = self.function, self.derivatives
        work = derivatives.workspace(box.start, len(function.first_values))
        self._prepare(work, box, settings)
        fit, state, weigh_trial, fill = work.fit, work.state, work.weigh_trial, derivatives.fill
        large = None if work.is_direct else LargeSteps(work, derivatives, self._lsmr_options)
        step, conclude = (
            (large.step, large.conclude) if large else (work.step_directly, work.conclude_directly)
        )
        if is_first:
            work.trial_values[:] = function.first_values
        else:
            self._evaluate(work)
        while True:
            if fit.losses:
                self._apply_loss(work, settings)
            weigh_trial()
            if fit.wants_jacobian:
                self.jacobians += 1
                fill(work)
            step()
            if is_first:
                self.costs.append(state.cost)
            if watch and fit.is_accepted and watch(work.point.copy(), work.residuals.copy(), state.cost):
                state.stop = STOPPED
            if state.stop:
                if state.stop == NUMERICAL_FAILURE and not state.iterations:
                    return self._solution(work, None)
                self._linearize_at_point(work, settings)
                conclude()
                if state.stop:
                    return self._solution(work, large)
            self._evaluate(work)

    def _prepare(self, work: Workspace, box: Box, settings: Settings) -> None:
        function, differences = self.function, work.differences
        work.start[:] = box.start
        work.box.lower = differences.lower = work.fill("lower", box.lower)
        work.box.upper = differences.upper = work.fill("upper", box.upper)
        work.box.units = work.fill("units", box.units)
        work.fit.observed = work.fill("observed", function.observed)
        differences.weights, differences.epsilon = work.fill("weights", function.weights), function.epsilon
        work.fit.rules, work.fit.losses = rules_for(settings, LEAST_DAMPING_OF_QR), None
        work.fit.wants_arrays = self._wants_arrays
        if callable(settings.loss):
            self._losses = np.empty((3, work.m))
            work.fit.losses = self._losses.ctypes.data
        work.begin()

    def _evaluate(self, work: Workspace) -> None:
        if work.state.accepted and work.trial.tobytes() == work.point.tobytes():
            work.trial_values[:] = work.kept_values
            return
        self.evaluations += 1
        try:
            values = self.function.call(work.trial.copy())
        except OUT_OF_DOMAIN as error:
            values, self.error = np.nan, error
        work.trial_values[:] = values

    def _apply_loss(self, work: Workspace, settings: Settings) -> None:
        self._losses[:] = settings.loss_rows(self.function.residuals(work.trial_values))

    def _linearize_at_point(self, work: Workspace, settings: Settings) -> None:
        if not work.fit.is_accepted:
            work.trial[:], work.trial_values[:] = work.point, work.kept_values
            if work.fit.losses:
                self._apply_loss(work, settings)
        work.return_to_point()
        if work.fit.wants_jacobian:
            self.jacobians += 1
            self.derivatives.fill(work)

    def _solution(self, work: Workspace, large: LargeSteps | None) -> Solution:
        state, progress = work.state, work.progress
        arrays: tuple[Any, ...] = ()
        covariance = large.covariance if large else work.covariance.copy()
        if self._wants_arrays:
            jacobian = scaled_rows(self.derivatives.matrix(work), work.row_scales)
            arrays = work.residuals.copy(), jacobian, jacobian.T @ work.sides
        rank = None if covariance is None else work.fit.rank
        found = (state.stop, progress.doubts, state.iterations, rank, progress.reason)
        solution = Solution(work.point.copy(), state.cost, covariance, *found, *arrays)
        work.release()
        return solution
