"""Elementwise functions and reductions of expressions. Arguments are as in NumPy."""

from collections.abc import Callable, Sequence
from math import prod
from typing import Any

import numpy as np
import torch
from numpy.lib.array_utils import normalize_axis_tuple

from gpusolve.optimize.tracing.capture import TOO_LARGE, current, lift, refuse
from gpusolve.optimize.tracing.expressions import (
    DATA,
    MOST_UNROLLED,
    Expression,
    Fold,
    Kind,
    Pointwise,
    Scalar,
)
from gpusolve.optimize.tracing.lowering import computed
from gpusolve.optimize.tracing.shapes import broadcast_to, permute, reshape
from gpusolve.solver.tracing import refusals
from gpusolve.solver.tracing.elementwise import ELEMENTWISE, is_multiplied_out
from gpusolve.solver.tracing.graph import Node, as_node

_MOST_COORDINATES = 16  # a longer axis of plain data is reduced beforehand, and not in the kernel

_BITWISE = {"invert", "bitwise_and", "bitwise_or", "bitwise_xor"}
_TESTS = {name for name in ELEMENTWISE if name.startswith(("is", "logical", "less", "greater"))}
_TESTS |= {"equal", "not_equal"}
_CHOICES = {"minimum", "maximum", "fmin", "fmax", "positive", "conjugate", "real", "floor", "ceil", "trunc"}
_EXACT = {"add", "subtract", "multiply", "negative", "absolute", "square", "power", "sign"}
_EXACT |= {"floor_divide", "remainder", "fmod"}
_ON_BOOLEANS = {"add": "logical_or", "multiply": "logical_and", "absolute": "positive"}
_REDUCTIONS: dict[str, Callable[..., torch.Tensor]] = {
    "add": torch.sum,
    "multiply": torch.prod,
    "minimum": torch.amin,
    "maximum": torch.amax,
}


def pointwise(function: Callable[..., Node], operands: Sequence[Expression], kind: Kind) -> Expression:
    shapes = {operand.shape for operand in operands if operand.shape}
    if len(shapes) <= 1:
        return Pointwise(function, operands, shapes.pop() if shapes else (), kind)
    shape = np.broadcast_shapes(*shapes)
    return Pointwise(function, [broadcast_to(x, shape) if x.size != 1 else x for x in operands], shape, kind)


def apply(name: str, *values: Any) -> Expression:
    """One of the functions in ELEMENTWISE."""
    if name == "power" and isinstance(values[1], int | float) and is_multiplied_out(values[1]):
        exponent = Scalar(as_node(values[1]), Kind.INTEGER if isinstance(values[1], int) else Kind.REAL, 0)
        values = values[0], exponent
    operands = [lift(value) for value in values]
    kind = max([operand.kind for operand in operands[name == "where" :]])
    if name in _TESTS:
        kind = Kind.BOOLEAN
    elif kind == Kind.BOOLEAN and name in _ON_BOOLEANS:
        name = _ON_BOOLEANS[name]
    elif name in _BITWISE:
        if kind != Kind.BOOLEAN:
            raise refuse(refusals.unsupported("Arithmetic on bits"), *operands)
    elif kind != Kind.REAL and name != "where" and name not in _CHOICES:
        if name == "reciprocal" or (name in _EXACT and kind != Kind.INTEGER):
            raise refuse(refusals.unsupported(f"{name} of this type of integer"), *operands)
        kind = kind if name in _EXACT else Kind.REAL
    return pointwise(ELEMENTWISE[name], operands, kind)


def reduced(name: str, x: Any, axis: Any = None, *, keepdims: bool = False) -> Expression:
    x = lift(x)
    every = range(len(x.shape))
    axes = every if axis is None else normalize_axis_tuple(axis, len(every))
    kept = [at for at in every if at not in axes]
    count, shape = prod(x.shape[at] for at in axes), tuple(x.shape[at] for at in kept)
    base = permute(x, [*axes, *kept])
    kind = x.kind if name in _CHOICES else max(x.kind, Kind.INTEGER)
    if not x.size:
        raise refuse(refusals.unsupported("Reducing an empty array"), x)
    if x.reads == DATA and (not shape or count > _MOST_COORDINATES):
        values = computed(reshape(base, count, *shape), current().reader)
        result = current().stored(_REDUCTIONS[name](values, 1))
        result.kind = kind
    elif count > MOST_UNROLLED:
        raise refuse(TOO_LARGE, x)
    else:
        result = Fold(ELEMENTWISE[name], base, shape, kind)
    return reshape(result, [1 if at in axes else x.shape[at] for at in every]) if keepdims else result


def mean(x: Any, axis: Any = None, *, keepdims: bool = False) -> Expression:
    x = lift(x)
    total = reduced("add", x, axis, keepdims=keepdims)
    count = x.size // total.size
    if x.reads != DATA:  # the sum is unrolled, so the source depends on its length anyway
        return apply("divide", total, Scalar(as_node(count), Kind.REAL, 0))
    return apply("divide", total, Scalar(current().reader.inputs.number(float(count)), Kind.REAL, 0))


def variance(x: Any, axis: Any = None, *, keepdims: bool = False) -> Expression:
    return mean(apply("square", apply("subtract", x, mean(x, axis, keepdims=True))), axis, keepdims=keepdims)


def norm(x: Any, ord: Any = None, axis: Any = None, keepdims: bool = False) -> Expression:
    x = lift(x)
    is_vector = len(x.shape) == 1 or isinstance(axis, int)
    if ord in (None, "fro") or (ord == 2 and is_vector):
        return apply("sqrt", reduced("add", apply("square", x), axis, keepdims=keepdims))
    if not is_vector or ord not in (1, np.inf):
        raise NotImplementedError
    return reduced("add" if ord == 1 else "maximum", apply("absolute", x), axis, keepdims=keepdims)
