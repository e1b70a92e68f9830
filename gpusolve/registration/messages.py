"""What a result says about itself."""

from typing import Any

import numpy as np
import torch

from gpusolve.neighbors import PointSet
from gpusolve.registration.points import RawCloud
from gpusolve.status import Status

MESSAGES = {
    Status.CONVERGED: "The pose converged.",
    Status.MAX_ITERATIONS: "The pose was still moving at the last iteration. Raise max_iterations.",
    Status.NUMERICAL_FAILURE: "The cost overflowed. Check the size of the coordinates and weights, or use precision='double'.",
}


def _gap(source: torch.Tensor, target: torch.Tensor, pose: np.ndarray, device: torch.device) -> float:
    """The distance between the closest points of the target and of the source at `pose`."""
    source, target = (
        points[points.isfinite().all(dim=1)].to(device, torch.float64) for points in (source, target)
    )
    matrix = torch.from_numpy(pose).to(device)
    return float(PointSet(target).nearest(source @ matrix[:3, :3].T + matrix[:3, 3])[0].min())


def pair_message(
    status: Status, fit: Any, source: RawCloud, target: RawCloud, start: np.ndarray, device: torch.device
) -> str:
    if status is not Status.NO_CORRESPONDENCES:
        return MESSAGES[status]
    return (
        f"Only {fit.matches:.0f} source points have a target point within the gate of {fit.gate:.4g}. At the "
        f"start, the gap between the clouds is {_gap(source.points, target.points, start, device):.4g}. "
        "Give an init nearer the answer, or a larger max_distance, and check that both have the same units."
    )
