"""Reading and assigning by an index."""

from math import prod
from typing import Any

import numpy as np
import torch

from gpusolve.optimize.tracing.arithmetic import apply, pointwise
from gpusolve.optimize.tracing.capture import (
    TOO_LARGE,
    Variable,
    check_unrollable,
    contiguous_strides,
    lift,
    refuse,
    stacked,
)
from gpusolve.optimize.tracing.expressions import MOST_UNROLLED, PARAMETERS, Expression, Kind, Stack, View
from gpusolve.optimize.tracing.shapes import broadcast_to, reshape, stack
from gpusolve.solver.tracing import refusals
from gpusolve.solver.tracing.elementwise import equals
from gpusolve.solver.tracing.graph import Node, select

_ALL = slice(None)


def _entries(index: Any) -> tuple[Any, ...]:
    return index if isinstance(index, tuple) else (index,)


def is_basic(index: Any) -> bool:
    """Whether it gives a view."""
    return all(
        type(entry) in (int, slice) or entry is None or entry is ... or isinstance(entry, np.integer)
        for entry in _entries(index)
    )


def _spelled_out(index: Any, dimensions: int) -> list[Any]:
    """An entry for each axis, and None for each new one."""
    entries = list(_entries(index))
    at = entries.index(...) if ... in entries else len(entries)
    del entries[at : at + 1]
    missing = dimensions - len(entries) + entries.count(None)
    if missing < 0 or ... in entries:
        raise IndexError("too many indices")
    return [*entries[:at], *[_ALL] * missing, *entries[at:]]


def element(x: Expression, at: int) -> Expression:
    """Of the flattened array."""
    return View(x, (), (), at)


def _positions(x: Expression, index: Any) -> np.ndarray:
    entries = _entries(index)
    if any(isinstance(entry, Variable) for entry in entries):
        raise refuse(refusals.INDEX, *[lift(entry) for entry in entries if isinstance(entry, Variable)])
    check_unrollable(x)
    entries = tuple(entry.numpy(force=True) if torch.is_tensor(entry) else entry for entry in entries)
    return np.asarray(np.arange(x.size).reshape(x.shape)[entries])


def _is_choice(x: Expression, index: Any) -> bool:
    """As in `offsets[group]`, where each sample takes one of a few parameters."""
    is_array = type(index) in (np.ndarray, torch.Tensor) and index.dtype in (np.int64, np.int32, torch.int64)
    return is_array and bool(x.reads & PARAMETERS) and x.shape == (x.size,) and x.size < prod(index.shape)


def _chosen(x: Expression, index: Any) -> Expression:
    check_unrollable(x)
    if index.min() < -x.size or index.max() >= x.size:
        raise IndexError(f"an index is out of bounds for the size {x.size}")

    def choose(position: Node, *choices: Node) -> Node:
        position, chosen = select(position < 0, position + x.size, position), choices[0]
        for at, choice in enumerate(choices):
            chosen = select(equals(position, at), choice, chosen)
        return chosen

    return pointwise(choose, [lift(index), *(element(x, at) for at in range(x.size))], x.kind)


def indexed(x: Expression, index: Any) -> Expression:
    if type(x) is Stack and type(index) is int and x.parts[index].kind == x.kind:
        return x.parts[index]
    if _is_choice(x, index):
        return _chosen(x, index)
    if not is_basic(index):
        positions = _positions(x, index)
        if positions.size > MOST_UNROLLED:
            raise refuse(TOO_LARGE, x)
        return reshape(stacked([element(x, int(at)) for at in positions.flat]), positions.shape)
    axes = zip(x.shape, contiguous_strides(x.shape), strict=True)
    shape, strides, offset = [], [], 0
    for entry in _spelled_out(index, len(x.shape)):
        size, stride = (1, 0) if entry is None else next(axes)
        taken = range(size)[_ALL if entry is None else entry]
        if isinstance(taken, range):
            shape.append(len(taken))
            strides.append(stride * taken.step)
        offset += stride * (taken.start if isinstance(taken, range) else taken)
    return View(x, tuple(shape), strides, offset)


def assigned(x: Expression, index: Any, value: Expression) -> Expression:
    """What `x` holds after `x[index] = value`."""
    if value.kind > x.kind:
        raise refuse(refusals.unsupported("Assigning into an array of integers"), x, value)
    value = apply("multiply", value, 1.0) if value.kind < x.kind == Kind.REAL else value
    if isinstance(index, Variable | np.ndarray | torch.Tensor) and not value.shape:
        mask = lift(index)
        if mask.kind == Kind.BOOLEAN and mask.shape == x.shape:
            return apply("where", mask, value, x)
    if is_basic(index) and None not in _entries(index):
        entries = _spelled_out(index, len(x.shape))
        return _replaced(x, entries, broadcast_to(value, indexed(x, index).shape))
    positions = _positions(x, index)
    value, parts = broadcast_to(value, positions.shape), [element(x, at) for at in range(x.size)]
    for source, target in enumerate(positions.flat):
        parts[target] = element(value, source)
    return reshape(stacked(parts), x.shape)


def _replaced(x: Expression, entries: list[Any], value: Expression) -> Expression:
    """Takes apart the first axis that the entries do not cover, and no axis that they do."""
    axis = next((axis for axis, entry in enumerate(entries) if entry != _ALL), None)
    if axis is None:
        return value
    if x.shape[axis] > MOST_UNROLLED:
        raise refuse(TOO_LARGE, x, value)
    before, rest = (_ALL,) * axis, entries[:axis] + entries[axis + 1 :]
    parts = [indexed(x, (*before, at)) for at in range(x.shape[axis])]
    taken = range(len(parts))[entries[axis]]
    if isinstance(taken, range):
        for source, target in enumerate(taken):
            parts[target] = _replaced(parts[target], rest, indexed(value, (*before, source)))
    else:
        parts[taken] = _replaced(parts[taken], rest, value)
    return stack(parts, axis)
