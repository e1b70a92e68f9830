"""Library functions that never hand a call to a stand-in, such as np.array and math.exp, in forms that do.

Nothing of the user's or of a library is changed: a copy of the function runs, whose globals hold these forms.
"""

import math
from collections.abc import Callable
from functools import partial
from types import CellType, FunctionType, MethodType, ModuleType
from typing import Any

import numpy as np
import torch

from gpusolve.optimize.tracing import functions, shapes
from gpusolve.optimize.tracing.arithmetic import apply
from gpusolve.optimize.tracing.capture import Variable, current, lift
from gpusolve.optimize.tracing.effects import Survey, closure_of, is_library, summary_of
from gpusolve.optimize.tracing.stand_ins import LazyArray
from gpusolve.solver.tracing.torch_functions import ELEMENTWISE_NAMES


def _is_traced(value: Any) -> bool:
    return any(map(_is_traced, value)) if type(value) in (list, tuple) else isinstance(value, Variable)


def _conversion(copies: bool, original: Any, value: Any, /, *arguments: Any, **keywords: Any) -> Any:
    if not _is_traced(value) or not keywords.keys() <= {"dtype", "device"}:
        return original(value, *arguments, **keywords)
    array = value if type(value) is LazyArray and not copies else LazyArray(lift(value))
    return array.to(*arguments, **keywords) if arguments or keywords else array


def _of_list(original: Any, value: Any, /, *arguments: Any, **keywords: Any) -> Any:
    is_list = type(value) in (list, tuple) and _is_traced(value)
    return original(LazyArray(lift(value)) if is_list else value, *arguments, **keywords)


def _of_scalars(original: Any, *values: Any) -> Any:
    name = ELEMENTWISE_NAMES[original.__name__]
    if not _is_traced(values):
        return original(*values)
    if len(values) != (2 if name in ("power", "arctan2", "hypot") else 1) or any(map(np.ndim, values)):
        raise TypeError(f"math.{original.__name__} cannot take these traced values")
    return LazyArray(apply(name, *values))


def _blank(original: Any, first: Any, /, *arguments: Any, **keywords: Any) -> Any:
    """An array that the function goes on to fill, which may be with traced values."""
    kind = keywords.get("dtype", getattr(first, "dtype", float) if "like" in original.__name__ else float)
    is_plain = not arguments and keywords.keys() <= {"dtype", "device"} and not _is_traced(first)
    if not (is_plain and current().survey.mutates and functions.is_real(kind)):
        return original(first, *arguments, **keywords)
    return LazyArray(shapes.broadcast_to(0.0, np.shape(first) if "like" in original.__name__ else first))


def _call(form: Callable[..., Any], original: Any, /, *arguments: Any, **keywords: Any) -> Any:
    return form(original, *arguments, **keywords) if arguments else original(**keywords)


def _forms(module: ModuleType, names: str, form: Callable[..., Any]) -> dict[Any, Any]:
    return {getattr(module, name): partial(_call, form, getattr(module, name)) for name in names.split()}


_MATH = (
    "exp expm1 log log1p log2 log10 sqrt pow hypot fabs sin cos tan asin acos atan atan2 sinh cosh tanh erf "
    "erfc"
)
_FORMS = {
    **_forms(np, "array", partial(_conversion, True)),
    **_forms(np, "asarray asanyarray ascontiguousarray", partial(_conversion, False)),
    **_forms(np, "sum prod mean max min ravel transpose atleast_1d", _of_list),
    **_forms(np, "zeros empty zeros_like empty_like", _blank),
    **_forms(torch, "tensor", partial(_conversion, True)),
    **_forms(torch, "as_tensor asarray", partial(_conversion, False)),
    **_forms(torch, "zeros empty zeros_like empty_like", _blank),
    **_forms(math, _MATH, _of_scalars),
}


class _Module:
    def __init__(self, module: ModuleType) -> None:
        self.__module = module

    def __getattr__(self, name: str) -> Any:
        value = getattr(self.__module, name)
        return _BY_IDENTITY.get(id(value), value)


_BY_IDENTITY: dict[int, Any] = {id(original): form for original, form in _FORMS.items()}
_NAMES = {f.__name__ for f in _FORMS} - set(_MATH.split())
_SIGNS = {*_BY_IDENTITY, id(math)}
_BY_IDENTITY |= {id(module): _Module(module) for module in (np, torch, math)}


def needs_substitutes(survey: Survey) -> bool:
    """Most functions are spared the copy."""
    return not (_NAMES.isdisjoint(survey.attributes) and _SIGNS.isdisjoint(survey.seen))


def substituted(value: Any, copies: dict[int, Any]) -> Any:
    """A copy of a function, and of those that it names, that sees the forms above. All else stays."""
    kind = type(value)
    if id(value) in copies or id(value) in _BY_IDENTITY:
        return copies.get(id(value)) or _BY_IDENTITY[id(value)]
    if kind is partial:
        return partial(
            substituted(value.func, copies), *[substituted(a, copies) for a in value.args], **value.keywords
        )
    if kind is MethodType:
        return MethodType(substituted(value.__func__, copies), value.__self__)
    if kind is not FunctionType:
        return value
    code, old = value.__code__, value.__globals__
    module = old.get("__name__") or ""
    is_users = not is_library(module)
    if not is_users and not (value.__closure__ and module.startswith("gpusolve.")):
        return value
    new = {name: old[name] for name in ("__name__", "__builtins__") if name in old} if is_users else old
    cells = {name: CellType() for name in code.co_freevars}
    copy = copies[id(value)] = FunctionType(code, new, None, value.__defaults__, tuple(cells.values()))
    copy.__kwdefaults__, copy.__dict__ = value.__kwdefaults__, value.__dict__
    for name, contents in closure_of(value).items():
        cells[name].cell_contents = substituted(contents, copies)
    if is_users:
        new |= {name: substituted(old[name], copies) for name in summary_of(code).variables if name in old}
    return copy
