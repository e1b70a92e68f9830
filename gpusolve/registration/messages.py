"""What a result says about itself."""

import math

import numpy as np
import torch

from gpusolve.neighbors import PointSet
from gpusolve.registration.case import Case, Found
from gpusolve.registration.points import LEAST_POINTS
from gpusolve.runtime import constant
from gpusolve.solver import message_table, stop_code
from gpusolve.status import Status

_SHARED = {
    Status.CONVERGED: "The pose converged.",
    Status.MAX_ITERATIONS: "The pose was still moving at the last iteration. Raise max_iterations.",
    Status.NUMERICAL_FAILURE: (
        "The cost overflowed. Rescale the coordinates or the weights, or use precision='double'."
    ),
}
ALIGN_MESSAGES = message_table(
    {
        **_SHARED,
        Status.NO_CORRESPONDENCES: (
            f"Fewer than {LEAST_POINTS} rows are finite in both clouds and have a positive weight."
        ),
        Status.DEGENERATE: (
            "The points lie on a line, or several rotations fit equally well. Add points away from the line."
        ),
        Status.POOR_FIT: (
            "No pose fits half of the rows. If most are mismatched, give loss_scale: about three times the "
            "noise."
        ),
    }
)
PAIR_MESSAGES = message_table(
    {
        **_SHARED,
        Status.MAX_ITERATIONS: _SHARED[Status.MAX_ITERATIONS]
        + " If that fails, give an init nearer the answer.",
    }
)
_CHECKS = "Check that the clouds overlap, and have the same unit and less noise than voxel_size."
_UNITS = {
    1000: "mm and m",
    100: "cm and m",
    39.37: "inches and m",
    25.4: "mm and inches",
    3.281: "feet and m",
}
_UNIT_TOLERANCE = 1.15
_LEAST_ODD_RATIO = 8  # of two clouds' sizes, past which a part of a scene is the less likely cause


def _gap(source: torch.Tensor, target: torch.Tensor, pose: np.ndarray, device: torch.device) -> float:
    """The distance between the closest points of the target and of the source at `pose`."""
    source, target, matrix = (each.to(device, torch.float64) for each in (source, target, torch.tensor(pose)))
    moved = source @ matrix[:3, :3].T + matrix[:3, 3]
    moved, target = (points[(points.abs() < 1e150).all(dim=1)] for points in (moved, target))
    return float(PointSet(target).nearest(moved)[0].min()) if len(moved) and len(target) else math.inf


def _no_matches(case: Case, found: Found) -> str:
    fit, needed = found.report["outcome"]["fit"], constant("registration/pair.h", "kLeastMatches")
    assert case.pairs.clouds is not None
    source, target = case.pairs.clouds(case.item)
    gap = _gap(
        source.points, target.points, case.task.constraints.take([case.item]).starts[0], case.task.device
    )
    advice = (
        "Give an init nearer the answer, or leave it out"
        if case.task.is_refinement
        else "The search found no pose either"
    )
    return (
        f"Only {fit['matches']:.0f} source points have a target point within the gate of {fit['gate']:.4g}, "
        f"and a pose needs {needed}. At the start, the gap between the clouds is {gap:.4g}. {advice}. "
        "Check max_distance, and that both have the same units. For a few known pairs, use align."
    )


def _unit_mismatch(case: Case) -> str:
    spreads = [float(side["survey"]["spread"]) for side in (case.source, case.target)]
    if not (min(spreads) > 0 and math.isfinite(ratio := max(spreads) / min(spreads))):
        return ""
    larger, smaller = ("source", "target") if spreads[0] > spreads[1] else ("target", "source")
    factor = min(_UNITS, key=lambda known: abs(math.log(known / ratio)))
    is_known = abs(math.log(factor / ratio)) < math.log(_UNIT_TOLERANCE)
    if case.task.constraints.is_scaled or not (is_known or ratio > _LEAST_ODD_RATIO):
        return ""
    example = f", such as {_UNITS[factor]}" if is_known else ""
    return (
        f"The {larger} is {ratio:.4g} times as large as the {smaller}, so their units may differ{example}: "
        "convert one, or pass scale=True. "
    )


def _angle(a: np.ndarray, b: np.ndarray) -> float:
    """In degrees, between the rotations of two similarities."""
    a, b = (pose[:3, :3] / np.linalg.norm(pose[0, :3]) for pose in (a, b))
    return math.degrees(math.acos(min(max(((a * b).sum() - 1) / 2, -1), 1)))


def _apart(case: Case, a: np.ndarray, b: np.ndarray) -> str:
    shift = np.linalg.norm((a - b) @ np.append(case.source["centroid"], 1))
    return f"{_angle(a, b):.0f} degrees and {shift:.3g} away"


def _reason(case: Case, found: Found, status: Status, runners_up: np.ndarray) -> str:
    if status is Status.NO_CORRESPONDENCES:
        return _no_matches(case, found)
    if status is Status.DEGENERATE:
        count = len(found.weakness.directions) if found.weakness else 0
        return (
            "The clouds can slide or turn on each other, as planes, corridors and cylinders do: see "
            f"weak_directions, which has {count}. Give a lock or a prior for those, include more of the "
            "scene, or use a smaller voxel_size if it has fine detail."
        )
    apart = _apart(case, found.pose, runners_up[0]) if len(runners_up) else None
    if status is Status.AMBIGUOUS:
        return (
            f"Another pose, {apart}, fits about as well: see runners_up. The shape is symmetric or "
            "repetitive, or too little of it is shared. Give an init near the right pose, a lock or a "
            "prior, or include more of the scene."
        )
    if not case.task.is_refinement:
        return f"No pose was found at which the surfaces clearly coincide. {_CHECKS} Or give a rough init."
    if apart:
        return (
            f"This is a false minimum, or the clouds do not match: a pose {apart} fits nearly as well, or "
            "better (see runners_up). Leave out init to search for the best."
        )
    return f"The surfaces do not clearly coincide at this pose. {_CHECKS} Or leave out init to search."


def explain(case: Case, found: Found, status: Status, runners_up: np.ndarray) -> str | None:
    """The message of a pair, if it is not the one in PAIR_MESSAGES."""
    if status in (Status.CONVERGED, Status.NUMERICAL_FAILURE):
        return None
    if status is Status.MAX_ITERATIONS:
        return _unit_mismatch(case) + PAIR_MESSAGES[stop_code(status)]
    return _unit_mismatch(case) + _reason(case, found, status, runners_up)
