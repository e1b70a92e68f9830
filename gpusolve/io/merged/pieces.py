"""Each scan as a piece of the merged cloud: its columns, once it is read and moved."""

import os
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from gpusolve.io.cloud_file import CloudFile, Columns
from gpusolve.io.files import PathLike
from gpusolve.io.formats import checked_cloud, read_cloud
from gpusolve.io.merged.thinning import first_in_voxels
from gpusolve.io.names import AXES, NORMALS, find_normals
from gpusolve.io.trajectory.poses import is_known

SCAN_FIELD = "scan_index"
Source = CloudFile | ArrayLike | PathLike | Callable[[], CloudFile]
_MOST_THREADS = 4  # each holds a scan


@dataclass(frozen=True)
class Piece:
    columns: Columns  # float64 x, y and z, then the fields, each with one value in a row
    left_out: list[str]

    @property
    def coordinates(self) -> list[np.ndarray]:
        return [self.columns[axis] for axis in AXES if axis in self.columns]

    @property
    def count(self) -> int:
        return len(self.columns["x"])

    def take(self, rows: np.ndarray) -> "Piece":
        return Piece({name: column[rows] for name, column in self.columns.items()}, self.left_out)


def read_pieces(sources: Sequence[Source], poses: np.ndarray, voxel_size: float | None) -> Iterator[Piece]:
    """The scans that have a pose, in order, each thinned on its own. A few are read ahead."""

    def piece_of(scan: int) -> Piece:
        piece = _moved(_cloud(sources[scan], scan, poses.shape[-1] - 1), poses[scan], scan)
        return piece.take(first_in_voxels(piece.coordinates, voxel_size)) if voxel_size else piece

    threads = min(_MOST_THREADS, os.cpu_count() or 1)
    with ThreadPoolExecutor(threads) as pool:
        ahead: deque[Future[Piece]] = deque()
        for scan in np.flatnonzero(is_known(poses)).tolist():
            ahead.append(pool.submit(piece_of, scan))
            if len(ahead) > threads:
                yield ahead.popleft().result()
        while ahead:
            yield ahead.popleft().result()


def _cloud(source: Source, scan: int, dimensions: int) -> CloudFile:
    name = os.fspath(source) if isinstance(source, str | os.PathLike) else f"scans[{scan}]"
    loaded = read_cloud(source) if isinstance(source, str | os.PathLike) else source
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
    left_out = [name for name, table in cloud.elements.items() if any(map(len, table.values()))]
    # Scans that spell their normals differently still share the columns.
    spelling = dict(zip(find_normals(moved.fields, len(columns)), NORMALS, strict=False))
    fields: Columns = {}
    for name, column in moved.fields.items():
        if column.dtype.kind not in "biufSTU" or column.ndim > 2:
            left_out.append(name)
        elif column.ndim == 2:
            fields |= {f"{name}_{index}": entries for index, entries in enumerate(column.T)}
        else:
            fields[spelling.get(name, name)] = column
    fields = {f"earlier_{name}" if name.endswith(SCAN_FIELD) else name: each for name, each in fields.items()}
    return Piece(columns | fields | {SCAN_FIELD: np.full(len(moved.points), scan, np.int32)}, left_out)
