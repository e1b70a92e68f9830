"""Checks that name a model's own arguments, which `Problem` does not know."""

from typing import Any, TypedDict

import numpy as np
import torch

from gpusolve.bad_rows import refuse_rows
from gpusolve.runtime import Array, DeviceLike, Distributed, as_array, as_tensor, choose_device, home_of

_FUNCTION_TOLERANCE = 1e-6  # as in Ceres


class Where(TypedDict):
    """The options that every solve of one call shares."""

    device: DeviceLike
    distributed: Distributed


def placement(options: dict[str, Any], *inputs: Array) -> tuple[torch.device | None, dict[str, Any]]:
    """Where the results go, and the options with the models' defaults and the device of any tensors."""
    # A model's residuals are all of one kind, so the cost says well how far each has to go.
    options = {"function_tolerance": _FUNCTION_TOLERANCE} | {
        k: v for k, v in options.items() if v is not None
    }
    homes = [home for home in map(home_of, inputs) if home is not None]
    if not homes:
        return None, options
    return homes[0], options | {"device": choose_device(options.get("device"), homes, gains_from_gpu=True)}


def on_host(value: Array, name: str) -> np.ndarray:
    """Numbers as a float64 array. It may share memory, so never write to it."""
    if isinstance(value, np.ndarray) and type(value) is np.ndarray and value.dtype == np.float64:
        return value
    return as_tensor(value, name).numpy(force=True).astype(np.float64, copy=False)


def check_shape(array: Array, name: str, shape: tuple[int | str, ...]) -> None:
    """A string in `shape` stands for any size but zero."""
    sizes = zip(array.shape, shape, strict=False)
    if array.ndim != len(shape) or not all(got > 0 if isinstance(n, str) else got == n for got, n in sizes):
        wanted = str(shape).replace("'", "")
        raise ValueError(f"{name} must have shape {wanted} and not be empty, but has {tuple(array.shape)}.")


def as_indices(value: Array, name: str, shape: tuple[int | str, ...], count: int, target: str) -> np.ndarray:
    """Rows of `target`, which has `count`. Negative ones do not wrap round: they usually mean "none"."""
    indices = as_array(value, name)
    check_shape(indices, name, shape)
    if indices.dtype.kind not in "iu":
        raise ValueError(f"{name} must hold integers, not {indices.dtype}.")
    indices = indices.astype(np.int64, copy=False)
    unsigned = indices.view(np.uint64)  # one pass finds both faults
    if unsigned.max() >= count:
        refuse_rows(name, unsigned >= count, f"is out of range: {target} has rows 0 to {count - 1}")
    return indices


def as_mask(value: Array, name: str, count: int, target: str) -> np.ndarray:
    """A mask of the `count` rows of `target`, from a mask or a list of rows."""
    given = as_array(value, name)
    if given.dtype == bool:
        check_shape(given, name, (count,))
        return given
    mask = np.zeros(count, bool)
    if given.size:
        mask[as_indices(np.atleast_1d(given), name, ("k",), count, target)] = True
    return mask
