"""KITTI's Velodyne scans: x, y, z and reflectance as little-endian float32, with no header."""

from pathlib import Path
from typing import BinaryIO

import numpy as np

from gpusolve.io.assemble import from_named
from gpusolve.io.cloud_file import CloudFile, Layout, fits_float32, is_numeric
from gpusolve.io.files import checked_size
from gpusolve.io.names import AXES, positional_name

_INTENSITY_NAMES = ("intensity", "reflectance", "scalar_intensity", positional_name(3))


def read(path: Path) -> CloudFile:
    size = checked_size(path)
    if size % 16:
        raise ValueError(f"{size} bytes is not a whole number of 16-byte KITTI points. Is it cut short?")
    rows = np.fromfile(path, "<f4").reshape(-1, 4)
    if not _could_be_intensity(rows[:, 3]):
        raise ValueError(
            "every fourth number should be a reflectance, and many are negative. "
            "A .bin file must hold float32 x, y, z, reflectance, as KITTI's do."
        )
    return from_named(dict(zip((*AXES, "intensity"), rows.T, strict=True)), Layout())


def write(stream: BinaryIO, cloud: CloudFile) -> list[str]:
    if cloud.points.shape[1] != 3:
        raise ValueError("KITTI .bin holds only 3D points. Write .ply, .npy or .csv.")
    if cloud.points.dtype != np.float32 and not fits_float32(cloud.points):
        raise ValueError(
            "KITTI .bin holds only float32, which is too coarse this far from the origin. "
            "Write .ply, .npy or .csv."
        )
    rows = np.zeros((len(cloud.points), 4), "<f4")
    for axis in range(3):  # several times faster than copying rows of three
        rows[:, axis] = cloud.points[:, axis]
    kept = next((name for name, column in cloud.fields.items() if _is_intensity(name, column)), None)
    if kept:
        rows[:, 3] = cloud.fields[kept]
    stream.write(rows.data)
    return [name for name in cloud.fields if name != kept]


def _is_intensity(name: str, column: np.ndarray) -> bool:
    return name.lower() in _INTENSITY_NAMES and is_numeric(column) and _could_be_intensity(column)


def _could_be_intensity(column: np.ndarray) -> bool:
    """Scans with three or five numbers a point, read four at a time, put coordinates in this column."""
    return bool(np.count_nonzero(column < 0) <= 0.05 * len(column))
