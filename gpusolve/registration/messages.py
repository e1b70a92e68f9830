"""What a result says about itself."""

from typing import Any

import numpy as np
import torch

from gpusolve.neighbors import PointSet
from gpusolve.registration.points import LEAST_POINTS, RawCloud
from gpusolve.runtime import constant
from gpusolve.status import Status

_SHARED = {
    Status.CONVERGED: "The pose converged.",
    Status.MAX_ITERATIONS: "The pose was still moving at the last iteration. Raise max_iterations.",
    Status.NUMERICAL_FAILURE: (
        "The cost overflowed. Rescale the coordinates or the weights, or use precision='double'."
    ),
}
ALIGN_MESSAGES = {
    **_SHARED,
    Status.NO_CORRESPONDENCES: (
        f"Fewer than {LEAST_POINTS} rows are finite in both clouds and have a positive weight."
    ),
    Status.DEGENERATE: (
        "The points lie on a line, or several rotations fit equally well. Add points away from the line."
    ),
    Status.POOR_FIT: (
        "No pose fits half of the rows. If most are mismatched, give loss_scale: about three times the noise."
    ),
}
_PAIR_MESSAGES = {
    **_SHARED,
    Status.MAX_ITERATIONS: _SHARED[Status.MAX_ITERATIONS] + " If that fails, give an init nearer the answer.",
    Status.DEGENERATE: (
        "The clouds can slide or turn on each other, as planes, corridors and cylinders do, so part of the "
        "pose is arbitrary. Include more of the scene, or use a smaller voxel_size if it has fine detail."
    ),
    Status.POOR_FIT: (
        "The surfaces do not coincide at this pose. Give an init nearer the answer, and check that the "
        "clouds overlap, have the same units, and have less noise than voxel_size."
    ),
}


def _gap(source: torch.Tensor, target: torch.Tensor, pose: np.ndarray, device: torch.device) -> float:
    """The distance between the closest points of the target and of the source at `pose`."""
    source, target = (
        points[(points.abs() < 1e150).all(dim=1)].to(device, torch.float64) for points in (source, target)
    )
    matrix = torch.from_numpy(pose).to(device)
    return float(PointSet(target).nearest(source @ matrix[:3, :3].T + matrix[:3, 3])[0].min())


def pair_message(
    status: Status, fit: Any, source: RawCloud, target: RawCloud, start: np.ndarray, device: torch.device
) -> str:
    if status is not Status.NO_CORRESPONDENCES:
        return _PAIR_MESSAGES[status]
    needed = constant("registration/pair.h", "kLeastMatches")
    return (
        f"Only {fit.matches:.0f} source points have a target point within the gate of {fit.gate:.4g}, and a "
        f"pose needs {needed}. At the start, the gap between the clouds "
        f"is {_gap(source.points, target.points, start, device):.4g}. Give an init nearer the answer, or a "
        "larger max_distance, and check that both have the same units. For a few known pairs, use align."
    )
