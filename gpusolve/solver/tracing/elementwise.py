"""Every elementwise function of nodes, by NumPy's name. Those that are not primitive are composed here."""

import math
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from gpusolve.solver.tracing.graph import Node, as_node, build, select
from gpusolve.solver.tracing.primitives import PRIMITIVES

_MOST_MULTIPLIED_POWER = 32


def equals(a: Node, b: Any) -> Node:
    return build("equal", a, as_node(b))


def _is_nan(a: Node) -> Node:
    return build("not_equal", a, a)


def sign(a: Node) -> Node:
    return select(a > 0, 1, select(a < 0, -1, a))


def is_multiplied_out(exponent: float) -> bool:
    return abs(exponent) <= _MOST_MULTIPLIED_POWER and 2 * exponent % 1 == 0


def power(base: Node, exponent: Node) -> Node:
    value = exponent.value
    if value is None or not is_multiplied_out(value):
        return build("power", base, exponent)
    if value < 0:
        return 1 / power(base, -exponent)
    if value < 2:
        return (base if value >= 1 else as_node(1)) * (build("sqrt", base) if value % 1 else 1)
    half = power(base, as_node(value // 2))
    return half * half * power(base, as_node(value % 2))


def _extreme(a: Node, b: Node, *, is_least: bool, skips_nan: bool = False) -> Node:
    if a.value is not None:
        a, b = b, a  # a tie takes the derivative of the operand that has one
    return select((a <= b if is_least else a >= b) | _is_nan(b if skips_nan else a), a, b)


def _remainder(a: Node, b: Node) -> Node:
    rest = build("fmod", a, b)
    return select(select(b < 0, rest > 0, rest < 0), rest + b, rest)


def _sigmoid(a: Node) -> Node:
    small = build("exp", select(a < 0, a, -a))  # it cannot overflow
    return select(a < 0, small, 1) / (1 + small)


def _logaddexp(a: Node, b: Node) -> Node:
    larger, smaller = select(a < b, b, a), select(a < b, a, b)
    return larger + build("log1p", build("exp", smaller - larger))


def polynomial(x: Any, *coefficients: float) -> Any:
    """The constant term comes first."""
    total: Any = coefficients[-1]
    for coefficient in coefficients[-2::-1]:
        total = total * x + coefficient
    return total


# Below this square of an angle, closed forms lose digits of their slope, and five terms of a series do not.
SMALL_SQUARE = 0.01


def sine_ratio(square: Any) -> Any:
    """sin(x) / x, from the square of x."""
    x = np.sqrt(square)
    series = polynomial(square, 1, -1 / 6, 1 / 120, -1 / 5040, 1 / 362880)
    return select(square < SMALL_SQUARE, series, np.sin(x) / x)


ELEMENTWISE: dict[str, Callable[..., Node]] = {
    **{name: partial(build, name) for name in PRIMITIVES},
    "power": power,
    "float_power": power,
    "sign": sign,
    "remainder": _remainder,
    "expit": _sigmoid,
    "logaddexp": _logaddexp,
    "minimum": partial(_extreme, is_least=True),
    "maximum": partial(_extreme, is_least=False),
    "fmin": partial(_extreme, is_least=True, skips_nan=True),
    "fmax": partial(_extreme, is_least=False, skips_nan=True),
    "floor_divide": lambda a, b: build("rint", (a - _remainder(a, b)) / b),
    "greater": lambda a, b: a > b,
    "greater_equal": lambda a, b: a >= b,
    "logical_xor": lambda a, b: build("not_equal", ~a, ~b),
    "isnan": _is_nan,
    "isinf": lambda a: equals(build("absolute", a), math.inf),
    "isfinite": lambda a: build("absolute", a) < math.inf,
    "fabs": partial(build, "absolute"),
    "copysign": lambda a, b: select(b < 0, -1, 1) * build("absolute", a),
    "heaviside": lambda a, b: select(equals(a, 0), b, select(a < 0, 0, sign(a))),
    "positive": lambda a: a,
    "conjugate": lambda a: a,
    "real": lambda a: a,
    "square": lambda a: a * a,
    "reciprocal": lambda a: 1 / a,
    "rsqrt": lambda a: 1 / build("sqrt", a),
    "exp2": lambda a: build("power", as_node(2), a),
    "logit": lambda a: build("log", a / (1 - a)),
    "xlogy": lambda a, b: select(equals(a, 0), 0, a * build("log", b)),
    "ndtr": lambda a: build("erfc", a * -math.sqrt(0.5)) / 2,
    "sinc": lambda a: sine_ratio((a * math.pi) * (a * math.pi)),
    **dict.fromkeys(("deg2rad", "radians"), lambda a: a * (math.pi / 180)),
    **dict.fromkeys(("rad2deg", "degrees"), lambda a: a * (180 / math.pi)),
}
ELEMENTWISE |= {f"bitwise_{name}": ELEMENTWISE[f"logical_{name}"] for name in ("and", "or", "xor")}
ELEMENTWISE["invert"] = ELEMENTWISE["logical_not"]
