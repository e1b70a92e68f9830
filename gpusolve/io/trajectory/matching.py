"""Poses as a file holds them, and which scan each belongs to."""

import warnings
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from gpusolve.feedback import listed
from gpusolve.io.scan_names import ScanNames, numbers_in
from gpusolve.io.trajectory.poses import is_known, is_rigid

_NONE = -1
_LEAST_TIME = 1e8  # a number this large is a time, and no count of scans


@dataclass(frozen=True, eq=False)
class Trajectory:
    """Poses that carry each scan into one frame: `p_world = poses[i] @ p_scan`."""

    poses: np.ndarray  # (n, 4, 4) or (n, 3, 3) float64; NaN where there is none
    names: tuple[str, ...] | None = None  # if the file has them
    stamps: np.ndarray | None = None  # (n,) float64: TUM's timestamps, or g2o's ids

    @classmethod
    def of(cls, poses: Sequence[Any] | Mapping[str, Any]) -> Self:
        """From a list of matrices, or a dict of them by name. None, or a matrix of them, is no pose."""
        by_key = dict(poses if isinstance(poses, Mapping) else enumerate(poses))
        matrices = {key: _matrix(key, pose) for key, pose in by_key.items() if pose is not None}
        sizes = {len(matrix): key for key, matrix in matrices.items()}
        if not sizes:
            raise ValueError("there are no poses.")
        if len(sizes) > 1:
            raise ValueError(f"the pose of {sizes[3]!r} is 3x3, and that of {sizes[4]!r} is 4x4.")
        missing = np.full((max(sizes), max(sizes)), np.nan)
        stack = np.stack([matrices.get(key, missing) for key in by_key])
        for row in np.flatnonzero(is_known(stack) & ~is_rigid(stack))[:1]:
            raise ValueError(
                f"the pose of {list(by_key)[row]!r} is not a rotation and a translation, row by row."
            )
        return cls(stack, tuple(map(str, by_key)) if isinstance(poses, Mapping) else None)

    def for_scans(self, scans: Sequence[str]) -> np.ndarray:
        """A pose for each of the scans with these names, or NaN.

        Rows are matched by name; or else by stamp, if the stamps are the numbers that end the scans' names;
        or else in order, if there is one row for each scan. A warning names the scans that have no row.
        """
        if self.names is not None:
            rows, how = _by_name(self.names, scans), "name"
        elif self.stamps is not None and (by_stamp := _by_stamp(self.stamps, scans)) is not None:
            rows, how = by_stamp, "the numbers in their names"
        else:
            self._check_order(scans)
            return self.poses.copy()
        if missing := [scan for scan, row in zip(scans, rows, strict=True) if row == _NONE]:
            warnings.warn(f"Matched to the scans by {how}, no pose is for {listed(missing)}.", stacklevel=2)
        elif self.names is None and len(scans) < len(self.poses):
            warnings.warn(
                f"{len(scans)} of the {len(self.poses)} poses are used, matched to the scans by {how}.",
                stacklevel=2,
            )
        return np.where((rows == _NONE)[:, None, None], np.nan, self.poses[rows])

    def _check_order(self, scans: Sequence[str]) -> None:
        if len(self.poses) != len(scans):
            raise ValueError(
                f"there are {len(self.poses)} poses for {len(scans)} scans ({listed(scans)}), and nothing "
                "says which belong together. Give each scan a row, of nan if it has no pose, or use JSON."
            )
        if self.stamps is not None and (np.diff(self.stamps) < 0).any():
            raise ValueError(
                "the timestamps neither rise nor are the numbers in the scans' names, so nothing says which "
                "scan a row is for. Sort the rows, or use JSON by name."
            )


def _matrix(key: object, pose: Any) -> np.ndarray:
    try:
        matrix = np.array(pose.tolist() if hasattr(pose, "tolist") else pose, np.float64)
    except (TypeError, ValueError):
        matrix = np.empty(0)
    if matrix.shape in ((9,), (12,), (16,)):
        matrix = matrix.reshape(-1, 3 if matrix.size == 9 else 4)
    if matrix.shape == (3, 4):
        matrix = np.vstack([matrix, np.eye(4)[-1]])
    if matrix.shape not in ((4, 4), (3, 3)):
        raise ValueError(f"the pose of {key!r} must be four rows of four numbers, or three of three in 2D.")
    return matrix


def _by_name(names: Sequence[str], scans: Sequence[str]) -> np.ndarray:
    rows, lookup, exact = np.full(len(scans), _NONE), ScanNames(scans), set(names)
    for row, name in enumerate(names):
        scan = lookup.find(name)
        if scan is None or (scans[scan] in exact and scans[scan] != name):
            continue
        if rows[scan] != _NONE:
            raise ValueError(f"both {names[rows[scan]]!r} and {name!r} could be the pose of {scans[scan]}.")
        rows[scan] = row
    if (rows == _NONE).all():
        raise ValueError(f"the poses are for {listed(names)}, and the scans are {listed(scans)}.")
    return rows


def _by_stamp(stamps: np.ndarray, scans: Sequence[str]) -> np.ndarray | None:
    """None if the stamps are not the scans' numbers. Small whole numbers also agree by chance."""
    if (written := numbers_in(scans)) is None:
        return None
    numbers = np.array(written, np.float64)
    row_of = {stamp: row for row, stamp in enumerate(stamps.tolist())}
    rows = np.array([row_of.get(number, _NONE) for number in numbers.tolist()])
    shared, most = (rows != _NONE).sum(), min(len(numbers), len(stamps))
    if (numbers % 1).any() or numbers.min() >= _LEAST_TIME:
        return rows if shared > most / 2 else None
    return rows if shared == most and not (stamps % 1).any() else None
