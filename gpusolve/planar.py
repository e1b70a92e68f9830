"""Where a 3x3 pose of the plane z = 0 lies within a 4x4 one."""

import numpy as np
from numpy.typing import ArrayLike

_ROWS, _COLUMNS = np.ix_([0, 1, 3], [0, 1, 3])


def lifted(poses: np.ndarray, stretch: ArrayLike = 1) -> np.ndarray:
    """4x4 poses that move x and y as these do, and multiply z by `stretch`."""
    spatial = np.zeros((*poses.shape[:-2], 4, 4))
    spatial[..., _ROWS, _COLUMNS], spatial[..., 2, 2] = poses, stretch
    return spatial


def in_plane(poses: np.ndarray) -> np.ndarray:
    return poses[..., _ROWS, _COLUMNS]
