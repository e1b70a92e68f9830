"""Expressions whose elements are those of others, rearranged. Arguments are as in NumPy."""

from collections.abc import Sequence
from math import gcd, prod
from operator import index as as_integer
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index, normalize_axis_tuple

from gpusolve.optimize.tracing.capture import TOO_LARGE, contiguous_strides, lift, refuse, stacked
from gpusolve.optimize.tracing.expressions import MOST_UNROLLED, Expression, Shape, View


def _integers(sizes: tuple[Any, ...]) -> Shape:
    """Given one by one, or as one sequence."""
    return tuple(map(as_integer, sizes[0] if len(sizes) == 1 and isinstance(sizes[0], Sequence) else sizes))


def reshape(x: Any, *sizes: Any) -> Expression:
    x, shape = lift(x), _integers(sizes)
    if shape.count(-1) == 1:
        shape = tuple(x.size // -prod(shape) if size == -1 else size for size in shape)
    if prod(shape) != x.size or min(shape, default=0) < 0:
        raise ValueError(f"cannot reshape an array of shape {x.shape} into {_integers(sizes)}")
    return x if shape == x.shape else View(x, shape, contiguous_strides(shape))


def ravel(x: Any) -> Expression:
    return reshape(x, -1)


def permute(x: Any, *axes: Any) -> Expression:
    """Reverses the axes if none are given."""
    x = lift(x)
    count, strides = len(x.shape), contiguous_strides(x.shape)
    order = normalize_axis_tuple(_integers(axes), count) if axes else range(count)[::-1]
    if len(order) != count:
        raise ValueError("the axes do not match the array")
    return View(x, tuple(x.shape[axis] for axis in order), [strides[axis] for axis in order])


def moveaxis(x: Any, source: int, destination: int) -> Expression:
    x = lift(x)
    order = list(range(len(x.shape)))
    order.insert(normalize_axis_index(destination, len(order)), order.pop(source))
    return permute(x, order)


def swapaxes(x: Any, first: int, second: int) -> Expression:
    x = lift(x)
    order = list(range(len(x.shape)))
    order[first], order[second] = order[second], order[first]
    return permute(x, order)


def expand_dims(x: Any, axis: int) -> Expression:
    x = lift(x)
    at = normalize_axis_index(axis, len(x.shape) + 1)
    return reshape(x, (*x.shape[:at], 1, *x.shape[at:]))


def squeeze(x: Any, axis: Any = None) -> Expression:
    x = lift(x)
    axes = range(len(x.shape)) if axis is None else normalize_axis_tuple(axis, len(x.shape))
    return reshape(x, [size for at, size in enumerate(x.shape) if size != 1 or at not in axes])


def at_least(dimensions: int, x: Any) -> Expression:
    x = lift(x)
    return reshape(x, (1,) * (dimensions - len(x.shape)) + x.shape)


def broadcast_to(x: Any, shape: Any) -> Expression:
    x, shape = lift(x), _integers((shape,))
    if x.shape == shape:
        return x
    if np.broadcast_shapes(x.shape, shape) != shape:
        raise ValueError(f"cannot broadcast the shape {x.shape} to {shape}")
    strides = [stride * (size > 1) for size, stride in zip(x.shape, contiguous_strides(x.shape), strict=True)]
    return View(x, shape, [0] * (len(shape) - len(strides)) + strides)


def stack(parts: Any, axis: int = 0) -> Expression:
    return moveaxis(stacked(parts), 0, axis)


def concatenate(parts: Any, axis: int | None = 0) -> Expression:
    """A stack of the longest pieces that all the parts can be cut into."""
    moved = [ravel(part) if axis is None else moveaxis(part, axis, 0) for part in parts]
    if len({part.shape[1:] for part in moved}) != 1:
        raise ValueError("expected arrays that differ along one axis only")
    lengths, rest = [part.shape[0] for part in moved], moved[0].shape[1:]
    length = gcd(*lengths)
    if sum(lengths) > MOST_UNROLLED * length:
        raise refuse(TOO_LARGE, *moved)
    size = length * prod(rest)
    pieces = [View(part, (size,), (1,), start) for part in moved for start in range(0, part.size, size)]
    return moveaxis(reshape(stacked(pieces), sum(lengths), *rest), 0, axis or 0)


def hstack(parts: Any) -> Expression:
    parts = [at_least(1, part) for part in parts]
    return concatenate(parts, int(len(parts[0].shape) > 1))


def vstack(parts: Any) -> Expression:
    return concatenate([at_least(2, part) for part in parts])


def column_stack(parts: Any) -> Expression:
    return concatenate([x if len(x.shape) > 1 else reshape(x, -1, 1) for x in map(lift, parts)], 1)
