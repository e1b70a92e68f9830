"""The Jacobian of a graph by its steps, as more nodes."""

import math
from collections import defaultdict
from collections.abc import Sequence
from functools import reduce
from operator import add, or_

from gpusolve.solver.tracing.graph import Node, as_node, build, in_order, select
from gpusolve.solver.tracing.partials import PARTIALS

_LOPSIDED = 8  # with this many times more sweeps than the other mode, a mode is not worth trying
_OVERFLOWING = {"exp", "expm1", "sinh", "cosh", "power"}
_PASSING_ON = {"add", "subtract", "multiply", "negative", "where"}  # an infinity, to their result

Entries = dict[tuple[int, int], Node]  # by column and row


def _absorbed_overflows(nodes: Sequence[Node]) -> set[Node]:
    """The nodes that can overflow, or read one that can, while the outputs stay finite: 1 / (1 + exp(x))."""
    unbounded: set[Node] = set()
    for node in nodes:
        if node.operation in _OVERFLOWING or not unbounded.isdisjoint(node.operands):
            unbounded.add(node)
    absorbed: set[Node] = set()
    for node in reversed(nodes):
        passed_on = 1 if node.operation == "divide" else 3 * (node.operation in _PASSING_ON)
        operands = unbounded.intersection(node.operands if node in absorbed else node.operands[passed_on:])
        if operands:
            absorbed.update([node, *operands])
    return absorbed


def _finite(slope: Node) -> Node:
    """An infinite slope meets a zero further on, and their product would be NaN where it should be zero."""
    return select(build("equal", build("absolute", slope), as_node(math.inf)), 0, slope)


class Linearization:
    """A graph where its steps are zero: the `values` of its outputs, and the local slopes."""

    def __init__(self, outputs: Sequence[Node]) -> None:
        self._outputs = outputs
        self._moving = [node for node in in_order(outputs) if node.moves]
        self._slopes: dict[Node, dict[Node, Node]] = {}
        self._conditions: dict[Node, Node] = {}
        self._absorbed = _absorbed_overflows(self._moving)
        at_rest: dict[Node, Node] = {}
        for node in self._moving:
            if node.operation == "step":
                at_rest[node] = as_node(0)
                continue
            operands = [at_rest.get(operand, operand) for operand in node.operands]
            at_rest[node] = build(node.operation, *operands)
            if node.operation == "where":
                self._conditions[node] = operands[0]
            elif node.operation in PARTIALS:
                slopes: dict[Node, Node] = {}
                partials = PARTIALS[node.operation](at_rest[node], *operands)
                for operand, partial in zip(node.operands, partials, strict=True):
                    slopes[operand] = as_node(partial) + slopes.get(operand, 0)
                self._slopes[node] = {at: s for at, s in slopes.items() if at.moves and s.value != 0}
                if node in self._absorbed:
                    self._slopes[node] = {at: _finite(s) for at, s in self._slopes[node].items()}
        self.values = [at_rest.get(node, node) for node in outputs]

    def jacobian(self, columns: int) -> list[Node]:
        """Column after column, by whichever of forward and reverse accumulation takes fewer operations."""
        rows, zero = len(self._outputs), as_node(0)
        found = [self._reverse()] if rows <= _LOPSIDED * columns else []
        # Going forward, a large slope overflows before it meets the small one that cancels it.
        if columns <= _LOPSIDED * rows and not (found and self._absorbed):
            found.insert(0, self._forward())
        best = min(found, key=lambda entries: operation_count([*self.values, *entries.values()]))
        return [best.get((column, row), zero) for column in range(columns) for row in range(rows)]

    def _forward(self) -> Entries:
        tangents: dict[Node, dict[int, Node]] = defaultdict(dict)
        for node in self._moving:
            tangent = tangents[node]
            if node.operation == "step":
                tangent[node.index] = as_node(1)
            elif node.operation == "where":
                a, b = (tangents[operand] for operand in node.operands[1:])
                for column in a | b:
                    tangent[column] = select(self._conditions[node], a.get(column, 0), b.get(column, 0))
            for operand, slope in self._slopes.get(node, {}).items():
                for column, entry in tangents[operand].items():
                    tangent[column] = slope * entry + tangent.get(column, 0)
        return {
            (column, row): entry
            for row, output in enumerate(self._outputs)
            for column, entry in tangents[output].items()
        }

    def _reverse(self) -> Entries:
        """Each adjoint travels with a guard: whether the branches that lead to it are taken.

        Zeroing it at the `where` would not do, since zero times the NaN slope of an untaken branch is NaN.
        """
        entries, one = {}, as_node(1)
        adjoints: dict[Node, dict[int, dict[Node, Node]]] = defaultdict(lambda: defaultdict(dict))

        def send(node: Node, row: int, guard: Node, term: Node) -> None:
            if node.moves and guard.value != 0:
                adjoints[node][row][guard] = term + adjoints[node][row].get(guard, 0)

        for row, output in enumerate(self._outputs):
            send(output, row, one, one)
        for node in reversed(self._moving):
            for row, terms in adjoints.pop(node, {}).items():
                guard, adjoint = _merged(terms)
                if node.operation == "step":
                    entries[node.index, row] = select(guard, adjoint, 0)
                elif node.operation == "where":
                    send(node.operands[1], row, guard & self._conditions[node], adjoint)
                    send(node.operands[2], row, guard & ~self._conditions[node], adjoint)
                for operand, slope in self._slopes.get(node, {}).items():
                    send(operand, row, guard, slope * adjoint)
        return entries


def _merged(terms: dict[Node, Node]) -> tuple[Node, Node]:
    """One guard and adjoint from several."""
    if len(terms) == 1:
        return next(iter(terms.items()))
    for guard in terms:
        if len(terms) == 2 and ~guard in terms:
            return as_node(1), select(guard, terms[guard], terms[~guard])
    return reduce(or_, terms), reduce(add, [select(guard, term, 0) for guard, term in terms.items()])


def operation_count(outputs: Sequence[Node]) -> int:
    return sum(1 for node in in_order(outputs) if node.operands)
