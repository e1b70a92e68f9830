"""`gpusolve merge`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from gpusolve.cli.commands import shared
from gpusolve.cli.outcome import Outcome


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
    where: shared.Where = None,
    columns: shared.Columns = None,
    decimal: shared.Decimal = None,
    seed: shared.Seed = None,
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
    thin: shared.Thin = None,
    poses: shared.Poses = None,
    poses_format: shared.PosesFormat = None,
    graph: shared.Graph = None,
    progress: Annotated[
        bool | None, Option(help="Print progress on standard error. By default, in long runs.")
    ] = None,
    distributed: Annotated[
        bool | None, Option("--distributed", help="Share the work among the processes of torchrun.")
    ] = None,
    report: shared.Report = None,
    json: shared.Json = False,
) -> Outcome | None:
    """Bring many scans into one frame. Those that are placed are written, even if others are not."""
    options = shared.given(locals(), "scans", "pairs")
    from gpusolve.cli.keywords import check_options
    from gpusolve.cli.merges import Merge, solve_merge
    from gpusolve.cli.output import take_outputs

    outputs = take_outputs(options)
    if pairs:
        options["pairs"] = [[name.strip() for name in pair.split(",")] for pair in pairs]
    return solve_merge(Merge(scans, check_options("register_many", options)), outputs)
