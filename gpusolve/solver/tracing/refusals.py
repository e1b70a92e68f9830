"""Errors that name the user's line and say what to write instead."""

import inspect
import linecache
import traceback
from collections.abc import Callable, Iterable
from types import FrameType
from typing import Any

_LIBRARIES = ("numpy.", "torch.", "scipy.", "gpusolve.solver.", "functools.", "copy.")

BRANCH = (
    "This needs the truth of a traced value, which differs from block to block. For if, while or "
    "`a if c else b`, write gs.where(c, a, b); for and, or, not and `a < x < b`, write &, | and ~; for min "
    "and max, np.minimum and np.maximum. An array made by np.array([...]) cannot be compared: make it with "
    "np.stack([...])."
)
NUMBER = (
    "This needs a traced value as a plain number, which it is not. For math.sin(x) and the like, write "
    "np.sin(x). Leave out float(), .item() and dtype=float. Instead of torch.tensor([a, b]), or of assigning "
    "into np.zeros(...), write torch.stack([a, b]) or np.stack([a, b]), or start from np.zeros_like(x, "
    "shape=...)."
)
INDEX = (
    "A traced value cannot be an integer, an index, a mask or a key. Index the table beforehand and pass the "
    "result as an argument with one row per block, or choose with gs.where(c, a, b). To round, use np.floor."
)
STORE = (
    "An array or tensor of plain numbers cannot hold a traced value. Write `a = a + b` for `a += b`, and "
    "np.stack([a, b]) or torch.stack([a, b]) instead of assigning into np.zeros(...) or torch.zeros(...)."
)
LEAK = (
    "This uses a traced value that was kept from an earlier call of the residual. Compute everything from "
    "the function's own arguments, and keep nothing between calls."
)
UNSTEADY = (
    "Two calls computed different things, as happens with random numbers or a counter. The function becomes "
    "one kernel for all blocks: pass whatever varies as an argument with one row per block."
)
TOO_LARGE = (
    "This residual is too large to compile in reasonable time. Split it into blocks: write the function for "
    "one measurement, pass the data as arguments with one row per block, and keep parameter blocks small."
)
_SCIPY = (
    "SciPy cannot compute with traced values. Write the formula with NumPy's functions; for rotations, use "
    "gs.SO3().exp(vector) or gs.SO3().wrap(quaternion)."
)
# What NumPy and torch say when they reject a traced value without asking it anything.
_ADVICE_BY_SYMPTOM = {
    "arrays used as indices": INDEX,
    "only integers, slices": INDEX,
    "Could not infer dtype": NUMBER,
    "numpy.object_": NUMBER,
    "TracedScalar' has no len": NUMBER,
    "can't assign a": STORE,
    "Cannot cast ufunc": "Make arrays of traced values with np.stack([...]), not with np.array([...]).",
    "loop of ufunc": "Make arrays of traced values with np.stack([...]), not with np.array([...]).",
    "not supported for the input types": "Make arrays of traced values with np.stack([...]).",
    "torch.dtype": "Leave out dtype=: the solve's precision sets the type.",
}


class TraceError(ValueError):
    """A residual that cannot become a kernel. The message names the line, and what to write instead."""


def unsupported(name: str) -> str:
    return (
        f"{name} is not supported on traced values. Write it with arithmetic, gs.where and the functions "
        "listed in docs/residuals.md; or, if it needs no parameter, compute it first and pass the result."
    )


def _located(file: str, line: int, advice: str) -> TraceError:
    text = linecache.getline(file, line).strip()
    return TraceError(f"Cannot trace {file}, line {line}:\n" + f"    {text}\n" * bool(text) + advice)


def at_frames(frames: Iterable[tuple[FrameType, int]], advice: str) -> TraceError | None:
    """The error at the first of the frames, innermost first, that is the user's."""
    for frame, line in frames:
        module = f"{frame.f_globals.get('__name__')}."
        if not module.startswith(_LIBRARIES):
            return _located(frame.f_code.co_filename, line, advice)
        if module.startswith("scipy."):
            advice = _SCIPY
    return None


def at_function(function: Callable[..., Any], advice: str) -> TraceError:
    """The error at the first line of a function, of a partial one or of a callable object."""
    inner = inspect.unwrap(getattr(function, "func", function))
    code = getattr(inner, "__code__", None) or getattr(type(inner).__call__, "__code__", None)
    if code is None:
        return TraceError(f"Cannot trace {function!r}:\n{advice}")
    return _located(code.co_filename, code.co_firstlineno, advice)


def explain(error: Exception) -> str:
    said = f"{type(error).__name__}: {error}"
    return "\n".join([said, *[advice for sign, advice in _ADVICE_BY_SYMPTOM.items() if sign in said][:1]])


def from_exception(function: Callable[..., Any], error: Exception) -> TraceError:
    frames = reversed(list(traceback.walk_tb(error.__traceback__)))
    return at_frames(frames, explain(error)) or at_function(function, explain(error))
