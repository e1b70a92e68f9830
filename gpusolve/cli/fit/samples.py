"""A curve fit's samples: its names bound to the data file's columns, and its model as a NumPy function."""

import math
import re
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import numpy as np

from gpusolve.choices import check_choice
from gpusolve.cli.fit.formula import Formula, Name, parse_formula
from gpusolve.cli.fit.problem import Fit, in_key
from gpusolve.io.files import named_errors, read_text, reading
from gpusolve.io.names import check_distinct, plain_name
from gpusolve.io.text.named import parse_named_table

_CONSTANTS = {"pi": math.pi, "π": math.pi, "e": math.e}


@dataclass(frozen=True)
class Samples:
    model: Callable[..., Any]  # of x and the free parameters
    x: np.ndarray  # a row for each column that the formula reads
    y: np.ndarray
    sigma: np.ndarray | None
    skipped_lines: list[int]
    names: list[str]  # the column that each row of x is


def read_samples(fit: Fit) -> Samples:
    """The rows that have every cell that the fit needs. Errors name the file at fault."""
    texts: dict[str, str] = {key: str(fit.document[key]) for key in ("y", "sigma") if key in fit.document}
    parameters = {Name(plain_name(name), False): each for name, each in fit.parameters.items()}
    with reading(fit.data):
        wanted = _wanted(fit, texts, list(parameters))
        header, table = parse_named_table(
            read_text(fit.data), wanted, fit.document.get("decimal"), exact=_CONSTANTS
        )
    with named_errors(fit.path):
        formulas, columns = _bind(fit, texts, list(parameters), header)
    with named_errors(fit.data):
        check_distinct(name for name in header if name in columns.values())
        cells = {name: table.numbers(header.index(name)).astype(float) for name in columns.values()}
        lines, is_kept = np.asarray(table.lines), np.ones(len(table.lines), bool)
        for name, column in cells.items():
            _refuse(lines, np.isinf(column), f"the value of {name!r} is infinite.")
            if fit.options.get("nan_policy") == "raise":
                _refuse(lines, np.isnan(column), f"{name!r} has no value, and nan_policy is 'raise'.")
            is_kept &= ~np.isnan(column)
        free = [name for name, parameter in parameters.items() if not parameter.is_fixed]
        if is_kept.sum() < len(free):
            raise ValueError(
                f"{len(free)} parameters need as many rows, and {is_kept.sum()} have a value in each of "
                f"{', '.join(map(repr, cells))}."
            )
        constants = {Name(name, False): np.float64(value) for name, value in _CONSTANTS.items()}
        values = constants | {name: cells[column][is_kept] for name, column in columns.items()}
        starts = {name: np.float64(parameter.start) for name, parameter in parameters.items()}
        found = {}
        for key, formula in formulas.items():
            found[key] = formula(values | starts if key == "formula" else values) + np.zeros(is_kept.sum())
            cause = "at the parameters' starts" if key == "formula" else f"= {texts[key]!r}"
            _refuse(lines[is_kept], ~np.isfinite(found[key]), f"{key} {cause} is not a finite number here.")
        if "sigma" in found:
            _refuse(lines[is_kept], found["sigma"] <= 0, f"sigma = {texts['sigma']!r} is not positive here.")
    inputs = [name for name in fit.formula.names if name in columns]
    x = np.array([values[name] for name in inputs] or [np.zeros(is_kept.sum())])
    model = bind_model(fit.formula, inputs, free, constants | starts)
    return Samples(
        model, x, found["y"], found.get("sigma"), lines[~is_kept].tolist(), [columns[name] for name in inputs]
    )


def bind_model(
    formula: Formula, inputs: list[Name], free: list[Name], fixed: dict[Name, Any]
) -> Callable[..., Any]:
    """A function as curve_fit takes it: x has a row for each of `inputs`, and the parameters are `free`."""

    def model(x: Any, *parameters: Any) -> Any:
        columns = {name: x[row] for row, name in enumerate(inputs)}
        result = formula(fixed | columns | dict(zip(free, parameters, strict=True)))
        return result if inputs else result + x[0]  # zeros, which repeat a constant for each sample

    return model


def _wanted(fit: Fit, texts: dict[str, str], parameters: list[Name]) -> list[str]:
    """The names that the header may have. Until it is read, y and sigma could be names or formulas."""
    names = [name.text for name in fit.formula.names if name not in parameters]
    for key, text in texts.items():
        if isinstance(fit.document[key], str):
            names.append(plain_name(text))
        with suppress(ValueError):
            names += [name.text for name in parse_formula(text).names]
    return list(dict.fromkeys(fit.short_names.get(name, name) for name in names))


def _bind(
    fit: Fit, texts: dict[str, str], parameters: list[Name], header: list[str]
) -> tuple[dict[str, Formula], dict[Name, str]]:
    """The formula of each key, and the column that each of their names reads."""
    what = f"column of {fit.data}"
    for short, column in fit.short_names.items():
        with in_key(f"columns.{short}"):
            check_choice(what, column, header)
    known = {name: name for name in header} | fit.short_names
    formulas, columns = {"formula": fit.formula}, {}
    for key, text in texts.items():
        with in_key(key):
            if isinstance(fit.document[key], str) and plain_name(text) in known:
                formulas[key] = Formula((Name(plain_name(text), True),))
                continue
            try:
                formulas[key] = parse_formula(text)
            except ValueError as error:
                listed = ", ".join(map(repr, known))
                raise ValueError(f"{text!r} is no {what} ({listed}), and no formula: {error}") from None
    for key, formula in formulas.items():
        with in_key(key):
            for name in formula.names:
                is_parameter = key == "formula" and name in parameters
                if not (is_parameter or _is_constant(name, str(fit.document[key]))):
                    others = [each.text for each in parameters if key == "formula" and not name.is_quoted]
                    kind = f"parameter or {what}" if others else what
                    columns[name] = known[check_choice(kind, name.text, [*known, *others])]
                elif name.text in known:
                    raise ValueError(
                        f"{name.text} is both a {'parameter' if is_parameter else 'constant'} and a {what}. "
                        f"Rename one of them, or write `{name.text}` for the column."
                    )
    return formulas, columns


def _is_constant(name: Name, text: str) -> bool:
    # An e that is not raised to a power is more likely a fifth parameter that was not declared.
    is_meant = name.text != "e" or re.search(r"\be\s*(\^|\*\*)", text) is not None
    return name.text in _CONSTANTS and not name.is_quoted and is_meant


def _refuse(lines: np.ndarray, wrong: np.ndarray, cause: str) -> None:
    if wrong.any():
        raise ValueError(f"line {lines[wrong.argmax()]}: {cause}")
