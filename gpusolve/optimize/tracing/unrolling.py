"""Hands an operation to the tracer of blocks, which knows more of them but goes element by element."""

from collections.abc import Callable
from typing import Any

import numpy as np
import torch

from gpusolve.optimize.tracing.arithmetic import pointwise
from gpusolve.optimize.tracing.capture import Memory, Variable, check_unrollable, current, lift, refuse
from gpusolve.optimize.tracing.expressions import Expression, Kind, Scalar, Stack, reads_of
from gpusolve.optimize.tracing.shapes import reshape
from gpusolve.solver.tracing import refusals
from gpusolve.solver.tracing.graph import Node, is_boolean
from gpusolve.solver.tracing.values import StandIn, TracedScalar, node_of, plain, stand_in


def nested(function: Callable[[Any], Any], value: Any) -> Any:
    """`function` of everything within lists, tuples and dictionaries."""
    if type(value) in (list, tuple):
        return type(value)([nested(function, item) for item in value])
    if type(value) is dict:
        return {key: nested(function, item) for key, item in value.items()}
    return function(value)


def elements(x: Expression) -> Any:
    """A stand-in of the other tracer. It is a copy, so a write to it would be lost, and is forbidden."""
    array = stand_in([current().reader.node(x, (at, ())) for at in range(x.size)], x.shape)
    if x.shape:
        array.flags.writeable = False
    return array


def _is_operand(value: Any) -> bool:
    """Plain integers may be indices or axes, so they stay as they are."""
    if isinstance(value, torch.Tensor):
        return value.is_floating_point()
    return isinstance(value, Variable) or (isinstance(value, np.ndarray) and value.dtype.kind in "fO")


def unrolled(
    function: Callable[..., Any], arguments: Any, keywords: Any, wrap: Callable[[Expression, Memory], Any]
) -> Any:
    """The result of the call, in which `wrap` makes each array a stand-in."""
    given: list[Any] = []
    nested(given.append, (arguments, keywords))
    operands = [lift(value) for value in given if _is_operand(value)]
    check_unrollable(*operands)
    if any(operand.kind != Kind.REAL for operand in operands):
        raise refuse(refusals.unsupported("This operation on integers or booleans"), *operands)
    remaining = iter(operands)
    arguments, keywords = nested(
        lambda value: elements(next(remaining)) if _is_operand(value) else value, (arguments, keywords)
    )

    def restored(value: Any) -> Any:
        if value is None or isinstance(value, tuple):
            raise refuse(refusals.unsupported("This operation"), *operands)
        if not isinstance(value, StandIn):
            return value
        array, reads = np.asarray(value), reads_of(operands)
        is_view = not array.flags.writeable
        for variable in given:
            if is_view and isinstance(variable, Variable):
                variable._memory.is_locked = True
        nodes = [node_of(item) for item in array.flat]
        kind = Kind.BOOLEAN if all(map(is_boolean, nodes)) else Kind.REAL
        return wrap(reshape(Stack([Scalar(n, kind, reads) for n in nodes]), array.shape), Memory(is_view))

    return nested(restored, function(*arguments, **keywords))


def by_element(function: Callable[..., Any], /, *arguments: Any, **keywords: Any) -> Expression:
    """An elementwise function of the other tracer, on arrays of any size."""
    given = [*arguments, *keywords.values()]
    operands = {at: lift(value) for at, value in enumerate(given) if not isinstance(value, bool | None)}

    def on_nodes(*nodes: Node) -> Node:
        scalars = {at: plain(TracedScalar(node)) for at, node in zip(operands, nodes, strict=True)}
        values, count = [scalars.get(at, value) for at, value in enumerate(given)], len(arguments)
        return node_of(function(*values[:count], **dict(zip(keywords, values[count:], strict=True))))

    kind = max(operand.kind for operand in operands.values())
    if kind == Kind.BOOLEAN:
        raise NotImplementedError
    return pointwise(on_nodes, list(operands.values()), kind)
