"""What `register` and `align` return."""

from dataclasses import dataclass
from typing import Any

import torch

from gpusolve.runtime import Array, as_tensor, home_of, to_home
from gpusolve.status import Status

WITHOUT_POSE = (Status.NO_CORRESPONDENCES, Status.NUMERICAL_FAILURE)  # these results keep the start


@dataclass(frozen=True, eq=False)
class Registration:
    """A pose, and whether it can be used. From a batch, each field up to `dropped` has one entry per item."""

    T_target_source: Array  # float64, 4x4: p_target = T_target_source @ p_source
    success: Any
    status: Any  # a gpusolve.Status
    message: Any  # on failure, what to try
    iterations: Any
    rmse: Any  # the distance between matched points; NaN if too few are matched
    overlap: Any  # the share of the source's points, after thinning, that are matched
    dropped: dict[str, Any]  # the unusable rows of "source" and "target"
    settings: dict[str, Any]  # those that were given, and those that came from the data
    device: str

    def apply(self, points: Array) -> Array:
        """Points of the source's frame, (..., 3), in the target's, as float64."""
        given = as_tensor(points, "points").double()
        if given.shape[-1:] != (3,):
            raise ValueError(f"points must have shape (N, 3), not {tuple(given.shape)}.")
        pose = as_tensor(self.T_target_source, "T_target_source").to(given.device)
        if pose.ndim == 2:
            moved = torch.addmm(pose[:3, 3], given.reshape(-1, 3), pose[:3, :3].T).view(given.shape)
        else:
            moved = torch.atleast_2d(given) @ pose[:, :3, :3].mT + pose[:, None, :3, 3]
        return to_home(moved, home_of(points))
