"""Moving a cloud from one file to another."""

from collections.abc import Sequence
from pathlib import Path

from numpy.typing import ArrayLike

from gpusolve.feedback import Progress
from gpusolve.io.cloud_file import CloudFile
from gpusolve.io.files import PathLike, refuse_inputs
from gpusolve.io.formats import check_destination, read_cloud, write_cloud


def move_file(
    source_path: PathLike,
    output_path: PathLike,
    pose: ArrayLike,
    into: CloudFile | None = None,
    progress: Progress | None = None,
    *,
    columns: str | Sequence[str] | None = None,
    decimal: str | None = None,
) -> None:
    """Write `read_cloud(source_path).moved(pose, into)`. From LAS or LAZ to either, the file is streamed.

    Args:
        source_path: a cloud in any format.
        output_path: another file, which is replaced only once the new one is whole.
        pose: a rigid or similarity `T_target_source`.
        into: the target, whose CRS the output takes as in `CloudFile.moved`.
        progress: called with "move", the points that are done, and their number.
        columns, decimal: for a source of text, as in `read_cloud`.
    """
    source, output = Path(source_path), Path(output_path)
    check_destination(output)
    refuse_inputs(output, [source], "The output")

    def report(done: int, total: int) -> None:
        if progress:
            progress("move", done, total)

    if streams(source, output):
        from gpusolve.io import las

        las.move(source, output, pose, into, report)
    else:
        cloud = read_cloud(source, columns=columns, decimal=decimal).moved(pose, into)
        write_cloud(output, cloud)
        report(len(cloud.points), len(cloud.points))


def streams(source: Path, output: Path) -> bool:
    """Whether `move_file` moves this file without holding it in memory."""
    return {source.suffix.lower(), output.suffix.lower()} <= {".las", ".laz"}
