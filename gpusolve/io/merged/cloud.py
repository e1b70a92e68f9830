"""The merged cloud, in memory or straight into a file."""

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from importlib import import_module
from numbers import Real
from pathlib import Path
from typing import BinaryIO

import numpy as np
from numpy.typing import ArrayLike

from gpusolve.feedback import Progress
from gpusolve.io.cloud_file import CloudFile, fits_float32
from gpusolve.io.files import PathLike, named_errors, replacing
from gpusolve.io.formats import FORMATS, check_destination, warn_of_left_out, write_cloud
from gpusolve.io.merged.apart import write_apart
from gpusolve.io.merged.fields import Fields
from gpusolve.io.merged.pieces import Piece, Source
from gpusolve.io.merged.posed import PosedScans
from gpusolve.io.merged.thinning import one_in_each_voxel
from gpusolve.io.names import AXES
from gpusolve.io.ply.appending import Appender, in_standard_types
from gpusolve.io.stored_scans import SEVERAL_SCANS

_LEAST_PENDING = 1 << 21  # rows that may wait to be thinned against each other


def merge_clouds(
    scans: Sequence[Source],
    poses: ArrayLike,
    voxel_size: float | None = None,
    progress: Progress | None = None,
    anchor: int | None = None,
) -> CloudFile:
    """The scans in one frame, in float64, with their fields and each point's `scan_index`.

    Args:
        scans: arrays, `CloudFile`s, `StoredScan`s or paths. The path of an E57 or PTX file stands for its
            scans, each in its own frame. One whose pose is NaN is left out, and not read.
        poses: each scan's `T_world_scan`.
        voxel_size: keeps only the first point in each voxel, a withheld one last. None or 0 keeps every row.
        progress: called with "merge", the scans that are done, and their number.
        anchor: the index of the scan whose CRS the cloud takes. None is the first with a pose.
    """
    _check_voxel_size(voxel_size)
    return _joined(PosedScans(scans, poses, progress, anchor), voxel_size)


def write_merged(
    path: PathLike,
    scans: Sequence[Source],
    poses: ArrayLike,
    voxel_size: float | None = None,
    progress: Progress | None = None,
    anchor: int | None = None,
) -> None:
    """Write the cloud of `merge_clouds`.

    Unless they are thinned, the scans go into PLY, E57 and PTX one by one, and need not fit in memory.
    E57 and PTX keep them apart, each with its pose. LAS and LAZ take the anchor's header.
    """
    file = Path(path)
    check_merged_destination(file, voxel_size)
    posed, suffix = PosedScans(scans, poses, progress, anchor), file.suffix.lower()
    if voxel_size or suffix not in (".ply", *SEVERAL_SCANS):
        cloud = _joined(posed, voxel_size, keeps_single=suffix == ".pcd")
        if suffix in (".las", ".laz"):
            with named_errors(file):
                cloud = import_module("gpusolve.io.las.merging").with_header(cloud, *posed.anchor_first())
        write_cloud(file, cloud)
        return
    with replacing(file) as stream:
        left_out = (
            _write_ply(stream, posed.pieces) if suffix == ".ply" else write_apart(stream, suffix, posed)
        )
        warn_of_left_out(file, left_out, None if FORMATS[suffix].holds_crs else posed.crs)


def check_merged_destination(path: Path, voxel_size: float | None) -> None:
    """Raise the error that `write_merged` would, before the work that finds the poses."""
    _check_voxel_size(voxel_size)
    check_destination(path)
    if path.suffix.lower() == ".bin":
        raise ValueError(
            f"{path}: KITTI .bin holds neither doubles nor each point's scan. Write .ply, .npy or .csv."
        )
    if path.suffix.lower() == ".stl":
        raise ValueError(f"{path}: STL holds only triangles, and a merged cloud has none. Write .ply.")


def _check_voxel_size(voxel_size: float | None) -> None:
    if voxel_size is not None and not (isinstance(voxel_size, Real) and 0 <= voxel_size < math.inf):
        raise ValueError(f"The voxel size for thinning must be a length, or 0 for none, not {voxel_size!r}.")


def _joined(posed: PosedScans, voxel_size: float | None, keeps_single: bool = False) -> CloudFile:
    """`keeps_single` is for PCL, whose point types take only float32 coordinates."""
    pieces = posed.pieces(voxel_size)
    kept = _thinned(pieces, voxel_size) if voxel_size else list(pieces)
    fields = Fields(kept)
    filled = list(map(fields.filled, kept))
    columns = {name: np.concatenate([each[name] for each in filled]) for name in fields.types}
    fields.warn()
    points = np.stack([columns.pop(axis) for axis in AXES if axis in columns], axis=1)
    if keeps_single and all(each.was_single for each in kept) and fits_float32(points):
        points = points.astype(np.float32)
    return CloudFile(points, columns, crs=posed.crs)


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
    is_withheld = np.concatenate([each.is_withheld for each in pieces])
    rows = one_in_each_voxel([np.concatenate(axis) for axis in axes], is_withheld, voxel_size)
    starts = np.cumsum([0, *(each.count for each in pieces[:-1])])
    owned = np.split(rows, np.searchsorted(rows, starts[1:]))
    return [
        piece if len(own) == piece.count else piece.take(own - start)
        for piece, own, start in zip(pieces, owned, starts, strict=True)
    ]


def _write_ply(stream: BinaryIO, read: Callable[[], Iterator[Piece]]) -> list[str]:
    """One pass if the first scan's columns suit the rest. Otherwise that pass learns them for a second."""
    fields, appender, not_held, factors = Fields(), None, set(), set()

    def held(piece: Piece) -> Piece:
        columns = in_standard_types(piece.columns)
        not_held.update(piece.columns.keys() - columns.keys())
        return replace(piece, columns=columns)

    for piece in map(held, read()):
        fields.add(piece)
        factors.add(fields.intensity_factor)
        appender = appender or Appender(stream, fields.types)
        if appender.types == fields.types:
            appender.append(fields.filled(piece))
    if appender is None or appender.types != fields.types or len(factors) > 1:
        appender = Appender(stream, fields.types)
        for piece in map(held, read()):
            appender.append(fields.filled(piece))
    appender.finish()
    fields.warn()
    return sorted(not_held)
