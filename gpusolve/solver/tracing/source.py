"""A graph as straight-line C++, in the type `T`."""

import math
from collections.abc import Mapping, Sequence

from gpusolve.solver.tracing.graph import Node, in_order, is_boolean
from gpusolve.solver.tracing.primitives import PRIMITIVES

_MOST_INLINED = 48
_CALL_COST = 4
_CONDITIONS = {"where": 1, "logical_not": 1, "logical_and": 2, "logical_or": 2}  # among the first operands


def _literal(value: float) -> str:
    if math.isnan(value):
        return "(infinity<T>() - infinity<T>())"
    return f"T({value!r})".replace("inf", "infinity<T>()")


def _long_operations(outputs: Sequence[Node]) -> list[str]:
    return [n.operation for n in in_order(outputs) if n.operands and PRIMITIVES[n.operation].is_long]


def compile_cost(outputs: Sequence[Node]) -> int:
    """In units of one addition or one store."""
    return len(in_order(outputs)) + len(outputs) + _CALL_COST * len(_long_operations(outputs))


def outlined_operations(outputs: Sequence[Node]) -> list[str]:
    """The long operations, if there are too many to inline: NVRTC takes minutes over a thousand sines."""
    long = _long_operations(outputs)
    return sorted(set(long)) if len(long) > _MOST_INLINED else []


def outlined_definitions(operations: Sequence[str]) -> str:
    lines = []
    for operation in operations:
        template = PRIMITIVES[operation].template
        names = "ab"[: template.count("{}")]
        signature = f"static T call_{operation}({', '.join(f'T {name}' for name in names)})"
        body = template.format(*names)
        lines.append(f"  template <class T> __attribute__((noinline)) {signature} {{ return {body}; }}\n")
    return "".join(lines)


def statements(
    inputs: Sequence[str], outputs: Mapping[str, Sequence[Node]], outlined: Sequence[str] = ()
) -> str:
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
        elif node.operation in outlined:
            expression = f"call_{node.operation}({', '.join(map(number, node.operands))})"
        else:
            count = _CONDITIONS.get(node.operation, 0)
            operands = [*(names[n] for n in node.operands[:count]), *map(number, node.operands[count:])]
            expression = PRIMITIVES[node.operation].template.format(*operands)
        names[node] = f"v{len(lines)}"
        lines.append(f"const {'bool' if is_boolean(node) else 'T'} {names[node]} = {expression};")
    for array, nodes in outputs.items():
        lines += [f"{array}[{at}] = {number(node)};" for at, node in enumerate(nodes)]
    return "\n".join(f"    {line}" for line in lines)
