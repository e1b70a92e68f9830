"""What holds for a function whatever its globals are, so that it is worked out once."""

from collections.abc import Iterable, Iterator
from functools import lru_cache
from types import CodeType
from typing import Any, NamedTuple

from gpusolve.optimize.tracing.effects import names
from gpusolve.optimize.tracing.effects.bytecode import Facts
from gpusolve.optimize.tracing.effects.origins import ARGUMENT, OUTSIDE, RECEIVER, Write


class Summary(NamedTuple):
    """Of a function, with the functions and comprehensions within it."""

    variables: frozenset[str]
    attributes: frozenset[str]
    literals: frozenset[tuple[bool, float]]  # whether each is a float, and its magnitude
    writes: tuple[Write, ...]
    mutates: bool  # anything, its own objects too
    lends: bool  # whether it may return an object that it did not make
    catches: bool
    is_impure: bool
    asks_type: bool


def _literals(constants: Iterable[Any]) -> Iterator[tuple[bool, float]]:
    for constant in constants:
        if isinstance(constant, tuple):
            yield from _literals(constant)
        elif isinstance(constant, int | float):
            yield isinstance(constant, float), abs(constant)


def _facts(code: CodeType) -> list[Facts]:
    return [
        Facts(code),
        *(f for value in code.co_consts if isinstance(value, CodeType) for f in _facts(value)),
    ]


@lru_cache(1024)
def summary_of(code: CodeType) -> Summary:
    parts = _facts(code)
    attributes = frozenset(name for part in parts for name in part.attributes)
    # The argument of an inner function could be anything.
    inner = [w._replace(origin=OUTSIDE) if w.origin == ARGUMENT else w for p in parts[1:] for w in p.writes]
    returned = {origin.kind for part in parts for origin in part.returns}
    return Summary(
        variables=frozenset(name for part in parts for name in part.variables),
        attributes=attributes,
        literals=frozenset(literal for part in parts for literal in _literals(part.code.co_consts)),
        writes=tuple(sorted([*parts[0].writes, *inner], key=lambda write: write.line)),
        mutates=any(part.mutates for part in parts),
        lends=bool(returned & {OUTSIDE.kind, ARGUMENT.kind, RECEIVER}),
        catches=any(part.catches for part in parts),
        is_impure=any(map(names.is_impure, attributes)),
        asks_type=bool(attributes & names.ASKS_TYPE) or any(part.matches for part in parts),
    )
