"""scipy.optimize.least_squares."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from multiprocessing import Pool
from typing import Any

from scipy.optimize import OptimizeResult

from gpusolve.optimize import checks
from gpusolve.optimize.checks import AUTO, UNBOUNDED
from gpusolve.optimize.jacobians import Jacobians
from gpusolve.optimize.results import result_of
from gpusolve.optimize.settings import Box, Settings
from gpusolve.optimize.single import Request, solve_one
from gpusolve.optimize.task import Task, has_tracked, home_among, with_keywords
from gpusolve.optimize.watching import Watch
from gpusolve.runtime import DeviceLike, if_out_of_memory


@if_out_of_memory("Use fewer residuals, or pass jac_sparsity if most derivatives are zero.")
def least_squares(
    fun: Callable[..., Any],
    x0: Any,
    jac: Any = "2-point",
    bounds: Any = UNBOUNDED,
    method: str = "trf",
    ftol: float | None = AUTO,
    xtol: float | None = AUTO,
    gtol: float | None = AUTO,
    x_scale: Any = None,
    loss: Any = "linear",
    f_scale: float = 1.0,
    diff_step: Any = None,
    tr_solver: str | None = None,
    tr_options: dict[str, Any] | None = None,
    jac_sparsity: Any = None,
    max_nfev: int | None = None,
    verbose: int = 0,
    args: Any = (),
    kwargs: dict[str, Any] | None = None,
    callback: Callable[..., Any] | None = None,
    workers: Any = None,
    *,
    device: DeviceLike = None,
    precision: str = "mixed",
) -> OptimizeResult:
    """Minimise half the sum of `loss` of the squares of `fun(x, *args, **kwargs)`, as SciPy's function does.

    Every `method` runs Levenberg-Marquardt. Left at "auto", the tolerances solve as far as the arithmetic
    allows; a number has SciPy's meaning. Besides SciPy's fields the result has `reason` (a Status),
    `derivatives` ("traced", "autograd", "differences" or "given"), `device`, `nit`, `rank` and `covariance`.
    See docs/fitting.md.
    """
    args, kwargs = tuple(args), dict(kwargs or {})
    task = Task(with_keywords, fun, (args, kwargs), home_among(x0, args, kwargs, bounds))
    start = checks.start_of(x0, "x0")
    box = checks.box_of(start, *checks.limits_of(bounds, len(start)), x_scale, "x0")
    settings = checks.settings_of(method, ftol, xtol, gtol, max_nfev, loss, f_scale)
    checks.check_some_tolerance(settings)
    jacobians = Jacobians(jac, diff_step, jac_sparsity, tr_solver, tr_options)
    request = Request(task, box, settings, jacobians, "fun", device, precision, x_scale=x_scale)
    return run(request, bounds, callback, verbose, workers)[0]


def run(
    request: Request, bounds: Any, callback: Any, verbose: int, workers: Any
) -> tuple[OptimizeResult, int]:
    """The result, and the number of calls that went into differences."""
    request.jacobians.check(request.settings.method)
    _check_method(request.box, request.settings)
    if bounds is not UNBOUNDED and has_tracked(bounds):
        request = request._replace(settings=request.settings._replace(is_strict=True))
    if callback is None and workers is None and verbose == 0:
        fitted = solve_one(request)
        return result_of(request, fitted, bounds), fitted.probes
    watch = Watch(None if request.settings.method == "lm" else callback, verbose)
    with _mapper(workers) as mapper:
        request = request._replace(watch=watch, mapper=mapper, wants_arrays=True)
        fitted = solve_one(request)
    result = result_of(request, fitted, bounds)
    watch.report(result)
    return result, fitted.probes


def _check_method(box: Box, settings: Settings) -> None:
    if settings.method == "lm" and (box.lower is not None or settings.loss != "linear"):
        raise ValueError("As in SciPy, method='lm' takes neither bounds nor a robust loss. Use method='trf'.")


@contextmanager
def _mapper(workers: Any) -> Iterator[Any]:
    if workers is None or workers == 1 or callable(workers):
        yield workers if callable(workers) else None
        return
    with Pool(None if workers == -1 else workers) as pool:
        yield pool.map
