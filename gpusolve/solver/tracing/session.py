"""One call of a residual on stand-ins."""

import sys
import traceback
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from itertools import takewhile
from types import FrameType
from typing import Any

import numpy as np

from gpusolve.solver.tracing import refusals
from gpusolve.solver.tracing.graph import GraphTooLarge, check_size
from gpusolve.solver.tracing.refusals import TraceError


class Session:
    """Stand-ins belong to the session that made them. The tracer's lock admits one thread at a time."""

    def __init__(self) -> None:
        self.refusal: TraceError | None = None
        self.function: Callable[..., Any]

    def run(self, function: Callable[..., Any], call: Callable[[], Any]) -> Any:
        """The result of `call`, which calls `function`. A refusal stands even if the function caught it."""
        global current
        outer, current, self.function = current, self, function
        try:
            with np.errstate(invalid="ignore"):  # NumPy's object loops would warn of our own tests for NaN
                result = call()
        except GraphTooLarge:
            raise
        except Exception as error:
            if error is self.refusal:
                raise
            raise self.refusal or refusals.from_exception(function, error) from error
        finally:
            current = outer
        if self.refusal:
            raise self.refusal
        check_size()
        return result


@contextmanager
def watching() -> Iterator[None]:
    """Refuses the errors that NumPy, SciPy or torch raise over a stand-in without asking it anything.

    The function may catch one and go on to a fallback that real numbers would never reach. Only a debugger's
    hook can see that, and it is slow, so it serves the first trace alone.
    """

    def watch(frame: FrameType, event: str, detail: Any) -> Any:
        if event == "exception" and current and not current.refusal:
            current.refusal = refusals.from_rejection(detail[1], detail[2])
        frame.f_trace_lines = False
        return watch if refusals.is_users(frame) else None

    outer = sys.gettrace()
    sys.settrace(watch)
    try:
        yield
    finally:
        sys.settrace(outer)


current: Session | None = None


def refuse(advice: str) -> TraceError:
    """The error to raise at the user's present line."""
    frames = takewhile(
        lambda at: at[0].f_code is not Session.run.__code__, traceback.walk_stack(sys._getframe())
    )
    error = refusals.at_frames(frames, advice)
    if current is None:
        return error or TraceError(advice)
    current.refusal = current.refusal or error or refusals.at_function(current.function, advice)
    return current.refusal
