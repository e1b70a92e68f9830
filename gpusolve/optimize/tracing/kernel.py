"""The source of one sample's graph, in a form that suits a loop over the samples."""

from collections.abc import Sequence

from gpusolve.solver.tracing.graph import GraphTooLarge, Node, in_order, leaves, remembered, rewritten
from gpusolve.solver.tracing.partials import PARTIALS
from gpusolve.solver.tracing.tracer import residual_source

_MOST_COST = 6_000  # compiles in a few seconds


@remembered
def generated(
    outputs: tuple[Node, ...], count: int, order: tuple[int, ...], varies: tuple[bool, ...]
) -> tuple[str, int] | tuple[()]:
    """The struct Residual and its operations; nothing if it is too large, so that this is remembered too.

    `order` has the leaves that follow the parameters, and `varies` whether each differs between samples.
    """
    inputs, steps = leaves("input", 0, count + len(order)), leaves("step", 0, count)
    new_leaves = {at: inputs[at] + step for at, step in enumerate(steps)}
    new_leaves |= dict(zip(order, inputs[count:], strict=True))
    hoistable = _hoistable(outputs, {leaf for leaf, flag in zip(order, varies, strict=True) if flag})

    def rule(node: Node, *operands: Node) -> Node | None:
        if node.operation == "input":
            return new_leaves[node.index]
        return operands[0] * (1 / operands[1]) if node in hoistable else None

    try:
        source, _, operations = residual_source(rewritten(outputs, rule), len(inputs), count, _MOST_COST)
    except GraphTooLarge:
        return ()
    return source, operations[1]


def _hoistable(outputs: Sequence[Node], varying_leaves: set[int]) -> set[Node]:
    """The divisions by what all samples share, whose reciprocal a compiler takes out of the loop.

    A product rounds differently, as in 49 * (1 / 49) < 1, so those that lead to a jump are left out.
    """
    nodes, varying = in_order(outputs), set()
    for node in nodes:
        if node.index in varying_leaves if node.operation == "input" else varying.intersection(node.operands):
            varying.add(node)
    exact = set(in_order(operand for node in nodes for operand in _before_jump(node)))
    divisions = [node for node in varying - exact if node.operation == "divide"]
    return {node for node in divisions if node.operands[1] not in varying}


def _before_jump(node: Node) -> Sequence[Node]:
    """What must be rounded as the function rounds it, for this node to fall on the same side."""
    if node.operation == "where":
        return node.operands[:1]
    if node.operation in PARTIALS and node.operation != "fmod":
        return ()
    return node.operands
