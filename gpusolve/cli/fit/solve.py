"""A curve fit, from its problem file to its report."""

import warnings
from functools import partial
from typing import Any

import numpy as np

import gpusolve
from gpusolve.cli.fit.problem import Fit, write_fit
from gpusolve.cli.fit.samples import Samples, read_samples
from gpusolve.cli.outcome import Outcome, plain
from gpusolve.cli.output import Outputs, misnamed, with_file, with_report
from gpusolve.cli.progress import LongRunProgress
from gpusolve.cli.startup import load_torch
from gpusolve.cli.summary import summarize_fit
from gpusolve.io.files import named_errors, plain_suffix


@np.errstate(all="ignore")  # a formula that overflows is refused at the start, or rejected as a step
def solve_fit(fit: Fit, outputs: Outputs) -> Outcome:
    """Solve the fit and, if that succeeds, write it as a problem file."""
    outputs.check([fit.path, fit.data])
    if outputs.output and plain_suffix(outputs.output) != ".toml":
        raise misnamed("--output", outputs.output, "a problem file", ".toml")
    with LongRunProgress().during("fitting"):
        samples = read_samples(fit)
        with named_errors(fit.path):
            result, record = _solve(fit, samples, history=outputs.report is not None)
    write = partial(write_fit, fit=fit, values=record["parameters"], errors=record["standard_errors"])
    record = plain(record)
    outcome = Outcome.of(record, summarize_fit(record))
    outcome = with_file(
        outcome, "output", outputs.output, write, "The fit was found, but it was not written."
    )
    return with_report(outcome, outputs.report, partial(_report, fit, samples, result, record))


def _report(fit: Fit, samples: Samples, result: Any, record: dict[str, Any]) -> Any:
    notes = {f"{name} (fixed)": record["parameters"][name] for name in record["fixed"]}
    notes |= {"at their bounds": record["at_bounds"], "rows skipped": len(record["skipped_lines"])}
    return gpusolve.report.fit(
        samples.model,
        samples.x,
        samples.y,
        result,
        samples.sigma,
        x_names=samples.names,
        y_name=str(fit.document["y"]),
        parameter_names=[name for name in fit.parameters if name not in record["fixed"]],
        name=f"{record['formula']} to {fit.data}",
        notes=notes,
    )


def _solve(fit: Fit, samples: Samples, history: bool) -> tuple[Any, dict[str, Any]]:
    """The model has only the free parameters.

    Equal bounds would fix the others too, but would refuse `method = "lm"` and change what `x_scale` and
    `maxfev` count.
    """
    load_torch()
    from scipy.optimize import OptimizeWarning

    from gpusolve.optimize import fit_curve

    names = np.array(list(fit.parameters))
    x, lower, upper, is_fixed = (np.array(each) for each in zip(*fit.parameters.values(), strict=True))
    free = np.flatnonzero(~is_fixed)
    options = {name: value for name, value in fit.options.items() if name != "nan_policy"}
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", OptimizeWarning)  # the report says which errors are infinite
        result = fit_curve(
            samples.model,
            samples.x,
            samples.y,
            x[free],
            samples.sigma,
            bounds=(lower[free], upper[free]),
            history=history,
            **options,
        )
    x[free] = result.x
    covariance = np.zeros((len(x), len(x)))
    covariance[np.ix_(free, free)] = result.covariance if result.success else np.nan
    return result, {
        "success": bool(result.success),
        "status": result.reason,
        "message": result.message,
        "formula": fit.document["formula"],
        "parameters": dict(zip(fit.parameters, x.tolist(), strict=True)),
        "standard_errors": dict(zip(fit.parameters, np.sqrt(covariance.diagonal()).tolist(), strict=True)),
        "fixed": names[is_fixed],
        "at_bounds": names[~is_fixed & ((x == lower) | (x == upper))],
        "x": x,
        "covariance": covariance,
        "rank": result.rank,
        "cost": result.cost,
        "rmse": np.sqrt(np.mean((samples.model(samples.x, *x[free]) - samples.y) ** 2)),
        "samples": len(samples.y),
        "skipped_lines": samples.skipped_lines,
        "iterations": result.nit,
        "nfev": result.nfev,
        "derivatives": result.derivatives,
        "device": result.device,
    }
