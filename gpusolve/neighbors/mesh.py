"""A surface of triangles, and the exact distances of points from it."""

from typing import NamedTuple

import numpy as np
import torch

from gpusolve.bad_rows import refuse_rows
from gpusolve.neighbors.metrics import Triangles
from gpusolve.neighbors.point_set import GPU_FROM_POINTS, PointSet
from gpusolve.runtime import (
    Array,
    DeviceLike,
    as_array,
    as_tensor,
    choose_device,
    home_of,
    if_out_of_memory,
    load,
    send,
    to_home,
)

_QUERIES_AT_ONCE = 1 << 19
_MOST_AT_A_CORNER = 16  # triangles
_EVEN_STEPS = np.array(
    [0.7548776662466927, 0.5698402909980532]
)  # the plastic number's, which leave no clumps


class Feet(NamedTuple):
    """For each of some points, the nearest of the surface."""

    points: torch.Tensor
    triangles: torch.Tensor
    deviations: torch.Tensor


def _are_at(corners: torch.Tensor, feet: torch.Tensor) -> torch.Tensor:
    """Whether each corner, along the last axis but one, is its foot but for rounding."""
    gaps = (corners - feet).norm(dim=-1)
    return gaps <= 1e-6 * gaps.amax(dim=-1, keepdim=True)


class Mesh:
    """`vertices` is (V, 3), and `triangles` is (F, 3) indices into it. Those without an area are left out."""

    def __init__(self, vertices: Array, triangles: Array) -> None:
        points, indices = as_array(vertices, "vertices"), as_array(triangles, "triangles")
        for name, array, kinds in (("vertices", points, "iuf"), ("triangles", indices, "iu")):
            if array.shape[1:] != (3,) or array.dtype.kind not in kinds:
                numbers = "numbers" if "f" in kinds else "whole numbers"
                raise ValueError(f"{name} must be (N, 3) {numbers}, not {array.shape} of {array.dtype}.")
        is_outside = (indices < 0) | (indices >= len(points))
        refuse_rows("triangles", is_outside, f"is not among the {len(points)} vertices")
        corners = points.astype(np.float64)[indices]
        with np.errstate(invalid="ignore"):
            normals = np.cross(corners[:, 1] - corners[:, 0], corners[:, 2] - corners[:, 0])
        areas = np.linalg.norm(normals, axis=1) / 2
        if not (kept := (areas > 0) & (areas < np.inf)).any():
            raise ValueError("The mesh has no triangle with an area.")
        self.vertices, self.triangles, self.areas = points, indices[kept], areas[kept]
        self.normals, self._corners = normals[kept] / (2 * areas[kept, None]), corners[kept]
        self._sets: dict[torch.device, tuple[PointSet, torch.Tensor]] = {}

    def sample(self, count: int) -> tuple[np.ndarray, np.ndarray]:
        """Points that cover the surface evenly, and the triangle of each."""
        ends = self.areas.cumsum()
        owners = np.searchsorted(ends, (np.arange(count) + 0.5) * (ends[-1] / count))
        shares = np.arange(count)[:, None] * _EVEN_STEPS % 1
        is_beyond = shares.sum(axis=1) > 1
        shares[is_beyond] = 1 - shares[is_beyond]
        first, second, third = self._corners[owners].transpose(1, 0, 2)
        return first + shares[:, :1] * (second - first) + shares[:, 1:] * (third - first), owners

    def _nearest(self, points: torch.Tensor, k: int) -> tuple[Feet, torch.Tensor]:
        """On each point's k nearest triangles, one after the other; and the corners of all."""
        if (device := points.device) not in self._sets:
            corners = send(torch.from_numpy(self._corners), device)
            self._sets[device] = PointSet(corners.view(-1, 9), Triangles()), corners
        members, corners = self._sets[device]
        nearest = members.nearest(points.repeat(1, 3), k)[1]
        points, count = points.repeat_interleave(k, dim=0), k * len(points)
        feet = Feet(torch.empty_like(points), nearest.view(-1), points.new_empty(count))
        kernels = load("neighbors/feet.h", device, Real=torch.float64, kDimension=9)
        kernels.find_feet(count, points, nearest, count, corners, feet.points, feet.deviations)
        return feet, corners

    def feet(self, points: torch.Tensor) -> Feet:
        """Of finite FP64 points, on their device. Off a sharp corner, a deviation's sign may be wrong."""
        return self._nearest(points, 1)[0]

    def _sides_at_corners(self, points: torch.Tensor) -> torch.Tensor:
        """By the normals that meet there, weighted by their angles: Baerentzen and Aanaes (2005)."""
        k = min(_MOST_AT_A_CORNER, len(self.areas))
        feet, corners = self._nearest(points, k)
        corners, tips = corners[feet.triangles].view(-1, k, 3, 3), feet.points.view(-1, k, 1, 3)[:, :1]
        forward, backward = (corners.roll(step, dims=2) - corners for step in (-1, 1))
        normals = torch.nn.functional.normalize(forward.cross(backward, dim=3), dim=3, eps=0)
        angles = torch.cosine_similarity(forward, backward, dim=3, eps=0).clamp(-1, 1).acos()
        heights = (normals * (points[:, None, None] - tips)).sum(dim=3)
        return (angles * heights * _are_at(corners, tips)).sum(dim=(1, 2))

    def _signed_distances(self, points: torch.Tensor) -> torch.Tensor:
        feet, corners = self._nearest(points, 1)
        tips = _are_at(corners[feet.triangles], feet.points[:, None]).any(dim=1).nonzero()[:, 0]
        for some in tips.split(_QUERIES_AT_ONCE // _MOST_AT_A_CORNER) if len(tips) else ():
            feet.deviations[some] = feet.deviations[some].copysign(self._sides_at_corners(points[some]))
        return feet.deviations

    @if_out_of_memory("Pass fewer points at a time, or a mesh with fewer triangles.")
    def deviations(self, points: Array, *, device: DeviceLike = None) -> Array:
        """Each point's distance from the surface, negative behind its nearest triangle; NaN for a NaN row."""
        rows, home = as_tensor(points, "points").detach(), home_of(points)
        if rows.shape[1:] != (3,):
            raise ValueError(f"points must have shape (N, 3), not {tuple(rows.shape)}.")
        rows = send(rows, choose_device(device, [home], len(rows) >= GPU_FROM_POINTS))
        is_finite, found = (
            rows.isfinite().all(dim=1),
            rows.new_full((len(rows),), torch.nan, dtype=torch.float64),
        )
        for some in is_finite.nonzero()[:, 0].split(_QUERIES_AT_ONCE):
            found[some] = self._signed_distances(rows[some].double())
        return to_home(found, home)
