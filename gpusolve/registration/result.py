"""What `register`, `register_batch` and `align` return."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
import torch

from gpusolve.runtime import Array, Delivered, as_tensor, home_of, if_out_of_memory, to_home


@dataclass(frozen=True, eq=False)
class Registration:
    """A pose, and whether it can be used. From a batch, each field up to `dropped` has one entry per item.

    Twists are x, y, z, roll, pitch, yaw (in 2D x, y, yaw), in the target's axes and about the moved source's
    centroid. With `scale=True` the logarithm of the scale follows.
    """

    T_target_source: Array  # float64, 4x4 or 3x3: p_target = T_target_source @ p_source
    success: Any
    status: Any  # a gpusolve.Status
    message: Any  # on failure, what to try
    iterations: Any
    rmse: Any  # the distance between matched points; NaN if too few are matched
    overlap: Any  # the share of the source's points, after thinning, that lie on the target
    scale: Any
    covariance: Array  # of the twist to the true pose; infinite where that is weak, and NaN for a poor fit
    weak_directions: Any  # twists, one in each row, that the clouds and the prior leave open
    runners_up: Any  # other poses that fit about as well, or better
    dropped: dict[str, Any]  # the unusable rows of "source" and "target"
    settings: dict[str, Any]  # those that were given, and those that came from the data
    device: str
    _signed_residuals: Any = field(repr=False)  # with the sign bit set for rows that are no inliers
    history: Any = field(default=None, repr=False)  # the robust error at the start and after each step
    deviations: Any = field(default=None, repr=False)  # of each source row from a mesh, with a sign

    def _by_row(self, decode: Callable[[Any], Any]) -> Any:
        rows = self._signed_residuals
        rows = rows.array if isinstance(rows, Delivered) else rows
        return None if rows is None else list(map(decode, rows)) if isinstance(rows, list) else decode(rows)

    @cached_property
    def residuals(self) -> Any:
        """For each source row, its distance from the target: inf without a match, NaN if it was dropped."""
        return self._by_row(abs)

    @cached_property
    def inliers(self) -> Any:
        """For each source row, whether it lies on the target."""
        return self._by_row(lambda rows: ~(rows.signbit() if torch.is_tensor(rows) else np.signbit(rows)))

    @if_out_of_memory("Move fewer points at a time.")
    def apply(self, points: Array) -> Array:
        """Points of the source's frame, (..., 3) or (..., 2), in the target's, as float64."""
        given = as_tensor(points, "points").double()
        pose = as_tensor(self.T_target_source, "T_target_source").to(given.device)
        size = pose.shape[-1] - 1
        if given.shape[-1:] != (size,):
            raise ValueError(f"points must have shape (N, {size}), not {tuple(given.shape)}.")
        linear, shift = pose[..., :size, :size].mT, pose[..., :size, size]
        if pose.ndim == 2:
            moved = torch.addmm(shift, given.reshape(-1, size), linear).view(given.shape)
        else:
            moved = torch.atleast_2d(given) @ linear + shift[:, None]
        if pose.requires_grad and not (is_finite := given.isfinite().all(-1, keepdim=True)).all():
            # Even with no gradient of its own, such a row would make the pose's NaN.
            moved = torch.where(is_finite, self.apply(given.where(is_finite, 0)), moved.detach())
        return to_home(moved, home_of(points))
