"""Registers a cloud to the surface of a mesh.

The search and the verdict work on points that cover the mesh. Thinning those rounds its edges and merges the
two sides of a thin wall, so the pose is then finished on the surface itself.
"""

from dataclasses import replace

import numpy as np
import torch

from gpusolve.neighbors import Mesh
from gpusolve.registration.mesh_fit import MeshFit
from gpusolve.registration.options import SolveOptions
from gpusolve.registration.pair import Side, register_pair
from gpusolve.registration.points import check_weights
from gpusolve.registration.result import Registration
from gpusolve.registration.task import Keywords
from gpusolve.runtime import Array, DeviceLike, home_of, send, to_home
from gpusolve.status import Status

_SAMPLES_PER_ROW, _LEAST_SAMPLES, _MOST_SAMPLES = 4, 200_000, 2_000_000
_SURE_LEAD = 3
_EITHER_SIDE = (
    "The scan fits either side of a thin wall of the mesh. Scan its rim too, or register to a mesh of the "
    "side that was scanned."
)


def _on_the_right_sides(fit: MeshFit, first: Registration) -> tuple[Registration, list[Registration]]:
    """The best, and its ties. A scan of one side of a thin wall fits the other too, but for its rims."""
    best = fit.finished(first) or first
    found = [best, *filter(None, (fit.finished(best, shift) for shift in fit.shifts_through_walls(best)))]
    for other in found[1:]:
        best = other if fit.lead(other, best) > 0 else best
    return best, [other for other in found if other is not best and fit.lead(best, other) < _SURE_LEAD]


def _with_deviations(result: Registration, source: Side, mesh: Mesh) -> Registration:
    deviations = mesh.deviations(result.apply(send(source.raw.points, torch.device(result.device))))
    inliers, home = torch.as_tensor(result.inliers).to(deviations.device), home_of(result.residuals)
    return replace(
        result,
        rmse=float(deviations[inliers].square().mean().sqrt()),
        dropped=result.dropped | {"target": 0},
        deviations=to_home(deviations, home),
        _signed_residuals=to_home(deviations.float().copysign(inliers.float() - 0.5), home),
    )


def register_to_mesh(
    source: Side, mesh: Mesh, weights: Array, keywords: Keywords, options: SolveOptions, device: DeviceLike
) -> Registration:
    """`weights` are of the vertices. A triangle has the least of its three."""
    if source.raw.is_planar:
        raise ValueError(f"{source.name} is a 2D cloud, but the target is a mesh.")
    if weights is not None:
        weights = check_weights(weights, (len(mesh.vertices),), name="target_weights").numpy(force=True)
        weights = weights[mesh.triangles].min(axis=1)
    count = int(np.clip(_SAMPLES_PER_ROW * len(source.raw.points), _LEAST_SAMPLES, _MOST_SAMPLES))
    points, owners = mesh.sample(count)

    def on_cover(points: np.ndarray, owners: np.ndarray) -> Registration:
        cover = Side.of("target", points, mesh.normals[owners], None if weights is None else weights[owners])
        return register_pair(source, cover, keywords, options, device)

    result = first = on_cover(points, owners)
    if first.status not in (Status.CONVERGED, Status.AMBIGUOUS, Status.POOR_FIT) or not first.inliers.any():
        return _with_deviations(first, source, mesh)
    fit = MeshFit(first, source, mesh, weights, keywords, options)
    best, ties = _on_the_right_sides(fit, first)
    # The far side of a thin wall hovers behind the scan, and speaks against even the right pose.
    if not first.success and (is_hidden := fit.hides(best, points, owners)).any():
        result = on_cover(points[~is_hidden], owners[~is_hidden])
        if result.success and not fit.is_near(best, result):
            best, ties = _on_the_right_sides(fit, result)
    if result.success:
        kept = ("T_target_source", "scale", "covariance", "iterations", "history")
        result = replace(result, **{name: getattr(best, name) for name in kept})
    if result.success and ties:
        poses = torch.stack([torch.as_tensor(each.T_target_source).detach() for each in ties])
        runners_up = to_home(poses, home_of(result.residuals))
        result = replace(
            result, success=False, status=Status.AMBIGUOUS, message=_EITHER_SIDE, runners_up=runners_up
        )
    return _with_deviations(result, source, mesh)
