"""Exact neighbour queries."""

import sys
from functools import partial
from numbers import Integral, Real
from typing import Any, NamedTuple

import numpy as np
import torch

from gpusolve.choices import check_choice
from gpusolve.neighbors.dubins import Journeys, spelled
from gpusolve.neighbors.encoding import encoder_for
from gpusolve.neighbors.growing_tree import GrowingTree
from gpusolve.neighbors.metrics import Dubins, Euclidean, Metric
from gpusolve.neighbors.ordering import MOST_ROWS
from gpusolve.neighbors.scalars import unwrapped
from gpusolve.neighbors.search import Search
from gpusolve.neighbors.underflow import Extent
from gpusolve.runtime import (
    Array,
    DeviceLike,
    as_array,
    as_tensor,
    choose_device,
    constant,
    home_of,
    if_out_of_memory,
    send,
    to_home,
)

GPU_FROM_POINTS = 5_000


class Neighborhoods(NamedTuple):
    """Lists of different lengths, end to end: query i owns `offsets[i]:offsets[i + 1]` of the others."""

    distances: Array
    indices: Array
    offsets: Array


def _as_metric(metric: Metric | str) -> Metric:
    if isinstance(metric, Metric):
        return metric
    try:
        check_choice("metric", metric, ("euclidean",))
    except ValueError as error:
        raise ValueError(
            f"{error} Or pass gs.metrics.SE3(weight), .R2S1(weight) or .Dubins(radius)."
        ) from None
    return Euclidean()


def _as_limits(first: Array, queries: int, members: int) -> np.ndarray:
    counts = as_array(first, "first")
    if counts.shape not in ((), (queries,)):
        fault = f"has shape {counts.shape} for {queries} queries"
    elif counts.size and counts.dtype.kind not in "iu":
        fault = f"holds {counts.dtype}"
    elif (wrong := np.flatnonzero((counts < 0) | (counts > members))).size:
        fault = f"entry {wrong[0]} is {counts[wrong[0]]}" if counts.ndim else f"is {counts}"
    else:
        return counts.astype("int64")
    raise ValueError(
        f"first must be a whole number from 0 to the set's size, {members}, "
        f"or one for each query, but {fault}."
    )


class PointSet:
    """A copy of `points` that answers exact distance queries, and can grow.

    `metric` is "euclidean", for rows of 1 to 8 coordinates, or one of `gs.metrics`. Queries are rows like the
    points, or one such row. Distances are FP32 if the points and the queries all are, and FP64 otherwise.
    Results are tensors on the queries' device if those are tensors, and NumPy arrays if not.

    With `first=n`, a query sees only the first n members. In `nearest` and `within`, each may have its own n.
    """

    @if_out_of_memory("Use fewer points, or FP32 ones.")
    def __init__(
        self, points: Array, metric: Metric | str = "euclidean", *, device: DeviceLike = None
    ) -> None:
        self._metric = _as_metric(metric)
        rows = as_tensor(points, "points")
        widest = constant("neighbors/grid.h", "kMostDimensions")
        if rows.shape[:1] == (0,):
            raise ValueError("points is empty, but a set needs at least one member.")
        if isinstance(self._metric, Euclidean) and (rows.ndim != 2 or not 1 <= rows.shape[1] <= widest):
            raise ValueError(
                f"points must have shape (N, D) with D from 1 to {widest}, not {tuple(rows.shape)}."
            )
        self._layout = self._metric.layout(rows.shape[-1] if rows.ndim else 0)
        self.device = choose_device(
            device, [home_of(points)], rows.ndim == 2 and len(rows) >= GPU_FROM_POINTS
        )
        self._home, self._count = home_of(points), 0
        self._trees: dict[torch.dtype, GrowingTree] = {}
        self._points = self._new_members(rows).clone(memory_format=torch.contiguous_format)
        self._count = self._points.shape[0]
        self._tree(rows.dtype, self._count)
        self._extent = Extent(self._layout.positions)
        self._extent.include(self._points)

    def __len__(self) -> int:
        return self._count

    @property
    def metric(self) -> Metric:
        return self._metric

    @property
    def points(self) -> Array:
        """A copy of the members, as they were given."""
        return to_home(self._points[: self._count].clone(), self._home)

    @if_out_of_memory("Keep fewer points in the set.")
    def insert(self, points: Array) -> None:
        """Append one row or many, whose indices count on from `len(self)`. A refusal changes nothing.

        FP64 rows make the set FP64, except that a Dubins set keeps its dtype.
        """
        rows, start = self._new_members(points), self._count
        end = start + rows.shape[0]
        if end == start:
            return
        if isinstance(self._metric, Dubins):
            rows = self._in_own_dtype(rows)
        dtype = torch.promote_types(rows.dtype, self._points.dtype)
        stored, capacity = self._points, self._points.shape[0]
        if end > capacity or dtype != stored.dtype:
            self._check_before_allocating(rows, dtype, "points")
            capacity = max(end, 2 * capacity) if end > capacity else capacity
            stored = torch.empty((capacity, rows.shape[1]), dtype=dtype, device=self.device)
            stored[:start] = self._points[:start]
        stored[start:end] = rows
        self._tree(dtype, capacity)
        trees = {kind: tree for kind, tree in self._trees.items() if kind.itemsize >= dtype.itemsize}
        for tree in trees.values():
            tree.reserve(capacity)
            tree.write(rows, start)
        self._points, self._trees, self._count = stored, trees, end
        self._extent.include(rows)

    @if_out_of_memory("Measure fewer queries at a time, or use nearest or within.")
    def distance(self, queries: Array, *, first: int | None = None) -> Array:
        """The (Q, N) distances between every query and every member."""
        if first is not None and as_array(first, "first").ndim:
            raise ValueError("first must be one number for distance, since it is the width of the matrix.")
        search, end = self._search(queries, first)
        return self._delivered(queries, search, search.distances(end))[0]

    @if_out_of_memory("Pass fewer queries at a time, or a smaller k.")
    def nearest(
        self, queries: Array, k: int = 1, *, first: Array | None = None, return_words: bool = False
    ) -> tuple[Array, ...]:
        """The distances and indices, (Q, k) each, of the nearest: ascending, ties to the lower index.

        For Dubins, `return_words` adds the word of each path, such as "LSR", as a NumPy array.
        """
        if return_words and not isinstance(self._metric, Dubins):
            raise ValueError(f"return_words needs a Dubins metric, not {self._metric}.")
        search, fewest = self._search(queries, first)
        k = unwrapped(k)
        if not isinstance(k, Integral) or not 1 <= k <= fewest:
            limit = "the set's size" if first is None else "the least of first"
            raise ValueError(f"k must be a whole number from 1 to {limit}, {fewest}, not {k!r}.")
        distances, indices = search.nearest(int(k))
        results = self._delivered(queries, search, distances, indices)
        if not return_words:
            return results
        pairs = search.queries.repeat_interleave(int(k), dim=0), search.tree.members[indices.view(-1)]
        return *results, spelled(Journeys(search.tree.encoder, *pairs).choices.view(indices.shape))

    @if_out_of_memory("Pass fewer queries at a time, or a smaller radius.")
    def within(self, queries: Array, radius: float, *, first: Array | None = None) -> Neighborhoods:
        """Each query's members at a distance of `radius` or less, in the order that `nearest` gives."""
        radius = unwrapped(radius)
        if not isinstance(radius, Real) or not radius > 0:
            raise ValueError(f"radius must be a positive number, not {radius!r}.")
        search, _ = self._search(queries, first)
        found = search.within(float(min(radius, sys.float_info.max)))
        return Neighborhoods(*self._delivered(queries, search, *found))

    def __reduce__(self) -> tuple[Any, ...]:
        return partial(PointSet, device=self.device), (self.points, self._metric)

    def _rows(self, values: Array, name: str, count: str) -> torch.Tensor:
        rows, width = as_tensor(values, name).detach(), self._layout.width
        if rows.shape == (0,):
            rows = rows.reshape(0, width)
        if rows.ndim not in (1, 2) or rows.shape[-1] != width:
            raise ValueError(
                f"{name} must have shape ({count}, {width}), {self._layout.row}, not {tuple(rows.shape)}."
            )
        return send(rows if rows.ndim == 2 else rows[None], self.device)

    def _new_members(self, points: Array) -> torch.Tensor:
        rows = self._rows(points, "points", "N")
        if (count := self._count + rows.shape[0]) > MOST_ROWS:
            raise ValueError(f"points would give the set {count} members, and it can hold {MOST_ROWS}.")
        return rows

    def _in_own_dtype(self, rows: torch.Tensor) -> torch.Tensor:
        """A Dubins pose's allowance for rounding comes from its dtype, and `points` can show only one."""
        if rows.itemsize < self._points.itemsize:
            raise ValueError(
                "points are FP32, and in an FP64 Dubins set their rounding could add a full turn to a path. "
                "Convert them to FP64 if they are exact, or build the set in FP32."
            )
        return rows.to(self._points.dtype)

    def _check_before_allocating(self, rows: torch.Tensor, dtype: torch.dtype, name: str) -> None:
        encoder_for(self._layout, dtype, self.device).encoded(rows, name)

    def _tree(self, dtype: torch.dtype, capacity: int) -> GrowingTree:
        if dtype not in self._trees:
            tree = GrowingTree(encoder_for(self._layout, dtype, self.device), capacity)
            tree.write(self._points[: self._count], 0)
            self._trees.setdefault(dtype, tree)
        return self._trees[dtype]

    def _search(self, queries: Array, first: Array | None) -> tuple[Search, int]:
        """The search, and the fewest members that a query of it sees."""
        rows = self._rows(queries, "queries", "Q")
        ends: int | torch.Tensor = self._count
        fewest = self._count
        if first is not None:
            counts = _as_limits(first, rows.shape[0], self._count)
            fewest = int(counts.min(initial=fewest))
            ends = send(torch.from_numpy(counts), self.device) if counts.ndim else fewest
        dtype = torch.promote_types(rows.dtype, self._points.dtype)
        self._extent.check(rows, dtype)
        if dtype not in self._trees:
            self._check_before_allocating(rows, dtype, "queries")
        return Search(self._tree(dtype, self._points.shape[0]), self._count, rows, ends), fewest

    @staticmethod
    def _delivered(queries: Array, search: Search, *results: torch.Tensor) -> tuple[Array, ...]:
        search.check()  # its wait also lets the set be freed next, on another stream
        return tuple(to_home(result, home_of(queries)) for result in results)
