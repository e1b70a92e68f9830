"""Fits a cloud that is already near a mesh to its exact surface, and compares such fits."""

import itertools
from dataclasses import replace
from typing import Any

import numpy as np
import torch

from gpusolve.neighbors import Mesh, PointSet
from gpusolve.registration.options import SolveOptions
from gpusolve.registration.pair import Side, register_pair
from gpusolve.registration.result import Registration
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


def _are_parallel(vectors: np.ndarray, normals: np.ndarray) -> np.ndarray:
    """Either way round, since a mesh's triangles may be."""
    return abs((vectors * normals).sum(axis=1)) > 0.7 * np.linalg.norm(vectors, axis=1)


class MeshFit:
    """It works on a sample of the rows that matched in `first`. `weights` are of the triangles."""

    def __init__(
        self,
        first: Registration,
        source: Side,
        mesh: Mesh,
        weights: np.ndarray | None,
        keywords: Keywords,
        options: SolveOptions,
    ) -> None:
        self._mesh, self._weights, self._options, settings = mesh, weights, options, first.settings
        self._device, points = torch.device(first.device), source.raw.points
        self._source = source._replace(voxel_size=settings["voxel_size"])
        self._keywords = keywords._replace(method="point_to_plane", voxel_size=None, challenge=False)
        residuals = torch.as_tensor(first.residuals).to(points.device)
        self._rows, self._used_rows = (
            send(points[rows[:: len(rows) // _MOST_ROWS + 1, 0]], self._device).double()
            for rows in (residuals.isfinite().nonzero(), (~residuals.isnan()).nonzero())
        )
        self._is_free = [name not in settings["lock"] for name in "xyz"]
        spacing = np.sqrt(mesh.areas.sum() / len(points))
        self._depth = _THIN_IN_VOXELS * (
            max(settings["voxel_size"], settings["target_voxel_size"]) or spacing
        )

    def _moved(self, result: Registration) -> torch.Tensor:
        return result.apply(self._rows).detach()

    def _few_moved(self, result: Registration) -> torch.Tensor:
        return self._moved(result)[:: len(self._rows) // _FEW_ROWS + 1]

    def _separation(self, result: Registration, other: Registration) -> float:
        return float((self._moved(result) - self._moved(other)).norm(dim=1).max())

    def _under(self, points: torch.Tensor) -> tuple[np.ndarray, np.ndarray, torch.Tensor]:
        """The points' feet, the triangles of those, and the distances."""
        feet = self._mesh.feet(points)
        return feet.points.numpy(force=True), feet.triangles.numpy(force=True), feet.deviations.abs()

    def is_near(self, result: Registration, other: Registration) -> bool:
        return self._separation(result, other) < self._depth

    def finished(self, start: Registration, shift: Any = 0) -> Registration | None:
        """Solved from that pose, shifted, on the feet of its own points. None if it does not come to rest."""
        pose = pose_of(start).copy()
        pose[:3, 3] += shift
        result = replace(start, T_target_source=pose)
        for _ in range(_MOST_ROUNDS):
            feet, owners, distances = self._under(self._moved(before := result))
            weights = None if self._weights is None else self._weights[owners]
            target = Side.of("target", feet, self._mesh.normals[owners], weights)._replace(voxel_size=0)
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
        feet, owners, _ = self._under(self._few_moved(result))
        normals = self._mesh.normals[owners]
        is_thin = np.zeros(len(feet), bool)
        for probes in (feet + side * self._depth / 2 * normals for side in (1, -1)):
            found, others, _ = self._under(send(torch.from_numpy(probes), self._device))
            is_apart = abs(((found - feet) * normals).sum(axis=1)) > _EXACT * self._depth
            is_thin |= (
                is_apart
                & _are_parallel(found - feet, normals)
                & _are_parallel(self._mesh.normals[others], normals)
            )
        thin = normals[is_thin]
        shares, axes = np.linalg.eigh(thin.T @ thin / len(normals))
        steps = self._depth * axes.T[shares > _LEAST_THIN] * self._is_free
        return [signs @ steps for signs in itertools.product((1, -1), repeat=len(steps)) if len(steps)]

    def hides(self, result: Registration, points: np.ndarray, owners: np.ndarray) -> np.ndarray:
        """A mask of these points of the mesh that lie just behind the surface that the scan is on."""
        feet, under, _ = self._under(self._moved(result))
        distances, nearest = PointSet(feet, device=self._device).nearest(points)
        offsets, normals = points - feet[nearest[:, 0]], self._mesh.normals[under[nearest[:, 0]]]
        is_parallel = _are_parallel(self._mesh.normals[owners], normals)
        is_behind = abs((offsets * normals).sum(axis=1)) > _STEEPER_THAN_A_CURVE * distances[:, 0]
        return (distances[:, 0] < self._depth) & is_parallel & is_behind

    def _distances(self, result: Registration) -> tuple[torch.Tensor, float]:
        """Of all the rows that are used; and the distance up to which one is flush."""
        median = float(self._mesh.feet(self._few_moved(result)).deviations.abs().median())
        distances = self._mesh.feet(result.apply(self._used_rows).detach()).deviations.abs()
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
