"""Small arrays that go with clouds: poses and weights."""

import json
from pathlib import Path

import numpy as np

from gpusolve.io import npy
from gpusolve.io.files import PathLike, read_text, reading
from gpusolve.io.text.table import parse_table

_BRACKETS = str.maketrans("[]", "  ")


def read_pose(path: PathLike) -> np.ndarray:
    """Read a float64 homogeneous matrix: 4x4, or 3x3 in 2D.

    The file is .npy, the JSON that `gpusolve register --json` prints, or text: the rows of the matrix,
    or all its numbers on one line, row by row. A 4x4 matrix may leave out its last row, as KITTI's do.
    """
    with reading(path) as file:
        matrix = _numbers(npy.load(file) if _is_npy(file) else _parse_pose(read_text(file)))
        if matrix.shape in ((12,), (16,), (1, 12), (1, 16)):
            matrix = matrix.reshape(-1, 4)
        if matrix.shape == (3, 4):
            matrix = np.vstack([matrix, [0, 0, 0, 1]])
        if matrix.shape not in ((4, 4), (3, 3)):
            raise ValueError(f"a pose is a 4x4 matrix, and this has shape {matrix.shape}.")
        if not np.isfinite(matrix).all():
            raise ValueError("the pose has missing or infinite entries.")
        return matrix


def read_weights(path: PathLike) -> np.ndarray:
    """Read one float64 number for each point, from .npy or a single column of text."""
    with reading(path) as file:
        weights = _numbers(npy.load(file) if _is_npy(file) else parse_table(read_text(file)).matrix())
        if weights.ndim == 0 or weights.shape[1:] not in ((), (1,)):
            raise ValueError(f"weights are one column of numbers, and this has shape {weights.shape}.")
        return weights.ravel()


def _is_npy(path: Path) -> bool:
    return path.suffix.lower() == ".npy"


def _parse_pose(text: str) -> np.ndarray:
    if not text.lstrip().startswith("{"):
        return parse_table(text.translate(_BRACKETS)).matrix()
    pose = json.loads(text).get("T_target_source")
    if pose is None:
        raise ValueError('the JSON object has no "T_target_source".')
    return np.array(pose)


def _numbers(array: np.ndarray) -> np.ndarray:
    if array.dtype.kind not in "biuf":
        raise ValueError("every entry must be a number.")
    return array.astype(np.float64)
