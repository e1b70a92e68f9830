"""Immutable formulas for whole arrays. Each can give the scalar graph of a window of its elements."""

from collections.abc import Callable, Sequence
from enum import IntEnum
from functools import reduce
from math import prod

import torch

from gpusolve.optimize.tracing.inputs import Inputs
from gpusolve.optimize.tracing.windows import FIRST, Varies, Window, mapped, merged
from gpusolve.solver.tracing.graph import GraphTooLarge, Node

Shape = tuple[int, ...]

PARAMETERS, DATA = 1, 2  # the bits of `Expression.reads`
MOST_UNROLLED = 256  # outputs of a kernel, terms of a sum, or elements of an array taken one by one
_MOST_VISITS = 12_000  # more would make a graph that is too large anyway


class Kind(IntEnum):
    """All is computed in floating point. The kind shows where NumPy and torch would do otherwise."""

    BOOLEAN = 0
    INTEGER = 1
    WRAPPING = 2  # integers that are unsigned or short
    REAL = 3


class Reader:
    """Makes the nodes of one trace."""

    def __init__(self, count: int) -> None:
        self.inputs, self.samples = Inputs(count), 1
        self._nodes: dict[tuple[Expression, Window], Node] = {}

    def node(self, expression: "Expression", window: Window) -> Node:
        if type(expression) is Scalar:
            return expression.node
        key = expression, window if expression.size > 1 else FIRST
        node = self._nodes.get(key)
        if node is None:
            if len(self._nodes) > _MOST_VISITS:
                raise GraphTooLarge
            node = self._nodes[key] = expression.at(key[1], self)
        return node


class Expression:
    __slots__ = ("kind", "reads", "shape", "size")

    def __init__(self, shape: Shape, kind: Kind, reads: int) -> None:
        self.shape, self.size, self.kind, self.reads = shape, prod(shape), kind, reads

    def at(self, window: Window, reader: Reader) -> Node:
        raise NotImplementedError


def reads_of(expressions: Sequence[Expression]) -> int:
    reads = 0
    for expression in expressions:
        reads |= expression.reads
    return reads


class Scalar(Expression):
    __slots__ = ("node",)

    def __init__(self, node: Node, kind: Kind, reads: int) -> None:
        self.node, self.shape, self.size, self.kind, self.reads = node, (), 1, kind, reads


class Stored(Expression):
    """Real numbers, in a tensor whose first axis is the items."""

    __slots__ = ("array", "axes")

    def __init__(self, tensor: torch.Tensor, inputs: Inputs) -> None:
        if tensor.is_complex() or tensor.layout != torch.strided:
            raise TypeError("expected a dense array of real numbers")
        kinds = {torch.bool: Kind.BOOLEAN, torch.int64: Kind.INTEGER}
        kind = Kind.REAL if tensor.is_floating_point() else kinds.get(tensor.dtype, Kind.WRAPPING)
        super().__init__(tuple(tensor.shape)[1:], kind, DATA)
        if tensor.requires_grad:  # as_strided would spread a gradient over elements that share memory
            tensor = tensor.contiguous()
        self.array, self.axes = len(inputs.arrays), merged(zip(self.shape, tensor.stride()[1:], strict=True))
        inputs.arrays.append(tensor)

    def at(self, window: Window, reader: Reader) -> Node:
        return reader.inputs.node(self.array, mapped(window, self.axes))


class Pointwise(Expression):
    """A function of nodes. Each operand has as many elements as the result, or one."""

    __slots__ = ("function", "operands")

    def __init__(
        self, function: Callable[..., Node], operands: Sequence[Expression], shape: Shape, kind: Kind
    ) -> None:
        super().__init__(shape, kind, reads_of(operands))
        self.function, self.operands = function, operands

    def at(self, window: Window, reader: Reader) -> Node:
        return self.function(*[reader.node(operand, window) for operand in self.operands])


class View(Expression):
    """The offset and strides count elements of the flattened base."""

    __slots__ = ("axes", "base", "offset")

    def __init__(self, base: Expression, shape: Shape, strides: Sequence[int], offset: int = 0) -> None:
        super().__init__(shape, base.kind, base.reads)
        self.base, self.offset, self.axes = base, offset, merged(zip(shape, strides, strict=True))

    def at(self, window: Window, reader: Reader) -> Node:
        offset, runs = mapped(window, self.axes)
        return reader.node(self.base, (self.offset + offset, runs))


class Stack(Expression):
    """Parts of one shape, along a new first axis."""

    __slots__ = ("parts",)

    def __init__(self, parts: Sequence[Expression]) -> None:
        super().__init__((len(parts), *parts[0].shape), max(part.kind for part in parts), reads_of(parts))
        self.parts = parts

    def at(self, window: Window, reader: Reader) -> Node:
        count, size = len(self.parts), self.parts[0].size
        part, runs = mapped(window, merged(((count, 1), (size, 0))))
        if runs:
            raise Varies(runs)
        return reader.node(self.parts[part], mapped(window, merged(((count, 0), (size, 1)))))


class Fold(Expression):
    """Combines the leading axes of its base, term by term."""

    __slots__ = ("base", "function")

    def __init__(self, function: Callable[..., Node], base: Expression, shape: Shape, kind: Kind) -> None:
        super().__init__(shape, kind, base.reads)
        self.function, self.base = function, base

    def at(self, window: Window, reader: Reader) -> Node:
        offset, runs = window
        starts = range(offset, self.base.size, self.size)
        if not runs and self.reads == PARAMETERS | DATA and 1 < reader.samples <= len(starts):
            raise Varies.throughout(reader.samples)  # or each sample would repeat a sum over all of them
        return reduce(self.function, [reader.node(self.base, (start, runs)) for start in starts])
