"""Checks the forms in which a caller may hold many clouds, or their weights."""

from collections.abc import Sequence
from itertools import chain
from numbers import Number
from operator import attrgetter
from typing import Any

import numpy as np
import torch

from gpusolve.registration.points import check_columns, relative_weights
from gpusolve.registration.ragged import Listed, Ragged, Runs, joined, starts_of
from gpusolve.runtime import FLOATS, Array, as_array, as_tensor

_JOINABLE = {np.ndarray: (np.dtype(np.float32), np.dtype(np.float64)), torch.Tensor: FLOATS}


def is_flat(value: Any) -> bool:
    """Whether it is a number or a row of numbers, and so not a cloud."""
    if isinstance(value, list | tuple | range):
        return len(value) > 0 and isinstance(value[0], Number)
    return isinstance(value, Number) or (getattr(value, "ndim", None) == 1 and len(value) > 0)


def uniform_list(arrays: Sequence[Any], ndim: int) -> Listed | None:
    """The arrays as they are, if they agree in type, precision, device and columns.

    This is the usual case, and its few passes run no Python code for each array.
    """
    first = arrays[0]
    if type(first) not in _JOINABLE or first.dtype not in _JOINABLE[type(first)]:
        return None
    traits = ("__class__", "dtype", "device") if isinstance(first, torch.Tensor) else ("__class__", "dtype")
    if any(len(set(map(attrgetter(trait), arrays))) > 1 for trait in traits):
        return None
    shapes = list(map(attrgetter("shape"), arrays))
    if set(map(len, shapes)) != {ndim}:
        return None
    sizes = np.fromiter(chain.from_iterable(shapes), np.int64, ndim * len(shapes)).reshape(-1, ndim)
    if (sizes[:, 1:] != sizes[0, 1:]).any():
        return None
    return Listed(arrays, sizes[:, 0].copy(), np.zeros(len(arrays), np.int64))


def stacked(batch: torch.Tensor) -> Runs:
    """The items of a tensor, along its first axis."""
    rows = np.full(batch.shape[0], batch.shape[1])
    return Runs(batch.flatten(0, 1), starts_of(rows), rows)


def packed(name: str, points: Array, offsets: Array) -> Runs:
    table = as_tensor(points, f"the points of {name}")
    check_columns(tuple(table.shape), f"the points of {name}")
    borders = as_array(offsets, f"the offsets of {name}")
    if borders.dtype.kind not in "iu" or borders.ndim != 1 or len(borders) < 2:
        raise ValueError(
            f"{name} looks like (points, offsets), so the offsets must be B + 1 integers, "
            f"not {borders.dtype} of shape {borders.shape}."
        )
    borders = borders.astype(np.int64)
    if borders[0] != 0 or borders[-1] != len(table):
        raise ValueError(
            f"The offsets of {name} must run from 0 to the number of points, {len(table)}, "
            f"not from {borders[0]} to {borders[-1]}."
        )
    rows = np.diff(borders)
    if (rows < 0).any():
        at = int(rows.argmin())
        raise ValueError(f"The offsets of {name} must not fall, but item {at} has {rows[at]} points.")
    return Runs(table, borders[:-1], rows)


def weights_of(name: str, weights: Any, rows: np.ndarray) -> Ragged:
    """A list with an array or None for each cloud; (B, N); or all in a row, alone or with their offsets."""
    if isinstance(weights, tuple | list) and len(weights) == 2 and weights[1] is not None:
        offsets = np.r_[0, rows.cumsum()]
        if np.shape(weights[0]) == (offsets[-1],) and np.shape(weights[1]) == offsets.shape:
            if not np.array_equal(as_array(weights[1], name), offsets):
                raise ValueError(f"{name} must have the same offsets as the points.")
            weights = as_tensor(weights[0], name)
    found: Ragged
    if isinstance(weights, tuple | list) and weights and not np.isscalar(weights[0]):
        found = uniform_list(weights, 1) or _mixed_weights(name, weights)
    else:
        table = as_tensor(weights, name)
        if table.ndim != 2 and table.shape != (rows.sum(),):
            raise ValueError(
                f"{name} must have one weight for each of the {rows.sum()} points of {len(rows)} clouds, "
                f"not the shape {tuple(table.shape)}."
            )
        found = stacked(table) if table.ndim == 2 else Runs(table, starts_of(rows), rows)
    if len(found.rows) != len(rows):
        raise ValueError(f"{name} has {len(found.rows)} items, but there are {len(rows)} clouds.")
    for at in np.flatnonzero((found.rows != rows) & found.is_present())[:1]:
        raise ValueError(f"{name}[{at}] has {found.rows[at]} weights for {rows[at]} points.")
    return found


def _mixed_weights(name: str, weights: Sequence[Any]) -> Listed:
    tensors = [None if each is None else as_tensor(each, f"{name}[{i}]") for i, each in enumerate(weights)]
    for i, tensor in enumerate(tensors):
        if tensor is not None and tensor.ndim != 1:
            raise ValueError(
                f"{name}[{i}] must have one weight for each point, not the shape {tuple(tensor.shape)}."
            )
    return Listed.of(tensors)


def relative(name: str, weights: Ragged) -> Ragged:
    """Each cloud's weights as a RawCloud holds them."""
    if isinstance(weights, Listed) and weights.kinds.any():
        tensors = map(weights.tensor, range(len(weights.rows)))
        return Listed.of(
            [t if t is None else relative_weights(t.detach(), f"{name}[{i}]") for i, t in enumerate(tensors)]
        )
    table = (weights.table if isinstance(weights, Runs) else joined(weights.arrays)).detach()
    starts = starts_of(weights.rows)
    if (is_negative := table < 0).any():
        at = np.searchsorted(starts, int(is_negative.nonzero()[0]), side="right") - 1
        raise ValueError(f"{name}[{at}] must not be negative.")
    return Runs(
        relative_weights(table, name, torch.from_numpy(weights.rows).to(table.device)), starts, weights.rows
    )
