"""Problem files of kind curve_fit, read and written."""

import json
import math
import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

from gpusolve.choices import check_choice
from gpusolve.cli.fit.formula import Formula, Name, parse_formula
from gpusolve.cli.keywords import check_flag, check_number, check_options, check_path, check_text
from gpusolve.io.files import replacing
from gpusolve.io.names import check_distinct, plain_name
from gpusolve.io.text.notation import check_decimal


class Parameter(NamedTuple):
    start: float
    lower: float
    upper: float
    is_fixed: bool


@dataclass(frozen=True)
class Fit:
    path: Path
    document: dict[str, Any]  # as the file has it
    data: Path
    formula: Formula
    parameters: dict[str, Parameter]
    short_names: dict[str, str]  # of columns, and the names in the header that they stand for
    options: dict[str, Any]


@contextmanager
def in_key(key: str) -> Iterator[None]:
    """Put the key before any ValueError."""
    try:
        yield
    except ValueError as error:
        raise ValueError(f"{key}: {error}") from None


def read_fit(path: Path, document: dict[str, Any]) -> Fit:
    """Check all that can be checked without the data."""
    text = check_text("formula", document["formula"])
    with in_key("formula"):
        formula = parse_formula(text)
    check_text("y", document["y"])
    check_decimal(document.get("decimal"))
    sigma = document.get("sigma", 1)
    if not isinstance(sigma, str) and not (type(sigma) in (int, float) and 0 < sigma < math.inf):
        raise ValueError(f"sigma must be a positive number, or a column or formula in quotes, not {sigma!r}.")
    columns = _table(document, "columns", 't = "time (s)"')
    short_names = {
        plain_name(name): plain_name(check_text(f"columns.{name}", columns[name])) for name in columns
    }
    parameters = {}
    for name, entry in _table(document, "parameters", "a = 1.5").items():
        if name == "sigma" and isinstance(entry, str):
            raise ValueError("sigma belongs above the line [parameters].")
        with in_key(f"parameters.{name}"):
            if Name(plain_name(name), False) not in formula.names:
                used = ", ".join(each.text for each in formula.names)
                raise ValueError(f"the formula does not use it. Its names are: {used}.")
            parameters[name] = _parameter(entry)
    if all(parameter.is_fixed for parameter in parameters.values()):
        raise ValueError("parameters: there is none to fit. Give each a start, as in a = 1.5.")
    check_distinct([*map(plain_name, parameters), *short_names])
    options = check_options("curve_fit", document.get("options", {}))
    data = path.parent / check_path("data", document["data"])
    return Fit(path, document, data, formula, parameters, short_names, options)


def _table(document: dict[str, Any], key: str, example: str) -> dict[str, Any]:
    table = document.get(key, {})
    if not isinstance(table, dict):
        raise ValueError(f"{key} must be a table: a line [{key}], with lines such as {example} below it.")
    return table


def _as_table(entry: Any) -> dict[str, Any]:
    return entry if isinstance(entry, dict) else {"start": entry}


def _parameter(entry: Any) -> Parameter:
    entry = _as_table(entry)
    defaults = {"start": math.nan, "lower": -math.inf, "upper": math.inf}
    for key in entry:
        check_choice("key", key, (*defaults, "fixed"))
    start, lower, upper = (float(check_number(key, entry.get(key, value))) for key, value in defaults.items())
    if not math.isfinite(start):
        raise ValueError("it needs a finite start, as in { start = 1.5, lower = 0 }.")
    if not lower <= start <= upper:
        raise ValueError(f"the start {start} must lie between lower = {lower} and upper = {upper}.")
    return Parameter(start, lower, upper, check_flag("fixed", entry.get("fixed", False)) or lower == upper)


def write_fit(path: Path, fit: Fit, values: dict[str, float], errors: dict[str, float]) -> None:
    """The same problem, with `values` for its starts and their standard errors as comments."""
    data = check_path("data", fit.document["data"])
    if not data.is_absolute():
        data = Path(os.path.relpath(fit.data.parent.resolve(), path.parent.resolve())) / data.name
    document: dict[str, Any] = fit.document | {"data": data.as_posix()}
    lines = [_entry(key, value) for key, value in document.items() if not isinstance(value, dict)]
    starts = []
    for name, entry in document["parameters"].items():
        solved = entry | {"start": values[name]} if isinstance(entry, dict) else values[name]
        starts.append(
            _entry(name, solved) + f"  # +/- {errors[name]:.6g}" * (not fit.parameters[name].is_fixed)
        )
    columns, options = (
        [_entry(*each) for each in document.get(key, {}).items()] for key in ("columns", "options")
    )
    for table, entries in (("columns", columns), ("parameters", starts), ("options", options)):
        lines += ["", f"[{table}]", *entries] if entries else []
    with replacing(path) as stream:
        stream.write("\n".join([*lines, ""]).encode())


def _entry(key: str, value: Any) -> str:
    return f"{key if re.fullmatch(r'[A-Za-z0-9_-]+', key) else _toml(key)} = {_toml(value)}"


def _toml(value: Any) -> str:
    if isinstance(value, dict):
        return f"{{ {', '.join(_entry(*each) for each in value.items())} }}"
    # TOML spells text and booleans as JSON does, and numbers, infinite ones too, as Python does.
    return json.dumps(value, ensure_ascii=False) if isinstance(value, str | bool) else repr(value)
