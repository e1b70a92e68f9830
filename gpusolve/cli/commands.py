"""The commands and their options. Each imports its work only when it runs."""

from pathlib import Path
from typing import Annotated, Any

import typer
from typer import Argument, Option

from gpusolve import __version__
from gpusolve.choices import LOSSES, MOTIONS, PROBLEM_SOLVERS
from gpusolve.cli.option_types import (
    Columns,
    Decimal,
    Device,
    Graph,
    Json,
    LinearSolver,
    Loss,
    LossScale,
    MaxDistance,
    MaxIterations,
    Method,
    Output,
    OwnWhere,
    Poses,
    PosesFormat,
    Precision,
    Report,
    Residuals,
    Seed,
    Thin,
    VoxelSize,
    Weights,
    Where,
)
from gpusolve.cli.outcome import Outcome

app = typer.Typer(add_completion=False, context_settings={"help_option_names": ["-h", "--help"]})


def _given(options: dict[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in options.items() if value is not None}


def _numbers_or_path(text: str | None) -> list[float] | str | None:
    try:
        return None if text is None else [float(word) for word in text.strip("[]").replace(",", " ").split()]
    except ValueError:
        return text


def _print_version(asked: bool) -> None:
    if asked:
        print(f"gpusolve {__version__}")
        raise typer.Exit


@app.callback()
def root(
    version: Annotated[bool, Option("--version", callback=_print_version, help="Print the version.")] = False,
) -> None:
    """Register point clouds, fit curves, and solve pose graphs and bundles, on the GPU or the CPU.

    Exit status: 0 solved, 1 not solved, 2 bad input.
    """


@app.command()
def register(
    source: Annotated[Path, Argument(help="The cloud to move: PLY, PCD, LAS, LAZ, E57, text and more.")],
    target: Annotated[Path, Argument(help="The cloud or mesh that stays in place.")],
    init: Annotated[
        str | None,
        Option(
            metavar="PATH|global",
            help="A pose to refine (text, .npy or --json's output), or global to search. "
            "By default: the identity, and a search if that fails.",
        ),
    ] = None,
    seed: Seed = None,
    challenge: Annotated[
        bool | None,
        Option(help="Compare a refined pose that is in doubt with those of a search. On by default."),
    ] = None,
    scale: Annotated[bool, Option("--scale", help="Also find a factor of scale.")] = False,
    lock: Annotated[
        list[str] | None,
        Option(metavar="NAME,...", help=f"Motions to keep as they start: {', '.join(MOTIONS)}. Repeatable."),
    ] = None,
    prior: Annotated[
        str | None,
        Option(metavar="PATH", help="A pose to stay near. An earlier run's .json also gives the covariance."),
    ] = None,
    prior_deviations: Annotated[
        str | None,
        Option(
            metavar="N,...|PATH",
            help="Its standard deviations, ordered as --lock's names; angles in radians, inf if unknown.",
        ),
    ] = None,
    prior_covariance: Annotated[
        str | None, Option(metavar="PATH", help="Or its covariance: 6x6, 3x3 in 2D, or the diagonal.")
    ] = None,
    source_weights: Weights = None,
    target_weights: Weights = None,
    where: Where = None,
    source_where: OwnWhere = None,
    target_where: OwnWhere = None,
    columns: Columns = None,
    decimal: Decimal = None,
    method: Method = None,
    voxel_size: VoxelSize = None,
    max_distance: MaxDistance = None,
    loss: Loss = None,
    loss_scale: LossScale = None,
    max_iterations: MaxIterations = None,
    linear_solver: LinearSolver = None,
    precision: Precision = None,
    device: Device = None,
    output: Output = None,
    residuals: Residuals = None,
    report: Report = None,
    json: Json = False,
) -> Outcome:
    """Find the pose that moves SOURCE onto TARGET, in 3D or 2D. Lengths are in the clouds' own unit."""
    from gpusolve.cli.jobs import Job, run
    from gpusolve.cli.keywords import check_options

    expected = {
        "pose": prior,
        "deviations": _numbers_or_path(prior_deviations),
        "covariance": prior_covariance,
    }
    options = {
        "init": init,
        "seed": seed,
        "challenge": challenge,
        "scale": scale or None,
        "lock": lock or None,
        "prior": _given(expected) or None,
        "source_weights": source_weights,
        "target_weights": target_weights,
        "where": where or None,
        "source_where": source_where or None,
        "target_where": target_where or None,
        "method": method,
        "voxel_size": voxel_size,
        "max_distance": max_distance,
        "loss": loss,
        "loss_scale": loss_scale,
        "max_iterations": max_iterations,
        "linear_solver": linear_solver,
        "precision": precision,
        "device": device,
    }
    reading = _given({"columns": columns, "decimal": decimal})
    job = Job("register", source, target, check_options("register", _given(options)), reading=reading)
    return run(job, output, residuals, report)


@app.command()
def merge(
    scans: Annotated[
        list[Path],
        Argument(
            metavar="SCAN|FOLDER",
            readable=False,
            help="Clouds, in the order given; or a folder or a quoted pattern, in natural order.",
        ),
    ],
    init: Annotated[
        str | None,
        Option(
            metavar="PATH",
            help="Rough poses: JSON by name, TUM, KITTI, .npy or .g2o. 'global' ignores an E57's or PTX's.",
        ),
    ] = None,
    anchor: Annotated[
        str | None, Option(metavar="NAME", help="The scan that fixes the frame. By default, the first.")
    ] = None,
    sequence: Annotated[
        bool | None, Option(help="Whether each scan overlaps the next. By default, from the data.")
    ] = None,
    pairs: Annotated[
        list[str] | None, Option(metavar="NAME,NAME", help="A further pair to try. Repeatable.")
    ] = None,
    refine: Annotated[
        bool | None, Option(help="Refine all poses jointly on the points. On by default.")
    ] = None,
    where: Where = None,
    columns: Columns = None,
    decimal: Decimal = None,
    seed: Seed = None,
    method: Method = None,
    voxel_size: VoxelSize = None,
    max_distance: MaxDistance = None,
    loss: Loss = None,
    loss_scale: LossScale = None,
    max_iterations: MaxIterations = None,
    linear_solver: LinearSolver = None,
    precision: Precision = None,
    device: Device = None,
    output: Output = None,
    thin: Thin = None,
    poses: Poses = None,
    poses_format: PosesFormat = None,
    graph: Graph = None,
    progress: Annotated[
        bool | None, Option(help="Print progress on standard error. By default, in long runs.")
    ] = None,
    distributed: Annotated[
        bool, Option("--distributed", help="Share the work among the processes of torchrun.")
    ] = False,
    report: Report = None,
    json: Json = False,
) -> Outcome | None:
    """Bring many scans into one frame. Those that are placed are written, even if others are not."""
    from gpusolve.cli.keywords import check_options
    from gpusolve.cli.merges import Merge, MergeOutputs, run_merge

    options = {
        "init": init,
        "anchor": anchor,
        "sequence": sequence,
        "pairs": [[name.strip() for name in pair.split(",")] for pair in pairs] if pairs else None,
        "refine": refine,
        "where": where or None,
        "columns": columns,
        "decimal": decimal,
        "seed": seed,
        "method": method,
        "voxel_size": voxel_size,
        "max_distance": max_distance,
        "loss": loss,
        "loss_scale": loss_scale,
        "max_iterations": max_iterations,
        "linear_solver": linear_solver,
        "precision": precision,
        "progress": progress,
        "distributed": distributed or None,
        "device": device,
    }
    job = Merge(scans, check_options("register_many", _given(options)))
    return run_merge(job, MergeOutputs(output, thin, poses, poses_format, graph, report))


@app.command()
def solve(
    file: Annotated[
        Path,
        Argument(
            help="A .toml problem file, a .g2o pose graph, or a BAL file (.bal, .txt); also .gz or .bz2."
        ),
    ],
    robust: Annotated[bool, Option("--robust", help="g2o: find and reject false loop closures.")] = False,
    repair_information: Annotated[
        bool, Option("--repair-information", help="g2o: set negative eigenvalues of information to zero.")
    ] = False,
    loss: Annotated[str | None, Option(help=f"BAL: {', '.join(LOSSES)}.")] = None,
    loss_scale: Annotated[
        float | None, Option(help="BAL: where outliers begin, in pixels. By default, 1.")
    ] = None,
    max_iterations: MaxIterations = None,
    max_time: Annotated[float | None, Option(help="g2o, BAL: give up after this many seconds.")] = None,
    function_tolerance: Annotated[
        float | None, Option(help="g2o, BAL: stop once a step lowers the cost by less than this share.")
    ] = None,
    linear_solver: Annotated[str | None, Option(help=f"{', '.join(PROBLEM_SOLVERS)}.")] = None,
    precision: Precision = None,
    device: Device = None,
    output: Output = None,
    residuals: Residuals = None,
    thin: Thin = None,
    poses: Poses = None,
    poses_format: PosesFormat = None,
    graph: Graph = None,
    report: Report = None,
    json: Json = False,
    verbose: Annotated[
        bool, Option("--verbose", "-v", help="g2o, BAL: print progress and a report on standard error.")
    ] = False,
) -> Outcome | None:
    """Solve the registration, curve fit, pose graph or bundle adjustment in FILE."""
    from gpusolve.cli.file_kinds import BUNDLE, GRAPH, kind_of
    from gpusolve.cli.fits import solve_fit
    from gpusolve.cli.jobs import Job, run
    from gpusolve.cli.keywords import check_options
    from gpusolve.cli.merges import Merge, MergeOutputs, run_merge
    from gpusolve.cli.models import solve_bundle, solve_graph
    from gpusolve.cli.problem_file import read_problem

    options: dict[str, Any] = {
        "robust": robust or None,
        "repair_information": repair_information or None,
        "loss": loss,
        "loss_scale": loss_scale,
        "max_iterations": max_iterations,
        "max_time": max_time,
        "function_tolerance": function_tolerance,
        "linear_solver": linear_solver,
        "precision": precision,
        "device": device,
        "verbose": verbose or None,
    }
    given = _given(options)
    of_merge: dict[str, Any] = _given(
        {"thin": thin, "poses": poses, "poses_format": poses_format, "graph": graph}
    )
    kind = kind_of(file, given | of_merge | _given({"residuals": residuals}))
    if kind is GRAPH:
        return solve_graph(file, output, report=report, **given)
    if kind is BUNDLE:
        return solve_bundle(file, output, report=report, **given)
    job = read_problem(file)
    if residuals is not None and not isinstance(job, Job):
        other = "a set of many scans" if isinstance(job, Merge) else "a curve fit"
        raise ValueError(f"{file}: --residuals applies to register and align, and this is {other}.")
    if isinstance(job, Merge):
        job.options.update(check_options("register_many", given))
        return run_merge(job, MergeOutputs(output, report=report, **of_merge))
    for option in of_merge:
        raise ValueError(f"{file}: --{option.replace('_', '-')} applies only to the kind register_many.")
    if not isinstance(job, Job):
        return solve_fit(job, output, report=report, **given)
    job.options.update(check_options(job.kind, given))
    return run(job, output, residuals, report)


@app.command()
def doctor(
    device: Annotated[str | None, Option(help="Test only this device: cpu, cuda or cuda:N.")] = None,
    json: Json = False,
) -> Outcome:
    """Show the devices, compilers and cache, and test each device on a small scene."""
    from gpusolve.cli.doctor import examine

    return examine(device)
