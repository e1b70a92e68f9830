"""Exact neighbour queries."""

import math
from functools import partial
from numbers import Integral, Real
from typing import Any, NamedTuple

import torch

from gpusolve.choices import check_choice
from gpusolve.neighbors.ordering import MOST_ROWS, Ordering, rows_record
from gpusolve.neighbors.tree import Tree
from gpusolve.runtime import (
    Array,
    DeviceLike,
    as_tensor,
    check_fits,
    choose_device,
    constant,
    home_of,
    load,
    send,
    target_for,
    to_home,
)

_GPU_FROM_POINTS = 10_000
_LONGEST_SHORTLIST = 32  # longer lists no longer fit in a GPU thread's registers
_SORT_QUERIES_FROM = 50_000


class Neighborhoods(NamedTuple):
    """Lists of different lengths, end to end: query i owns `offsets[i]:offsets[i + 1]` of the others."""

    distances: Array
    indices: Array
    offsets: Array


def _check_values(points: torch.Tensor, name: str, ordering: Ordering | None = None) -> None:
    """Wait for the device, and refuse points whose squared distances would not be finite.

    The survey of an ordering saves reading them again.
    """
    if ordering is None:
        extremes = torch.stack(points.aminmax()).tolist() if len(points) else []
    else:
        (survey,) = ordering.survey.read_array()
        extremes = [*survey["low"], *survey["high"]] if survey["count"] == len(points) else [math.nan]
    limit = math.sqrt(torch.finfo(points.dtype).max) / 8
    if not all(abs(extreme) <= limit for extreme in extremes):
        row = int((~(points.abs() <= limit)).any(dim=1).nonzero()[0])
        raise ValueError(
            f"{name} must be free of NaN, infinity and values past {limit:.0e}, "
            f"but row {row} is {points[row].tolist()}."
        )


class PointSet:
    """A copy of `points`, (N, D) with D up to 8, that answers exact distance queries.

    Queries are (Q, D), or (D,) for one. Distances are FP32 if the points and the queries both are, and
    FP64 otherwise. Results are tensors on the queries' device if those are tensors, and NumPy arrays if not.
    """

    def __init__(self, points: Array, metric: str = "euclidean", *, device: DeviceLike = None) -> None:
        check_choice("metric", metric, ("euclidean",))
        members = as_tensor(points, "points").detach()
        widest = constant("neighbors/grid.h", "kMostDimensions")
        if members.ndim != 2 or not 1 <= members.shape[1] <= widest:
            raise ValueError(
                f"points must have shape (N, D) with D from 1 to {widest}, not {tuple(members.shape)}."
            )
        if not 1 <= len(members) <= MOST_ROWS:
            raise ValueError(
                f"points must be neither empty nor over {MOST_ROWS} rows; it has {len(members)}."
            )
        self.device = choose_device(device, [home_of(points)], len(members) >= _GPU_FROM_POINTS)
        self._points = send(members, self.device).clone(memory_format=torch.contiguous_format)
        self._trees: dict[torch.dtype, Tree] = {}
        self._tree(members.dtype)

    def __len__(self) -> int:
        return len(self._points)

    def distance(self, queries: Array) -> Array:
        """The (Q, N) distances from every query to every member."""
        rows, dtype = self._queries(queries)
        _check_values(rows, "queries")
        size = len(rows) * len(self) * dtype.itemsize
        check_fits(
            size, self.device, "The distance matrix", "Use nearest or within, or fewer queries at a time."
        )
        distances = torch.empty((len(rows), len(self)), dtype=dtype, device=self.device)
        kernel = self._kernels("queries", dtype).all_distances
        kernel(len(self), self._points.to(dtype), len(self), rows_record(rows), distances, items=len(rows))
        return self._delivered(queries, distances)[0]

    def nearest(self, queries: Array, k: int = 1) -> tuple[Array, Array]:
        """The distances and indices, (Q, k) each, of the nearest: ascending, ties to the lower index."""
        if not isinstance(k, Integral) or not 1 <= k <= len(self):
            raise ValueError(f"k must be a whole number from 1 to the set's size, {len(self)}, not {k!r}.")
        rows, dtype = self._queries(queries)
        count, k = len(rows), int(k)
        distances, indices = self._results((count, k), dtype, "Use a smaller k, or fewer queries at a time.")
        search = self._search(rows, dtype)
        if k <= _LONGEST_SHORTLIST:
            kernels = self._kernels("nearest", dtype, kListSize=1 << (k - 1).bit_length())
            kernels.nearest(*search, k, distances, indices)
        else:
            offsets = torch.arange(0, (count + 1) * k, k, device=self.device)
            self._kernels("queries", dtype).list_nearest(*search, math.inf, offsets, distances, indices)
        return self._delivered(queries, distances, indices)

    def within(self, queries: Array, radius: float) -> Neighborhoods:
        """Each query's members at a distance of `radius` or less, in the order that `nearest` gives."""
        if not isinstance(radius, Real) or not radius > 0:
            raise ValueError(f"radius must be a positive number, not {radius!r}.")
        rows, dtype = self._queries(queries)
        kernels = self._kernels("queries", dtype)
        search = (*self._search(rows, dtype), float(radius))
        offsets = torch.zeros(len(rows) + 1, dtype=torch.int64, device=self.device)
        kernels.count_within(*search, offsets[1:])
        total = int(offsets.cumsum_(0)[-1])
        distances, indices = self._results(
            (total,), dtype, "Use a smaller radius, or fewer queries at a time."
        )
        kernels.list_nearest(*search, offsets, distances, indices)
        return Neighborhoods(*self._delivered(queries, distances, indices, offsets))

    def __reduce__(self) -> tuple[Any, ...]:
        return partial(PointSet, device=self.device), (self._points,)

    def _delivered(self, queries: Array, *results: torch.Tensor) -> tuple[Array, ...]:
        target_for(self.device).wait()  # the set may be freed next, on another stream
        return tuple(to_home(result, home_of(queries)) for result in results)

    def _kernels(self, name: str, dtype: torch.dtype, **parameters: int) -> Any:
        return load(
            f"neighbors/{name}.h", self.device, Real=dtype, kDimension=self._points.shape[1], **parameters
        )

    def _tree(self, dtype: torch.dtype) -> Tree:
        if dtype not in self._trees:
            ordering = Ordering.of(self._points)
            tree = Tree.of(self._points, ordering, dtype)
            _check_values(self._points, "points", ordering)  # its wait lets queries come on any stream
            self._trees.setdefault(dtype, tree)
        return self._trees[dtype]

    def _queries(self, queries: Array) -> tuple[torch.Tensor, torch.dtype]:
        rows, width = as_tensor(queries, "queries").detach(), self._points.shape[1]
        if rows.ndim not in (1, 2) or rows.shape[-1] != width:
            raise ValueError(
                f"queries must have shape (Q, {width}), like the points, not {tuple(rows.shape)}."
            )
        rows = send(torch.atleast_2d(rows), self.device)
        return rows, torch.promote_types(rows.dtype, self._points.dtype)

    def _search(self, rows: torch.Tensor, dtype: torch.dtype) -> tuple[Any, ...]:
        """Check the queries, and return the leading arguments of a search kernel."""
        ordering = Ordering.of(rows) if _SORT_QUERIES_FROM <= len(rows) <= MOST_ROWS else None
        search = (len(rows), self._tree(dtype).record, rows_record(rows), ordering.rows if ordering else 0)
        _check_values(rows, "queries", ordering)
        return search

    def _results(
        self, shape: tuple[int, ...], dtype: torch.dtype, advice: str
    ) -> tuple[torch.Tensor, torch.Tensor]:
        check_fits(math.prod(shape) * (dtype.itemsize + 8), self.device, "The neighbours", advice)
        distances = torch.empty(shape, dtype=dtype, device=self.device)
        return distances, torch.empty_like(distances, dtype=torch.int64)
