"""The options that several commands share."""

from pathlib import Path
from typing import Annotated, Any

from typer import Option

from gpusolve.choices import LINEAR_SOLVERS, LOSSES, METHODS, PRECISIONS, TRAJECTORY_FORMATS

Json = Annotated[bool, Option("--json", help="Print one JSON object, and nothing else, on standard output.")]
Output = Annotated[
    Path | None,
    Option(
        "--output",
        "-o",
        readable=False,
        help="Write the moved source, the merged cloud or the solved problem here.",
    ),
]
Residuals = Annotated[
    Path | None,
    Option(
        readable=False,
        help="Write the moved source with each residual, inlier flag and deviation here, on success.",
    ),
]
Weights = Annotated[
    str | None,
    Option(metavar="PATH|FIELD", help="A file with a number for each point, or a field such as intensity."),
]
Report = Annotated[
    Path | None, Option(readable=False, help="Write a page with pictures here, as .html, even on failure.")
]
Where = Annotated[
    list[str] | None,
    Option(metavar="CONDITION", help="Register only such points, as in classification=2,6. Repeatable."),
]
OwnWhere = Annotated[list[str] | None, Option(metavar="CONDITION", help="The same for this cloud alone.")]
Columns = Annotated[
    str | None, Option(metavar="NAME,...", help="The columns of text that has no header, as in id,x,y,z.")
]
Decimal = Annotated[
    str | None, Option(metavar=".|,", help="The decimal mark of text. By default, from the data.")
]
Device = Annotated[
    str | None, Option(help="cpu, cuda or cuda:N. By default, the GPU if the job gains from it.")
]
MaxIterations = Annotated[int | None, Option(help="Give up after this many.")]
Precision = Annotated[str | None, Option(help=f"{', '.join(PRECISIONS)}.")]
Seed = Annotated[int | None, Option(help="Of the search.")]
Method = Annotated[str | None, Option(help=f"{', '.join(METHODS)}.")]
VoxelSize = Annotated[float | None, Option(help="0 keeps every point. By default, from the data.")]
MaxDistance = Annotated[float | None, Option(help="The longest match. By default, from the data.")]
Loss = Annotated[str | None, Option(help=f"{', '.join(LOSSES)}.")]
LossScale = Annotated[float | None, Option(help="Where outliers begin. By default, from the data.")]
LinearSolver = Annotated[str | None, Option(help=f"{', '.join(LINEAR_SOLVERS)}.")]
Thin = Annotated[
    float | None,
    Option(metavar="SIZE", help="Keep one point of the merged cloud in each voxel of this size."),
]
Poses = Annotated[
    Path | None, Option(readable=False, help="Write each scan's pose here: .json, .tum, .kitti or .npy.")
]
PosesFormat = Annotated[
    str | None, Option(help=f"For --poses with another extension: {', '.join(TRAJECTORY_FORMATS)}.")
]
Graph = Annotated[Path | None, Option(readable=False, help="Write the scans' pose graph here, as .g2o.")]


def given(parameters: dict[str, Any], *apart_from: str) -> dict[str, Any]:
    """The options that the user gave, of a command's `locals()`. `main` reads --json itself."""
    left_out = (*apart_from, "json")
    return {name: value for name, value in parameters.items() if value is not None and name not in left_out}
