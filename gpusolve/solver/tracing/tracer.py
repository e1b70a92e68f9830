"""From a Python function to the source of its kernel."""

import threading
from collections.abc import Callable, Sequence
from functools import cache, lru_cache
from math import prod
from types import FunctionType
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from gpusolve.solver.tracing import graph, refusals, session
from gpusolve.solver.tracing.derivatives import Linearization, operation_count
from gpusolve.solver.tracing.graph import Function, GraphTooLarge, Node, leaves, remembered
from gpusolve.solver.tracing.source import compile_cost, outlined_definitions, outlined_operations, statements
from gpusolve.solver.tracing.values import node_of, plain, stand_in

if TYPE_CHECKING:
    from gpusolve.solver.manifolds import Manifold

_MOST_COST = 25_000  # a compiler's time grows faster than the length of straight-line code

lock = threading.RLock()  # tracing holds the GIL anyway
_unchanging: set[Callable[..., Any]] = set()

_RESIDUAL = """struct Residual {{
  static constexpr int kSize = {size}, kInputs = {inputs}, kTangent = {tangent};
{outlined}  template <class T> GS_FUNCTION static void value(const T* in, T* r) {{
{value}
  }}
  template <class T> GS_FUNCTION static void linearize(const T* in, T* r, T* jacobian) {{
{linearize}
  }}
}};"""
_MANIFOLD = """struct Manifold {{
  static constexpr int kStored = {stored}, kTangent = {tangent};
  GS_FUNCTION static void plus(const double* x, const double* step, double* moved) {{
    using T = double;
{plus}
  }}
}};"""


class Argument(NamedTuple):
    shape: tuple[int, ...]  # of one block's value; (stored_size,) with a manifold
    manifold: "Manifold | None"
    is_parameter: bool  # a parameter always has a manifold


class Traced(NamedTuple):
    size: int  # of the residual
    source: str  # of the struct Residual
    depends: tuple[bool, ...]  # whether the residual reads each argument
    operations: tuple[int, int]  # in `value` and in `linearize`


class _Leaves(NamedTuple):
    inputs: tuple[Node, ...]
    steps: tuple[Node, ...]


def unchanging(function: Function) -> Function:
    """Marks one of our own residuals, which reads nothing that could change, so that it is traced once."""
    _unchanging.add(function)
    return function


def trace(function: Callable[..., Any], arguments: tuple[Argument, ...]) -> Traced:
    """Calls `function` on stand-ins, so it sees the present globals. All else is cached on its graph."""
    is_unchanging = isinstance(function, FunctionType) and function in _unchanging
    return (_trace_once if is_unchanging else _trace)(function, arguments)


def _trace(function: Callable[..., Any], arguments: tuple[Argument, ...]) -> Traced:
    with lock:
        try:
            outputs = _outputs(function, arguments)
            checked, code = _checked_code(outputs), refusals.code_of(function)
            if code not in checked:
                with session.watching():
                    if _outputs(function, arguments) != outputs:
                        raise refusals.at_function(function, refusals.UNSTEADY)
                checked.add(code)
            return _generate(arguments, outputs)
        except GraphTooLarge:
            raise refusals.at_function(function, refusals.TOO_LARGE) from None
        finally:
            if session.current is None:
                graph.trim()


_trace_once = cache(_trace)


@remembered
def _checked_code(outputs: tuple[Node, ...]) -> set[Any]:
    """The code of the functions that gave these outputs twice in a row, and caught no error on the way."""
    return set()


@remembered
def _leaves(arguments: tuple[Argument, ...]) -> list[_Leaves]:
    found, inputs, steps = [], 0, 0
    for shape, manifold, is_parameter in arguments:
        size, tangent = prod(shape), manifold.tangent_size if manifold and is_parameter else 0
        if size > _MOST_COST:
            raise GraphTooLarge
        found.append(_Leaves(leaves("input", inputs, size), leaves("step", steps, tangent)))
        inputs, steps = inputs + size, steps + tangent
    return found


def _outputs(function: Callable[..., Any], arguments: tuple[Argument, ...]) -> tuple[Node, ...]:
    def call() -> tuple[Node, ...]:
        stand_ins = [
            stand_in(inputs, shape) if manifold is None else manifold.stand_in(inputs, steps)
            for (shape, manifold, _), (inputs, steps) in zip(arguments, _leaves(arguments), strict=True)
        ]
        nodes = tuple(_flattened(function, function(*stand_ins)))
        if not nodes:
            raise _bad_result(function, "nothing: its result is empty")
        return nodes

    return session.Session().run(function, call)


def _bad_result(function: Callable[..., Any], what: str) -> refusals.TraceError:
    assert session.current
    advice = f"The function returns {what}. Return a number, an array, or a list of those."
    session.current.refusal = session.current.refusal or refusals.at_function(function, advice)
    return session.current.refusal


def _flattened(function: Callable[..., Any], result: Any) -> list[Node]:
    result = plain(result)
    if isinstance(result, list | tuple):
        return [node for part in result for node in _flattened(function, part)]
    if hasattr(result, "manifold"):
        raise _bad_result(function, f"an element of {result.manifold}, whose .log() is a vector")
    nodes = []
    for value in np.asarray(result).flat:
        if getattr(value, "session", session.current) is not session.current:
            raise _bad_result(function, f"an old value. {refusals.LEAK[:-1]}")
        try:
            nodes.append(node_of(value))
        except TypeError:
            raise _bad_result(function, "None" if value is None else f"a {type(value).__name__}") from None
    return nodes


@remembered
def _generate(arguments: tuple[Argument, ...], outputs: tuple[Node, ...]) -> Traced:
    found = _leaves(arguments)
    inputs, tangent = sum(len(a.inputs) for a in found), sum(len(a.steps) for a in found)
    source, values, operations = residual_source(outputs, inputs, tangent, _MOST_COST)
    used = set(graph.in_order(values))
    return Traced(len(values), source, tuple(not used.isdisjoint(a.inputs) for a in found), operations)


def residual_source(
    outputs: Sequence[Node],
    inputs: int,
    tangent: int,
    most_cost: int,
    improve: Callable[[list[Node]], Sequence[Node]] = list,
) -> tuple[str, list[Node], tuple[int, int]]:
    """The struct Residual, the outputs without their steps, and the operations in each of its functions.

    `improve` may rewrite the values and the Jacobian, once they are known.
    """
    if operation_count(outputs) + len(outputs) * tangent > most_cost:
        raise GraphTooLarge
    linearization = Linearization(outputs)
    nodes = list(improve(linearization.values + linearization.jacobian(tangent)))
    values, jacobian = nodes[: len(outputs)], nodes[len(outputs) :]
    if compile_cost(values + jacobian) > most_cost:
        raise GraphTooLarge
    outlined, names = outlined_operations(values + jacobian), [f"in[{at}]" for at in range(inputs)]
    source = _RESIDUAL.format(
        size=len(values),
        inputs=inputs,
        tangent=tangent,
        value=statements(names, {"r": values}, outlined),
        outlined=outlined_definitions(outlined),
        linearize=statements(names, {"r": values, "jacobian": jacobian}, outlined),
    )
    return source, values, (operation_count(values), operation_count(values + jacobian))


@lru_cache(256)
def plus_source(manifold: "Manifold") -> str:
    """The struct Manifold, whose `plus` may write over `x`."""
    stored, tangent = manifold.stored_size, manifold.tangent_size
    with lock:
        moved = manifold.moved(leaves("input", 0, stored), leaves("input", stored, tangent))
        inputs = [*(f"x[{at}]" for at in range(stored)), *(f"step[{at}]" for at in range(tangent))]
        return _MANIFOLD.format(stored=stored, tangent=tangent, plus=statements(inputs, {"moved": moved}))
