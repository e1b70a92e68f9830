"""Between what users hold (arrays, tensors, traced values) and the components that formulas take."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch

from gpusolve.runtime import to_home
from gpusolve.solver.manifolds.algebra import Vector
from gpusolve.solver.manifolds.checks import numbers
from gpusolve.solver.tracing.graph import Node
from gpusolve.solver.tracing.values import StandIn, node_of, plain, stand_in


def is_traced(values: Any) -> bool:
    if isinstance(values, list | tuple):
        # Long lists are data, and walking them would cost more than converting them.
        return len(values) <= 1000 and any(map(is_traced, values))
    return isinstance(values, StandIn) or (isinstance(values, np.ndarray) and values.dtype == object)


def as_vectors(values: Any, size: int, name: str) -> np.ndarray:
    """An array of numbers or of traced values, whose last axis has this size."""
    array = np.asarray(plain(values)) if is_traced(values) else numbers(values, name)
    if size == 1 and array.ndim < 2 and array.shape != (1,):
        array = array[..., None]
    if array.shape[-1:] != (size,):
        raise ValueError(f"{name} must have the shape ({size},) or (n, {size}), not {array.shape}.")
    return array


def nodes_of(vector: np.ndarray) -> tuple[Node, ...]:
    if vector.ndim != 1:
        raise ValueError(f"a residual works on one element at a time, not on a batch of {vector.shape[:-1]}")
    return tuple(map(node_of, vector.tolist()))


def split(array: np.ndarray) -> Vector:
    return nodes_of(array) if array.dtype == object else tuple(np.moveaxis(array, -1, 0).copy())


def joined(components: Sequence[Any], shape: tuple[int, ...] | None = None) -> Any:
    """The reverse of `split`; `shape` is that of one item."""
    if any(type(component) is Node for component in components):
        return stand_in(components, shape)
    array = np.stack(np.broadcast_arrays(*components), axis=-1)
    return array if shape is None else array.reshape((*array.shape[:-1], *shape))[()]


def sent_home(result: Any, home: torch.device | None) -> Any:
    return result if home is None or is_traced(result) else to_home(torch.from_numpy(np.array(result)), home)
