"""Calls a task's function as it is, with NumPy arrays or with tensors, whichever it takes."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import torch

from gpusolve.optimize.autograd import NEARBY, Probe, conversions_unremarked, graph_leaves
from gpusolve.optimize.called import Function, Spread
from gpusolve.optimize.checks import real_array
from gpusolve.optimize.settings import Box
from gpusolve.optimize.task import Task, are_matched, leaves, with_spread_parameters
from gpusolve.optimize.tracing.effects import Survey
from gpusolve.optimize.tracing.unrolling import nested
from gpusolve.runtime import CPU, as_array

_MOST_ROUNDING = 32  # units in the last place, between what torch and NumPy make of one formula


def _call(adapter: Callable[..., Any], function: Callable[..., Any], arguments: Any, x: Any) -> Any:
    return adapter(function, x, *arguments)


def as_numpy(value: Any) -> Any:
    return value.numpy(force=True) if isinstance(value, torch.Tensor) else value


def _as_torch(device: torch.device, value: Any) -> Any:
    is_numeric = type(value) is np.ndarray and value.dtype.kind in "fiub"
    return torch.tensor(np.ascontiguousarray(value), device=device) if is_numeric else value


def _joined(result: Any) -> torch.Tensor:
    """A torch function may return a list of its residuals."""
    return torch.stack(list(result)) if isinstance(result, list | tuple) else result


class Caller(NamedTuple):
    """`with_tensors` is set for a torch function: it maps a tensor on `device` to the result."""

    arguments: tuple[Any, ...]  # in the form that the function takes
    call: Callable[[np.ndarray], Any]
    first_result: np.ndarray
    device: torch.device = CPU
    with_tensors: Callable[[torch.Tensor], torch.Tensor] | None = None
    holds_gradients: bool = False  # its result is tracked, although the parameters are not


def _numpy_caller(task: Task, start: np.ndarray) -> Caller:
    arguments = task.arguments if task.home is None else nested(as_numpy, task.arguments)
    call: Callable[[np.ndarray], Any] = (
        Spread(partial(task.function, *arguments))
        if task.adapter is with_spread_parameters
        else partial(_call, task.adapter, task.function, arguments)
    )
    first = call(start.copy())
    if isinstance(first, torch.Tensor):  # the function holds tensors of its own
        return Caller(
            arguments,
            lambda x: as_numpy(call(x)),
            first.numpy(force=True).copy(),
            holds_gradients=first.requires_grad,
        )
    return Caller(arguments, call, np.array(first))


def _torch_caller(task: Task, start: np.ndarray, tracks_gradients: bool) -> Caller:
    device = task.home or CPU
    arguments = nested(partial(_as_torch, device), task.arguments)

    def with_tensors(x: torch.Tensor) -> torch.Tensor:
        return _joined(task.adapter(task.function, x, *arguments))

    @torch.no_grad()
    def call(x: np.ndarray) -> np.ndarray:
        return with_tensors(torch.from_numpy(x).to(device)).numpy(force=True)

    # A tensor that tracks gradients refuses NumPy's functions, which would otherwise take it on the CPU.
    with torch.set_grad_enabled(tracks_gradients), conversions_unremarked():
        x = torch.tensor(start, device=device, requires_grad=tracks_gradients)
        first = with_tensors(x.clone())
    if not isinstance(first, torch.Tensor):
        raise TypeError(f"The function returned {type(first).__name__} for tensors.")
    caller = Caller(arguments, call, first.numpy(force=True).copy(), device)
    if not tracks_gradients:
        return caller
    return caller._replace(
        with_tensors=with_tensors, holds_gradients=any(leaf is not x for leaf in graph_leaves(first))
    )


_TRACKED, _UNTRACKED = (partial(_torch_caller, tracks_gradients=tracks) for tracks in (True, False))


def caller_for(task: Task, start: np.ndarray) -> Caller:
    """Tries the kind of array that the user gave first."""
    ways: Any = (_numpy_caller, _TRACKED) if task.home is None else (_TRACKED, _numpy_caller, _UNTRACKED)
    errors: list[Exception] = []
    for way in ways:
        try:
            return way(task, start)
        except Exception as error:
            if task.home is None and not errors and "Tensor" not in str(error):
                raise
            errors.append(error)
    # An error that speaks of neither library is the function's own.
    raise next(
        (each for each in errors if not any(word in str(each) for word in ("numpy", "Tensor"))), errors[0]
    )


@np.errstate(all="ignore")
def in_numpy_if_alike(task: Task, caller: Caller, box: Box) -> Caller | None:
    """A formula that serves both libraries is many times quicker on small arrays than on small tensors.

    Some methods, such as `std`, differ between the two. So they are compared, also beside the start.
    """
    assert caller.with_tensors
    if Survey(task.function, leaves(task.arguments)).has_effects:  # it may keep what it is given
        return None
    probe = Probe(caller.with_tensors, caller.device, box.lower, box.upper)
    nearby = probe.beside(box.start)
    try:
        found = task.adapter(task.function, nearby.copy(), *nested(as_numpy, task.arguments))
        if type(found) is not np.ndarray or found.dtype != float or found.shape != caller.first_result.shape:
            return None
        plain, rounding = _numpy_caller(task, box.start), np.finfo(caller.first_result.dtype).eps
    except Exception:
        return None
    pairs = (plain.first_result, caller.first_result), (found.ravel(), probe.values(nearby))
    is_alike = all(
        abs(a - b).max(initial=0) <= _MOST_ROUNDING * rounding * abs(a).max(initial=0) for a, b in pairs
    )

    def call(x: np.ndarray) -> Any:
        try:
            return as_numpy(plain.call(x.copy()))
        except Exception:  # a branch further on may need tensors
            return caller.call(x)

    return plain._replace(call=call) if is_alike else None


@np.errstate(all="ignore")
def is_still_alike(plain: Caller, caller: Caller, box: Box, x: np.ndarray) -> bool:
    """At the solution `x`: a term that differs, or that holds a tracked tensor, may sleep at the start."""
    assert caller.with_tensors
    nearby = Probe(caller.with_tensors, caller.device, box.lower, box.upper).beside(x)
    try:
        found, beside = np.array(plain.call(x)), plain.call(nearby)
        wanted = caller.with_tensors(torch.tensor(x, device=caller.device))
    except Exception:
        return False
    if wanted.requires_grad or not found.shape == np.shape(beside) == wanted.shape:
        return False
    # Residuals are rounded like the terms that cancel in them, whose size the slope shows.
    size = abs(found).max() + abs(beside - found).max() / NEARBY
    rounding = np.finfo(caller.first_result.dtype).eps
    return bool(abs(found - as_numpy(wanted)).max() <= _MOST_ROUNDING * rounding * size)


def function_of(task: Task, caller: Caller, name: str) -> Function:
    """Checks the first result, and fits it to the observations. `name` is the function's."""
    call, first = caller.call, caller.first_result
    if first.dtype.kind != "f":
        if first.dtype == object and any(value is None for value in first.flat):
            raise ValueError(f"{name} must return real numbers, not None.")
        first = real_array(first, f"The result of {name}")
    if task.observed is None:
        if first.ndim > 1 or not first.size:
            raise ValueError(
                f"{name} must return a number or a vector that is not empty, not shape {first.shape}."
            )
        return Function(call, first.reshape(-1))

    observed = as_array(task.observed, "ydata")
    if first.shape != observed.shape or first.ndim != 1:
        if not are_matched(first.shape, observed.shape):
            raise ValueError(f"{name} returns shape {first.shape}, but ydata has shape {observed.shape}.")
        first, observed = np.broadcast_arrays(first.reshape(-1), observed.reshape(-1))
        call = partial(_flattened, call)
    if task.whitening:
        whiten = task.whitening
        return Function(lambda x: whiten(call(x) - observed), whiten(first - observed).astype(first.dtype))
    return Function(
        call, first, observed, None if task.sigma is None else 1 / real_array(task.sigma, "sigma").reshape(-1)
    )


def _flattened(call: Callable[[np.ndarray], Any], x: np.ndarray) -> np.ndarray:
    return np.ravel(call(x))
