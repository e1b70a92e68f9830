"""curve_fit and least_squares for many small problems at once."""

from collections.abc import Callable
from typing import Any

import torch

from gpusolve.choices import check_choice
from gpusolve.optimize import batch_data, checks
from gpusolve.optimize.batch_fit import BatchFit
from gpusolve.optimize.batch_solve import Options, solve_batch
from gpusolve.optimize.checks import AUTO, UNBOUNDED
from gpusolve.optimize.chunks import Progress
from gpusolve.optimize.curve_data import default_start, parameter_count
from gpusolve.optimize.item_by_item import result_size
from gpusolve.optimize.settings import Box
from gpusolve.optimize.task import Task, home_among, with_keywords, with_spread_parameters
from gpusolve.optimize.tracing.capture import numbers
from gpusolve.runtime import CPU, DeviceLike, Distributed, Team, as_tensor, collective, if_out_of_memory

_MOST_PREDICTORS = 64


@collective
@if_out_of_memory("Fit fewer curves at a time, or fewer samples of each.")
def curve_fit_batch(
    f: Callable[..., Any],
    xdata: Any,
    ydata: Any,
    p0: Any = None,
    sigma: Any = None,
    absolute_sigma: bool = False,
    *,
    bounds: Any = UNBOUNDED,
    nan_policy: str = "omit",
    **options: Any,
) -> BatchFit:
    """Fit `f(x, *parameters)`, written for one curve, to each curve of `ydata`, whose shape is (..., M).

    `xdata` is shared, or starts with the batch's shape. `p0`, `sigma` and the bounds broadcast against the
    batch. A sample is left out if its x or y is NaN or masked, or its sigma is NaN.
    `options` are those of `least_squares_batch`. See docs/fitting.md.
    """
    observed = numbers(ydata, "ydata")
    if not observed.ndim or not observed.shape[-1]:
        raise ValueError(
            f"ydata must have shape (..., M) with at least one sample, not {tuple(observed.shape)}."
        )
    *leading, count = observed.shape
    batch, home = tuple(leading), home_among(xdata, ydata, p0, sigma, bounds)
    start = None if p0 is None else torch.atleast_1d(as_tensor(p0, "p0"))
    n = parameter_count(f) if start is None else start.shape[-1]
    if count < n:
        raise ValueError(f"ydata has {count} samples on its last axis, too few for {n} parameters.")
    box = _box(start, "p0", bounds, batch, n, home)
    xdata = batch_data.as_arrays(xdata, tuple(observed.shape))
    predictors = batch_data.predictors(xdata, batch, count)
    if len(batch) == 1 and 1 < batch[0] <= _MOST_PREDICTORS and getattr(xdata, "shape", ())[:1] == batch:
        # The first axis could count the items, or predictors that they share. The function can tell.
        shared = batch_data.predictors(xdata, batch, count, is_shared=True)
        own_size, shared_size = (
            result_size(Task(with_spread_parameters, f, (each,), home), box) for each in (predictors, shared)
        )
        predictors = shared if shared_size == count != own_size else predictors
    observed = batch_data.without_missing_x(batch_data.by_item(observed, batch), predictors)
    sigma = None if sigma is None else batch_data.rows_by_item(sigma, "sigma", batch, count)
    if sigma is not None and len(sigma) == 1 and (sigma == 0).any():
        raise ValueError("sigma holds zero. For a sample that should not count, give NaN.")
    if check_choice("nan_policy", nan_policy, ("omit", "raise")) == "raise" and observed.isnan().any():
        raise ValueError("xdata or ydata holds NaN, and nan_policy is 'raise'.")
    task = Task(with_spread_parameters, f, (predictors,), home, observed, sigma)
    return solve_batch(task, batch, box, _options(absolute_sigma=absolute_sigma, **options))


@collective
@if_out_of_memory("Solve fewer items at a time, or use fewer residuals in each.")
def least_squares_batch(
    fun: Callable[..., Any],
    x0: Any,
    args: Any = (),
    kwargs: dict[str, Any] | None = None,
    *,
    bounds: Any = UNBOUNDED,
    nan_policy: str = "propagate",
    **options: Any,
) -> BatchFit:
    """Minimise the squares of `fun(x, *args, **kwargs)`, written for one item, from each row of `x0`.

    `x0` has shape (..., n). An array in `args` that starts with the batch's shape has a part for each item;
    all else is shared. With nan_policy="omit", the residuals that are NaN at the start are left out.

    `options` are `loss`, `f_scale`, `x_scale`, `ftol`, `xtol`, `gtol` and `max_nfev`, as in `least_squares`;
    `device` and `precision`; `progress`, which is True for a bar or a function of (done, total);
    `chunk_size`, the items that are solved at a time; and `distributed`, which shares them among ranks. See
    docs/fitting.md and docs/distributed.md.
    """
    start = as_tensor(x0, "x0")
    if not start.ndim or not start.shape[-1]:
        raise ValueError(
            f"x0 must have shape (..., n) with at least one parameter, not {tuple(start.shape)}."
        )
    if not isinstance(args, tuple | list):
        raise ValueError(
            f"args must be a tuple, not {type(args).__name__}. For one argument, write args=(value,)."
        )
    *leading, n = start.shape
    batch, home = tuple(leading), home_among(x0, args, kwargs, bounds)
    task = Task(with_keywords, fun, (batch_data.arguments(tuple(args), batch), dict(kwargs or {})), home)
    omits = check_choice("nan_policy", nan_policy, ("omit", "propagate")) == "omit"
    box = _box(start, "x0", bounds, batch, n, home)
    if len(batch) == 1 < batch[0] and any(getattr(each, "shape", None) == batch for each in args):
        # One number for each item, or as many shared samples as there are starts?
        shared = task._replace(
            arguments=(batch_data.arguments(tuple(args), batch, is_shared=True), task.arguments[1])
        )
        if (result_size(task, box) or 0) < n <= (result_size(shared, box) or 0):
            raise batch_data.refuse_ambiguity(batch)
    return solve_batch(task, batch, box, _options(**options), omits)


def _box(
    start: torch.Tensor | None, name: str, bounds: Any, batch: tuple[int, ...], n: int, home: Any
) -> Box:
    device = home or CPU
    lower, upper = batch_data.limits_by_item(bounds, batch, n, device)
    if start is not None:
        start = batch_data.rows_by_item(start.detach(), name, batch, n).to(device, torch.float64)
    elif lower is None:
        start = torch.ones(1, n, dtype=torch.float64, device=device)
    else:
        start = default_start(lower, upper)
    checks.check_inside(start, lower, upper, name)
    return Box(start, lower, upper)


def _options(
    absolute_sigma: bool = False,
    loss: str = "linear",
    f_scale: float = 1.0,
    x_scale: Any = None,
    ftol: float | None = AUTO,
    xtol: float | None = AUTO,
    gtol: float | None = AUTO,
    max_nfev: int | None = None,
    device: DeviceLike = None,
    precision: str = "mixed",
    progress: Progress = False,
    chunk_size: int | None = None,
    distributed: Distributed = False,
    **unknown: Any,
) -> Options:
    if unknown:
        raise TypeError(f"A batched fit takes no keyword {next(iter(unknown))!r}.")
    if not (chunk_size is None or (isinstance(chunk_size, int) and chunk_size > 0)):
        raise ValueError(f"chunk_size must be None or a whole number above 0, not {chunk_size!r}.")
    settings = checks.settings_of("trf", ftol, xtol, gtol, max_nfev, loss, f_scale)
    team = Team.of(distributed)
    return Options(
        settings._replace(absolute_sigma=bool(absolute_sigma)),
        x_scale,
        device,
        precision,
        False if progress is True and team.rank else progress,
        chunk_size,
        team,
    )
