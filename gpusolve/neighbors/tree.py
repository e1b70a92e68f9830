"""The memory of a search tree, and the launches that build it. `csrc/neighbors/tree.h` has the layout."""

import torch

from gpusolve.neighbors.ordering import Ordering, rows_record
from gpusolve.runtime import constant, load, record


def _aligned(size: int) -> int:
    return -(-size // 16) * 16


class Tree:
    """Room for up to `capacity` points. Once the count and the points are filled in, `join` builds it."""

    def __init__(self, capacity: int, dimension: int, dtype: torch.dtype, device: torch.device) -> None:
        self._capacity = capacity
        self._kernels = load("neighbors/build.h", device, Real=dtype, kDimension=dimension)
        point_size = _aligned(dimension * dtype.itemsize + 4)
        node_size = 2 * _aligned(2 * dimension * dtype.itemsize + 8)
        padded = capacity + constant("neighbors/tree.h", "kLeafSize")
        self.record = record(
            "Tree",
            top=torch.empty(2, dtype=torch.int32, device=device),
            points=torch.empty(padded * point_size, dtype=torch.uint8, device=device),
            nodes=torch.empty(capacity * node_size, dtype=torch.uint8, device=device),
        )

    @classmethod
    def of(cls, points: torch.Tensor, ordering: Ordering, dtype: torch.dtype) -> "Tree":
        """Queue the building of a tree over the rows of a finished ordering."""
        count, dimension = points.shape
        tree = cls(count, dimension, dtype, points.device)
        tree._kernels.fill_points(count, rows_record(points), ordering.survey, ordering.rows, tree.record)
        tree.join(ordering.keys, scratch=ordering.spare_keys)
        return tree

    def join(self, keys: torch.Tensor, scratch: torch.Tensor) -> None:
        """`keys` are the points' own, and `scratch` has at least five bytes for each point and one more."""
        far_ends = scratch.data_ptr()
        heights = far_ends + 4 * (self._capacity + 1)
        assert scratch.nbytes >= 5 * (self._capacity + 1)
        self._kernels.find_splits(self._capacity + 1, self.record, keys, heights, far_ends)
        self._kernels.join_leaves(self._capacity, self.record, heights, far_ends)
