"""Users' numbers as arrays, and the errors that name a bad row."""

from typing import Any

import numpy as np

from gpusolve.runtime import as_tensor

_UNIT_TOLERANCE = 1e-15  # of a squared length: what normalising itself leaves
_MATRIX_TOLERANCE = 1e-4  # admits matrices that were printed with five decimals


def numbers(values: Any, name: str) -> np.ndarray:
    """A float64 copy."""
    if not (type(values) is np.ndarray and values.dtype.kind == "f"):
        values = as_tensor(values, name).numpy(force=True)
    return np.array(values, np.float64, order="C")


def require(is_good: np.ndarray, name: str, complaint: str) -> None:
    if not is_good.all():
        index = ", ".join(map(str, np.argwhere(~is_good)[0])) if is_good.ndim else ""
        raise ValueError(f"{name}{f': row {index}' if index else ''} {complaint}.")


def require_finite(array: np.ndarray, item_axes: int, name: str) -> None:
    is_finite = np.isfinite(array)
    if not is_finite.all():
        require(is_finite.all(tuple(range(-item_axes, 0))), name, "holds NaN or infinity")


def normalize(vectors: np.ndarray, name: str, noun: str) -> None:
    """In place. Vectors of unit length keep their bits."""
    squares = np.einsum("...i,...i->...", vectors, vectors)
    is_off = np.abs(squares - 1) > _UNIT_TOLERANCE
    if is_off.any():
        is_usable = (squares >= np.finfo(float).tiny) & (squares < np.inf)
        require(is_usable, name, f"has a {noun} that is zero, or cannot be scaled to unit length")
        factors = np.where(is_off, 1 / np.sqrt(squares), 1)
        for column in range(vectors.shape[-1]):  # long loops, which NumPy runs faster than short ones
            vectors[..., column] *= factors


def is_orthogonal(matrices: np.ndarray) -> np.ndarray:
    error = matrices @ matrices.mT - np.eye(matrices.shape[-1])
    return np.abs(error).max((-2, -1)) <= _MATRIX_TOLERANCE


def has_homogeneous_row(matrices: np.ndarray) -> np.ndarray:
    return np.abs(matrices[..., -1, :] - np.eye(matrices.shape[-1])[-1]).max(-1) <= _MATRIX_TOLERANCE


def require_motions(matrices: np.ndarray, dimension: int, is_scaled: bool, name: str) -> None:
    """Rotations, homogeneous rigid motions or similarities."""
    if matrices.shape[-1] > dimension:
        complaint = f"is a matrix whose last row is not {'0 ' * dimension}1; it may be transposed"
        require(has_homogeneous_row(matrices), name, complaint)
    linear = matrices[..., :dimension, :dimension]
    determinants = np.linalg.det(linear)
    require(determinants > 0, name, "is a matrix that mirrors or flattens")
    if is_scaled:
        linear = linear / np.cbrt(determinants)[..., None, None]
    require(
        is_orthogonal(linear), name, f"is a matrix that {'stretches' if is_scaled else 'scales'} or shears"
    )
