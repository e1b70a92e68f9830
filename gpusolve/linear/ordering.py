"""The order in which sparse Cholesky eliminates nodes. `csrc/linear/ordering.h` has the method."""

from functools import cached_property
from typing import Any

import torch

from gpusolve.runtime import Records, constant, load, record, target_for

_POOL_PER_TILE = 64
# What a round must eliminate on the GPU to save the dense factorisation as much time as it
# takes; and the size of tail above which that factorisation is bound by arithmetic instead of by latency.
_LEAST_NODES_PER_ROUND, _SMALL_TAIL = 4, 3000
_MOST_DENSITY = 0.4  # beyond it, a dense library outruns the tile products that sparsity would leave


class Ordering:
    """Rounds of elimination for the tiles `keys`, which stop once they would take `most_products`."""

    def __init__(self, keys: torch.Tensor, nodes: int, width: int, most_products: int) -> None:
        self._nodes, self._device = nodes, keys.device
        self._kernels = load("linear/ordering.h", keys.device)
        is_gpu, pool_size = target_for(keys.device).is_asynchronous, _POOL_PER_TILE * len(keys)
        self._round_of = self._integers(nodes)
        while True:
            self._rounds = Records(
                "Round", keys.device, constant("linear/ordering.h", "kMostRounds") + 1
            ).clear()
            tally = Records("Tally", keys.device).clear()
            self._record = record(
                "Ordering",
                nodes=nodes,
                pool_size=pool_size,
                most_products=most_products,
                small_tail=_SMALL_TAIL // width * is_gpu,
                least_chosen=_LEAST_NODES_PER_ROUND,
                most_density=_MOST_DENSITY,
                vertices=Records("Vertex", keys.device, nodes).clear(),
                round_of=self._round_of,
                alive=self._integers(2 * nodes),
                pool=self._integers(pool_size),
                rounds=self._rounds,
                tally=tally,
            )
            self._kernels.find_rounds.together(32 * nodes, self._record, keys, len(keys))
            self.tally = tally.read()
            if self.tally.pool_used <= pool_size:
                return
            pool_size *= 4

    def _integers(self, count: int, dtype: torch.dtype = torch.int32) -> torch.Tensor:
        return torch.empty(count, dtype=dtype, device=self._device)

    @cached_property
    def elimination(self) -> Any:
        """The record Elimination: the pattern of the factor."""
        nodes, tiles, order = self._nodes, self.tally.tiles, self._round_of.sort(stable=True)[1]
        rank, starts = self._integers(nodes), self._integers(nodes + 1, torch.int64)
        self._kernels.rank_nodes(nodes, self._record, order, rank, starts)
        rows, column_of, visit_of = (
            self._integers(tiles),
            self._integers(tiles),
            self._integers(tiles, torch.int64),
        )
        lists = (starts.cumsum_(0), rows, column_of, visit_of)
        self._kernels.list_columns.together(32 * nodes, self._record, order, rank, *lists)
        del self._record
        visits, by_visit = self._integers(4 * tiles), visit_of.sort(stable=True)[1]
        self._kernels.list_visits(tiles, tiles, by_visit, starts, rows, column_of, visits)
        return record(
            "Elimination",
            eliminated=self.tally.eliminated,
            round_count=self.tally.rounds,
            rounds=self._rounds,
            rank=rank,
            starts=starts,
            rows=rows,
            column_of=column_of,
            visits=visits,
        )
