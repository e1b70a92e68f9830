"""The functions and methods that work on arrays of any size, by name. Each returns an expression.

One that does not take its arguments raises TypeError or NotImplementedError, and the call is then unrolled.
"""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import torch

from gpusolve.optimize.tracing import shapes
from gpusolve.optimize.tracing.arithmetic import apply, mean, norm, pointwise, reduced, variance
from gpusolve.optimize.tracing.capture import check_unrollable, current, lift, refuse
from gpusolve.optimize.tracing.expressions import Expression, Kind
from gpusolve.optimize.tracing.indexing import indexed
from gpusolve.optimize.tracing.products import cross, dot, einsum, matmul, outer
from gpusolve.optimize.tracing.unrolling import by_element, elements
from gpusolve.solver.tracing import refusals, values
from gpusolve.solver.tracing.elementwise import ELEMENTWISE
from gpusolve.solver.tracing.torch_functions import ELEMENTWISE_NAMES, SHARED_NAMES


def _real(x: Any) -> Expression:
    return apply("multiply", x, 1.0)


def is_real(dtype: Any) -> bool:
    return dtype.is_floating_point if isinstance(dtype, torch.dtype) else np.dtype(dtype).kind == "f"


def _converted(x: Any, target: Any = None, *, dtype: Any = None, device: Any = None) -> Expression:
    """To a type or a device. Neither the device nor the width of a float matters to a kernel."""
    if isinstance(target, torch.device) or (isinstance(target, str) and target.startswith(("cpu", "cuda"))):
        target = None
    dtype = dtype or (target if isinstance(target, type) else getattr(target, "dtype", target))
    if dtype is None or is_real(dtype):
        return lift(x) if dtype is None else _real(x)
    if dtype in (bool, np.bool_, torch.bool):
        return apply("not_equal", x, 0)
    if dtype not in (int, np.int64, torch.int64):
        raise refuse(refusals.unsupported(f"The type {dtype}"), lift(x))
    return pointwise(ELEMENTWISE["trunc"], [lift(x)], Kind.INTEGER)


def _full_like(x: Any, fill_value: Any, dtype: Any = None, *, shape: Any = None, device: Any = None) -> Any:
    x = lift(x)
    if dtype is None and x.kind == Kind.WRAPPING:
        raise refuse(refusals.unsupported("An array of this type of integer"), x)
    value = _converted(fill_value, dtype or {Kind.BOOLEAN: bool, Kind.INTEGER: int, Kind.REAL: float}[x.kind])
    return shapes.broadcast_to(value, x.shape if shape is None else shape)


def _filled(value: int, x: Any, *arguments: Any, **keywords: Any) -> Expression:
    return _full_like(x, value, *arguments, **keywords)


def _new(value: int, x: Any, *sizes: Any) -> Expression:
    return _full_like(x, value, shape=sizes[0] if len(sizes) == 1 else sizes)


def _where(condition: Any, a: Any, b: Any) -> Expression:
    return apply("where", condition, a, b)


def _select(condlist: Any, choicelist: Any, default: Any = 0) -> Expression:
    for condition, choice in reversed(list(zip(condlist, choicelist, strict=True))):
        default = _where(condition, choice, default)
    return default


def _polyval(p: Any, x: Any) -> Expression:
    x, total = lift(x), lift(0)
    for coefficient in p if isinstance(p, list | tuple) else _rows(lift(p)):
        total = apply("add", apply("multiply", total, x), coefficient)
    return total


def _rows(x: Expression) -> list[Expression]:
    return [indexed(x, at) for at in range(x.shape[0])]


def _interp(x: Any, xp: Any, fp: Any) -> Expression:
    x, xp, fp = lift(x), lift(xp), lift(fp)
    check_unrollable(xp, fp, indexed(shapes.ravel(x), 0))
    table, function = (values.plain(elements(xp)), values.plain(elements(fp))), values.NUMPY[np.interp]
    result = by_element(lambda x: function(x, *table), _real(x))
    result.reads |= xp.reads | fp.reads
    return result


def _diff(x: Any, *, axis: int = -1) -> Expression:
    x = shapes.moveaxis(x, axis, 0)
    return shapes.moveaxis(apply("subtract", indexed(x, slice(1, None)), indexed(x, slice(-1))), 0, axis)


def _round(x: Any, decimals: int = 0) -> Expression:
    return by_element(partial(values.NUMPY[np.round], decimals=decimals), x)


def _extreme(name: str, x: Any, *, axis: Any = None, keepdims: bool = False) -> Expression:
    """The method. Along an axis, torch's returns the indices too."""
    if axis is not None and current().survey.uses_torch:
        raise refuse(
            refusals.unsupported("A tensor's max or min along an axis, unlike amax and amin,"), lift(x)
        )
    return reduced(name, x, axis, keepdims=keepdims)


def _transpose_method(x: Any, *axes: Any) -> Expression:
    if len(lift(x).shape) == 2 and len(axes) == 2 and axes[0] % 2 == 0:
        raise refuse("NumPy and torch mean different things by this. Write .T or swapaxes.", lift(x))
    return shapes.swapaxes(x, *axes) if len(axes) == 2 else shapes.permute(x, *axes)


def _vector_norm(x: Any, ord: Any = 2, axis: Any = None, keepdims: bool = False) -> Expression:
    return norm(x, None if ord == 2 else ord, axis, keepdims)


def _reduce(name: str, x: Any, axis: Any = 0) -> Expression:
    return reduced(name, x, axis)


def _outer(name: str, a: Any, b: Any) -> Expression:
    a, b = lift(a), lift(b)
    return apply(name, shapes.reshape(a, a.shape + (1,) * len(b.shape)), b)


def _torch_elementwise(name: str, *operands: Any) -> Expression:
    if len(operands) != getattr(getattr(np, name, None), "nin", len(operands)):
        raise NotImplementedError
    return apply(name, *operands)


NUMPY: dict[str, Callable[..., Expression]] = {
    **{name: getattr(shapes, name) for name in ("reshape", "ravel", "moveaxis", "swapaxes", "expand_dims")},
    **{name: getattr(shapes, name) for name in ("squeeze", "broadcast_to", "stack", "concatenate")},
    **{name: getattr(shapes, name) for name in ("hstack", "vstack", "column_stack")},
    **{f.__name__: partial(by_element, values.NUMPY[f]) for f in (np.clip, np.nan_to_num)},
    **dict.fromkeys(("zeros_like", "empty_like"), partial(_filled, 0)),
    **dict.fromkeys(("max", "amax"), partial(reduced, "maximum")),
    **dict.fromkeys(("min", "amin"), partial(reduced, "minimum")),
    **dict.fromkeys(("copy", "real"), lift),
    "transpose": shapes.permute,
    "atleast_1d": partial(shapes.at_least, 1),
    "atleast_2d": partial(shapes.at_least, 2),
    "append": lambda x, more, axis=None: shapes.concatenate([x, more], axis),
    "ones_like": partial(_filled, 1),
    "full_like": _full_like,
    **dict.fromkeys(("round", "around"), _round),
    "einsum": einsum,
    "cross": cross,
    "where": _where,
    "select": _select,
    "sinc": partial(apply, "sinc"),
    "polyval": _polyval,
    "interp": _interp,
    "diff": _diff,
    "sum": partial(reduced, "add"),
    "prod": partial(reduced, "multiply"),
    "mean": mean,
    "var": variance,
    "std": lambda *arguments, **keywords: apply("sqrt", variance(*arguments, **keywords)),
    "ptp": lambda x, axis=None: apply("subtract", reduced("maximum", x, axis), reduced("minimum", x, axis)),
    "norm": norm,
    "matmul": matmul,
    "dot": dot,
    "outer": outer,
}
TORCH: dict[str, Callable[..., Expression]] = {
    **{name: partial(_torch_elementwise, own) for name, own in ELEMENTWISE_NAMES.items()},
    **{name: NUMPY[own] for name, own in SHARED_NAMES.items() if own in NUMPY},
    **{name: NUMPY[name] for name in ("sum", "prod", "mean", "amax", "amin", "norm")},
    **{name: partial(by_element, values.TORCH[name]) for name in ("relu", "softplus", "lerp")},
    **dict.fromkeys(("float", "double"), _real),
    **dict.fromkeys(("to", "type_as"), _converted),
    "clamp_min": partial(apply, "maximum"),
    "clamp_max": partial(apply, "minimum"),
    "max": lambda x: reduced("maximum", x),
    "min": lambda x: reduced("minimum", x),
    "vector_norm": _vector_norm,
    **{name: partial(apply, f"bitwise_{name}") for name in ("and", "or", "xor")},
    "flatten": shapes.ravel,
    "contiguous": lift,
    "view": shapes.reshape,
    "permute": shapes.permute,
    "transpose": shapes.swapaxes,
    "expand_as": lambda x, other: shapes.broadcast_to(x, lift(other).shape),
    "new_zeros": partial(_new, 0),
    "new_ones": partial(_new, 1),
}
METHODS: dict[str, Callable[..., Expression]] = {
    **TORCH,
    "max": partial(_extreme, "maximum"),
    "min": partial(_extreme, "minimum"),
    "where": lambda x, condition, other: _where(condition, x, other),
    "transpose": _transpose_method,
    "astype": _converted,
    "copy": lift,
}
# The methods of ufuncs.
REDUCE = {name: partial(_reduce, name) for name in ("add", "multiply", "minimum", "maximum")}
OUTER = {name: partial(_outer, name) for name in ELEMENTWISE}
