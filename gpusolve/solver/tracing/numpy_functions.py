"""The functions of NumPy whose own code would look at values, or does not take object arrays."""

from functools import partial
from typing import Any

import numpy as np
import torch

from gpusolve.solver.tracing import matrices, refusals
from gpusolve.solver.tracing.matrices import apply, fold
from gpusolve.solver.tracing.session import refuse
from gpusolve.solver.tracing.values import NUMPY, Deferred, plain, traced

_LARGEST = float(np.finfo(float).max)


def where(condition: Any, a: Any, b: Any) -> Any:
    """`a` where the condition holds and `b` elsewhere: a residual's `if`.

    The side that is not taken affects neither the value nor the derivative, even if it is NaN.
    On plain numbers this is `np.where`, or `torch.where` if one of them is a tensor.
    """
    if any(isinstance(operand, Deferred) for operand in (condition, a, b)):
        return np.where(condition, a, b)
    operands = [np.asarray(plain(operand)) for operand in (condition, a, b)]
    if any(operand.dtype == object for operand in operands):
        return traced(apply("where", *operands))
    for tensor in (condition, a, b):
        if isinstance(tensor, torch.Tensor):
            given = zip((condition, a, b), operands, strict=True)
            moved = [x if torch.is_tensor(x) else torch.tensor(y, device=tensor.device) for x, y in given]
            return torch.where(moved[0].bool(), moved[1], moved[2])
    return np.where(*operands)


def _where(condition: Any, *choices: Any) -> Any:
    if not choices:
        raise refuse(refusals.INDEX)
    return where(condition, *choices)


def _select(condlist: Any, choicelist: Any, default: Any = 0) -> Any:
    for condition, choice in reversed(list(zip(condlist, choicelist, strict=True))):
        default = where(condition, choice, default)
    return default


def _clip(a: Any, a_min: Any = None, a_max: Any = None, *, min: Any = None, max: Any = None) -> Any:
    for name, limit in (("maximum", a_min), ("maximum", min), ("minimum", a_max), ("minimum", max)):
        a = a if limit is None else apply(name, a, limit)
    return a


def _round(a: Any, decimals: int = 0) -> Any:
    return apply("divide", apply("rint", apply("multiply", a, 10.0**decimals)), 10.0**decimals)


def _interp(x: Any, xp: Any, fp: Any, left: Any = None, right: Any = None) -> Any:
    knots, heights = np.asarray(xp), np.asarray(fp)
    if knots.ndim != 1 or knots.shape != heights.shape:
        raise ValueError("xp and fp must be vectors of one length")
    x = traced(np.asarray(x, object))
    result = where(x > knots[-1], heights[-1] if right is None else right, heights[-1])
    for k in reversed(range(len(knots) - 1)):
        slope = traced(apply("divide", heights[k + 1] - heights[k], knots[k + 1] - knots[k]))
        is_before = x <= knots[-1] if k == len(knots) - 2 else x < knots[k + 1]
        result = where(is_before, heights[k] + slope * (x - knots[k]), result)
    return where(np.isnan(x), x, where(x < knots[0], heights[0] if left is None else left, result))


def _nan_to_num(x: Any, *, nan: float = 0, posinf: float = _LARGEST, neginf: float = -_LARGEST) -> Any:
    x = traced(np.asarray(x))
    return where(np.isnan(x), nan, where(x == np.inf, posinf, where(x == -np.inf, neginf, x)))


def _isclose(a: Any, b: Any, rtol: float = 1e-5, atol: float = 1e-8) -> Any:
    a, b = traced(np.asarray(a, object)), traced(np.asarray(b, object))
    return abs(a - b) <= atol + rtol * abs(b)


def filled(a: Any, fill_value: Any, dtype: Any = None, *, shape: Any = None, device: Any = None) -> Any:
    """An array that can hold traced values, whatever the dtype."""
    return apply("positive", np.broadcast_to(fill_value, np.shape(a) if shape is None else shape))


_REPLACEMENTS: dict[Any, Any] = {
    np.nan_to_num: _nan_to_num,
    np.where: _where,
    np.select: _select,
    np.clip: _clip,
    np.interp: _interp,
    np.isclose: _isclose,
    np.sinc: partial(apply, "sinc"),
    np.full_like: filled,
    np.ones_like: lambda a, *rest, **keywords: filled(a, 1, *rest, **keywords),
    np.zeros_like: lambda a, *rest, **keywords: filled(a, 0, *rest, **keywords),
    np.empty_like: lambda a, *rest, **keywords: filled(a, 0, *rest, **keywords),
    np.any: lambda a, axis=None, keepdims=False: fold("logical_or", apply("not_equal", a, 0), axis, keepdims),
    np.all: lambda a, axis=None, keepdims=False: fold(
        "logical_and", apply("not_equal", a, 0), axis, keepdims
    ),
    np.linalg.norm: matrices.norm,
    np.linalg.vector_norm: matrices.vector_norm,
    np.linalg.det: matrices.det,
    np.linalg.inv: matrices.inv,
    np.linalg.solve: matrices.solve,
    np.linalg.cholesky: matrices.cholesky,
    np.round: _round,
    np.around: _round,
    **dict.fromkeys((np.max, np.amax), partial(fold, "maximum")),
    **dict.fromkeys((np.min, np.amin), partial(fold, "minimum")),
}
NUMPY.update(_REPLACEMENTS)
