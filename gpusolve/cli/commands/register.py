"""`gpusolve register`."""

from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from gpusolve.choices import MOTIONS
from gpusolve.cli.commands import shared
from gpusolve.cli.outcome import Outcome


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
    seed: shared.Seed = None,
    challenge: Annotated[
        bool | None,
        Option(help="Compare a refined pose that is in doubt with those of a search. On by default."),
    ] = None,
    scale: Annotated[bool | None, Option("--scale", help="Also find a factor of scale.")] = None,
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
    source_weights: shared.Weights = None,
    target_weights: shared.Weights = None,
    where: shared.Where = None,
    source_where: shared.OwnWhere = None,
    target_where: shared.OwnWhere = None,
    columns: shared.Columns = None,
    decimal: shared.Decimal = None,
    method: shared.Method = None,
    voxel_size: shared.VoxelSize = None,
    max_distance: shared.MaxDistance = None,
    loss: shared.Loss = None,
    loss_scale: shared.LossScale = None,
    max_iterations: shared.MaxIterations = None,
    linear_solver: shared.LinearSolver = None,
    precision: shared.Precision = None,
    device: shared.Device = None,
    output: shared.Output = None,
    residuals: shared.Residuals = None,
    report: shared.Report = None,
    json: shared.Json = False,
) -> Outcome:
    """Find the pose that moves SOURCE onto TARGET, in 3D or 2D. Lengths are in the clouds' own unit."""
    options = shared.given(locals(), "source", "target", "prior", "prior_deviations", "prior_covariance")
    from gpusolve.cli.keywords import check_options
    from gpusolve.cli.output import take_outputs
    from gpusolve.cli.pairs import Pair, solve_pair

    outputs = take_outputs(options)
    reading: dict[str, Any] = {name: options.pop(name) for name in ("columns", "decimal") if name in options}
    belief = {"pose": prior, "deviations": _numbers_or_path(prior_deviations), "covariance": prior_covariance}
    if parts := shared.given(belief):
        options["prior"] = parts
    return solve_pair(Pair("register", source, target, check_options("register", options), reading), outputs)


def _numbers_or_path(text: str | None) -> list[float] | str | None:
    try:
        return None if text is None else [float(word) for word in text.strip("[]").replace(",", " ").split()]
    except ValueError:
        return text
