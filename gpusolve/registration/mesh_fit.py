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
from gpusolve.runtime import send
from gpusolve.status import Status

_MOST_ROWS, _FEW_ROWS, _MOST_ROUNDS = 100_000, 2000, 8
_SETTLED = 0.05  # a move of the points, as a share of their deviations
_THIN_IN_VOXELS, _LEAST_THIN = 3, 0.02  # the second is a share of the points
_FLUSH_IN_MEDIANS, _EXACT = 5, 1e-5  # about three standard deviations; the second is a share of a thin wall


def _are_opposed(normals: np.ndarray, others: np.ndarray) -> np.ndarray:
    return (normals * others).sum(axis=1) < -0.5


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
        matched = torch.as_tensor(first.residuals).isfinite().nonzero()[:, 0].to(points.device)
        self._rows = send(points[matched[:: len(matched) // _MOST_ROWS + 1]], self._device).double()
        self._is_free = [name not in settings["lock"] for name in "xyz"]
        spacing = np.sqrt(mesh.areas.sum() / len(points))
        self._depth = _THIN_IN_VOXELS * (
            max(settings["voxel_size"], settings["target_voxel_size"]) or spacing
        )

    def _moved(self, result: Registration) -> torch.Tensor:
        return result.apply(self._rows).detach()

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
        pose = torch.as_tensor(start.T_target_source).numpy(force=True).copy()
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

    def shifts_through_walls(self, result: Registration) -> list[np.ndarray]:
        """To each choice of sides of the walls that are so thin that thinning merged them."""
        feet, owners, _ = self._under(self._moved(result)[:: len(self._rows) // _FEW_ROWS + 1])
        normals = self._mesh.normals[owners]
        behind = self._under(send(torch.from_numpy(feet - self._depth / 2 * normals), self._device))[1]
        thin = normals[_are_opposed(normals, self._mesh.normals[behind])]
        shares, axes = np.linalg.eigh(thin.T @ thin / len(normals))
        steps = self._depth * axes.T[shares > _LEAST_THIN] * self._is_free
        return [signs @ steps for signs in itertools.product((1, -1), repeat=len(steps)) if len(steps)]

    def hides(self, result: Registration, points: np.ndarray, owners: np.ndarray) -> np.ndarray:
        """A mask of these points of the mesh that lie just behind the surface that the scan is on."""
        feet, under, _ = self._under(self._moved(result))
        distances, nearest = PointSet(feet, device=self._device).nearest(points)
        normals = self._mesh.normals
        return (distances[:, 0] < self._depth) & _are_opposed(normals[owners], normals[under[nearest[:, 0]]])

    def lead(self, result: Registration, other: Registration) -> float:
        """By the rows that are flush in one of them alone, in standard deviations. NaN if they agree."""
        own, others = (self._under(self._moved(each))[2] for each in (result, other))
        reach = _FLUSH_IN_MEDIANS * max(float(min(own.median(), others.median())), _EXACT * self._depth)
        if self._separation(result, other) < reach:
            return np.nan
        won, lost = (int(((a < reach) & (b > 2 * reach)).sum()) for a, b in ((own, others), (others, own)))
        return (won - lost) / np.sqrt(max(won + lost, 1))
