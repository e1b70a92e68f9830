"""Formulas in problem files: parsed against fixed operators and functions, and never run as Python."""

import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from scipy import special

from gpusolve.choices import check_choice
from gpusolve.io.names import plain_name


class Name(NamedTuple):
    text: str
    is_quoted: bool  # then it can only be a column


class Operation(NamedTuple):
    function: Callable[..., Any]
    arity: int


def _comparison(compare: np.ufunc) -> Callable[..., Any]:
    # As numbers, since NumPy's booleans do not add up or negate.
    return lambda left, right: np.where(compare(left, right), 1.0, 0.0)


_NUMPY = "exp expm1 log log1p log2 log10 sqrt cbrt abs sign sin cos tan sinh cosh tanh"
FUNCTIONS = {
    **{name: Operation(getattr(np, name), 1) for name in _NUMPY.split()},
    **{
        prefix + name: Operation(getattr(np, f"arc{name}"), 1)
        for name in ("sin", "cos", "tan", "sinh", "cosh", "tanh")
        for prefix in ("a", "arc")
    },
    "ln": Operation(np.log, 1),
    "erf": Operation(special.erf, 1),
    "erfc": Operation(special.erfc, 1),
    **dict.fromkeys(("atan2", "arctan2"), Operation(np.arctan2, 2)),
    "hypot": Operation(np.hypot, 2),
    "pow": Operation(np.power, 2),
    "min": Operation(np.minimum, 2),
    "max": Operation(np.maximum, 2),
    "where": Operation(lambda condition, yes, no: np.where(condition != 0, yes, no), 3),
}
_COMPARISON, _SUM, _PRODUCT, _POWER = range(4)
_OPERATORS: dict[str, tuple[int, Callable[..., Any]]] = {
    "<": (_COMPARISON, _comparison(np.less)),
    "<=": (_COMPARISON, _comparison(np.less_equal)),
    ">": (_COMPARISON, _comparison(np.greater)),
    ">=": (_COMPARISON, _comparison(np.greater_equal)),
    "+": (_SUM, np.add),
    "-": (_SUM, np.subtract),
    "*": (_PRODUCT, np.multiply),
    "/": (_PRODUCT, np.divide),
    **dict.fromkeys(("^", "**"), (_POWER, np.power)),
}
_TYPESET = str.maketrans("\N{MINUS SIGN}\N{EN DASH}\N{MULTIPLICATION SIGN}\N{MIDDLE DOT}", "--**")
_TOKEN = re.compile(
    r"""(?P<number>([0-9]+\.?[0-9]*|\.[0-9]+)([eE][-+\N{MINUS SIGN}]?[0-9]+)?)
    | (?P<name>[^\W\d][\w\u0300-\u036f]*) | (?P<quoted>`[^`]+`|'[^']+'|"[^"]+") | (?P<sign>\*\*|[<>]=|\S)
    | (?P<end>\Z)""",
    re.VERBOSE,
)


@dataclass(frozen=True)
class Formula:
    steps: tuple[np.float64 | Name | Operation, ...]  # in postfix order

    @property
    def names(self) -> list[Name]:
        return list(dict.fromkeys(step for step in self.steps if isinstance(step, Name)))

    def __call__(self, values: Mapping[Name, Any]) -> Any:
        stack: tuple[Any, ...] = ()
        for step in self.steps:
            if isinstance(step, Operation):
                stack = (*stack[: -step.arity], step.function(*stack[-step.arity :]))
            else:
                stack = (*stack, values[step] if isinstance(step, Name) else step)
        return stack[0]


def parse_formula(text: str) -> Formula:
    """Powers bind tightest and from the right, so -x^2 is -(x^2), and 2^3^2 is 512."""
    parser = _Parser(text)
    try:
        parser.expression(_COMPARISON)
    except RecursionError:
        raise ValueError("it is nested too deeply.") from None
    if parser.token.lastgroup != "end":
        raise parser.unexpected("an operator")
    return Formula(tuple(parser.steps))


class _Parser:
    def __init__(self, text: str) -> None:
        self.tokens = _TOKEN.finditer(text)
        self.token = next(self.tokens)
        self.steps: list[np.float64 | Name | Operation] = []

    @property
    def word(self) -> str:
        return self.token[0].translate(_TYPESET)

    def take(self, *words: str) -> bool:
        """Move past the token if it is one of `words`."""
        if is_taken := self.word in words:
            self.token = next(self.tokens)
        return is_taken

    def unexpected(self, expected: str) -> ValueError:
        found = repr(self.token[0]) if self.word else "the end"
        hint = {
            "=": " Give only the right-hand side: the key y names the left.",
            ".": " Write functions without a prefix, as in exp(x).",
            ",": " Write numbers with a decimal point.",
        }.get(self.word, "")
        if expected.startswith("an operator") and (
            self.token.lastgroup in ("name", "number") or self.word == "("
        ):
            hint = " Write * for a product, and a column's name in `backticks` if it has spaces or signs."
        return ValueError(f"expected {expected} at character {self.token.start() + 1}, not {found}.{hint}")

    def expression(self, least: int) -> None:
        """Operands, joined by operators whose precedence is at least `least`."""
        self.operand()
        while self.word in _OPERATORS and _OPERATORS[self.word][0] >= least:
            precedence, function = _OPERATORS[self.word]
            self.take(self.word)
            self.expression(min(precedence + 1, _POWER))
            self.steps.append(Operation(function, 2))
            if precedence == _COMPARISON and self.word in _OPERATORS:
                raise ValueError("comparisons do not chain. Write a < x < b as (a < x) * (x < b).")

    def operand(self) -> None:
        token, word = self.token, self.word
        if self.take("-", "+"):
            self.expression(_POWER)
            if word == "-":
                self.steps.append(Operation(np.negative, 1))
        elif self.take("("):
            self.expression(_COMPARISON)
            self.close()
        elif token.lastgroup in ("sign", "end"):
            raise self.unexpected("a number, a name or (")
        else:
            self.take(word)
            if token.lastgroup == "number":
                self.steps.append(np.float64(word))
            elif token.lastgroup == "quoted":
                self.steps.append(Name(plain_name(token[0][1:-1]), True))
            elif self.take("("):
                self.call(word)
            else:
                self.steps.append(Name(plain_name(word), False))

    def call(self, name: str) -> None:
        operation, count = FUNCTIONS[check_choice("function", name, FUNCTIONS)], 0
        while count == 0 or self.take(","):
            self.expression(_COMPARISON)
            count += 1
        self.close()
        if count != operation.arity:
            raise ValueError(
                f"{name} takes {operation.arity} argument{'s' * (operation.arity > 1)}, not {count}."
            )
        self.steps.append(operation)

    def close(self) -> None:
        if not self.take(")"):
            raise self.unexpected("an operator or )")
