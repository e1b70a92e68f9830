"""The derivative of each primitive by each operand, given its result `y` and its operands."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from gpusolve.solver.tracing.elementwise import equals, power, sign
from gpusolve.solver.tracing.graph import Node, select

# Stands for an infinite slope, as of a square root at zero. Times a zero it gives zero, as the norm of a zero
# vector needs; times anything else it still leads a parameter away. It is the slope of sqrt near epsilon.
STEEP = 2.0**26


def _inverse(x: Node) -> Node:
    return select(equals(x, 0), STEEP, 1 / x)


def _of_power(y: Node, a: Node, b: Node) -> tuple[Node, Node]:
    is_zero = equals(a, 0)
    return b * select(is_zero & (b < 1), STEEP, power(a, b - 1)), select(is_zero, 0, y * np.log(a))


def _of_erf(a: Any) -> Node:
    return np.exp(-(a * a)) * (2 / math.sqrt(math.pi))


# Primitives that are absent are piecewise constant; `where` is left to the accumulation.
PARTIALS: dict[str, Callable[..., tuple[Any, ...]]] = {
    "add": lambda y, a, b: (1, 1),
    "subtract": lambda y, a, b: (1, -1),
    "multiply": lambda y, a, b: (b, a),
    "divide": lambda y, a, b: (1 / b, -y * (1 / b)),
    "negative": lambda y, a: (-1,),
    "absolute": lambda y, a: (sign(a),),
    "sqrt": lambda y, a: (_inverse(y) / 2,),
    "cbrt": lambda y, a: (_inverse(3 * y * y),),
    "power": _of_power,
    "hypot": lambda y, a, b: (a * _inverse(y), b * _inverse(y)),
    "fmod": lambda y, a, b: (1, np.rint((y - a) / b)),
    "sin": lambda y, a: (np.cos(a),),
    "cos": lambda y, a: (-np.sin(a),),
    "tan": lambda y, a: (1 + y * y,),
    "arcsin": lambda y, a: (_inverse(np.sqrt((1 - a) * (1 + a))),),
    "arccos": lambda y, a: (-_inverse(np.sqrt((1 - a) * (1 + a))),),
    "arctan": lambda y, a: (1 / (1 + a * a),),
    "arctan2": lambda y, a, b: (b * _inverse(a * a + b * b), -a * _inverse(a * a + b * b)),
    "sinh": lambda y, a: (np.cosh(a),),
    "cosh": lambda y, a: (np.sinh(a),),
    "tanh": lambda y, a: (1 - y * y,),
    "arcsinh": lambda y, a: (1 / np.hypot(a, 1),),
    "arccosh": lambda y, a: (_inverse(np.sqrt((a - 1) * (a + 1))),),
    "arctanh": lambda y, a: (1 / ((1 - a) * (1 + a)),),
    "exp": lambda y, a: (y,),
    "expm1": lambda y, a: (np.exp(a),),
    "log": lambda y, a: (1 / a,),
    "log1p": lambda y, a: (1 / (1 + a),),
    "log2": lambda y, a: (1 / a * (1 / math.log(2)),),
    "log10": lambda y, a: (1 / a * (1 / math.log(10)),),
    "erf": lambda y, a: (_of_erf(a),),
    "erfc": lambda y, a: (-_of_erf(a),),
}
