"""Each scan as a piece of the merged cloud: its columns, once it is read and moved."""

import os
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from gpusolve.io.cloud_file import CloudFile, Columns, in_single_columns, withheld_rows
from gpusolve.io.files import PathLike
from gpusolve.io.formats import checked_cloud
from gpusolve.io.merged.intensity import INTENSITY, full_scale
from gpusolve.io.merged.thinning import one_in_each_voxel
from gpusolve.io.names import AXES, WITHHELD
from gpusolve.io.stored_scans import StoredScan, scans_or_broken
from gpusolve.io.trajectory.poses import is_known

SCAN_FIELD = "scan_index"
Source = CloudFile | ArrayLike | PathLike | StoredScan | Callable[[], CloudFile]
_MOST_THREADS = 4  # each holds a scan


@dataclass(frozen=True)
class Piece:
    columns: Columns  # float64 x, y and z, then the fields, each with one value in a row
    left_out: list[str]
    was_single: bool = False  # whether the scan had its coordinates in float32
    intensity_scale: int | None = None

    @property
    def coordinates(self) -> list[np.ndarray]:
        return [self.columns[axis] for axis in AXES if axis in self.columns]

    @property
    def count(self) -> int:
        return len(self.columns["x"])

    @property
    def is_withheld(self) -> np.ndarray:
        flags = self.columns.get(WITHHELD)
        return np.zeros(self.count, bool) if flags is None else withheld_rows(flags)

    def take(self, rows: np.ndarray) -> "Piece":
        return replace(self, columns={name: column[rows] for name, column in self.columns.items()})


def expanded(sources: Sequence[Source]) -> list[Source]:
    """With each path's scans in its place."""
    groups = (scans_or_broken(each) if isinstance(each, str | os.PathLike) else [each] for each in sources)
    return [scan for group in groups for scan in group]


def read_pieces(sources: Sequence[Source], poses: np.ndarray, voxel_size: float | None) -> Iterator[Piece]:
    """The scans that have a pose, in order, each thinned on its own. A few are read ahead."""

    def piece_of(scan: int) -> Piece:
        piece = _moved(read_source(sources[scan], scan, poses.shape[-1] - 1), poses[scan], scan)
        if not voxel_size:
            return piece
        return piece.take(one_in_each_voxel(piece.coordinates, piece.is_withheld, voxel_size))

    threads = min(_MOST_THREADS, os.cpu_count() or 1)
    with ThreadPoolExecutor(threads) as pool:
        ahead: deque[Future[Piece]] = deque()
        for scan in np.flatnonzero(is_known(poses)).tolist():
            ahead.append(pool.submit(piece_of, scan))
            if len(ahead) > threads:
                yield ahead.popleft().result()
        while ahead:
            yield ahead.popleft().result()


def name_of(source: Source, scan: int) -> str:
    return source.named(str(source.path)) if isinstance(source, StoredScan) else f"scans[{scan}]"


def read_source(source: Source, scan: int, dimensions: int) -> CloudFile:
    """Of those that are `expanded`."""
    name = name_of(source, scan)
    loaded: Any = source.read() if isinstance(source, StoredScan) else source
    try:
        cloud = checked_cloud(loaded() if callable(loaded) else loaded)
    except ValueError as error:
        raise ValueError(f"{name}: {error}") from None
    if cloud.points.shape[1] != dimensions:
        raise ValueError(f"{name} is a {cloud.points.shape[1]}D cloud, and the poses are {dimensions}D.")
    return cloud


def _moved(cloud: CloudFile, pose: np.ndarray, scan: int) -> Piece:
    # In column order, the arithmetic runs along whole columns and leaves each contiguous.
    moved = CloudFile(cloud.points.astype(np.float64, order="F"), cloud.fields).moved(pose)
    columns = dict(zip(AXES, moved.points.T, strict=False))
    fields, left_out = in_single_columns(moved.fields, len(columns), "biufSTU")
    return Piece(
        columns | with_index(fields, scan, len(moved.points)),
        cloud.filled_elements() + left_out,
        cloud.points.dtype == np.float32,
        full_scale(fields[INTENSITY]) if INTENSITY in fields else None,
    )


def with_index(fields: Columns, scan: int, count: int) -> Columns:
    earlier = {
        f"earlier_{name}" if name.endswith(SCAN_FIELD) else name: each for name, each in fields.items()
    }
    return earlier | {SCAN_FIELD: np.full(count, scan, np.int32)}
