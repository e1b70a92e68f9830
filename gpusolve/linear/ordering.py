"""The order in which sparse Cholesky eliminates nodes. `csrc/linear/ordering.h` has the method."""

from functools import cached_property
from typing import Any

import torch

from gpusolve.linear.direct import ADVICE
from gpusolve.runtime import Records, check_fits, constant, load, record

_MOST_ROUNDS = constant("linear/elimination_graph.h", "kMostRounds")

_POOL_PER_TILE, _BYTES_PER_PRODUCT = 64, 64
# What a round must eliminate on the GPU to save the dense factorisation as much time as it
# takes; and the size of tail above which that factorisation is bound by arithmetic instead of by latency.
_LEAST_NODES_PER_ROUND, _SMALL_TAIL = 7, 3000
_MOST_DENSITY = 0.4  # beyond it, a dense library outruns the tile products that sparsity would leave


class Ordering:
    """Rounds of elimination for the tiles `keys`, which stop once they would take `most_products`."""

    def __init__(self, keys: torch.Tensor, nodes: int, width: int, most_products: int) -> None:
        """Launches the search. Reading `tally` waits for it."""
        self._keys, self._nodes, self._device = keys, nodes, keys.device
        self._search, self._fill = (load(f"linear/{name}.h", keys.device) for name in ("ordering", "fill"))
        self._limits = {
            "most_products": most_products,
            "small_tail": _SMALL_TAIL // width,
            "least_chosen": _LEAST_NODES_PER_ROUND,
            "most_density": _MOST_DENSITY,
        }
        self._launch(_POOL_PER_TILE * len(keys))

    def _launch(self, pool_size: int) -> None:
        nodes, device = self._nodes, self._device
        self._round_of, self._tally = self._integers(nodes), Records("Tally", device).clear()
        self._rounds = Records("Round", device, _MOST_ROUNDS + 1).clear()
        self._record = record(
            "Ordering",
            nodes=nodes,
            pool_size=pool_size,
            vertices=Records("Vertex", device, nodes).clear(),
            round_of=self._round_of,
            alive=self._integers(2 * nodes),
            pool=self._integers(pool_size),
            rounds=self._rounds,
            tally=self._tally,
            **self._limits,
        )
        self._search.find_rounds.together(32 * nodes, self._record, self._keys, len(self._keys))

    @cached_property
    def tally(self) -> Any:
        while (tally := self._tally.read()).pool_used > self._record.pool_size:
            self._launch(4 * self._record.pool_size)
        if tally.products > self._limits["most_products"]:
            del self._record  # this order will not be used
        return tally

    def _integers(self, count: int, dtype: torch.dtype = torch.int32) -> torch.Tensor:
        return torch.empty(count, dtype=dtype, device=self._device)

    @cached_property
    def elimination(self) -> Any:
        """The record Elimination: the pattern of the factor."""
        nodes, (tiles, products), kernels = self._nodes, (self.tally.tiles, self.tally.products), self._fill
        check_fits(_BYTES_PER_PRODUCT * products, self._device, "Planning the factorisation", ADVICE)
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
