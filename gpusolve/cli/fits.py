"""A curve fit, from its problem file to its report."""

import warnings
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

import gpusolve
from gpusolve.cli.fit_file import Fit, write_fit
from gpusolve.cli.fit_samples import Samples, read_samples
from gpusolve.cli.keywords import check_options
from gpusolve.cli.outcome import Outcome, plain
from gpusolve.cli.output import check_report, conclude, with_report
from gpusolve.cli.progress import LongRunProgress
from gpusolve.cli.summary import summarize_fit
from gpusolve.io.files import check_writable, named_errors, plain_suffix, refuse_inputs


@np.errstate(all="ignore")  # a formula that overflows is refused at the start, or rejected as a step
def solve_fit(fit: Fit, output: Path | None, report: Path | None = None, **given: Any) -> Outcome:
    """Solve the fit and, if that succeeds, write it to `output`. `given` are the command's options."""
    if "linear_solver" in given:
        raise ValueError(f"--linear-solver does not apply to a curve fit, which {fit.path} is.")
    if "max_iterations" in given:
        given["max_nfev"] = given.pop("max_iterations")
    fit = replace(fit, options=fit.options | check_options("curve_fit", given))
    if output is not None:
        refuse_inputs(output, [fit.path, fit.data])
        check_writable(output)
        if plain_suffix(output) != ".toml":
            raise ValueError(
                f"--output {output} would be a problem file, whatever its name. End it in .toml."
            )
    check_report(report, [fit.path, fit.data], [output])
    with LongRunProgress().during("fitting"):
        samples = read_samples(fit)
        with named_errors(fit.path):
            result, record = _solve(fit, samples, history=report is not None)
    write = partial(write_fit, fit=fit, values=record["parameters"], errors=record["standard_errors"])
    record = plain(record)
    outcome = conclude(
        record, summarize_fit(record), output, write, "The fit was found, but it was not written."
    )
    return with_report(outcome, report, partial(_report, fit, samples, result, record))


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
    # These import torch and SciPy's optimisers, which the checks before need not wait for.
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
