"""The arguments that SciPy's functions and the batched ones share, checked."""

import math
from numbers import Real
from typing import Any

import numpy as np
import torch
from scipy.optimize import Bounds

from gpusolve.choices import LOSSES, check_choice
from gpusolve.optimize.settings import METHODS, Box, Settings
from gpusolve.runtime import as_array

AUTO: Any = "auto"  # a tolerance that is left to the solver
UNBOUNDED = (-np.inf, np.inf)
_DEFAULTS = {method: Settings(method) for method in METHODS}
_EPSILON = np.finfo(float).eps


def real_array(values: Any, name: str) -> np.ndarray:
    """In FP64 on the host. It may share memory."""
    array = values if type(values) is np.ndarray else as_array(values, name)
    try:
        if array.dtype.kind != "c":
            return array.astype(float, copy=False)
    except (TypeError, ValueError):
        pass
    raise ValueError(f"{name} must hold real numbers, not {array.dtype}.")


def is_finite(values: np.ndarray | torch.Tensor) -> bool:
    if isinstance(values, np.ndarray):
        return np.count_nonzero(np.isfinite(values)) == values.size  # quicker than `all` on a short array
    return math.isfinite(values.detach().sum()) or bool(values.isfinite().all())  # the sum is one pass


def per_parameter(values: Any, name: str, n: int) -> np.ndarray:
    array = real_array(values, name)
    if array.shape not in ((), (n,)):
        raise ValueError(
            f"{name} must be one number, or one for each of the {n} parameters, not shape {array.shape}."
        )
    return array if array.ndim else np.full(n, array)


def sides_of(bounds: Any) -> tuple[Any, Any]:
    if isinstance(bounds, Bounds):
        return tuple(side[0] if np.size(side) == 1 else side for side in (bounds.lb, bounds.ub))
    if not hasattr(bounds, "__len__") or len(bounds) != 2:
        raise ValueError("bounds must be a pair (lower, upper), or a scipy.optimize.Bounds.")
    return bounds[0], bounds[1]


def limits_of(bounds: Any, n: int) -> tuple[Any, Any]:
    """Two (n,) arrays, or two Nones if nothing is bounded."""
    if bounds is UNBOUNDED:
        return None, None
    lower, upper = (per_parameter(side, "Each side of bounds", n) for side in sides_of(bounds))
    check_order(lower, upper)
    return (lower, upper) if np.isfinite(lower).any() or np.isfinite(upper).any() else (None, None)


def check_order(lower: Any, upper: Any) -> None:
    if not (is_fine := (lower <= upper) & (lower < np.inf) & (upper > -np.inf)).all():
        raise ValueError(
            f"bounds leave no room for {_first_false(is_fine)}: one is NaN, or the lower is the larger."
        )


def check_inside(start: Any, lower: Any, upper: Any, name: str) -> None:
    if lower is not None and not (is_fine := ~((start < lower) | (start > upper))).all():
        raise ValueError(
            f"Initial guess is outside of provided bounds: see {_first_false(is_fine)} in {name}."
        )


def _first_false(mask: np.ndarray | torch.Tensor) -> str:
    *item, parameter = np.argwhere(~as_array(mask, "mask"))[0]
    return f"parameter {parameter}" + (f" of item {item[0]}" if item and len(mask) > 1 else "")


def start_of(values: Any, name: str) -> np.ndarray:
    start = real_array(values, name)
    if start.ndim > 1 or not start.size:
        raise ValueError(f"{name} must be a number or a vector that is not empty, not shape {start.shape}.")
    start = start if start.ndim else start[None]
    if not all(map(math.isfinite, start.tolist())):
        raise ValueError(f"{name} is not finite at {_first_false(np.isfinite(start))}.")
    return start


def box_of(start: np.ndarray, lower: Any, upper: Any, x_scale: Any, name: str) -> Box:
    check_inside(start, lower, upper, name)
    return Box(start, lower, upper, units_of(x_scale, len(start)))


def units_of(x_scale: Any, n: int) -> np.ndarray | None:
    if x_scale is None or (isinstance(x_scale, str) and check_choice("x_scale", x_scale, ["jac"])):
        return None
    units = per_parameter(x_scale, "x_scale", n)
    if not ((units > 0) & (units < np.inf)).all():
        raise ValueError(f"x_scale must be 'jac' or positive and finite, not {x_scale!r}.")
    return units


def settings_of(
    method: str, ftol: Any, xtol: Any, gtol: Any, max_nfev: Any, loss: Any, f_scale: Any
) -> Settings:
    check_choice("method", method, METHODS)
    if ftol is xtol is gtol is AUTO and max_nfev is None and loss == "linear":
        return _DEFAULTS[method]
    if not callable(loss):
        check_choice("loss", loss, LOSSES)
    if loss != "linear" and not (
        np.size(f_scale) == 1 and 0 < abs(f_scale := float(np.ravel(f_scale)[0])) < 1e150
    ):
        raise ValueError(f"f_scale must be a positive number below 1e150, not {f_scale!r}.")
    if not (max_nfev is None or (isinstance(max_nfev, int | float | np.number) and max_nfev >= 1)):
        raise ValueError(f"max_nfev must be None or at least 1, not {max_nfev!r}.")
    iterations = None if max_nfev is None else int(min(max_nfev, 2**30)) - 1
    tolerances = (_tolerance("ftol", ftol), _tolerance("xtol", xtol), _tolerance("gtol", gtol))
    return Settings(method, *tolerances, iterations, loss, 1.0 if loss == "linear" else f_scale)


def _tolerance(name: str, value: Any) -> float | None:
    if value is None or isinstance(value, Real):
        return max(float(value or 0), 0)
    if value != AUTO:
        raise ValueError(f"{name} must be a number, None or 'auto', not {value!r}.")
    return None


def check_some_tolerance(settings: Settings) -> None:
    """SciPy's least_squares refuses these, and programs may count on that."""
    is_off = [
        value is not None and value < _EPSILON for value in (settings.ftol, settings.xtol, settings.gtol)
    ]
    if all(is_off) or (settings.method == "lm" and any(is_off)):
        which = "Each" if settings.method == "lm" else "One"
        raise ValueError(
            f"{which} of ftol, xtol and gtol must exceed {_EPSILON:.1e} with method={settings.method!r}."
        )
