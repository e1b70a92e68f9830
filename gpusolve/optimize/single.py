"""One fit: traced where that gains, and otherwise called as it is."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import torch

from gpusolve.choices import PRECISIONS, check_choice
from gpusolve.optimize import called, fused
from gpusolve.optimize.calling import Caller, caller_for, function_of, in_numpy_if_alike, is_still_alike
from gpusolve.optimize.checks import is_finite
from gpusolve.optimize.jacobians import Jacobians, refuse_scaled_operator
from gpusolve.optimize.outcome import Outcome, Solution
from gpusolve.optimize.settings import Box, Settings
from gpusolve.optimize.task import Task, has_tracked
from gpusolve.optimize.watching import Watch
from gpusolve.runtime import CPU, DeviceLike, choose_device, has_compiler

# Of the Jacobian. Calling takes about 50 ms at this size; compiling takes a second, once for each function.
_LEAST_ENTRIES_TO_TRACE = 1 << 19
_INSIDE = 1e-10  # how far SciPy moves a start off its bound


class Request(NamedTuple):
    task: Task
    box: Box
    settings: Settings
    jacobians: Jacobians
    name: str  # of the function, in errors
    device: DeviceLike
    precision: str
    wants_arrays: bool = True  # the residuals, the Jacobian and the gradient
    x_scale: Any = None
    mapper: Any = None
    watch: Watch | None = None
    wants_history: bool = False


class Fitted(NamedTuple):
    solution: Solution
    derivatives: str
    device: torch.device
    evaluations: int
    jacobians: int
    probes: int  # calls for differences
    samples: fused.Samples | None = None  # if the function was traced
    caller: Caller | None = None  # if it was called
    costs: Sequence[float] = ()  # likewise


def solve_one(request: Request) -> Fitted:
    task, n = request.task, len(request.box.start)
    check_choice("precision", request.precision, PRECISIONS)
    needs_gpu = not has_compiler() or (
        request.device is not None and choose_device(request.device, (), True) != CPU
    )
    can_trace = request.jacobians.is_ours_to_choose and not (
        callable(request.settings.loss) or request.mapper or (request.watch and request.watch.sees_steps)
    )
    is_large = task.size * n >= _LEAST_ENTRIES_TO_TRACE
    if can_trace and (is_large or needs_gpu) and (fitted := _solve_traced(request)):
        return fitted
    request, caller, function = _first_call(request)
    if _may_leave_torch(request, caller) and (fitted := _solve_in_numpy(request, caller)):
        return fitted
    is_larger = not (is_large or needs_gpu) and len(function.first_values) * n >= _LEAST_ENTRIES_TO_TRACE
    return (can_trace and is_larger and _solve_traced(request)) or solve_called(request, caller, function)


def _refuse_start(name: str, residuals: np.ndarray) -> ValueError:
    if not len(bad := np.flatnonzero(~np.isfinite(residuals))):
        largest = abs(residuals).max()
        return ValueError(
            f"At the initial point the residuals reach {largest:.1e}, "
            "and their squares or derivatives are not finite."
        )
    return ValueError(
        f"Residuals are not finite in the initial point: {len(bad)} from {name}, the first at index {bad[0]}."
    )


def _off_bounds(box: Box) -> Box | None:
    """A start on a bound where the function is not defined moves inside, as it does in SciPy."""
    if box.lower is None:
        return None
    step = np.minimum(_INSIDE * np.maximum(abs(box.start), 1), (box.upper - box.lower) / 2)
    moved = box.start + step * (box.start == box.lower) - step * (box.start == box.upper)
    return box._replace(start=moved) if (moved != box.start).any() else None


def _is_tracked(request: Request, caller: Caller) -> bool:
    task = request.task
    tensors = task.arguments, task.observed, task.sigma
    return task.home is not None and (
        request.settings.is_strict or caller.holds_gradients or has_tracked(*tensors)
    )


def _may_leave_torch(request: Request, caller: Caller) -> bool:
    if not (caller.with_tensors and request.task.home and request.jacobians.is_ours_to_choose):
        return False
    if request.mapper or (request.watch and request.watch.sees_steps):  # the fit may have to be repeated
        return False
    is_small = (
        max(request.task.size, caller.first_result.size) * len(request.box.start) < _LEAST_ENTRIES_TO_TRACE
    )
    return is_small and not _is_tracked(request, caller)


def _solve_in_numpy(request: Request, caller: Caller) -> Fitted | None:
    if not (plain := in_numpy_if_alike(request.task, caller, request.box)):
        return None
    fitted = solve_called(request, plain, function_of(request.task, plain, request.name))
    return fitted if is_still_alike(plain, caller, request.box, fitted.solution.x) else None


def _first_call(request: Request) -> tuple[Request, Caller, called.Function]:
    try:
        caller = caller_for(request.task, request.box.start)
        function = function_of(request.task, caller, request.name)
        if not is_finite(function.first_values):
            raise _refuse_start(request.name, function.first_values)
    except called.OUT_OF_DOMAIN:
        if not (inside := _off_bounds(request.box)):
            raise
    else:
        return request, caller, function
    return _first_call(request._replace(box=inside))


def solve_called(request: Request, caller: Caller, function: called.Function) -> Fitted:
    task, box, settings, jacobians = request[:4]
    if _is_tracked(request, caller):
        settings = settings._replace(is_strict=True)
    _check_count(request, len(function.first_values))
    source = jacobians.source(task, caller, function, box, settings, request.mapper)
    refuse_scaled_operator(source, box.start, request.x_scale)
    descent = called.Descent(function, source, request.wants_arrays, jacobians.lsmr_options())
    solution = called.solve(descent, box, settings, request.watch.of(descent) if request.watch else None)
    if not math.isfinite(solution.cost):
        raise _refuse_start(request.name, function.residuals(function.first_values))
    used = descent.derivatives
    counts = descent.evaluations, descent.jacobians, used.calls
    return Fitted(solution, used.name, caller.device, *counts, caller=caller, costs=descent.costs)


def _check_count(request: Request, m: int) -> None:
    n = len(request.box.start)
    if request.settings.method == "lm" and m < n:
        kind = ValueError if request.task.observed is None else TypeError  # as in SciPy
        raise kind(
            f"The number of func parameters={n} is above that of the residuals, {m}. Use method='trf'."
        )


def _solve_traced(request: Request) -> Fitted | None:
    n, settings = len(request.box.start), request.settings
    traced = request.task.traced(n, request.precision)
    if traced is None:
        return None
    _check_count(request, traced.residual_count)
    device = traced.device_for(request.device, request.task.home, gains_from_gpu=True)
    samples, outcome = traced.on(device), Outcome.empty(1, n, device)
    box = request.box.map(lambda part: torch.tensor(part, device=device)[None])
    is_strict = settings.is_strict or has_tracked(traced.tensors)
    fused.solve(samples, box, settings._replace(is_strict=is_strict), outcome)
    x, cost, covariance, *integers = (part[0].numpy(force=True) for part in outcome)
    solution = Solution(x, float(cost), covariance, *map(int, integers))
    if not np.isfinite(cost):
        return None  # the plain call finds the cause
    if request.wants_arrays:
        residuals, columns = (part[0] for part in samples.tabulate(outcome.x, settings, with_jacobian=True))
        solution = solution._replace(
            residuals=residuals, jacobian=columns[:n].T, gradient=(columns[:n] @ columns[n]).numpy(force=True)
        )
    return Fitted(
        solution, "traced", device, solution.iterations + 1, solution.iterations + 1, 0, samples=traced
    )
