"""Arrays of parameter blocks."""

from collections.abc import Iterator
from copy import copy
from typing import Any, NamedTuple

import numpy as np
import torch

from gpusolve.runtime import Array, as_array, as_tensor, home_of, to_home
from gpusolve.solver.manifolds import Element, Euclidean, Manifold
from gpusolve.solver.problem.stored import Stored, first_true, snapshot


class Parameters:
    """Blocks on one manifold, from `Problem.add_parameters`. Index it to pass blocks to a residual."""

    def __init__(self, initial: Array, manifold: Manifold | None, bounds: Any, constant: Any) -> None:
        if manifold is None and isinstance(initial, Element):
            manifold = initial.manifold
        if manifold is None:
            shape = as_tensor(initial, "initial").shape
            if len(shape) not in (1, 2) or not shape[-1]:
                raise ValueError(f"initial must have the shape (blocks, size), not {tuple(shape)}.")
            manifold = Euclidean(shape[-1])
        if not isinstance(manifold, Manifold):
            raise ValueError(f"manifold must be an instance such as gs.SE3(), not {manifold!r}.")
        self.manifold = manifold
        self.home = initial.home if isinstance(initial, Element) else home_of(initial)
        rows = manifold.rows(initial, "initial")
        if rows.ndim > 2:
            raise ValueError(f"initial must have one row for each block, not the shape {rows.shape}.")
        self._shape, self.stored = rows.shape, Stored(rows.reshape(-1, manifold.stored_size))
        self._count, self.is_single = len(self.stored.tensor), rows.ndim == 1
        self.places: Stored | None = None
        self.constant, self.bounds = constant, bounds
        self.check_bounds("initial")

    def __len__(self) -> int:
        return self._count

    def __getitem__(self, index: Any) -> "Selection":
        return Selection(self, index.clone() if isinstance(index, torch.Tensor) else copy(index))

    def __iter__(self) -> Iterator["Selection"]:
        return (self[block] for block in range(len(self)))

    def __repr__(self) -> str:
        return f"<{len(self)} parameter blocks on {self.manifold}>"

    @property
    def value(self) -> Array:
        """A copy of the stored rows. Assign to it to start the next solve elsewhere."""
        return to_home(snapshot(self.stored.tensor, "value").view(self._shape), self.home)

    @value.setter
    def value(self, values: Array) -> None:
        rows = self.manifold.rows(values, "value")
        if rows.shape not in (self._shape, tuple(self.stored.tensor.shape)):
            raise ValueError(f"value must have the shape {self._shape}, not {rows.shape}.")
        self.stored = Stored(rows.reshape(self.stored.tensor.shape))

    @property
    def constant(self) -> np.ndarray:
        """(blocks, tangent size), read-only. Assign a bool, a mask of blocks, or a mask of components."""
        return self._constant

    @constant.setter
    def constant(self, constant: Any) -> None:
        mask, shape = as_array(constant, "constant"), (len(self), self.manifold.tangent_size)
        if mask.dtype != bool or mask.shape not in ((), shape, shape[:1], shape[1:]):
            raise ValueError(
                f"constant must be a bool, or a mask of bools with the shape {shape[:1]} for blocks or "
                f"{shape} for their components; it has the shape {mask.shape} and the type {mask.dtype}."
            )
        is_by_block = mask.shape in ((), shape[:1])
        mask = mask.reshape(-1, 1).copy() if is_by_block else np.atleast_2d(mask).copy()
        self._constant = np.broadcast_to(mask, shape)
        is_fixed = mask[:, 0] if is_by_block else np.asarray(mask.all(axis=1))
        self.held = (
            Stored(self._constant.copy()) if not is_by_block and (mask & ~is_fixed[:, None]).any() else None
        )
        if not is_fixed.any():
            self.free_count, self.places = len(self), None
            return
        is_free = np.broadcast_to(~is_fixed, shape[:1])
        places = np.where(is_free, is_free.cumsum(dtype=np.int32) - 1, -1)
        if self.places is None or not np.array_equal(places, self.places.tensor):
            self.free_count, self.places = int(places.max(initial=-1)) + 1, Stored(places)

    @property
    def bounds(self) -> tuple[np.ndarray, np.ndarray] | None:
        """(lower, upper), each of which broadcasts to the stored rows; None for no bound."""
        return None if self.limits is None else tuple(self.limits.tensor.numpy().copy())

    @bounds.setter
    def bounds(self, bounds: Any) -> None:
        self.limits = None if bounds is None else _limits(bounds, self.manifold, len(self))

    def check_bounds(self, name: str) -> None:
        if self.limits is None:
            return
        (lower, upper), rows = self.limits.tensor.numpy(), self.stored.tensor.numpy(force=True)
        if (is_outside := (rows < lower) | (rows > upper)).any():
            at = tuple(first_true(is_outside))
            raise ValueError(
                f"{name}{list(at)} is {rows[at]}, outside its bounds [{lower[at]}, {upper[at]}]."
            )


def _limits(bounds: Any, manifold: Manifold, count: int) -> Stored | None:
    limits = np.empty((2, count, manifold.stored_size))
    try:
        for limit, given, default in zip(limits, bounds, (-np.inf, np.inf), strict=True):
            limit[:] = default if given is None else as_tensor(given, "bounds").numpy(force=True)
    except (ValueError, TypeError):
        raise ValueError(
            f"bounds must be (lower, upper), each of which broadcasts to {limits.shape[1:]}."
        ) from None
    if (is_empty := ~(limits[0] <= limits[1])).any():
        at = first_true(is_empty)
        raise ValueError(
            f"bounds at {at} are {limits[:, at[0], at[1]].tolist()}, but lower must not exceed upper."
        )
    bounded = set(np.flatnonzero(np.isfinite(limits).any(axis=(0, 1))).tolist())
    if not bounded <= set(manifold.flat_components):
        raise ValueError(
            f"bounds apply to plain vectors only, not to {manifold}. "
            "Give the bounded numbers a block of their own, or a Euclidean part of a Product."
        )
    return Stored(limits) if bounded else None


class Selection(NamedTuple):
    """Some blocks of a Parameters: by a number, a slice, an array of numbers, or a mask."""

    parameters: Parameters
    blocks: Any

    @property
    def value(self) -> Array:
        rows = self.parameters.stored.tensor
        return to_home(
            rows[torch.from_numpy(self.indices("index")).to(rows.device)].clone(), self.parameters.home
        )

    def indices(self, name: str) -> np.ndarray:
        """Checked, in new memory; with no axis for a single number."""
        count = len(self.parameters)
        if isinstance(self.blocks, slice):
            return np.arange(*self.blocks.indices(count), dtype=np.int32)
        if isinstance(self.blocks, tuple):
            raise ValueError(
                f"{name} is indexed along several axes. Pass whole blocks, and index within the residual."
            )
        indices = as_array(self.blocks, name)
        if indices.dtype == bool and indices.shape == (count,):
            return np.flatnonzero(indices).astype(np.int32)
        if indices.ndim > 1 or (indices.dtype.kind not in "iu" and indices.size):
            raise ValueError(
                f"{name} must be indexed by integers along one axis, or by a mask of {count} bools, "
                f"not by {indices.dtype} of the shape {indices.shape}."
            )
        least = 0 if indices.ndim else -count  # in an array, -1 is more often a marker than the last block
        if indices.size and (indices.min() < least or indices.max() >= count):
            at = first_true((indices < least) | (indices >= count))
            raise ValueError(
                f"{name} has the index {indices[*at]}{f' in row {at[0]}' if at else ''}, "
                f"which is out of range for {count} parameter blocks."
            )
        return indices.astype(np.int32) if indices.ndim else np.array(int(indices) % count, np.int32)
