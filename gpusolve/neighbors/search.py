"""The launches that answer one batch of queries."""

import math
from collections.abc import Sequence
from types import SimpleNamespace
from typing import Any

import numpy as np
import torch

from gpusolve.neighbors.growing_tree import GrowingTree
from gpusolve.neighbors.ordering import MOST_ROWS
from gpusolve.runtime import Kernel, check_fits, record, send
from gpusolve.runtime.pages import empty

_LONGEST_SHORTLIST = 32  # longer lists no longer fit in a warp's registers, or in shared memory
_FEW_QUERIES = 12_000
MANY_QUERIES = 50_000  # enough to repay sorting them
_WARP = 32
_DISTANCES_PER_THREAD = 4
_QUICKLY_COUNTED = {"cpu": 3e8, "cuda": 1e11}  # matches; a sample of the queries could save little on fewer
_LONG_LIST, _MOST_TO_SORT = 128, 1 << 26  # on average, and in all; sorting takes several copies
_SORTED_PER_INSERT = {"cpu": 2, "cuda": 10_000}  # distances, in the time of one insert in a heap
_CPU_QUERIES_AT_ONCE = 1 << 16  # for each thread
_FIRST_SAMPLE = 64
_SHORTEN_WITHIN = "Use a smaller radius, or fewer queries at a time."


def _least_mean(mean: float, samples: int) -> float:
    """A mean of numbers in [0, 1] that the true one exceeds, unless the sample is a one-in-10^9 fluke.

    Hoeffding, "Probability inequalities for sums of bounded random variables" (1963), theorem 1.
    """
    means = mean * np.linspace(0.001, 0.999, 999)
    divergences = mean * np.log(mean / means) + (1 - mean) * np.log(max(1 - mean, 1e-300) / (1 - means))
    return float(means[samples * divergences > math.log(1e9)].max(initial=0))


class Search:
    """Queries of the first `count` members of a tree. `ends` has a smaller count for all, or for each."""

    def __init__(self, tree: GrowingTree, count: int, rows: torch.Tensor, ends: int | torch.Tensor) -> None:
        self.tree, self._count, self._rows, self._encoder = tree, count, rows, tree.encoder
        self.queries = self._encoder.empty(rows.shape[0])
        labels = {"first_label": ends} if isinstance(ends, int) else {"labels": ends}
        self._refusal = self._encoder.encode(rows, points=self.queries, **labels)
        self._ends: Any = ends
        self._order: torch.Tensor | None = None
        # A warp for each query pays until threads alone would fill the GPU, and longer the more each must do.
        layout = self._encoder.layout
        few = _FEW_QUERIES if layout.columns <= 3 else MANY_QUERIES
        is_few_or_uneven = rows.shape[0] < few or layout.struct == "Dubins"
        self._shares_queries = self._encoder.device.type == "cuda" and is_few_or_uneven

    def check(self) -> None:
        """Wait for the device, and raise if a query is not valid."""
        self._encoder.check(self._refusal, self._rows, "queries")

    def distances(self, end: int, rows: slice = slice(None)) -> torch.Tensor:
        encoder, count = self._encoder, len(queries := self.queries[rows])
        advice = "Use nearest or within, or fewer queries at a time."
        check_fits(count * end * encoder.dtype.itemsize, encoder.device, "The distance matrix", advice)
        distances = empty((count, end), encoder.dtype, encoder.device)
        arguments = (self.tree.members, end, queries, encoder.settings, distances)
        encoder.kernels("distances").all_distances(-(-end // _DISTANCES_PER_THREAD), *arguments, items=count)
        return distances

    def nearest(self, k: int) -> tuple[torch.Tensor, torch.Tensor]:
        count = self._rows.shape[0]
        results = self._results((count, k), "Use a smaller k, or fewer queries at a time.")
        if k <= _LONGEST_SHORTLIST:
            size = _WARP if self._shares_queries else 1 << (k - 1).bit_length()
            self._launch(self._kernels("nearest", kListSize=size).nearest, k, *results)
        elif self._gains_from_sorting(k):
            step = _MOST_TO_SORT // self._ends
            for rows in (slice(first, first + step) for first in range(0, count, step)):
                for result, ranked in zip(
                    results, self.distances(self._ends, rows).sort(stable=True), strict=True
                ):
                    result[rows] = ranked[:, :k]
        else:
            offsets = torch.arange(0, (count + 1) * k, k, device=self._encoder.device)
            self._launch(self._kernels("queries").list_nearest, math.inf, offsets, *results, listed=k)
        return results

    def _gains_from_sorting(self, k: int) -> bool:
        """Whether to sort all distances. A GPU is slow with a long heap, which only one thread works on."""
        is_possible = isinstance(self._ends, int) and self._ends <= _MOST_TO_SORT
        inserts = _SORTED_PER_INSERT[self._encoder.device.type] * k
        return is_possible and k > _LONG_LIST and len(self._rows) * self._ends <= inserts

    def within(self, radius: float) -> tuple[torch.Tensor, torch.Tensor, torch.Tensor]:
        kernels = self._kernels("queries")
        self.check()
        offsets = torch.zeros(self._rows.shape[0] + 1, dtype=torch.int64, device=self._encoder.device)
        self._refuse_from_samples(kernels.count_within, radius, offsets[1:])
        self._launch(kernels.count_within, radius, offsets[1:])
        total = int(offsets.cumsum_(0)[-1])
        results = self._results((total,), _SHORTEN_WITHIN)
        has_long_lists = _LONG_LIST * self._rows.shape[0] < total <= _MOST_TO_SORT
        is_cpu = self._encoder.device.type == "cpu"
        kernel = kernels.list_within if is_cpu or has_long_lists else kernels.list_nearest
        self._launch(kernel, radius, offsets, *results, listed=total // max(len(self._rows), 1))
        if is_cpu or not has_long_lists:
            return *results, offsets
        distances, indices = results
        order = indices.argsort()
        for key in (distances, torch.repeat_interleave(offsets.diff(), output_size=total)):
            order = order[key[order].argsort(stable=True)]
        return distances[order], indices[order], offsets

    def _refuse_from_samples(self, kernel: Kernel, radius: float, counts: torch.Tensor) -> None:
        """Raise if random queries show that the result cannot fit. Counting it all could take minutes."""
        count, device = self._rows.shape[0], self._encoder.device
        size = min(_FIRST_SAMPLE, count // 16)
        pairs = matches = float(count * self._count)
        while matches > _QUICKLY_COUNTED[device.type] and 0 < 4 * size <= count <= MOST_ROWS:
            drawn = np.random.default_rng(size).integers(count, size=size, dtype=np.int32)
            sample = send(torch.from_numpy(drawn), device)
            self._launch(kernel, radius, counts, sample=sample)
            share = int(counts[sample].sum()) / (size * self._count)
            matches = share * pairs
            if matches > _QUICKLY_COUNTED[device.type]:
                fewest = int(_least_mean(share, size) * pairs)
                self._check_fits(fewest, "By a low estimate, the neighbours", _SHORTEN_WITHIN)
            size *= 4

    def _kernels(self, name: str, **parameters: int) -> SimpleNamespace:
        encoder, shares = self._encoder, int(self._shares_queries)
        return encoder.kernels(name, kKeyWords=encoder.key_words, kSharesQueries=shares, **parameters)

    def _launch(
        self, kernel: Kernel, *arguments: Any, sample: torch.Tensor | None = None, listed: int = 0
    ) -> None:
        """`listed` is the mean length of the lists, where they can be long."""
        count, encoder = self._rows.shape[0], self._encoder
        with self.tree.searchable(self._count) as tree:
            if sample is None and self._order is None and MANY_QUERIES <= count <= MOST_ROWS:
                self._order = encoder.ordering(self.queries).rows[:count]
            for order in self._slices(self._order if sample is None else sample):
                count = count if order is None else len(order)
                queries = record(
                    "Queries", points=self.queries, count=count, order=order, settings=encoder.settings
                )
                work = count * (_WARP if self._shares_queries else 1)
                kernel.on_long(work, 1 + listed // _LONGEST_SHORTLIST, tree, queries, *arguments)

    def _slices(self, order: torch.Tensor | None) -> Sequence[torch.Tensor | None]:
        """One for each launch. A CPU takes several, since Ctrl-C is heard only between them."""
        if order is None or self._encoder.device.type != "cpu":
            return [order]
        return order.split(_CPU_QUERIES_AT_ONCE * torch.get_num_threads())

    def _check_fits(self, neighbours: int, what: str, advice: str) -> None:
        check_fits(neighbours * (self._encoder.dtype.itemsize + 8), self._encoder.device, what, advice)

    def _results(self, shape: tuple[int, ...], advice: str) -> tuple[torch.Tensor, torch.Tensor]:
        self._check_fits(math.prod(shape), "The neighbours", advice)
        device = self._encoder.device
        return empty(shape, self._encoder.dtype, device), empty(shape, torch.int64, device)
