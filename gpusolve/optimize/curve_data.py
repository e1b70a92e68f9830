"""The data and the start of `curve_fit`, checked."""

import inspect
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import torch
from scipy import linalg

from gpusolve.optimize.checks import is_finite, real_array
from gpusolve.optimize.task import Task, with_spread_parameters
from gpusolve.runtime import as_array

_POSITIONAL = (inspect.Parameter.POSITIONAL_ONLY, inspect.Parameter.POSITIONAL_OR_KEYWORD)


def parameter_count(f: Callable[..., Any]) -> int:
    count = sum(each.kind in _POSITIONAL for each in inspect.signature(f).parameters.values()) - 1
    if count < 1:
        raise ValueError("The signature of f names no parameter after x, so give p0.")
    return count


def default_start(lower: Any, upper: Any) -> Any:
    """SciPy's: the middle of two bounds, one inside a single bound, and otherwise 1. For tensors."""
    has_lower, has_upper = lower.isfinite(), upper.isfinite()
    start = torch.where(has_lower, lower + 1, torch.where(has_upper, upper - 1, 1.0))
    return torch.where(has_lower & has_upper, (lower + upper) / 2, start).detach()


def _numbers(values: Any, name: str) -> Any:
    """In FP64, since differences of FP32 values would lose most of their digits."""
    if type(values) is not np.ndarray and isinstance(values, torch.Tensor):
        if values.is_complex():
            raise ValueError(f"{name} must hold real numbers, not {values.dtype}.")
        return values.double()
    if type(values) in (list, tuple) and len(values) and isinstance(values[0], torch.Tensor):
        return _numbers(torch.stack(list(values)), name)
    return real_array(values, name)


def _library(values: Any) -> Any:
    return torch if isinstance(values, torch.Tensor) else np


def curve_task(
    f: Callable[..., Any],
    xdata: Any,
    ydata: Any,
    sigma: Any,
    check_finite: bool | None,
    nan_policy: str | None,
    home: Any,
) -> Task:
    if nan_policy == "propagate":
        raise ValueError("`nan_policy='propagate'` is not supported by this function. Use 'omit' or 'raise'.")
    if nan_policy not in (None, "raise", "omit"):
        raise ValueError(f"nan_policy must be one of {{'raise', 'omit', None}}, not {nan_policy!r}.")
    arrays = {"ydata": (ydata := _numbers(ydata, "ydata"))}
    if isinstance(xdata, (np.ndarray, list, tuple, torch.Tensor)):  # anything else is the function's affair
        arrays["xdata"] = xdata = _numbers(xdata, "xdata")
    if 0 in ydata.shape:
        raise ValueError("ydata is empty.")
    sigma = None if sigma is None else _numbers(sigma, "sigma")
    for name, values in arrays.items():
        if (nan_policy is None if check_finite is None else check_finite) and not is_finite(values):
            raise ValueError(
                f"{name} holds NaN or infinity. To leave out the samples with NaN, pass nan_policy='omit'."
            )
        if nan_policy == "raise" and _library(values).isnan(values).any():
            raise ValueError(f"The input contains nan values in {name}, and nan_policy is 'raise'.")
    if nan_policy == "omit":
        xdata, ydata, sigma = _without_nans(
            xdata if xdata is None else _numbers(xdata, "xdata"), ydata, sigma
        )
    whitening = None if sigma is None else _check_sigma(sigma, tuple(ydata.shape))
    return Task(with_spread_parameters, f, (xdata,), home, ydata, sigma, whitening)


def _without_nans(xdata: Any, ydata: Any, sigma: Any) -> tuple[Any, Any, Any]:
    """The samples run along the last axis."""
    count = ydata.shape[-1] if ydata.ndim == 1 else 0
    if not count or (xdata is not None and xdata.shape[-1:] != (count,)):
        raise ValueError(
            "nan_policy='omit' needs ydata of shape (M,), and xdata whose last axis has length M."
        )
    is_missing = [_library(a).isnan(a).reshape(-1, count).any(0) for a in (xdata, ydata) if a is not None]
    kept = np.flatnonzero(~np.any([as_array(mask, "mask") for mask in is_missing], axis=0))
    if not len(kept):
        raise ValueError("Every sample holds NaN, so nothing is left to fit.")
    if sigma is not None and sigma.shape in ((count,), (count, count)):
        sigma = sigma[kept] if sigma.ndim == 1 else sigma[kept][:, kept]
    return xdata if xdata is None else xdata[..., kept], ydata[kept], sigma


def _check_sigma(sigma: Any, shape: tuple[int, ...]) -> Callable[[np.ndarray], np.ndarray] | None:
    """For a covariance matrix, returns the function that whitens by it."""
    count = int(np.prod(shape))
    if sigma.shape in (shape, (count,)) or max(sigma.shape, default=1) == 1:
        if not (abs(sigma) > 0).all():
            raise ValueError(
                "sigma holds zero or NaN. Leave those samples out, or give them a real uncertainty."
            )
        return None
    if sigma.shape != (count, count):
        raise ValueError(
            f"sigma must be a number, or have shape {shape} or {(count, count)}, not {tuple(sigma.shape)}."
        )
    try:
        factor = linalg.cholesky(as_array(sigma, "sigma"), lower=True)
    except ValueError:
        raise ValueError(
            "sigma is a matrix, so it must be a covariance: finite and positive definite."
        ) from None
    return partial(linalg.solve_triangular, factor, lower=True, check_finite=False)
