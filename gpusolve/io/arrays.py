"""Small arrays that go with clouds: poses, their uncertainties, and weights."""

import math
import re
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from gpusolve.choices import MOTIONS, PLANAR_MOTIONS
from gpusolve.io import npy
from gpusolve.io.files import PathLike, read_text, reading
from gpusolve.io.json_text import parse_json
from gpusolve.io.text.cells import DELIMITERS
from gpusolve.io.text.heading import HeaderTest
from gpusolve.io.text.notation import OPTION
from gpusolve.io.text.table import parse_table

_BRACKETS = str.maketrans("[]", "  ")
_ORDERS = (MOTIONS, PLANAR_MOTIONS)
_MOTION_COUNTS = [len(order) for order in _ORDERS]


def read_pose(path: PathLike, *, decimal: str | None = None) -> np.ndarray:
    """Read a float64 homogeneous matrix: 4x4, or 3x3 in 2D.

    The file is .npy, the JSON that `gpusolve register --json` prints, or text: the rows of the matrix,
    or all its numbers on one line, row by row. A 4x4 matrix may leave out its last row, as KITTI's do,
    and so may a 3x3 one that is written in rows.
    """
    with reading(path) as file:
        matrix = _load(file, decimal, lambda record: _member(record, "T_target_source"))
        if matrix.shape in ((9,), (12,), (16,), (1, 9), (1, 12), (1, 16)):
            matrix = matrix.reshape(-1, 3 if matrix.size == 9 else 4)
        if matrix.shape in ((3, 4), (2, 3)):
            matrix = np.vstack([matrix, np.eye(matrix.shape[1])[-1]])
        if matrix.shape not in ((4, 4), (3, 3)):
            raise ValueError(f"a pose is a 4x4 matrix, or 3x3 in 2D, and this has shape {matrix.shape}.")
        if not np.isfinite(matrix).all():
            raise ValueError("the pose has missing or infinite entries.")
        return matrix


def read_covariance(path: PathLike, *, decimal: str | None = None) -> np.ndarray:
    """Read the float64 covariance of a pose: a square matrix, or its diagonal, in which inf is "not known".

    The file is .npy, the JSON of a registration that succeeded, or text: the rows of the matrix, all its
    numbers on one line, or the diagonal as one row or column. A result's scale is left out, and the
    motions that it locked, which it did not measure, are not known.
    """
    with reading(path) as file:
        matrix = np.squeeze(_load(file, decimal, _trusted_covariance, _names_motions))
        if matrix.shape in [(size * size,) for size in _MOTION_COUNTS]:
            matrix = matrix.reshape(math.isqrt(matrix.size), -1)
        if matrix.shape not in [(size,) * rank for size in _MOTION_COUNTS for rank in (1, 2)]:
            raise ValueError(
                f"a covariance is 6x6 (3x3 in 2D) or its diagonal, and this has shape {matrix.shape}."
            )
        return _complete(matrix)


def read_deviations(path: PathLike, *, decimal: str | None = None) -> np.ndarray:
    """Read a pose's standard deviations, from .npy or one row or column of text."""
    with reading(path) as file:
        deviations = np.squeeze(_load(file, decimal, None, _names_motions))
        if deviations.ndim != 1 or len(deviations) not in _MOTION_COUNTS:
            raise ValueError(
                f"standard deviations are six numbers (three in 2D), and this has shape {deviations.shape}."
            )
        return _complete(deviations)


def read_weights(path: PathLike, *, decimal: str | None = None) -> np.ndarray:
    """Read one float64 number for each point, from .npy or a single column of text."""
    with reading(path) as file:
        weights = _numbers(npy.load(file) if _is_npy(file) else _column(read_text(file), decimal))
        if weights.ndim == 0 or weights.shape[1:] not in ((), (1,)):
            raise ValueError(f"weights are one column of numbers, and this has shape {weights.shape}.")
        return weights.ravel()


def _column(text: str, decimal: str | None) -> np.ndarray:
    """In a single column, 0,5 is a half, unless what stands before the commas could number the rows."""
    wholes = re.findall(r"^ *(-?\d+)(?:,\d+(?:[eE][+-]?\d+)?)? *$", text, re.M) if "," in text else []
    if decimal == "," or len(set(wholes)) < len(wholes):
        return parse_table(text, None, decimal, [each for each in DELIMITERS if each != ","]).matrix()
    matrix = parse_table(text, None, decimal).matrix()
    if wholes and matrix.shape[1] == 2:
        raise ValueError(
            f"weights are one column, and this could be two. If it has decimal commas, give {OPTION}."
        )
    return matrix


def _is_npy(path: Path) -> bool:
    return path.suffix.lower() == ".npy"


def _load(
    path: Path,
    decimal: str | None,
    pick: Callable[[dict[str, Any]], Any] | None,
    is_header: HeaderTest | None = None,
) -> np.ndarray:
    """The numbers in .npy or text, or those that `pick` takes from a JSON object."""
    if _is_npy(path):
        return _numbers(npy.load(path))
    text = read_text(path)
    if pick and text.lstrip().startswith("{"):
        return _numbers(pick(parse_json(text)))
    table = parse_table(text.translate(_BRACKETS), is_header, decimal)
    _check_order(table.heading.names)
    return _numbers(table.matrix())


def _check_order(names: list[str] | None) -> None:
    """Other libraries put rotation first, and a header is the only sign of it."""
    if names and tuple(name.lower() for name in names) not in _ORDERS:
        raise ValueError(
            f"the header names {', '.join(names)}. The order must be {', '.join(MOTIONS)}; in 2D, x, y, yaw."
        )


def _names_motions(names: list[str]) -> bool:
    return sum(name.lower() in MOTIONS for name in names) > len(names) / 2


def _member(record: dict[str, Any], key: str) -> Any:
    if record.get(key) is None:
        raise ValueError(f'the JSON object has no "{key}".')
    return record[key]


def _trusted_covariance(record: dict[str, Any]) -> Any:
    """What a result knows of the rigid motions: without the row of its scale, and nothing of a locked one."""
    if record.get("success") is False:  # as a prior, a wrong pose would drag the next one along
        raise ValueError(f"this run did not succeed ({record.get('status')}), so its covariance is no guide.")
    covariance = _numbers(_member(record, "covariance"))
    if covariance.shape in [(size + 1, size + 1) for size in _MOTION_COUNTS]:
        covariance = covariance[:-1, :-1]
    if covariance.shape in [(size, size) for size in _MOTION_COUNTS]:
        np.fill_diagonal(covariance, np.where(covariance.diagonal() == 0, np.inf, covariance.diagonal()))
    return covariance


def _complete(uncertainty: np.ndarray) -> np.ndarray:
    if np.isnan(uncertainty).any():
        raise ValueError("there are missing entries. Write inf for a motion that is not known.")
    return uncertainty


def _numbers(values: Any) -> np.ndarray:
    try:
        array = np.asarray(values)
    except ValueError:
        raise ValueError("the rows are not all of one length.") from None
    if array.dtype.kind not in "biuf":
        raise ValueError("every entry must be a number.")
    return array.astype(np.float64)
