"""`gpusolve solve`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from gpusolve.choices import LOSSES, PROBLEM_SOLVERS
from gpusolve.cli.commands import shared
from gpusolve.cli.outcome import Outcome


def solve(
    file: Annotated[
        Path,
        Argument(
            help="A .toml problem file, a .g2o pose graph, or a BAL file (.bal, .txt); also .gz or .bz2."
        ),
    ],
    robust: Annotated[
        bool | None, Option("--robust", help="g2o: find and reject false loop closures.")
    ] = None,
    repair_information: Annotated[
        bool | None,
        Option("--repair-information", help="g2o: set negative eigenvalues of information to zero."),
    ] = None,
    loss: Annotated[str | None, Option(help=f"BAL: {', '.join(LOSSES)}.")] = None,
    loss_scale: Annotated[
        float | None, Option(help="BAL: where outliers begin, in pixels. By default, 1.")
    ] = None,
    max_iterations: shared.MaxIterations = None,
    max_time: Annotated[float | None, Option(help="g2o, BAL: give up after this many seconds.")] = None,
    function_tolerance: Annotated[
        float | None, Option(help="g2o, BAL: stop once a step lowers the cost by less than this share.")
    ] = None,
    linear_solver: Annotated[str | None, Option(help=f"{', '.join(PROBLEM_SOLVERS)}.")] = None,
    precision: shared.Precision = None,
    device: shared.Device = None,
    output: shared.Output = None,
    residuals: shared.Residuals = None,
    thin: shared.Thin = None,
    poses: shared.Poses = None,
    poses_format: shared.PosesFormat = None,
    graph: shared.Graph = None,
    report: shared.Report = None,
    json: shared.Json = False,
    verbose: Annotated[
        bool | None,
        Option("--verbose", "-v", help="g2o, BAL: print progress and a report on standard error."),
    ] = None,
) -> Outcome | None:
    """Solve a pose graph, a bundle adjustment, or a problem file: a curve fit, matched points or scans."""
    options = shared.given(locals(), "file")
    from gpusolve.cli.file_kinds import solve_file

    return solve_file(file, options)
