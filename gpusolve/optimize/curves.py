"""scipy.optimize.curve_fit."""

import warnings
from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from scipy import linalg
from scipy.optimize import OptimizeResult, OptimizeWarning

from gpusolve.optimize import checks
from gpusolve.optimize.checks import AUTO, UNBOUNDED
from gpusolve.optimize.curve_data import curve_task, default_start, parameter_count
from gpusolve.optimize.jacobians import Jacobians
from gpusolve.optimize.residuals import run
from gpusolve.optimize.single import Request
from gpusolve.optimize.task import home_among
from gpusolve.runtime import DeviceLike, as_array, if_out_of_memory

_MINPACK_ONLY = {"col_deriv", "epsfcn", "factor", "diag"}
_SHARED = {"ftol", "xtol", "gtol", "maxfev"}
_IER_OF_STATUS = {1: 4, 2: 1, 3: 2, 4: 3}


@if_out_of_memory("Fit fewer samples.")
def curve_fit(
    f: Callable[..., Any],
    xdata: Any,
    ydata: Any,
    p0: Any = None,
    sigma: Any = None,
    absolute_sigma: bool = False,
    check_finite: bool | None = None,
    bounds: Any = UNBOUNDED,
    method: str | None = None,
    jac: Any = None,
    *,
    full_output: bool = False,
    nan_policy: str | None = None,
    device: DeviceLike = None,
    precision: str = "mixed",
    **kwargs: Any,
) -> tuple[Any, ...]:
    """Fit `f(xdata, *parameters)` to `ydata`, as SciPy's function does. Returns (popt, pcov).

    A parameter that the data do not determine has infinite variance, and the others keep theirs. With
    `full_output`, `infodict` also has "derivatives", "device" and "rank"; and with `history=True` too,
    "history": the cost at the start and after each iteration. A failure raises RuntimeError.
    See docs/fitting.md.
    """
    given = (f, xdata, ydata, p0, sigma, absolute_sigma, check_finite, bounds, method, jac)
    result = fit_curve(
        *given, full_output=full_output, nan_policy=nan_policy, device=device, precision=precision, **kwargs
    )
    if not result["success"]:
        raise RuntimeError(f"Optimal parameters not found: {result.message}")
    x, covariance = result["x"], result["covariance"]
    if covariance is None or np.inf in covariance.diagonal().tolist():
        _warn_of_covariance(result)
    if covariance is None:
        covariance = np.full((len(x), len(x)), np.inf)
    if not full_output:
        return x, covariance
    details = {name: result[name] for name in ("derivatives", "device", "rank", "history") if name in result}
    details |= {"nfev": result.nfev, "fvec": result.fun}
    if result.method != "lm":
        return x, covariance, details, result.message, result.status
    details |= {"nfev": result.calls, **_factors(as_array(result.jac, "jac"), as_array(result.fun, "fun"))}
    return x, covariance, details, result.message, _IER_OF_STATUS[result.status]


def fit_curve(
    f: Callable[..., Any],
    xdata: Any,
    ydata: Any,
    p0: Any = None,
    sigma: Any = None,
    absolute_sigma: bool = False,
    check_finite: bool | None = None,
    bounds: Any = UNBOUNDED,
    method: str | None = None,
    jac: Any = None,
    *,
    full_output: bool = False,
    nan_policy: str | None = None,
    device: DeviceLike = None,
    precision: str = "mixed",
    history: bool = False,
    **kwargs: Any,
) -> OptimizeResult:
    """The result behind `curve_fit`, also if the fit fails. It has residuals only with `full_output`."""
    task = curve_task(
        f, xdata, ydata, sigma, check_finite, nan_policy, home_among(xdata, ydata, p0, sigma, bounds)
    )
    start = (
        np.ones(parameter_count(f))
        if p0 is None
        else checks.start_of(checks.real_array(p0, "p0").ravel(), "p0")
    )
    lower, upper = checks.limits_of(bounds, len(start))
    if p0 is None and lower is not None:
        start = default_start(torch.tensor(lower, device="cpu"), torch.tensor(upper, device="cpu")).numpy()
    if method is None:
        method = "lm" if lower is None and kwargs.keys() <= _SHARED | _MINPACK_ONLY else "trf"
    reach = 1.0
    if kwargs:
        jac, reach = _translate(kwargs, method, jac, len(start))
    option = kwargs.pop
    tolerances = option("ftol", AUTO), option("xtol", AUTO), option("gtol", AUTO)
    settings = checks.settings_of(
        method, *tolerances, option("max_nfev", None), option("loss", "linear"), option("f_scale", 1.0)
    )
    if absolute_sigma or reach != 1:
        settings = settings._replace(absolute_sigma=bool(absolute_sigma), reach=reach)
    jacobians = Jacobians(jac or "2-point", *[option(name, None) for name in Jacobians._fields[1:] if kwargs])
    x_scale, watching = (
        option("x_scale", None),
        (option("callback", None), option("verbose", 0), option("workers", None)),
    )
    if kwargs:
        raise TypeError(f"curve_fit got an unexpected keyword argument {next(iter(kwargs))!r}.")
    box = checks.box_of(start, lower, upper, x_scale, "p0")
    request = Request(
        task, box, settings, jacobians, "f", device, precision, bool(full_output), wants_history=history
    )
    result, probes = run(request, bounds, *watching)
    result["method"], result["calls"] = method, result["nfev"] + probes
    return result


def _translate(keywords: dict[str, Any], method: str, jac: Any, n: int) -> tuple[Any, float]:
    """Replaces the keywords of SciPy's leastsq by those of least_squares. Returns jac and the reach."""
    if "args" in keywords:
        raise ValueError("curve_fit takes no args. Put what f needs into xdata, or into a closure.")
    if limit := keywords.pop("maxfev", None):  # MINPACK counts the calls for differences too
        is_differenced = method == "lm" and not callable(jac)
        keywords.setdefault("max_nfev", max(limit // (n + 1), 1) if is_differenced else limit)
    if noise := keywords.pop("epsfcn", None):
        keywords["diff_step"] = max(noise, np.finfo(float).eps) ** 0.5
    if (diagonal := keywords.pop("diag", None)) is not None:
        keywords["x_scale"] = 1 / checks.per_parameter(diagonal, "diag", n)
    if not (reach := keywords.pop("factor", 1.0)) > 0:
        raise ValueError(f"factor must be positive, not {reach!r}.")
    if keywords.pop("col_deriv", False) and callable(jac):
        return lambda *arguments: np.transpose(jac(*arguments)), reach
    return jac, reach


def _warn_of_covariance(result: OptimizeResult) -> None:
    if result.covariance is None:
        cause = "the Jacobian is sparse"
    else:
        lost = np.flatnonzero(np.isinf(as_array(result.covariance, "pcov").diagonal())).tolist()
        cause = (
            f"the Jacobian has rank {result.rank}, and the data leave the variances of parameters {lost} open"
        )
    warnings.warn(
        f"Covariance of the parameters could not be estimated: {cause}.", OptimizeWarning, stacklevel=4
    )


def _factors(jacobian: np.ndarray, residuals: np.ndarray) -> dict[str, np.ndarray]:
    """MINPACK's record of the last QR factorisation, as far as SciPy documents it."""
    rotated, triangle, order = linalg.qr_multiply(jacobian, residuals, pivoting=True)
    by_column = np.zeros(jacobian.shape[::-1])
    by_column[:, : len(triangle)] = triangle.T
    return {"fjac": by_column, "ipvt": order, "qtf": rotated}
