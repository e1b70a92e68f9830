"""The order in which sparse Cholesky eliminates nodes. `csrc/linear/ordering.h` has the method."""

from functools import cached_property
from typing import Any

import torch

from gpusolve.runtime import Records, check_fits, constant, load, record, target_for

_ADVICE = "Use linear_solver='auto'."
_POOL_PER_TILE, _BYTES_PER_PRODUCT = 64, 64
# What a round must eliminate on the GPU to save the dense factorisation as much time as it
# takes; and the size of tail above which that factorisation is bound by arithmetic instead of by latency.
_LEAST_NODES_PER_ROUND, _SMALL_TAIL = 4, 3000
_MOST_DENSITY = 0.4  # beyond it, a dense library outruns the tile products that sparsity would leave


class Ordering:
    """Rounds of elimination for the tiles `keys`, which stop once they would take `most_products`."""

    def __init__(self, keys: torch.Tensor, nodes: int, width: int, most_products: int) -> None:
        self._nodes, self._device = nodes, keys.device
        kernels, self._fill = load("linear/ordering.h", keys.device), load("linear/fill.h", keys.device)
        is_gpu, pool_size = target_for(keys.device).is_asynchronous, _POOL_PER_TILE * len(keys)
        self._round_of = self._integers(nodes)
        while True:
            self._rounds = Records(
                "Round", keys.device, constant("linear/elimination_graph.h", "kMostRounds") + 1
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
            kernels.find_rounds.together(32 * nodes, self._record, keys, len(keys))
            self.tally = tally.read()
            if self.tally.pool_used <= pool_size:
                return
            pool_size *= 4

    def _integers(self, count: int, dtype: torch.dtype = torch.int32) -> torch.Tensor:
        return torch.empty(count, dtype=dtype, device=self._device)

    @cached_property
    def elimination(self) -> Any:
        """The record Elimination: the pattern of the factor."""
        nodes, (tiles, products), kernels = self._nodes, (self.tally.tiles, self.tally.products), self._fill
        check_fits(_BYTES_PER_PRODUCT * products, self._device, "Planning the factorisation", _ADVICE)
        order, starts = self._round_of.sort(stable=True)[1], self._integers(2 * nodes + 1, torch.int64)
        elimination = record(
            "Elimination",
            nodes=nodes,
            eliminated=self.tally.eliminated,
            round_count=self.tally.rounds,
            rounds=self._rounds,
            rank=self._integers(nodes),
            starts=starts,
            rows=self._integers(tiles),
            column_of=self._integers(tiles),
            products=self._integers(4 * products),
        )
        kernels.rank_nodes(nodes, self._record, elimination, order)
        starts.cumsum_(0)
        keys, pairs = self._integers(products, torch.int64), self._integers(products, torch.int64)
        kernels.list_columns.together(32 * tiles, self._record, elimination, order, keys, pairs)
        del self._record
        kernels.list_products(products, elimination, products, *keys.sort(stable=True), pairs)
        return elimination
