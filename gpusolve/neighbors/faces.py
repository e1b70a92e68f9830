"""A mesh on one device."""

from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import torch

from gpusolve.neighbors.ordering import MOST_ROWS, Ordering, rows_record
from gpusolve.neighbors.search import MANY_QUERIES
from gpusolve.neighbors.tree import Tree
from gpusolve.neighbors.winding import wound_alike
from gpusolve.runtime import load, record, send, target_for
from gpusolve.runtime.pages import empty

_BOX_COLUMNS = 6
_ENOUGH_FOR_A_CENTRE = 100  # triangles


class Feet(NamedTuple):
    """For each of some points, the nearest of the surface."""

    points: torch.Tensor
    triangles: torch.Tensor
    distances: torch.Tensor


class Faces:
    """From contiguous FP64 vertices and 32-bit triangles. Its calls take and return tensors on `device`."""

    def __init__(self, vertices: np.ndarray, triangles: np.ndarray, device: torch.device) -> None:
        self.device, self._arrays = device, (vertices, triangles)
        self._vertices, self._triangles = (send(torch.from_numpy(each), device) for each in self._arrays)
        self._record, self._kernels = self._with(self._triangles), load("neighbors/faces.h", device)

    def _with(self, triangles: torch.Tensor) -> Any:
        target_for(self.device).wait()  # later calls may come on other streams
        return record("Faces", vertices=self._vertices, triangles=triangles, count=len(triangles))

    def _empty(self, *shape: int, dtype: torch.dtype = torch.float64) -> torch.Tensor:
        return empty(shape, dtype, self.device)

    def areas(self) -> torch.Tensor:
        areas = self._empty(len(self._triangles))
        self._kernels.find_areas(len(areas), self._record, areas)
        return areas

    def normals(self, triangles: torch.Tensor) -> torch.Tensor:
        normals = self._empty(count := len(triangles), 3)
        self._kernels.find_normals(count, self._record, triangles.contiguous(), count, normals)
        return normals

    def sample(self, count: int, areas: np.ndarray) -> tuple[torch.Tensor, torch.Tensor]:
        """Points that cover the surface evenly, and the triangle of each."""
        ends = send(torch.from_numpy(areas.cumsum()), self.device)
        points, owners = self._empty(count, 3), self._empty(count, dtype=torch.int64)
        self._kernels.sample(count, self._record, ends, count, points, owners)
        return points, owners

    def feet(self, points: torch.Tensor) -> Feet:
        count = len(points)
        feet = Feet(self._empty(count, 3), self._empty(count, dtype=torch.int64), self._empty(count))
        self._search("find_feet", self._record, points, *feet)
        return feet

    def deviations(self, points: torch.Tensor) -> torch.Tensor:
        self._search("find_deviations", self._wound, points, found := self._empty(len(points)))
        return found

    @cached_property
    def _wound(self) -> Any:
        return self._with(wound_alike(self._vertices, self._triangles))

    @cached_property
    def _index(self) -> tuple[Any, Any, Any]:
        """The kernels that search, their Tree and their Centre."""
        (vertices, triangles), count = self._arrays, len(self._triangles)
        kernels = load("neighbors/feet.h", self.device, Real=torch.float32, kDimension=_BOX_COLUMNS)
        some = np.sort(vertices[triangles[:: count // _ENOUGH_FOR_A_CENTRE + 1, 0]], axis=0)
        centre = record("Centre", at=tuple(some[len(some) // 2]))
        tree = Tree(count, _BOX_COLUMNS, torch.float32, self.device)
        boxes, middles = (
            self._empty(len(tree.points), dtype=torch.uint8),
            self._empty(count, 3, dtype=torch.float32),
        )
        kernels.find_boxes(count, self._record, centre, boxes, middles)
        ordering = Ordering.of(middles, 3)
        tree.fill(boxes, ordering.rows, range(count))
        tree.join(ordering.keys, ordering.spare_keys, range(count))
        target_for(self.device).wait()
        return kernels, tree.record, centre

    def _search(self, name: str, faces: Any, points: torch.Tensor, *results: Any) -> None:
        kernels, tree, centre = self._index
        order: Any = 0
        if MANY_QUERIES <= len(points) <= MOST_ROWS:  # the sort would leave out rows that are not finite
            order = Ordering.of(points.nan_to_num(0, 0, 0), 3).rows
        getattr(kernels, name)(len(points), tree, faces, centre, rows_record(points), order, *results)
