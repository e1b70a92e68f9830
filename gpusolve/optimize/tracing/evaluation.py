"""A graph by torch's operations, whose gradients are finite wherever the kernel's are."""

import math
from collections.abc import Callable, Mapping, Sequence
from functools import reduce
from operator import or_
from typing import NamedTuple

import torch

from gpusolve.solver.tracing.elementwise import equals, sign
from gpusolve.solver.tracing.graph import Node, as_node, build, in_order, remembered, rewritten, select
from gpusolve.solver.tracing.partials import STEEP
from gpusolve.solver.tracing.primitives import PRIMITIVES
from gpusolve.solver.tracing.tracer import lock

_OPERATIONS: dict[str, Callable[..., torch.Tensor]] = {
    **{name: getattr(torch, name) for name in PRIMITIVES if hasattr(torch, name)},
    "equal": torch.eq,
    "power": torch.pow,
    "rint": torch.round,
    "cbrt": lambda a: a.sign() * a.abs() ** (1 / 3),
    "where": lambda condition, a, b: torch.where(condition.bool(), a, b),
}
_LINEAR = ("add", "subtract", "negative", "where")


def _power_of_zero(a: Node, b: Node) -> Node:
    return select(equals(b, 0), 1, select(b < 1, b * STEEP, equals(b, 1)) * a)


def _at_origin(a: Node, b: Node) -> tuple[Node, int]:
    return equals(a, 0) & equals(b, 0), 0


# Where a slope is infinite, and a line with the same value there and the slope that the kernel takes.
_SINGULAR: dict[str, Callable[..., tuple[Node, Node | int]]] = {
    "sqrt": lambda a: (equals(a, 0), a * (STEEP / 2)),
    "cbrt": lambda a: (equals(a, 0), a * STEEP),
    "power": lambda a, b: (equals(a, 0) & (b >= 0), _power_of_zero(a, b)),
    "hypot": _at_origin,
    "arctan2": _at_origin,
    "arcsin": lambda a: (equals(a * a, 1), sign(a) * (math.pi / 2) + (a - sign(a)) * STEEP),
    "arccos": lambda a: (equals(a * a, 1), (1 - sign(a)) * (math.pi / 2) - (a - sign(a)) * STEEP),
    "arccosh": lambda a: (equals(a, 1), (a - 1) * STEEP),
}


class _Plan(NamedTuple):
    outputs: tuple[Node, ...]
    guards: dict[Node, Node]  # whether a taken branch needs the node, for those that may go unneeded


def _regular(node: Node, *operands: Node) -> Node | None:
    rule = _SINGULAR.get(node.operation)
    return select(*rule(*operands), build(node.operation, *operands)) if rule else None


@remembered
def _plan(outputs: tuple[Node, ...]) -> _Plan:
    outputs, guards = rewritten(outputs, _regular), {}
    uses: dict[Node, dict[Node, None]] = {node: {as_node(1): None} for node in outputs}
    for node in reversed(in_order(outputs)):
        guard = reduce(or_, uses[node])
        if node.operands and node.operation not in _LINEAR and guard.value is None:
            guards[node] = guard
        needs = [guard] * len(node.operands)
        if node.operation == "where":
            needs[1:] = guard & node.operands[0], guard & ~node.operands[0]
        for operand, need in zip(node.operands, needs, strict=True):
            uses.setdefault(operand, {})[need] = None
    return _Plan(outputs, guards)


def evaluated(
    outputs: tuple[Node, ...], leaves: Mapping[int, torch.Tensor], device: torch.device
) -> list[torch.Tensor]:
    """An untaken branch computes with harmless numbers, since zero times a NaN slope would be NaN."""
    if not any(leaf.requires_grad for leaf in leaves.values()):
        return _run(outputs, leaves, {}, device)
    with lock:
        outputs, guards = _plan(outputs)
    conditions = list(dict.fromkeys(guards.values()))
    found = _run(conditions, {index: leaf.detach() for index, leaf in leaves.items()}, {}, device)
    masks = {condition: mask.bool() for condition, mask in zip(conditions, found, strict=True)}
    return _run(outputs, leaves, {node: masks[guard] for node, guard in guards.items()}, device)


def _run(
    outputs: Sequence[Node],
    leaves: Mapping[int, torch.Tensor],
    needed: Mapping[Node, torch.Tensor],
    device: torch.device,
) -> list[torch.Tensor]:
    nodes, values = in_order(outputs), {}
    last_use = {operand: node for node in nodes for operand in node.operands} | dict.fromkeys(outputs)
    for node in nodes:
        if node.operation == "input":
            values[node] = leaves[node.index]
        elif node.value is not None:
            values[node] = torch.full((), node.value, dtype=torch.float64, device=device)
        else:
            operands = [values[operand] for operand in node.operands]
            if node in needed:
                harmless = 2.0 if node.operation == "arccosh" else 0.5
                operands = [torch.where(needed[node], operand, harmless) for operand in operands]
            values[node] = _OPERATIONS[node.operation](*operands).double()
            for operand in set(node.operands):
                if last_use[operand] is node:
                    del values[operand]
    return [values[node] for node in outputs]
