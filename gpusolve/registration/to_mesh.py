"""Registers a cloud to the surface of a mesh.

The search and the verdict work on points that cover the mesh. Thinning those rounds its edges and merges the
two sides of a thin wall, so the pose is then finished on the surface itself.
"""

from dataclasses import replace

import numpy as np
import torch

from gpusolve.neighbors import Mesh
from gpusolve.registration.mesh_fit import SURE_LEAD, MeshFit, pose_of, side_on
from gpusolve.registration.options import SolveOptions
from gpusolve.registration.pair import register_pair
from gpusolve.registration.points import check_weights
from gpusolve.registration.poses import check_poses
from gpusolve.registration.result import Registration
from gpusolve.registration.sides import Side
from gpusolve.registration.task import Keywords
from gpusolve.runtime import Array, DeviceLike, choose_device, home_of, send, to_home
from gpusolve.status import Status

_SAMPLES_PER_ROW, _LEAST_SAMPLES, _MOST_SAMPLES = 4, 200_000, 2_000_000
_MOST_GENERATORS, _MOST_SYMMETRIES = 6, 256
_LEAST_SAMPLES_ACROSS = 30  # the source's spread
_FEW_ROWS = 5000  # enough to measure that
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
    return best, [other for other in found if other is not best and fit.lead(best, other) < SURE_LEAD]


def _symmetric_poses(pose: np.ndarray, others: list[np.ndarray], probes: np.ndarray) -> np.ndarray:
    """All that the symmetries from one pose to the others lead to. The probes tell them apart."""
    symmetries, poses = [other @ np.linalg.inv(pose) for other in others], [pose]
    reach, places = 0.05 * np.ptp(probes, axis=1).max(), [pose @ probes]
    for known in poses:
        for other in (symmetry @ known for symmetry in symmetries):
            if len(poses) < _MOST_SYMMETRIES and abs(places - other @ probes).max(axis=(1, 2)).min() > reach:
                poses.append(other)
                places.append(other @ probes)
    return np.array(poses)


def _keyed(
    fit: MeshFit, mesh: Mesh, best: Registration, strays: np.ndarray, rivals: list[Registration]
) -> Registration:
    """Of the poses of a part that is symmetric but for a small feature, the one in which that fits too."""
    probes = np.linalg.solve(pose_of(best), np.pad(mesh.sample(8)[0], ((0, 0), (0, 1)), constant_values=1).T)
    poses = _symmetric_poses(pose_of(best), [pose_of(each) for each in rivals[:_MOST_GENERATORS]], probes)
    moved = strays @ poses[:, :3, :3].mT + poses[:, None, :3, 3]
    misses = abs(mesh.deviations(moved.reshape(-1, 3), device=best.device)).reshape(len(poses), -1)
    other = fit.finished(replace(best, T_target_source=poses[np.sqrt(misses).sum(axis=1).argmin()]))
    return other if other and fit.lead(other, best) > SURE_LEAD else best


def _cover(source: Side, mesh: Mesh, init: Array, device: torch.device) -> tuple[torch.Tensor, torch.Tensor]:
    """Points of the mesh, and their triangles. Those of a mesh that dwarfs the source lie about its start."""
    count = int(np.clip(_SAMPLES_PER_ROW * len(source.raw.points), _LEAST_SAMPLES, _MOST_SAMPLES))
    rows = source.raw.points[:: len(source.raw.points) // _FEW_ROWS + 1].numpy(force=True).astype(float)
    rows, faces = rows[np.isfinite(rows).all(axis=1)], mesh.on(device)
    if isinstance(init, str | None) or not len(rows):
        return faces.sample(count, mesh.areas)
    centre = np.median(rows, axis=0)
    spread = 2 * np.median(np.linalg.norm(rows - centre, axis=1))
    if spread > _LEAST_SAMPLES_ACROSS * np.sqrt(mesh.areas.sum() / count):
        return faces.sample(count, mesh.areas)
    pose = check_poses("init", init, False, True, None)[0]
    around = centre + spread * np.random.default_rng(0).uniform(-1.5, 1.5, (count, 3))
    return faces.feet(send(torch.from_numpy(around @ pose[:3, :3].T + pose[:3, 3]), device))[:2]


def _with_deviations(result: Registration, source: Side, mesh: Mesh) -> Registration:
    deviations = mesh.deviations(result.apply(source.raw.points))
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
    chosen = choose_device(device, [source.prepared.device if source.prepared else source.home], True)
    source = source._replace(raw=source.raw.mapped(lambda part: send(part, chosen)))
    if weights is not None:
        weights = check_weights(weights, (len(mesh.vertices),), name="target_weights").numpy(force=True)
        weights = send(torch.from_numpy(weights[mesh.triangles].min(axis=1)), chosen)
    points, owners = _cover(source, mesh, keywords.init, chosen)

    def on_cover(points: torch.Tensor, owners: torch.Tensor, init: Array = keywords.init) -> Registration:
        cover = side_on(mesh, points, owners, weights)
        return register_pair(source, cover, keywords._replace(init=init), options, chosen)

    result = first = on_cover(points, owners)
    if first.status not in (Status.CONVERGED, Status.AMBIGUOUS, Status.POOR_FIT) or not first.inliers.any():
        return _with_deviations(first, source, mesh)
    fit = MeshFit(first, source, mesh, weights, keywords, options)
    best, ties = _on_the_right_sides(fit, first)
    # The far side of a thin wall hovers behind the scan, and speaks against even the right pose.
    if not first.success and (is_hidden := fit.hides(best, points, owners)).any():
        points, owners = points[~is_hidden], owners[~is_hidden]
        result = on_cover(points, owners)
        if not fit.is_near(best, result):
            best, ties = _on_the_right_sides(fit, result)
    has_start = not isinstance(keywords.init, str | None)
    searched, strays = result, np.empty((0, 3)) if has_start else fit.strays(best)
    if result.success and keywords.init is None and len(strays):
        searched = on_cover(points, owners, "global")
    if searched.status is Status.AMBIGUOUS and not has_start:
        rivals = fit.finished_rivals(searched)
        keyed = _keyed(fit, mesh, best, strays, rivals) if len(strays) else best
        if result.success and keyed is not best:
            best, ties = _on_the_right_sides(fit, keyed)
            result = on_cover(points, owners, pose_of(best))
        elif not result.success and not len(fit.strays(keyed)):
            # Every point lies on the surface. That settles it, if it clearly does not in any rival.
            best, ties = _on_the_right_sides(fit, keyed)
            if not any(fit.lead(best, each) < SURE_LEAD for each in rivals):
                result = on_cover(points, owners, pose_of(best))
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
