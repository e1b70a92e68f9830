"""Whose object a value in a function may be."""

from collections.abc import Iterable
from typing import NamedTuple


class Origin(NamedTuple):
    kind: str
    root: str = ""  # the global or free variable that a dotted name starts from


OUTSIDE = Origin("outside")
ARGUMENT = Origin("argument")  # or a part of one
FIRST = Origin("first")  # the whole first argument, which is an array
CONTAINER = Origin("container")  # a list of the function's own
HELD = Origin("held")  # whatever any such list holds
RESULT = "result"  # of a call
RECEIVER = "receiver"  # of a method. It is no one's if it turns out to be a module, as in np.append


class Value(NamedTuple):
    origins: frozenset[Origin] = frozenset()  # none for a new object
    root: str = ""
    name: str = ""  # the last part of a dotted name
    keywords: tuple[str, ...] = ()  # a constant tuple, which may name the arguments of a call

    @property
    def receiver(self) -> "Value":
        """What this is a method of."""
        return value_of(Origin(RECEIVER, self.root)) if self.root else self

    @property
    def part(self) -> "Value":
        """An element or a view of it."""
        return value_of(*(HELD if origin == CONTAINER else origin for origin in self.origins - {FIRST}))


def value_of(*origins: Origin) -> Value:
    return Value(frozenset(origins))


def any_of(values: Iterable[Value]) -> Value:
    distinct = set(values)
    return distinct.pop() if len(distinct) == 1 else value_of(*(o for v in distinct for o in v.origins))


class Write(NamedTuple):
    origin: Origin
    line: int
    is_operator: bool = False  # such as +=, which leaves a number as it is
    callee: str = ""  # the root of a call that writes only if it is NumPy's
