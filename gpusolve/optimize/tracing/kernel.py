"""The source of one sample's graph, in a form that suits a loop over the samples."""

from collections.abc import Sequence
from functools import partial
from itertools import compress

from gpusolve.solver.tracing.graph import (
    GraphTooLarge,
    Node,
    in_order,
    is_boolean,
    leaves,
    remembered,
    rewritten,
)
from gpusolve.solver.tracing.partials import PARTIALS
from gpusolve.solver.tracing.tracer import residual_source

_MOST_COST = 6_000  # compiles in a few seconds


@remembered
def generated(outputs: tuple[Node, ...], count: int, order: tuple[int, ...], varies: tuple[bool, ...]) -> str:
    """The struct Residual; empty if it is too large, so that this is remembered too.

    `order` has the leaves that follow the parameters, and `varies` whether each differs between samples.
    """
    inputs, steps = leaves("input", 0, count + len(order)), leaves("step", 0, count)
    new_leaves = {at: inputs[at] + step for at, step in enumerate(steps)}
    new_leaves |= dict(zip(order, inputs[count:], strict=True))
    outputs = rewritten(
        outputs, lambda node, *_: new_leaves[node.index] if node.operation == "input" else None
    )
    hoist = partial(_with_reciprocals, set(compress(inputs[count:], varies)))
    try:
        return residual_source(outputs, len(inputs), count, _MOST_COST, hoist)[0]
    except GraphTooLarge:
        return ""


def _with_reciprocals(varying_leaves: set[Node], outputs: Sequence[Node]) -> Sequence[Node]:
    """Divisions by what all samples share become products, and a compiler hoists the reciprocal.

    A product rounds differently, as in 49 * (1 / 49) < 1, so divisions that lead to a jump stay. This comes
    after differentiating, since the slope of a reciprocal has its square, which leaves FP32's range early.
    """
    nodes, varying = in_order(outputs), set(varying_leaves)
    for node in nodes:
        if not varying.isdisjoint(node.operands):
            varying.add(node)
    free = varying.difference(in_order(operand for node in nodes for operand in _before_jump(node)))

    def rule(node: Node, *operands: Node) -> Node | None:
        is_hoistable = node.operation == "divide" and node in free and node.operands[1] not in varying
        return operands[0] * (1 / operands[1]) if is_hoistable else None

    return rewritten(outputs, rule)


def _before_jump(node: Node) -> Sequence[Node]:
    """What must be rounded as the function rounds it, for this node to fall on the same side."""
    if node.operation == "where":
        return () if is_boolean(node.operands[0]) else node.operands[:1]
    if (node.operation in PARTIALS and node.operation != "fmod") or node.operation.startswith("logical"):
        return ()
    if is_boolean(node) and (any(side.value == 0 for side in node.operands) or len(set(node.operands)) == 1):
        return [factor for side in node.operands for factor in _factors(side)]  # a test of sign, or for NaN
    return node.operands


def _factors(node: Node) -> list[Node]:
    while node.operation == "negative":
        node = node.operands[0]
    return list(node.operands) if node.operation == "divide" else [node]
