"""The items of a batch whose function cannot be traced, each as a called fit."""

from functools import partial
from typing import Any

import numpy as np
import torch

from gpusolve.optimize import called
from gpusolve.optimize import outcome as codes
from gpusolve.optimize.calling import Caller, caller_for, function_of
from gpusolve.optimize.fused.samples import rows_of
from gpusolve.optimize.gradients import check_differentiable
from gpusolve.optimize.implicit import refuse_gradients, requires_grad
from gpusolve.optimize.jacobians import Jacobians
from gpusolve.optimize.outcome import Outcome, Solution
from gpusolve.optimize.settings import Box, Settings
from gpusolve.optimize.single import Request, solve_called
from gpusolve.optimize.task import Task, has_tracked, leaves
from gpusolve.optimize.tracing import Data
from gpusolve.optimize.tracing.unrolling import nested
from gpusolve.runtime import CPU, Team


def _row(tensor: Any, item: int) -> Any:
    return None if tensor is None else rows_of(tensor, slice(item, item + 1))[0]


def _argument(item: int, value: Any) -> Any:
    if not isinstance(value, Data):
        return value
    row = _row(value.values, item)
    row = row.double() if row.is_floating_point() else row
    return row if value.is_tensor else row.numpy()[()]


@np.errstate(all="ignore")
def result_size(task: Task, box: Box) -> int | None:
    """Of the function at the first item's start; None if it cannot take these arguments."""
    first = task._replace(arguments=nested(partial(_argument, 0), task.arguments))
    try:
        return caller_for(first, box.start[0].numpy(force=True)).first_result.size
    except (IndexError, RuntimeError, TypeError, ValueError):
        return None


def _unbegun(box: Box, stop: int) -> Solution:
    return Solution(box.start, np.nan, np.nan, stop, doubts=0, iterations=0, rank=0, reason=0)


class ItemByItem:
    def __init__(self, task: Task, box: Box, settings: Settings, omits_nan: bool, team: Team) -> None:
        self._task, self._box, self._omits_nan = task, box, omits_nan
        self._settings = settings._replace(is_strict=has_tracked(*box))
        self._callers: dict[int, Caller] = {}  # kept only if gradients may be asked for
        self._missing: dict[int, np.ndarray] = {}
        self.device, self.derivatives, self._team = CPU, "differences", team
        self._errors = 0
        self._last_error: Exception | None = None
        tensors = [each.values if isinstance(each, Data) else each for each in leaves(task.arguments)]
        self._is_asked = requires_grad(tensors, task.observed, task.sigma, box.lower, box.upper)
        if self._is_asked:
            team.refuse_gradients()

    @np.errstate(all="ignore")
    def solve(self, item: int, into: Outcome, row: int) -> None:
        """An error fails its item alone."""
        box = self._box.map(lambda part: _row(part, item).numpy(force=True))
        try:
            found = self._solution(item, box)
        except called.OUT_OF_DOMAIN as error:
            self._errors, self._last_error = self._errors + 1, error
            found = _unbegun(box, codes.NUMERICAL_FAILURE)
        if found.stop != codes.CONVERGED:
            found = found._replace(covariance=np.nan, rank=found.rank or 0)
        for part, value in zip(into, found, strict=False):
            part[row] = torch.from_numpy(value) if isinstance(value, np.ndarray) else value

    def raise_if_all_raised(self, items: int) -> None:
        """The fault is then the function's, and not the data's."""
        if self._team.total(self._errors) == items and self._last_error:
            raise self._last_error

    def _solution(self, item: int, box: Box) -> Solution:
        whole = self._task
        arguments = nested(partial(_argument, item), whole.arguments)
        task = whole._replace(
            arguments=arguments, observed=_row(whole.observed, item), sigma=_row(whole.sigma, item)
        )
        caller = caller_for(task, box.start)
        function = function_of(task, caller, "The function")
        first = function.residuals(function.first_values)
        is_missing = np.isnan(first) & self._omits_nan
        if function.observed is not None:
            is_missing = np.isnan(function.observed) | (
                function.weights is not None and np.isnan(function.weights)
            )
        if whole.home is not None and torch.is_grad_enabled():
            self._callers[item], self._missing[item] = caller._replace(first_result=first[:0]), is_missing
        free = len(box.start) if box.lower is None else (box.lower < box.upper).sum()
        if (~is_missing).sum() < min(free, len(first)) or is_missing.all():
            return _unbegun(box, codes.DEGENERATE)
        if not (np.isfinite(np.linalg.norm(first[~is_missing])) and np.isfinite(box.start).all()):
            return _unbegun(box, codes.NUMERICAL_FAILURE)
        if is_missing.any():
            function, caller = _without(function, is_missing), caller._replace(with_tensors=None)
        request = Request(task, box, self._settings, Jacobians(), "The function", None, "double", False)
        fitted = solve_called(request, caller, function)
        self.device, self.derivatives = fitted.device, fitted.derivatives
        return fitted.solution

    def predictor(self, outcome: Outcome) -> tuple[Any, Any, Any, bool]:
        """For `with_gradients`: the model, the observations and the sigmas, and whether any is tracked."""
        task, callers, is_asked = self._task, self._callers, self._is_asked
        if not callers:
            return None, None, None, False
        if not all(caller.with_tensors for caller in callers.values()):
            if is_asked or any(caller.holds_gradients for caller in callers.values()):
                raise refuse_gradients()
            return None, None, None, False
        first = next(iter(callers))  # it stands in for the items whose function raised
        first_row = first // self._team.size
        masks = [self._missing.get(item, self._missing[first]) for item in range(len(outcome.x))]
        is_missing = torch.from_numpy(np.array(masks)).to(outcome.x.device)

        def predict(parameters: torch.Tensor, rows: torch.Tensor) -> torch.Tensor:
            functions: Any = (callers.get(row, callers[first]).with_tensors for row in rows.tolist())
            values = [
                function(x.clone()).reshape(-1) for function, x in zip(functions, parameters, strict=True)
            ]
            return torch.stack(values).expand(-1, is_missing.shape[1])

        if not (is_asked or predict(outcome.x[[first_row]], torch.tensor([first])).requires_grad):
            return None, None, None, False
        self._team.refuse_gradients()  # those of tensors that the function holds
        check_differentiable(
            predict, outcome.x, outcome.stop == codes.CONVERGED, lower=self._box.lower, upper=self._box.upper
        )
        observed = torch.where(
            is_missing, torch.nan, 0 if task.observed is None else task.observed.to(outcome.x)
        )
        return predict, observed, task.sigma, True


def _without(function: called.Function, is_missing: np.ndarray) -> called.Function:
    kept, call = np.flatnonzero(~is_missing), function.call
    arrays: Any = (
        None if part is None else np.broadcast_to(part, is_missing.shape)[kept] for part in function[1:]
    )
    return called.Function(lambda x: np.broadcast_to(call(x), is_missing.shape)[kept], *arrays)
