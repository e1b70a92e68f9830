"""Norms and small linear systems, on object arrays."""

from typing import Any

import numpy as np

from gpusolve.solver.tracing import refusals
from gpusolve.solver.tracing.session import refuse
from gpusolve.solver.tracing.values import elementwise, plain


def apply(name: str, *operands: Any) -> Any:
    """An elementwise function. A scalar result is an array too, so NumPy does not dispatch on it."""
    return np.asarray(elementwise(name, len(operands))(*map(plain, operands)))


def fold(name: str, x: Any, axis: Any = None, keepdims: bool = False) -> Any:
    return np.asarray(elementwise(name, 2).reduce(np.asarray(x), axis, keepdims=keepdims))


def vector_norm(x: Any, ord: Any = 2, axis: Any = None, keepdims: bool = False) -> Any:
    if ord in (None, 2, "fro"):
        return apply("sqrt", fold("add", apply("square", x), axis, keepdims))
    sizes = apply("absolute", x)
    if ord in (np.inf, -np.inf):
        return fold("maximum" if ord > 0 else "minimum", sizes, axis, keepdims)
    if isinstance(ord, str) or ord == 0:
        raise refuse(refusals.unsupported(f"The norm of order {ord!r}"))
    return apply("power", fold("add", apply("power", sizes, ord), axis, keepdims), 1 / ord)


def norm(x: Any, ord: Any = None, axis: Any = None, keepdims: bool = False) -> Any:
    if ord not in (None, "fro") and (np.ndim(x) if axis is None else np.size(axis)) > 1:
        raise refuse(refusals.unsupported(f"The matrix norm of order {ord!r}"))
    return vector_norm(x, ord, axis, keepdims)


def _square(matrix: Any) -> np.ndarray:
    matrix = np.asarray(matrix, object)
    if matrix.ndim != 2 or matrix.shape[0] != matrix.shape[1]:
        raise ValueError(f"expected one square matrix, not the shape {matrix.shape}")
    return matrix


def _triangular(rows: np.ndarray) -> tuple[np.ndarray, Any]:
    """Gaussian elimination, and the sign of its permutation. Rows are swapped by `where`."""
    rows, sign = rows.copy(), 1
    for k in range(len(rows)):
        for i in range(k + 1, len(rows)):
            is_larger = apply("greater", abs(rows[i, k]), abs(rows[k, k]))
            rows[[k, i], k:] = apply("where", is_larger, rows[[i, k], k:], rows[[k, i], k:])
            sign = sign * apply("where", is_larger, -1, 1)[()]
        inverse = apply("where", apply("equal", rows[k, k], 0), 0, apply("reciprocal", rows[k, k]))
        rows[k + 1 :, k + 1 :] -= rows[k + 1 :, k : k + 1] * inverse * rows[k, k + 1 :]
    return rows, sign


def det(a: Any) -> Any:
    matrix = _square(a)
    if len(matrix) > 4:
        rows, sign = _triangular(matrix)
        return sign * rows.diagonal().prod()
    if len(matrix) == 0:
        return 1
    # Cofactors have the right derivative at a singular matrix too.
    return sum((-1) ** j * matrix[0, j] * det(np.delete(matrix[1:], j, 1)) for j in range(len(matrix)))


def solve(a: Any, b: Any) -> np.ndarray:
    matrix, right = _square(a), np.asarray(b, object)
    size = len(matrix)
    if right.ndim not in (1, 2) or len(right) != size:
        raise ValueError(f"cannot solve a {size}x{size} system for the shape {right.shape}")
    rows, _ = _triangular(np.column_stack([matrix, right]))
    solution = rows[:, size:]
    for k in reversed(range(size)):
        solution[k] *= apply("reciprocal", rows[k, k])
        solution[:k] -= rows[:k, k : k + 1] * solution[k]
    return solution.reshape(right.shape)


def inv(a: Any) -> np.ndarray:
    return solve(a, np.eye(len(_square(a))))


def cholesky(a: Any) -> np.ndarray:
    rest = _square(a).copy()
    lower = np.zeros_like(rest)
    for k in range(len(rest)):
        lower[k:, k] = rest[k:, k] * apply("rsqrt", rest[k, k])
        rest[k:, k:] -= lower[k:, k : k + 1] * lower[k:, k]
    return lower
