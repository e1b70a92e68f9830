"""Checks on the arrays that a writer is given, so that it never writes a file that cannot be read."""

import numpy as np
from numpy.typing import ArrayLike

from gpusolve.bad_rows import refuse_rows


def has_shape(array: np.ndarray, shape: tuple[int | None, ...]) -> bool:
    """In `shape`, None is any length."""
    return array.ndim == len(shape) and all(
        wanted in (None, size) for wanted, size in zip(shape, array.shape, strict=True)
    )


def shaped(name: str, values: ArrayLike, shape: tuple[int | None, ...], dtype: type) -> np.ndarray:
    """The values as an array of this type and shape, in which None is any length."""
    array = np.asarray(values)
    if not has_shape(array, shape) or not np.can_cast(array.dtype, dtype, "same_kind"):
        wanted = str(shape).replace("None", "n")
        raise ValueError(f"{name} must be {wanted} of {np.dtype(dtype)}, not {array.shape} of {array.dtype}.")
    return array.astype(dtype, copy=False)


def finite(name: str, values: ArrayLike, shape: tuple[int | None, ...]) -> np.ndarray:
    """As `shaped`, for float64 without NaN or infinity."""
    array = shaped(name, values, shape, np.float64)
    refuse_rows(name, ~np.isfinite(array), "is not finite")
    return array


def indices(name: str, values: ArrayLike, shape: tuple[int | None, ...], count: int) -> np.ndarray:
    """As `shaped`, for int64 indices of `count` rows."""
    array = shaped(name, values, shape, np.int64)
    refuse_rows(name, (array < 0) | (array >= count), f"is outside 0 to {count - 1}")
    return array
