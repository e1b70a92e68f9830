"""A surface of triangles, and the exact distances of points from it."""

from functools import cached_property
from typing import Any

import numpy as np
import torch

from gpusolve.bad_rows import refuse_rows
from gpusolve.neighbors.faces import Faces
from gpusolve.neighbors.ordering import MOST_ROWS
from gpusolve.neighbors.point_set import GPU_FROM_POINTS
from gpusolve.runtime import (
    Array,
    DeviceLike,
    as_array,
    as_tensor,
    choose_device,
    home_of,
    if_out_of_memory,
    send,
    target_for,
    to_home,
)


def _host() -> torch.device:
    return choose_device(None, (), gains_from_gpu=False)


class Mesh:
    """`vertices` is (V, 3), and `triangles` is (F, 3) indices into it. Those without an area are left out."""

    def __init__(self, vertices: Array, triangles: Array) -> None:
        points, indices = as_array(vertices, "vertices"), as_array(triangles, "triangles")
        for name, array, kinds in (("vertices", points, "iuf"), ("triangles", indices, "iu")):
            if array.shape[1:] != (3,) or array.dtype.kind not in kinds:
                numbers = "numbers" if "f" in kinds else "whole numbers"
                raise ValueError(f"{name} must be (N, 3) {numbers}, not {array.shape} of {array.dtype}.")
            if len(array) > MOST_ROWS:
                raise ValueError(f"{name} has {len(array)} rows, and a mesh can hold {MOST_ROWS}.")
        if indices.size and not 0 <= indices.min() <= indices.max() < len(points):
            is_outside = (indices < 0) | (indices >= len(points))
            refuse_rows("triangles", is_outside, f"is not among the {len(points)} vertices")
        self.vertices, self.triangles = points.astype(np.float64, "C"), indices.astype(np.int32, "C")
        self.copies: dict[torch.device, Faces] = {}
        self.areas = self.on(_host()).areas().numpy(force=True)
        if not (kept := self.areas > 0).any():
            raise ValueError("The mesh has no triangle with an area.")
        if not kept.all():
            self.triangles, self.areas = self.triangles[kept], self.areas[kept]
            self.copies.clear()

    def __reduce__(self) -> tuple[Any, ...]:
        return Mesh, (self.vertices, self.triangles)

    def on(self, device: torch.device) -> Faces:
        if device not in self.copies:
            self.copies[device] = Faces(self.vertices, self.triangles, device)
        return self.copies[device]

    @cached_property
    def normals(self) -> np.ndarray:
        """Of unit length, and as the triangles were wound."""
        return self.on(_host()).normals(torch.arange(len(self.areas), device=_host())).numpy(force=True)

    def sample(self, count: int) -> tuple[np.ndarray, np.ndarray]:
        """Points that cover the surface evenly, and the triangle of each."""
        points, owners = self.on(_host()).sample(count, self.areas)
        return points.numpy(force=True), owners.numpy(force=True)

    @if_out_of_memory("Pass fewer points at a time, or a mesh with fewer triangles.")
    def deviations(self, points: Array, *, device: DeviceLike = None) -> Array:
        """Each point's distance from the surface, negative behind it; NaN for a row that is not finite.

        The front is the side from which the corners run anticlockwise. Where neighbours disagree, they are
        first turned to agree: see docs/registration.md.
        """
        rows, home = as_tensor(points, "points").detach(), home_of(points)
        if rows.shape[1:] != (3,):
            raise ValueError(f"points must have shape (N, 3), not {tuple(rows.shape)}.")
        chosen = choose_device(device, [home], len(rows) + len(self.areas) >= GPU_FROM_POINTS)
        found = self.on(chosen).deviations(send(rows, chosen))
        target_for(chosen).wait()  # the mesh may be freed next, on another stream
        return to_home(found, home)
