"""Stacks of poses as matrices and as rows, in the plane and in space. A missing pose is all NaN."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from gpusolve.bad_rows import refuse_rows
from gpusolve.planar import in_plane, lifted

ROUNDING = 0.02  # of a rotation that was printed with two decimals
_FLAT = 1e-9


def checked_poses(name: str, poses: ArrayLike) -> np.ndarray:
    """The poses as (n, 4, 4) or (n, 3, 3) float64, each of them rigid or missing."""
    array = np.asarray(poses)
    if array.shape[1:] not in ((4, 4), (3, 3)) or array.dtype.kind not in "iuf" or not len(array):
        raise ValueError(
            f"{name} must be (n, 4, 4) numbers, or (n, 3, 3) in 2D, not {array.shape} of {array.dtype}."
        )
    array = array.astype(np.float64)
    refuse_rows(name, ~is_rigid(array) & is_known(array), "is not a rotation and a translation")
    return array


def is_known(poses: np.ndarray) -> np.ndarray:
    return ~np.isnan(poses.reshape(len(poses), -1)).all(axis=1) if len(poses) else np.zeros(0, bool)


def is_rigid(poses: np.ndarray) -> np.ndarray:
    """Loosely: enough to tell poses from other numbers."""
    size = poses.shape[-1]
    rotations = poses[:, :-1, :-1]
    with np.errstate(all="ignore"):
        return (
            np.isfinite(poses).all(axis=(1, 2))
            & (np.abs(poses[:, -1] - np.eye(size)[-1]).max(axis=1) < _FLAT)
            & (np.abs(rotations @ rotations.mT - np.eye(size - 1)).max(axis=(1, 2)) < ROUNDING)
            & (np.linalg.det(rotations) > 0)
        )


def in_space(poses: np.ndarray) -> np.ndarray:
    """4x4 poses: planar ones turn about z, at z = 0."""
    if poses.shape[-1] == 4:
        return poses
    return np.where(is_known(poses)[:, None, None], lifted(poses), np.nan)


def if_planar(poses: np.ndarray) -> np.ndarray | None:
    """3x3 poses, or None if one leaves the plane z = 0."""
    planar = in_plane(in_space(poses))
    return None if (np.abs(in_space(planar) - in_space(poses)) > _FLAT).any() else planar


def to_rows(poses: np.ndarray) -> np.ndarray:
    """As `x y z qw qx qy qz` with qw >= 0, or as `x y heading`."""
    if poses.shape[-1] == 3:
        return np.column_stack([poses[:, :2, 2], np.arctan2(poses[:, 1, 0], poses[:, 0, 0])])
    rows, known = np.full((len(poses), 7), np.nan), is_known(poses)
    rows[:, :3] = poses[:, :3, 3]
    if known.any():
        rows[known, 3:] = np.roll(_rotation().from_matrix(poses[known, :3, :3]).as_quat(canonical=True), 1, 1)
    return rows


def from_rows(rows: np.ndarray) -> np.ndarray:
    """The inverse of `to_rows`. Quaternions are scaled to length one."""
    size, known = 3 if rows.shape[1] == 3 else 4, is_known(rows)
    poses = np.tile(np.eye(size), (len(rows), 1, 1))
    poses[:, :-1, -1] = rows[:, : size - 1]
    if size == 3:
        cosine, sine = np.cos(rows[:, 2]), np.sin(rows[:, 2])
        poses[:, :2, :2] = np.stack([cosine, -sine, sine, cosine], axis=1).reshape(-1, 2, 2)
    elif known.any():
        poses[known, :3, :3] = _rotation().from_quat(np.roll(rows[known, 3:], -1, 1)).as_matrix()
    poses[~known] = np.nan
    return poses


def _rotation() -> Any:
    from scipy.spatial.transform import Rotation  # takes longer to import than most files do to read

    return Rotation
