"""Errors that name the user's line and say what to write instead."""

import linecache
import traceback
from collections.abc import Callable, Iterable
from types import CodeType, FrameType, TracebackType
from typing import Any

_OWN = ("gpusolve.solver.", "gpusolve.optimize.", "gpusolve.runtime.")
_LIBRARIES = ("numpy.", "torch.", "scipy.", "functools.", "copy.", *_OWN)

BRANCH = (
    "This needs the truth of a traced value, which differs from block to block. For if, while or "
    "`a if c else b`, write gs.where(c, a, b); for and, or, not and `a < x < b`, write &, | and ~; for min "
    "and max, np.minimum and np.maximum. NumPy cannot compare a list or an np.array([...]): make it with "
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
_STACK = "Make arrays of traced values with np.stack([...]), not with np.array([...]) or np.asarray."
# What NumPy and torch say when they reject a traced value without asking it anything.
_ADVICE_BY_SYMPTOM = {
    "arrays used as indices": INDEX,
    "only integers, slices": INDEX,
    "Could not infer dtype": NUMBER,
    "numpy.object_": NUMBER,
    "TracedScalar' has no len": NUMBER,
    "can't assign a": STORE,
    "dtype('O')": _STACK,
    "loop of ufunc": _STACK,
    "not supported for the input types": _STACK,
    "not supported on traced values": "",
    "'GroupElement'": "An element is not an array. Use @, .translation, .log(), .matrix() or .values.",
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


def at_line(code: CodeType, line: int, advice: str) -> TraceError:
    return _located(code.co_filename, line, advice)


def _is_in(frame: FrameType, packages: str | tuple[str, ...]) -> bool:
    return f"{frame.f_globals.get('__name__')}.".startswith(packages)


def is_users(frame: FrameType) -> bool:
    return not _is_in(frame, _LIBRARIES)


def at_frames(frames: Iterable[tuple[FrameType, int]], advice: str) -> TraceError | None:
    """The error at the first of the frames, innermost first, that is the user's."""
    for frame, line in frames:
        if is_users(frame):
            return _located(frame.f_code.co_filename, line, advice)
        if _is_in(frame, "scipy."):
            advice = _SCIPY
    return None


def code_of(function: Callable[..., Any]) -> Any:
    """That of a function, of a partial one or of a callable object; None for a built-in."""
    inner = getattr(function, "func", function)
    inner = getattr(inner, "__wrapped__", inner)
    return getattr(inner, "__code__", None) or getattr(type(inner).__call__, "__code__", None)


def at_function(function: Callable[..., Any], advice: str) -> TraceError:
    code = code_of(function)
    if code is None:
        return TraceError(f"Cannot trace {function!r}:\n{advice}")
    return _located(code.co_filename, code.co_firstlineno, advice)


def _frames(stack: TracebackType | None) -> list[tuple[FrameType, int]]:
    return list(traceback.walk_tb(stack))[::-1]


def from_rejection(error: BaseException, stack: TracebackType | None) -> TraceError | None:
    """The refusal for a library's error, if a stand-in is its cause."""
    said, frames = f"{type(error).__name__}: {error}", _frames(stack)
    remedies = [advice for symptom, advice in _ADVICE_BY_SYMPTOM.items() if symptom in said]
    remedies += [_SCIPY for frame, _ in frames if _is_in(frame, "scipy.")]
    return at_frames(frames, f"{said}\n{remedies[0]}".strip()) if remedies else None


def from_exception(function: Callable[..., Any], error: Exception) -> TraceError:
    said, stack = f"{type(error).__name__}: {error}", error.__traceback__
    return from_rejection(error, stack) or at_frames(_frames(stack), said) or at_function(function, said)
