"""The memory of a search tree, and the launches that build it. `csrc/neighbors/tree.h` has the layout."""

import torch

from gpusolve.runtime import constant, load, record


def _aligned(size: int) -> int:
    return -(-size // 16) * 16


def point_size(dimension: int, dtype: torch.dtype) -> int:
    """The bytes in a Point."""
    return _aligned(dimension * dtype.itemsize + 4)


class Tree:
    """Room for up to `capacity` points. Once the count and the points are filled in, `join` builds it."""

    def __init__(
        self, capacity: int, dimension: int, dtype: torch.dtype, device: torch.device, key_words: int = 1
    ) -> None:
        self._capacity = capacity
        self._kernels = load(
            "neighbors/build.h", device, Real=dtype, kDimension=dimension, kKeyWords=key_words
        )
        node_size = 2 * _aligned(2 * dimension * dtype.itemsize + 8)
        padded = capacity + constant("neighbors/tree.h", "kLeafSize")
        self.top = torch.empty(2, dtype=torch.int32, device=device)
        self.points = torch.empty((padded, point_size(dimension, dtype)), dtype=torch.uint8, device=device)
        self.nodes = torch.empty((capacity + 1, node_size), dtype=torch.uint8, device=device)
        self.record = record("Tree", top=self.top, points=self.points, nodes=self.nodes)

    def fill(self, members: torch.Tensor, order: torch.Tensor, run: range) -> None:
        """Let the tree end with a run of the Points in `members`. `order` counts from the run's start."""
        self._kernels.fill_points(len(run), self.record, run.start, len(run), members, order)

    def join(self, keys: torch.Tensor, scratch: torch.Tensor, run: range | None = None) -> None:
        """Build the nodes of the last run of points, or of all.

        `keys` are those points' own, and `scratch` has at least five bytes for each and for one more.
        """
        start, count = (run.start, len(run)) if run else (0, self._capacity)
        far_ends = scratch.data_ptr()
        heights = far_ends + 4 * (count + 1)
        assert scratch.nbytes >= 5 * (count + 1)
        self._kernels.find_splits(count + 1, self.record, start, keys, heights, far_ends)
        self._kernels.join_leaves(count, self.record, start, heights, far_ends)
