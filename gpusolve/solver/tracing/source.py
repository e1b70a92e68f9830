"""A graph as straight-line C++, in the type `T`."""

import math
from collections.abc import Mapping, Sequence

from gpusolve.solver.tracing.graph import Node, in_order, is_boolean
from gpusolve.solver.tracing.primitives import PRIMITIVES

_CONDITIONS = {"where": 1, "logical_not": 1, "logical_and": 2, "logical_or": 2}  # among the first operands


def _literal(value: float) -> str:
    if math.isnan(value):
        return "(infinity<T>() - infinity<T>())"
    return f"T({value!r})".replace("inf", "infinity<T>()")


def statements(inputs: Sequence[str], outputs: Mapping[str, Sequence[Node]]) -> str:
    """Code that fills each array of `outputs`. Input i is the expression `inputs[i]`.

    Every input is read before any output is written, so the arrays may overlap.
    """
    lines: list[str] = []
    names: dict[Node, str] = {}

    def number(node: Node) -> str:
        return f"T({names[node]})" if is_boolean(node) else names[node]

    for node in in_order(node for nodes in outputs.values() for node in nodes):
        if node.value is not None:
            names[node] = _literal(node.value)
            continue
        if node.operation == "input":
            expression = inputs[node.index]
        else:
            count = _CONDITIONS.get(node.operation, 0)
            operands = [*(names[n] for n in node.operands[:count]), *map(number, node.operands[count:])]
            expression = PRIMITIVES[node.operation].template.format(*operands)
        names[node] = f"v{len(lines)}"
        lines.append(f"const {'bool' if is_boolean(node) else 'T'} {names[node]} = {expression};")
    for array, nodes in outputs.items():
        lines += [f"{array}[{at}] = {number(node)};" for at, node in enumerate(nodes)]
    return "\n".join(f"    {line}" for line in lines)
