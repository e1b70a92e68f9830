"""The merged cloud, in memory or straight into a file."""

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from numbers import Real
from pathlib import Path
from typing import BinaryIO

import numpy as np
from numpy.typing import ArrayLike

from gpusolve.io.cloud_file import CloudFile
from gpusolve.io.files import PathLike, replacing
from gpusolve.io.formats import check_destination, warn_of_left_out, write_cloud
from gpusolve.io.merged.fields import Fields
from gpusolve.io.merged.pieces import Piece, Source, read_pieces
from gpusolve.io.merged.thinning import first_in_voxels
from gpusolve.io.names import AXES
from gpusolve.io.ply.appending import Appender, in_standard_types
from gpusolve.io.trajectory.poses import checked_poses, is_known

Progress = Callable[[str, int, int], object]
_LEAST_PENDING = 1 << 21  # rows that may wait to be thinned against each other


def merge_clouds(
    scans: Sequence[Source],
    poses: ArrayLike,
    voxel_size: float | None = None,
    progress: Progress | None = None,
) -> CloudFile:
    """The scans in one frame, in float64, with their fields and each point's `scan_index`.

    Args:
        scans: arrays, `CloudFile`s or paths. One whose pose is NaN is left out, and not read.
        poses: each scan's `T_world_scan`.
        voxel_size: keeps only the first point in each voxel. None or 0 keeps every row.
        progress: called with "merge", the scans that are done, and their number.
    """
    pieces = _reader(scans, poses, voxel_size, progress)()
    kept = _thinned(pieces, voxel_size) if voxel_size else list(pieces)
    fields = Fields(kept)
    filled = list(map(fields.filled, kept))
    columns = {name: np.concatenate([each[name] for each in filled]) for name in fields.types}
    fields.warn()
    return CloudFile(np.stack([columns.pop(axis) for axis in AXES if axis in columns], axis=1), columns)


def write_merged(
    path: PathLike,
    scans: Sequence[Source],
    poses: ArrayLike,
    voxel_size: float | None = None,
    progress: Progress | None = None,
) -> None:
    """Write the cloud of `merge_clouds`. PLY is written scan by scan, so the scans need not fit in memory."""
    file = Path(path)
    check_merged_destination(file, voxel_size)
    if voxel_size or file.suffix.lower() != ".ply":
        write_cloud(file, merge_clouds(scans, poses, voxel_size, progress))
        return
    read = _reader(scans, poses, None, progress)
    with replacing(file) as stream:
        _write_ply(stream, file, read)


def check_merged_destination(path: Path, voxel_size: float | None) -> None:
    """Raise the error that `write_merged` would, before the work that finds the poses."""
    _check_voxel_size(voxel_size)
    check_destination(path)
    if path.suffix.lower() == ".bin":
        raise ValueError(
            f"{path}: KITTI .bin holds neither doubles nor each point's scan. Write .ply, .npy or .csv."
        )


def _check_voxel_size(voxel_size: float | None) -> None:
    if voxel_size is not None and not (isinstance(voxel_size, Real) and 0 <= voxel_size < math.inf):
        raise ValueError(f"The voxel size for thinning must be a length, or 0 for none, not {voxel_size!r}.")


def _reader(
    scans: Sequence[Source], poses: ArrayLike, voxel_size: float | None, progress: Progress | None
) -> Callable[[], Iterator[Piece]]:
    _check_voxel_size(voxel_size)
    matrices = checked_poses("poses", poses)
    if len(matrices) != len(scans):
        raise ValueError(f"There are {len(matrices)} poses for {len(scans)} scans.")
    if not (total := int(is_known(matrices).sum())):
        raise ValueError("No scan has a pose, so there is nothing to merge.")

    def read() -> Iterator[Piece]:
        for done, piece in enumerate(read_pieces(scans, matrices, voxel_size), start=1):
            yield piece
            if progress:
                progress("merge", done, total)

    return read


def _thinned(pieces: Iterable[Piece], voxel_size: float) -> list[Piece]:
    """Thins whenever the rows have doubled, so that memory follows the result and not the scans."""
    kept: list[Piece] = []
    rows = settled = 0
    for piece in pieces:
        kept.append(piece)
        rows += piece.count
        if rows > 2 * settled + _LEAST_PENDING:
            kept = _thinned_together(kept, voxel_size)
            rows = settled = sum(each.count for each in kept)
    return _thinned_together(kept, voxel_size)


def _thinned_together(pieces: list[Piece], voxel_size: float) -> list[Piece]:
    axes = zip(*(each.coordinates for each in pieces), strict=True)
    rows = first_in_voxels([np.concatenate(axis) for axis in axes], voxel_size)
    starts = np.cumsum([0, *(each.count for each in pieces[:-1])])
    owned = np.split(rows, np.searchsorted(rows, starts[1:]))
    return [
        piece if len(own) == piece.count else piece.take(own - start)
        for piece, own, start in zip(pieces, owned, starts, strict=True)
    ]


def _write_ply(stream: BinaryIO, path: Path, read: Callable[[], Iterator[Piece]]) -> None:
    """One pass if the first scan's columns suit the rest. Otherwise that pass learns them for a second."""
    fields, appender, not_held = Fields(), None, set()

    def held(piece: Piece) -> Piece:
        columns = in_standard_types(piece.columns)
        not_held.update(piece.columns.keys() - columns.keys())
        return Piece(columns, piece.left_out)

    for piece in map(held, read()):
        fields.add(piece)
        appender = appender or Appender(stream, fields.types)
        if appender.types == fields.types:
            appender.append(fields.filled(piece))
    if appender is None or appender.types != fields.types:
        appender = Appender(stream, fields.types)
        for piece in map(held, read()):
            appender.append(fields.filled(piece))
    appender.finish()
    fields.warn()
    warn_of_left_out(path, sorted(not_held))
