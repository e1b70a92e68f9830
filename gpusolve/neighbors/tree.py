"""The memory of a search tree, and the launches that build it. `csrc/neighbors/tree.h` has the layout."""

import torch

from gpusolve.neighbors.ordering import curve_order, rows_record
from gpusolve.runtime import constant, load, record


class Tree:
    """Room for up to `capacity` points. Fill `count` and `leaves` in curve order, then call `bound`.

    With `rows`, the caller's row of each point, searches can break ties by it.
    """

    def __init__(
        self,
        capacity: int,
        dimension: int,
        dtype: torch.dtype,
        device: torch.device,
        rows: torch.Tensor | None = None,
    ) -> None:
        self._kernels = load("neighbors/build.h", device, Real=dtype, kDimension=dimension)
        self._fan = fan = constant("neighbors/tree.h", "kFan")
        self._leaf_count, self._levels = -(-capacity // fan), 1
        while fan**self._levels < self._leaf_count:
            self._levels += 1
        nodes = sum(fan**depth for depth in range(self._levels - 1)) + -(-self._leaf_count // fan)
        self._memory = {
            "count": torch.empty(1, dtype=torch.int64, device=device),
            "leaves": torch.empty((self._leaf_count, dimension, fan), dtype=dtype, device=device),
            "nodes": torch.empty((nodes, 2, dimension, fan), dtype=dtype, device=device),
        }
        if rows is not None:
            self._memory |= {"rows": rows, "lowest_rows": rows.new_empty((nodes, fan))}
        self.record = record("Tree", **self._memory)

    @classmethod
    def of(cls, points: torch.Tensor, dtype: torch.dtype) -> "Tree":
        """The finished tree of finite points."""
        count, dimension = points.shape
        tree = cls(count, dimension, dtype, points.device, curve_order(points))
        tree._kernels.fill_leaves(count, rows_record(points), tree.record)
        tree.bound()
        return tree

    def bound(self) -> None:
        for level in range(0, self._levels, constant("neighbors/build.h", "kLevelsPerLaunch")):
            self._kernels.bound_levels(-(-self._leaf_count // self._fan**level), self.record, level)
