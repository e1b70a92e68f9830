"""The report on a curve fit."""

import inspect
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from typing import Any

import numpy as np
import torch

from gpusolve.report.charts import BLUE, GREY, ORANGE, chart, dots, histogram, history, label, legend
from gpusolve.report.page import Panel, Report, Table, Verdict
from gpusolve.report.values import floats, listing, sample, text
from gpusolve.status import Status

_CURVE_POINTS = 600
_MOST_ERROR_BARS = 300
_MOST_VARIABLES = 6
_EXTREMES = 500


def fit(
    f: Callable[..., Any],
    xdata: Any,
    ydata: Any,
    result: Any,
    sigma: Any = None,
    *,
    x_names: Sequence[str] | None = None,
    y_name: str = "y",
    parameter_names: Sequence[str] | None = None,
    name: Any = None,
    notes: Mapping[str, Any] | None = None,
) -> Report:
    """The figures "curve", "residuals", "histogram" and "history".

    With several independent variables, "curve" sets the data against the model, and "residuals_0",
    "residuals_1" and so on show the residuals along each of the first six.

    Args:
        f, xdata, ydata, sigma: as they were given to `curve_fit`.
        result: what that returned, which has a history with `full_output=True, history=True`; or a result
            of `least_squares`, solved or not, whose `x` holds the parameters of `f`.
        x_names, y_name, parameter_names, name: what the page calls the variables, and the fit.
        notes: further rows for the page's last table.
    """
    found = _as_mapping(result)
    if isinstance(xdata, list | tuple) and not any(map(torch.is_tensor, xdata)):  # as curve_fit gives it to f
        xdata = floats(xdata, "xdata")
    y = floats(ydata, "ydata").ravel()
    with np.errstate(all="ignore"):
        model = np.broadcast_to(floats(f(xdata, *found["x"]), "f").ravel(), y.shape)
        residuals = y - model
    variables = _variables(xdata, len(y))
    defaults = ["x"] if len(variables) == 1 else [f"x[{row}]" for row in range(len(variables))]
    x_names = list(x_names or defaults)
    if len(x_names) != len(variables):
        raise ValueError(f"x_names has {len(x_names)} names, and xdata {len(variables)} variables.")
    spread = None if sigma is None else floats(sigma, "sigma")
    if spread is not None:
        spread = np.sqrt(spread.diagonal()) if spread.shape == (len(y), len(y)) else spread.ravel() + 0 * y
    scaled, quantity = (residuals, "residual") if spread is None else (residuals / spread, "residual / sigma")
    rows, y_label = _drawn_rows(scaled), label(y_name, "y")

    is_plain = len(variables) == 1
    across, x_label = (variables[0], label(x_names[0], "x")) if is_plain else (model, "model")
    figure, axes = chart(x_label, y_label)
    if spread is not None and len(y) <= _MOST_ERROR_BARS:
        axes.errorbar(across, y, spread, fmt="none", ecolor=BLUE, elinewidth=0.7, alpha=0.5)
    dots(axes, across[rows], y[rows], BLUE, label="data")
    line = rows[np.argsort(across[rows])]
    curve = (is_plain and _smooth_curve(f, xdata, found["x"], across, model)) or (across[line], model[line])
    axes.plot(*curve, color=ORANGE, linewidth=2, label="model", zorder=3)
    legend(figure)
    along = x_names[0] if is_plain else "the model's value"
    panels = {"curve": Panel("Curve" if is_plain else "Data and model", figure, f"{y_name} against {along}.")}
    panels["residuals"] = _residuals(across[rows], scaled[rows], x_label, quantity, along)
    for row, values in enumerate(() if is_plain else variables[:_MOST_VARIABLES]):
        x_label = label(x_names[row], defaults[row])
        panels[f"residuals_{row}"] = _residuals(values[rows], scaled[rows], x_label, quantity, x_names[row])
    panels["histogram"] = histogram(scaled, quantity, "samples")
    panels["history"] = history(found.get("history"))

    table, undetermined = _parameters(found, parameter_names or _parameter_names(f, len(found["x"])))
    caution = f"The data do not determine {', '.join(undetermined)}." if undetermined else ""
    verdict = Verdict(bool(found["success"]), str(found["reason"]), found["message"], caution)
    solve = {key: found[key] for key in ("cost", "nfev", "rank", "derivatives", "device") if key in found}
    return Report(
        "Curve fit" if name is None else f"Curve fit of {name}",
        verdict,
        _highlights(y, residuals, None if spread is None else scaled, _free_count(found)),
        panels,
        [table, listing("Solve", {**(notes or {}), **solve})],
    )


def _as_mapping(result: Any) -> Mapping[str, Any]:
    if isinstance(result, Mapping):
        return result
    if not (isinstance(result, tuple) and len(result) in (2, 5)):
        raise ValueError("result must be all that curve_fit returned, (popt, pcov) or its full output.")
    details, message = result[2:4] if len(result) == 5 else ({}, "The cost reached a minimum.")
    solved = {"success": True, "reason": Status.CONVERGED, "message": message}  # or curve_fit had raised
    return {**details, **solved, "x": result[0], "covariance": result[1]}


def _variables(xdata: Any, count: int) -> np.ndarray:
    """A row for each independent variable. If xdata is no table of them, the samples' numbers."""
    with suppress(TypeError, ValueError):
        x = np.array([floats(each) for each in xdata]) if isinstance(xdata, list | tuple) else floats(xdata)
        if x.ndim == 2 and len(x) == count != x.shape[1]:
            return x.T
        return x.reshape(-1, count)
    return np.arange(count, dtype=np.float64)[None]


def _drawn_rows(residuals: np.ndarray) -> np.ndarray:
    """A sample, and the largest residuals."""
    first = max(len(residuals) - _EXTREMES, 0)
    largest = np.argpartition(np.fmax(np.abs(residuals), 0), first)[first:]
    return np.union1d(sample(np.arange(len(residuals))), largest)


@np.errstate(all="ignore")
def _smooth_curve(
    f: Callable[..., Any], xdata: Any, parameters: Any, x: np.ndarray, model: np.ndarray
) -> tuple[np.ndarray, np.ndarray] | None:
    """The model between few samples too. None if it is not a function of each x alone."""
    if len(x) >= _CURVE_POINTS:
        return None
    with suppress(TypeError, ValueError, IndexError, RuntimeError):
        finer = np.concatenate([x, np.linspace(np.nanmin(x), np.nanmax(x), _CURVE_POINTS)])
        given: Any = finer.reshape([-1 if size == len(x) else 1 for size in np.shape(xdata)])
        values = floats(f(xdata.new_tensor(given) if torch.is_tensor(xdata) else given, *parameters)).ravel()
        if np.allclose(values[: len(x)], model, rtol=1e-5, atol=0, equal_nan=True):
            order = np.argsort(finer)
            return finer[order], values[order]
    return None


def _residuals(x: np.ndarray, residuals: np.ndarray, x_label: str, quantity: str, along: str) -> Panel:
    figure, axes = chart(x_label, quantity)
    axes.axhline(0, color=GREY, linewidth=1)
    dots(axes, x, residuals, BLUE)
    if len(x) > _CURVE_POINTS:  # among many small dots, a lone one is lost
        is_far = np.abs(residuals) > 5 * np.nan_to_num(np.quantile(np.fmax(np.abs(residuals), 0), 0.8))
        dots(axes, x[is_far], residuals[is_far], BLUE)
    caption = f"Data minus model, against {along}. A pattern is something that the model lacks."
    return Panel("Residuals", figure, caption)


def _parameter_names(f: Callable[..., Any], count: int) -> list[str]:
    with suppress(TypeError, ValueError):
        listed = inspect.signature(f).parameters.values()
        names = [each.name for each in listed if each.kind <= each.POSITIONAL_OR_KEYWORD][1:]
        if len(names) >= count:
            return names[:count]
    return [f"p[{at}]" for at in range(count)]


def _parameters(found: Mapping[str, Any], names: Sequence[str]) -> tuple[Table, list[str]]:
    """The table, and the parameters that the data leave open. Only a solved fit has standard errors."""
    values = floats(found["x"])
    if len(names) != len(values):
        raise ValueError(f"parameter_names has {len(names)} names, and the fit {len(values)} parameters.")
    errors = np.full(len(values), np.nan)
    if found["success"] and found.get("covariance") is not None:
        errors = np.sqrt(np.abs(floats(found["covariance"]).diagonal()))
    rows = [
        (str(name), text(x, 10), text(error)) for name, x, error in zip(names, values, errors, strict=True)
    ]
    undetermined = [row[0] for row, error in zip(rows, errors, strict=True) if np.isinf(error)]
    return Table("Parameters", rows, ("name", "value", "standard error")), undetermined


def _free_count(found: Mapping[str, Any]) -> int:
    """A parameter that equal bounds fix has no variance."""
    covariance = found.get("covariance")
    return len(found["x"]) if covariance is None else int(np.count_nonzero(floats(covariance).diagonal()))


@np.errstate(all="ignore")
def _highlights(
    y: np.ndarray, residuals: np.ndarray, scaled: np.ndarray | None, unknowns: int
) -> dict[str, str]:
    used = ~np.isnan(residuals)
    count, squares = int(used.sum()), np.square(residuals[used]).sum()
    highlights = {"Error (rmse)": text(np.sqrt(squares / count))}
    if count and (variance := y[used].var()):
        highlights["R\N{SUPERSCRIPT TWO}"] = text(1 - squares / count / variance, 6)
    if scaled is not None and count > unknowns:
        highlights["Reduced \N{GREEK SMALL LETTER CHI}\N{SUPERSCRIPT TWO}"] = text(
            np.square(scaled[used]).sum() / (count - unknowns)
        )
    return highlights | {"Samples": text(count)}
