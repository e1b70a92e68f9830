"""The operations that a graph is made of, under the names of NumPy's functions."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np


class Primitive(NamedTuple):
    template: str  # the C++ expression
    evaluate: Callable[..., Any]  # for constant operands
    is_boolean: bool = False
    is_long: bool = False  # whether a GPU expands it into many instructions and branches


_INSTRUCTIONS = ("fabs", "floor", "ceil", "trunc", "rint")


def _calls(arity: int, **names: str) -> dict[str, Primitive]:
    operands = ", ".join(["{}"] * arity)
    return {
        name: Primitive(f"{builtin}({operands})", getattr(np, name), is_long=builtin not in _INSTRUCTIONS)
        for name, builtin in names.items()
    }


def _operators(is_boolean: bool, **templates: str) -> dict[str, Primitive]:
    return {name: Primitive(template, getattr(np, name), is_boolean) for name, template in templates.items()}


_SAME_NAME = "sqrt cbrt floor ceil trunc rint sin cos tan sinh cosh tanh exp expm1 log log1p log2 log10"

PRIMITIVES = {
    **_operators(False, add="{} + {}", subtract="{} - {}", multiply="{} * {}"),
    **_operators(False, negative="-{}", where="{} ? {} : {}"),
    **_operators(True, less="{} < {}", less_equal="{} <= {}", equal="{} == {}", not_equal="{} != {}"),
    **_operators(True, logical_and="{} && {}", logical_or="{} || {}", logical_not="!{}"),
    **_calls(1, **{name: name for name in _SAME_NAME.split()}),
    **_calls(1, absolute="fabs", arcsin="asin", arccos="acos", arctan="atan"),
    **_calls(1, arcsinh="asinh", arccosh="acosh", arctanh="atanh"),
    **_calls(2, arctan2="atan2", hypot="hypot", power="pow", fmod="fmod"),
    "erf": Primitive("erf({})", math.erf, is_long=True),
    "erfc": Primitive("erfc({})", math.erfc, is_long=True),
    "divide": Primitive("{} / {}", np.divide, is_long=True),
}
