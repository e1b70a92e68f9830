"""Products of vectors and matrices, as sums over a short axis. Arguments are as in NumPy."""

from functools import partial, reduce
from typing import Any

from gpusolve.optimize.tracing.arithmetic import apply, reduced
from gpusolve.optimize.tracing.capture import lift, refuse
from gpusolve.optimize.tracing.expressions import Expression, Kind
from gpusolve.optimize.tracing.indexing import indexed
from gpusolve.optimize.tracing.shapes import expand_dims, permute, ravel, reshape, stack, swapaxes
from gpusolve.solver.tracing import refusals

_times = partial(apply, "multiply")


def _summed(product: Expression, axis: Any) -> Expression:
    if product.kind == Kind.BOOLEAN:
        raise refuse(refusals.unsupported("A product of boolean matrices"), product)
    return reduced("add", product, axis)


def matmul(a: Any, b: Any) -> Expression:
    a, b = lift(a), lift(b)
    if not a.shape or not b.shape or a.shape[-1] != b.shape[-min(len(b.shape), 2)]:
        raise ValueError(f"cannot multiply matrices of the shapes {a.shape} and {b.shape}")
    if len(b.shape) > 1:
        b = swapaxes(b, -1, -2)
        if len(a.shape) > 1:
            a, b = expand_dims(a, -2), expand_dims(b, -3)
    return _summed(_times(a, b), -1)


def dot(a: Any, b: Any) -> Expression:
    a, b = lift(a), lift(b)
    if len(b.shape) > 2:
        raise NotImplementedError
    return matmul(a, b) if a.shape and b.shape else _times(a, b)


def outer(a: Any, b: Any) -> Expression:
    return _times(reshape(a, -1, 1), ravel(b))


def cross(a: Any, b: Any) -> Expression:
    a, b = lift(a), lift(b)
    if a.shape[-1:] + b.shape[-1:] != (3, 3):
        raise NotImplementedError
    u, v = ([indexed(vector, (..., at)) for at in range(3)] for vector in (a, b))
    parts = [apply("subtract", _times(u[i], v[j]), _times(u[j], v[i])) for i, j in ((1, 2), (2, 0), (0, 1))]
    return stack(parts, -1)


def einsum(subscripts: Any, *operands: Any) -> Expression:
    """With an arrow, and without an ellipsis or a diagonal."""
    if not isinstance(subscripts, str) or "->" not in subscripts or "." in subscripts:
        raise NotImplementedError
    given, kept = subscripts.replace(" ", "").split("->")
    words = given.split(",")
    if len(words) != len(operands) or any(len(set(word)) < len(word) for word in words):
        raise NotImplementedError
    letters, factors = list(dict.fromkeys(kept + "".join(words))), []
    for word, x in zip(words, map(lift, operands), strict=True):
        sizes = dict(zip(word, x.shape, strict=True))
        x = permute(x, [word.index(letter) for letter in letters if letter in word])
        factors.append(reshape(x, [sizes.get(letter, 1) for letter in letters]))
    return _summed(reduce(_times, factors), tuple(range(len(kept), len(letters))))
