"""From the gradients by the matches' ends on one side to those by the caller's rows."""

from typing import Any, NamedTuple

import numpy as np
import torch

from gpusolve.neighbors.ordering import rows_record
from gpusolve.registration.gradients.adjoint import Adjoint
from gpusolve.registration.ragged import starts_of
from gpusolve.registration.surface import SURFEL_SIZE
from gpusolve.runtime import constant, copy_records, load, on_device, record, zeroed_records

_HEADER = "registration/gradients/preparation.h"
_NEIGHBORS = constant("registration/scatter.h", "kNeighbors")


class Rows(NamedTuple):
    """One side's tables on the device, and the gradients by them so far, where they are wanted."""

    points: torch.Tensor
    weights: torch.Tensor | None
    by_points: torch.Tensor | None
    by_weights: torch.Tensor | None


class Clouds(NamedTuple):
    """One side of some solves, with an entry for each."""

    surfaces: np.ndarray
    surfel_counts: np.ndarray
    table_rows: np.ndarray
    rows: np.ndarray
    has_normals: np.ndarray


def _sorted(keys: torch.Tensor) -> Any:
    values, places = keys.sort(stable=True)
    return record("SortedKeys", keys=values, places=places, count=len(keys))


def _pointer(tensor: torch.Tensor | None) -> Any:
    return 0 if tensor is None else tensor


class Prepared:
    """The distinct clouds among those of some solves."""

    def __init__(self, clouds: Clouds, dtype: torch.dtype, device: torch.device) -> None:
        self._kernels = load(_HEADER, device, Real=dtype, kDimension=3)
        self._dtype, self._device = dtype, device
        _, firsts, self._copies = np.unique(clouds.table_rows, return_index=True, return_inverse=True)
        self._own = own = Clouds(*(column.take(firsts) for column in clouds))
        records = zeroed_records("PulledCloud", len(firsts))
        copy_records(records["surface"], ..., own.surfaces)
        records["first_surfel"], records["first_row"] = starts_of(own.surfel_counts), starts_of(own.rows)
        records["table_row"], records["rows"], records["has_normals"] = (
            own.table_rows,
            own.rows,
            own.has_normals,
        )
        self._records, self._items = on_device(records, device), len(firsts)
        self._surfels = int(own.surfel_counts.sum())

    def _empty(self, *shape: int, dtype: torch.dtype | None = None) -> torch.Tensor:
        return torch.empty(shape, dtype=dtype or self._dtype, device=self._device)

    def _summed(self, slopes: torch.Tensor, keys: torch.Tensor, count: int) -> torch.Tensor:
        sums = self._empty(count, SURFEL_SIZE)
        self._kernels.sum_by_key(count, _sorted(keys), slopes, count, sums)
        return sums

    def by_surfels(self, adjoint: Adjoint, is_target: bool, matches: int) -> torch.Tensor:
        slopes = self._empty(matches, SURFEL_SIZE)
        if not is_target and np.array_equal(
            self._copies, range(len(self._copies))
        ):  # each surfel has one match
            adjoint.pull_ends(is_target, slopes)
            return slopes
        keys, firsts = (
            self._empty(matches, dtype=torch.int32),
            starts_of(self._own.surfel_counts)[self._copies],
        )
        adjoint.pull_ends(is_target, slopes, on_device(firsts, self._device), keys)
        return self._summed(slopes, keys, self._surfels)

    def add_normals(self, slopes: torch.Tensor) -> None:
        """Add, to the gradients by the surfels' points, what they do to the normals around them."""
        if self._own.has_normals.all():
            return
        kernels, items, work = self._kernels, self._items, self._surfels // self._items
        stresses = self._empty(self._surfels, constant(_HEADER, "kStressSize"))
        keys = self._empty(self._surfels * _NEIGHBORS, dtype=torch.int32)
        kernels.find_stresses(work, self._records, slopes, stresses, keys, items=items)
        kernels.add_stresses(work, self._records, _sorted(keys), stresses, slopes, items=items)

    def add_rows(self, rows: Rows, slopes: torch.Tensor, centroids: torch.Tensor | None) -> None:
        """`centroids` has the gradient by the centroid for each solve, if it matters."""
        kernels, items, points = self._kernels, self._items, rows_record(rows.points)
        numbers = self._empty(int(self._own.rows.sum()), dtype=torch.int32)
        kernels.list_surfels(work := len(numbers) // items, self._records, numbers, items=items)
        counts = numbers.bincount(minlength=self._surfels + 1)[1:]
        if centroids is not None:
            centroids = self._summed(centroids, torch.from_numpy(self._copies).to(numbers), items)
            kernels.divide_centroids(1, self._records, points, centroids, items=items)
        outputs = map(_pointer, (centroids, rows.by_points, rows.by_weights))
        kernels.add_rows(
            work, self._records, points, rows_record(rows.weights), slopes, counts, *outputs, items=items
        )
