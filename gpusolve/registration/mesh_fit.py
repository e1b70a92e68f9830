"""Fits a cloud that is already near a mesh to its exact surface, and compares such fits."""

import itertools
from dataclasses import replace
from typing import Any

import numpy as np
import torch

from gpusolve.neighbors import Mesh, PointSet
from gpusolve.registration.cloud import Cloud
from gpusolve.registration.options import SolveOptions
from gpusolve.registration.pair import register_pair
from gpusolve.registration.result import Registration
from gpusolve.registration.sides import Side
from gpusolve.registration.task import Keywords
from gpusolve.runtime import as_array, send
from gpusolve.status import Status

_MOST_ROWS, _FEW_ROWS, _MOST_ROUNDS = 100_000, 2000, 8
SURE_LEAD, _MOST_STRAYS = 3, 200
_STEEPER_THAN_A_CURVE = 0.2
_SETTLED = 0.05  # a move of the points, as a share of their deviations
_THIN_IN_VOXELS, _LEAST_THIN = 3, 0.02  # the second is a share of the points
_FLUSH_IN_MEDIANS, _EXACT = 5, 1e-5  # about three standard deviations; the second is a share of a thin wall


def pose_of(result: Registration) -> np.ndarray:
    return as_array(result.T_target_source, "T_target_source")


def side_on(mesh: Mesh, points: torch.Tensor, owners: torch.Tensor, weights: torch.Tensor | None) -> Side:
    """Points of a mesh as a target. `owners` are their triangles, which `weights` are of."""
    normals = mesh.on(points.device).normals(owners)
    return Side.of("target", points, normals, None if weights is None else weights[owners])._replace(
        home=None
    )


def _heights(vectors: torch.Tensor, normals: torch.Tensor) -> torch.Tensor:
    """Either way round, since a mesh's triangles may be."""
    return (vectors * normals).sum(dim=1).abs()


def _are_parallel(vectors: torch.Tensor, normals: torch.Tensor) -> torch.Tensor:
    return _heights(vectors, normals) > 0.7 * vectors.norm(dim=1)


class MeshFit:
    """It works on a sample of the rows that matched in `first`. `weights` are of the triangles."""

    def __init__(
        self,
        first: Registration,
        source: Side,
        mesh: Mesh,
        weights: torch.Tensor | None,
        keywords: Keywords,
        options: SolveOptions,
    ) -> None:
        self._mesh, self._weights, self._options, settings = mesh, weights, options, first.settings
        self._device, points = torch.device(first.device), source.raw.points
        self._faces, voxel_size = mesh.on(self._device), settings["voxel_size"]
        prepared = source.prepared or Cloud(
            *source.raw[:3], voxel_size, precision=options.precision, device=self._device
        )
        self._source = source._replace(prepared=prepared, voxel_size=voxel_size)
        self._keywords = keywords._replace(method="point_to_plane", voxel_size=None, challenge=False)
        residuals = torch.as_tensor(first.residuals).to(points.device)
        self._rows, self._used_rows = (
            send(points[rows[:: len(rows) // _MOST_ROWS + 1, 0]], self._device).double()
            for rows in (residuals.isfinite().nonzero(), (~residuals.isnan()).nonzero())
        )
        self._is_free = [name not in settings["lock"] for name in "xyz"]
        spacing = np.sqrt(mesh.areas.sum() / len(points))
        self._depth = _THIN_IN_VOXELS * (max(voxel_size, settings["target_voxel_size"]) or spacing)

    def _moved(self, result: Registration) -> torch.Tensor:
        return result.apply(self._rows).detach()

    def _few_moved(self, result: Registration) -> torch.Tensor:
        return self._moved(result)[:: len(self._rows) // _FEW_ROWS + 1]

    def _separation(self, result: Registration, other: Registration) -> float:
        return float((self._moved(result) - self._moved(other)).norm(dim=1).max())

    def _under(self, points: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
        """The points' feet, and the normals there."""
        feet = self._faces.feet(points)
        return feet.points, self._faces.normals(feet.triangles)

    def is_near(self, result: Registration, other: Registration) -> bool:
        return self._separation(result, other) < self._depth

    def finished(self, start: Registration, shift: Any = 0) -> Registration | None:
        """Solved from that pose, shifted, on the feet of its own points. None if it does not come to rest."""
        pose = pose_of(start).copy()
        pose[:3, 3] += shift
        result = replace(start, T_target_source=pose)
        for _ in range(_MOST_ROUNDS):
            feet, owners, distances = self._faces.feet(self._moved(before := result))
            target = side_on(self._mesh, feet, owners, self._weights)._replace(voxel_size=0)
            keywords = self._keywords._replace(init=torch.as_tensor(result.T_target_source).detach())
            found = register_pair(self._source, target, keywords, self._options, self._device)
            if found.status not in (Status.CONVERGED, Status.POOR_FIT):  # as between the sides of a wall
                return None
            iterations, history = (
                before.iterations + found.iterations,
                np.r_[before.history, found.history[1:]],
            )
            result = replace(found, iterations=iterations, history=history)
            if self._separation(result, before) <= _SETTLED * distances.median():
                break
        return result if result.success else None

    def finished_rivals(self, result: Registration) -> list[Registration]:
        """From its own pose and those of its runners-up."""
        poses = [pose_of(result), *as_array(result.runners_up, "runners_up")]
        return list(filter(None, (self.finished(replace(result, T_target_source=pose)) for pose in poses)))

    def shifts_through_walls(self, result: Registration) -> list[np.ndarray]:
        """To each choice of sides of the walls that are so thin that thinning merged them."""
        feet, normals = self._under(self._few_moved(result))
        starts, ways = feet.repeat(2, 1), torch.cat([normals, -normals])
        found, others = self._under(starts + self._depth / 2 * ways)
        is_apart = _heights(found - starts, ways) > _EXACT * self._depth
        is_thin = is_apart & _are_parallel(found - starts, ways) & _are_parallel(others, ways)
        thin = normals[is_thin.view(2, -1).any(dim=0)].numpy(force=True)
        shares, axes = np.linalg.eigh(thin.T @ thin / len(normals))
        steps = self._depth * axes.T[shares > _LEAST_THIN] * self._is_free
        return [signs @ steps for signs in itertools.product((1, -1), repeat=len(steps)) if len(steps)]

    def hides(self, result: Registration, points: torch.Tensor, owners: torch.Tensor) -> torch.Tensor:
        """A mask of these points of the mesh that lie just behind the surface that the scan is on."""
        feet, normals = self._under(self._moved(result))
        distances, nearest = (each[:, 0] for each in PointSet(feet).nearest(points))
        is_parallel = _are_parallel(self._faces.normals(owners), normals[nearest])
        is_behind = _heights(points - feet[nearest], normals[nearest]) > _STEEPER_THAN_A_CURVE * distances
        return (distances < self._depth) & is_parallel & is_behind

    def _distances(self, result: Registration) -> tuple[torch.Tensor, float]:
        """Of all the rows that are used; and the distance up to which one is flush."""
        median = float(self._faces.feet(self._few_moved(result)).distances.median())
        distances = self._faces.feet(result.apply(self._used_rows).detach()).distances
        return distances, _FLUSH_IN_MEDIANS * max(median, _EXACT * self._depth)

    def strays(self, result: Registration) -> np.ndarray:
        """Some of the rows that are clearly off the surface, if they are enough to tell poses apart."""
        distances, reach = self._distances(result)
        rows = self._used_rows[distances > 2 * reach].numpy(force=True)
        return rows[:: len(rows) // _MOST_STRAYS + 1] if len(rows) > SURE_LEAD**2 else rows[:0]

    def lead(self, result: Registration, other: Registration) -> float:
        """By the rows that are flush in one of them alone, in standard deviations. NaN if they agree."""
        (own, own_reach), (others, other_reach) = self._distances(result), self._distances(other)
        if self._separation(result, other) < (reach := min(own_reach, other_reach)):
            return np.nan
        won, lost = (int(((a < reach) & (b > 2 * reach)).sum()) for a, b in ((own, others), (others, own)))
        return (won - lost) / np.sqrt(max(won + lost, 1))
