"""Immutable scalar expressions. Equal ones are one object, so comparing or caching them is cheap.

The leaves are constants, inputs and steps. A step is a tangent component of a parameter: its value is zero,
and derivatives are taken with respect to it. Simplification keeps every finite result, but not the sign of a
zero; and `0 * x` and `x - x` are zero even if x is not finite.
"""

import math
import zlib
from collections.abc import Callable, Iterable, Sequence
from functools import wraps
from typing import Any, TypeVar, cast

import numpy as np

from gpusolve.solver.tracing.primitives import PRIMITIVES

_MOST_ENTRIES = 500_000
_KEPT_ENTRIES = 200_000  # between traces
_COMMUTATIVE = {"add", "multiply", "equal", "not_equal", "logical_and", "logical_or"}

Function = TypeVar("Function", bound=Callable[..., Any])

_known: dict[Any, Any] = {}  # nodes, and the results of `remembered` functions


class GraphTooLarge(Exception):
    """Stops a runaway trace before it fills the memory."""


def _operator(operation: str, reflected: bool = False) -> Callable[["Node", Any], "Node"]:
    if reflected:
        return lambda self, other: build(operation, as_node(other), self)
    return lambda self, other: build(operation, self, as_node(other))


class Node:
    """Has operators and takes NumPy's ufuncs, so one formula serves nodes and arrays. `==` is identity."""

    __slots__ = ("index", "moves", "operands", "operation", "rank", "value")

    def __init__(
        self, operation: str, operands: tuple["Node", ...] = (), value: float | None = None, index: int = 0
    ) -> None:
        self.operation, self.operands, self.value, self.index = operation, operands, value, index
        self.moves: bool = operation == "step" or any(operand.moves for operand in operands)
        # Orders commutative operands by structure alone, so that the source is the same in every process.
        label = zlib.crc32(f"{operation}{value}".encode())
        self.rank: int = hash((label, index, *[operand.rank for operand in operands]))

    __add__, __radd__ = _operator("add"), _operator("add", True)
    __sub__, __rsub__ = _operator("subtract"), _operator("subtract", True)
    __mul__, __rmul__ = _operator("multiply"), _operator("multiply", True)
    __truediv__, __rtruediv__ = _operator("divide"), _operator("divide", True)
    __lt__, __gt__ = _operator("less"), _operator("less", True)
    __le__, __ge__ = _operator("less_equal"), _operator("less_equal", True)
    __and__, __or__ = _operator("logical_and"), _operator("logical_or")

    def __neg__(self) -> "Node":
        return build("negative", self)

    def __invert__(self) -> "Node":
        return build("logical_not", self)

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any) -> "Node":
        return build(ufunc.__name__, *map(as_node, inputs))


def as_node(value: Any) -> Node:
    if type(value) is Node:
        return value
    number = float(value) + 0.0 if value == value else math.nan  # one key for both zeros, and one for NaN
    return _known.get(number) or _known.setdefault(number, Node("constant", value=number))


def leaves(operation: str, first: int, count: int) -> tuple[Node, ...]:
    """Consecutive "input" or "step" nodes."""
    keys = [(operation, index) for index in range(first, first + count)]
    return tuple(_known.get(key) or _known.setdefault(key, Node(operation, index=key[1])) for key in keys)


def check_size() -> None:
    if len(_known) > _MOST_ENTRIES:
        raise GraphTooLarge


def build(*key: Any) -> Node:
    """`build(operation, *operands)` is the simplest node that has that value."""
    node = _known.get(key)
    if node is None:
        check_size()
        node = _known[key] = _simplest(*key)
    return node


def select(condition: Any, a: Any, b: Any) -> Any:
    """`np.where`, for nodes too."""
    if Node in (type(condition), type(a), type(b)):
        return build("where", as_node(condition), as_node(a), as_node(b))
    return np.where(condition, a, b)


def _simplest(operation: str, *operands: Node) -> Node:
    if all(operand.value is not None for operand in operands):
        with np.errstate(all="ignore"):
            return as_node(PRIMITIVES[operation].evaluate(*[operand.value for operand in operands]))
    if operation in _COMMUTATIVE:
        ordered = tuple(sorted(operands, key=lambda operand: (operand.value is None, operand.rank)))
        if ordered != operands:  # a constant comes first
            return build(operation, *ordered)
    rule = _RULES.get(operation)
    return (rule and rule(*operands)) or Node(operation, operands)


def _is_negated(node: Node) -> bool:
    return node.operation == "negative" or (node.value or 0) < 0


def _is_power_of_two(node: Node) -> bool:
    return node.value is not None and math.frexp(node.value)[0] == 0.5 and 2**-30 < node.value < 2**30


def _add(a: Node, b: Node) -> Node | None:
    if a.value == 0:
        return b
    return a - -b if _is_negated(b) else b - -a if _is_negated(a) else None


def _subtract(a: Node, b: Node) -> Node | None:
    if b.value == 0 or a.value == 0:
        return a if b.value == 0 else -b
    if a is b:
        return as_node(0)
    return a + -b if _is_negated(b) else -(-a + b) if _is_negated(a) else None


def _multiply(a: Node, b: Node) -> Node | None:
    if a.value in (0, 1):
        return b if a.value else a
    if _is_power_of_two(a) and b.operation == "multiply" and _is_power_of_two(b.operands[0]):
        return a * b.operands[0] * b.operands[1]
    return -(-a * b) if _is_negated(a) else -(a * -b) if _is_negated(b) else None


def _divide(a: Node, b: Node) -> Node | None:
    if _is_power_of_two(b):
        return a * (1 / b)
    return -(-a / b) if _is_negated(a) else -(a / -b) if _is_negated(b) else None


def _where(condition: Node, a: Node, b: Node) -> Node | None:
    if condition.value is not None or a is b:
        return a if condition.value else b
    return build("where", condition.operands[0], b, a) if condition.operation == "logical_not" else None


def is_boolean(node: Node) -> bool:
    return node.operation in PRIMITIVES and PRIMITIVES[node.operation].is_boolean


def _truth(node: Node) -> Node:
    return node if is_boolean(node) else build("not_equal", node, as_node(0))


_RULES: dict[str, Callable[..., Node | None]] = {
    "add": _add,
    "subtract": _subtract,
    "multiply": _multiply,
    "divide": _divide,
    "where": _where,
    "negative": lambda a: a.operands[0] if _is_negated(a) else None,
    "sin": lambda a: -build("sin", -a) if _is_negated(a) else None,
    "cos": lambda a: build("cos", -a) if _is_negated(a) else None,
    "logical_and": lambda a, b: None if a.value is None else _truth(b) if a.value else a,
    "logical_or": lambda a, b: None if a.value is None else as_node(1) if a.value else _truth(b),
}


def in_order(outputs: Iterable[Node]) -> list[Node]:
    """Every node that the outputs need, each after its operands."""
    done: dict[Node, None] = {}
    pending = [(node, False) for node in outputs][::-1]
    while pending:
        node, is_ready = pending.pop()
        if is_ready:
            done[node] = None
        elif node not in done:
            pending.append((node, True))
            pending += [(operand, False) for operand in reversed(node.operands)]
    return list(done)


def rewritten(outputs: Sequence[Node], rule: Callable[..., Node | None]) -> tuple[Node, ...]:
    """The graph built again. `rule(node, *new_operands)` gives a node's replacement, or None to keep it."""
    new: dict[Node, Node] = {}
    for node in in_order(outputs):
        operands = [new[operand] for operand in node.operands]
        new[node] = rule(node, *operands) or (build(node.operation, *operands) if operands else node)
    return tuple(new[node] for node in outputs)


def remembered(function: Function) -> Function:
    """Caches a function of nodes for as long as the nodes themselves are known."""

    @wraps(function)
    def cached(*arguments: Any) -> Any:
        result = _known.get((function, arguments))
        if result is None:
            result = _known[function, arguments] = function(*arguments)
        return result

    return cast(Function, cached)


def trim() -> None:
    """Bounds the memory that is kept. No trace may be under way."""
    if len(_known) > _KEPT_ENTRIES:
        _known.clear()
