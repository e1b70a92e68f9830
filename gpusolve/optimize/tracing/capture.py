"""The state of one attempt at a trace, and the expression of whatever meets a stand-in."""

import math
import sys
import traceback
from typing import Any

import numpy as np
import torch

from gpusolve.optimize.tracing.effects import Survey
from gpusolve.optimize.tracing.expressions import (
    MOST_UNROLLED,
    PARAMETERS,
    Expression,
    Kind,
    Reader,
    Scalar,
    Stack,
    Stored,
    View,
    reads_of,
)
from gpusolve.runtime.arrays import as_tensor, is_shareable
from gpusolve.solver.tracing import refusals, session
from gpusolve.solver.tracing.graph import as_node
from gpusolve.solver.tracing.values import Deferred

_MOST_RESULTS = 5_000  # ends a Python loop over the samples
_LITERALS = {*((False, size) for size in range(9)), (True, 0), (True, 0.5), (True, 1)}  # as in a Survey
_NUMBERS = (float, int, np.floating, np.integer, np.bool_)

TOO_LARGE = (
    "This mixes the samples, or is not known to work on whole arrays, and there are too many elements to "
    "take one by one. A kernel needs one formula for all samples."
)
_ALIASED = (
    "This uses an array after a write to another that may share its memory. Write `a = a + b` for `a += b`."
)


class Capture(session.Session):
    def __init__(self, count: int, survey: Survey, unrolls_data: bool) -> None:
        super().__init__()
        self.reader, self.survey, self.unrolls_data = Reader(count), survey, unrolls_data
        self.numbers_may_help = True  # whether real data might pass where its stand-in was refused
        self.results = 0
        self._seen: dict[Any, tuple[Any, Expression]] = {}  # holds each object, so that its id stays its own

    def stored(self, tensor: torch.Tensor) -> Expression:
        return Stored(tensor, self.reader.inputs)

    def number(self, value: Any) -> Expression:
        """A literal if it is small or written in the function. Others may change, so they are inputs."""
        is_real, is_boolean = isinstance(value, float | np.floating), isinstance(value, bool | np.bool_)
        kind = Kind.REAL if is_real else Kind.BOOLEAN if is_boolean else Kind.INTEGER
        literal = is_real, abs(float(value))
        if literal in _LITERALS or literal in self.survey.literals or not math.isfinite(value):
            return Scalar(as_node(value), kind, 0)
        # Floats that are equal by chance stay apart. Whether equal integers are one object depends on size.
        key = id(value) if is_real else (int(value),)
        if key not in self._seen:
            self._seen[key] = value, Scalar(self.reader.inputs.number(float(value)), kind, 0)
        return self._seen[key][1]

    def array(self, value: np.ndarray | torch.Tensor) -> Expression:
        """It is copied if it is the function's own, and the function might write to it later."""
        if not self.survey.is_outside(value) and (self.survey.mutates or _is_within_library()):
            return self.stored(with_items(value).clone())
        if id(value) not in self._seen:
            self._seen[id(value)] = value, self.stored(with_items(value))
        return self._seen[id(value)][1]


def _is_within_library() -> bool:
    """Whether a library's Python code, which no survey has read, is calling."""
    modules = (frame.f_globals.get("__name__") or "" for frame, _ in traceback.walk_stack(sys._getframe()))
    return next(name for name in modules if not name.startswith("gpusolve.")).startswith(("numpy.", "scipy."))


def numbers(values: Any, name: str) -> torch.Tensor:
    """As `as_tensor`, but integers keep their type: they may be indices, or an image too large to convert."""
    if isinstance(values, torch.Tensor) and not values.is_complex():
        return values
    if type(values) not in (np.ndarray, np.memmap) or values.dtype.kind not in "biu":
        return as_tensor(values, name)
    fits = values.dtype.isnative and is_shareable(values)
    return torch.from_numpy(values if fits else values.astype(values.dtype.newbyteorder("=")))


def with_items(value: np.ndarray | torch.Tensor) -> torch.Tensor:
    return numbers(value, "An array in the function")[None]


def current() -> Capture:
    if not isinstance(session.current, Capture):
        raise session.refuse(refusals.LEAK)
    return session.current


def refuse(advice: str, *operands: Expression) -> refusals.TraceError:
    if reads_of(operands) & PARAMETERS:
        current().numbers_may_help = False
    return session.refuse(advice)


def check_unrollable(*operands: Expression) -> None:
    """For an operation that takes its operands element by element."""
    is_data = not reads_of(operands) & PARAMETERS
    if any(operand.size > MOST_UNROLLED for operand in operands) or (is_data and not current().unrolls_data):
        raise refuse(TOO_LARGE, *operands)


class Memory:
    """What an array shares with its views. After a write, only the one that was written can be read."""

    __slots__ = ("is_locked", "writes")

    def __init__(self, is_locked: bool = False) -> None:
        self.is_locked, self.writes = is_locked, 0


class Variable(Deferred):
    """An array as the function sees it: an expression that a write replaces."""

    __slots__ = ("_capture", "_expression", "_memory", "_origin", "_writes")

    def __init__(self, expression: Expression, memory: Memory | None = None) -> None:
        self._capture, self._expression, self._memory = current(), expression, memory or Memory()
        self._writes = self._memory.writes
        self._origin: tuple[Any, Any] = (None, None)  # the array and the index that gave this view
        self._capture.results += 1
        if self._capture.results > _MOST_RESULTS:
            raise refuse(TOO_LARGE, expression)


def lift(value: Any) -> Expression:
    """The expression of a stand-in, a number, an array, or lists of those."""
    if isinstance(value, Variable):
        if value._capture is not session.current:
            raise session.refuse(refusals.LEAK)
        if value._writes != value._memory.writes:
            raise refuse(_ALIASED, value._expression)
        return value._expression
    if isinstance(value, Expression):
        return value
    if isinstance(value, _NUMBERS):
        return current().number(value)
    # Subclasses, such as masked arrays and matrices, have an arithmetic of their own.
    if type(value) in (np.ndarray, np.memmap, torch.Tensor, torch.nn.Parameter):
        return _objects(value) if value.dtype == object else current().array(value)
    if isinstance(value, list | tuple | range):
        if all(issubclass(kind, _NUMBERS) for kind in set(map(type, value))):
            return current().stored(with_items(np.array(value)))
        return stacked(value)
    raise TypeError(f"expected real numbers, not {type(value).__name__}")


def stacked(values: Any) -> Expression:
    if len(values) > MOST_UNROLLED:
        raise refuse(TOO_LARGE)
    parts = [lift(value) for value in values]
    if len({part.shape for part in parts}) != 1:
        raise ValueError("expected arrays of one shape")
    return Stack(parts)


def _objects(array: np.ndarray) -> Expression:
    """What np.array makes of stand-ins."""
    stack = stacked(array.ravel())
    if len(stack.shape) > 1:
        raise TypeError("expected numbers in an array of objects")
    return View(stack, array.shape, contiguous_strides(array.shape))


def contiguous_strides(shape: tuple[int, ...]) -> list[int]:
    return [math.prod(shape[axis + 1 :]) for axis in range(len(shape))]
