"""One call of a residual on stand-ins."""

import sys
import traceback
from collections.abc import Callable
from typing import Any

from gpusolve.solver.tracing import refusals
from gpusolve.solver.tracing.graph import GraphTooLarge
from gpusolve.solver.tracing.refusals import TraceError


class Session:
    """Stand-ins belong to the session that made them. The tracer's lock admits one thread at a time."""

    def __init__(self) -> None:
        self.refusal: TraceError | None = None

    def run(self, function: Callable[..., Any], call: Callable[[], Any]) -> Any:
        """The result of `call`, which calls `function`. A refusal stands even if the function caught it."""
        global current
        outer, current = current, self
        try:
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
        return result


current: Session | None = None


def refuse(advice: str) -> TraceError:
    """The error to raise at the user's present line."""
    error = refusals.at_frames(traceback.walk_stack(sys._getframe()), advice) or TraceError(advice)
    if current is None:
        return error
    current.refusal = current.refusal or error
    return current.refusal
