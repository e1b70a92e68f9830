"""The memory of a search tree, and the launches that build it. `csrc/neighbors/tree.h` has the layout."""

from typing import Any

import torch

from gpusolve.neighbors.arena import Sizes
from gpusolve.runtime import constant, load, record

TOP_SIZE = 8  # the bytes in a TreeTop


def _aligned(size: int) -> int:
    return -(-size // 16) * 16


def point_size(dimension: int, dtype: torch.dtype) -> int:
    """The bytes in a Point."""
    return _aligned(dimension * dtype.itemsize + 4)


def tree_sizes(capacity: Sizes, dimension: int, dtype: torch.dtype) -> dict[str, Sizes]:
    """The bytes in a Tree's arrays."""
    node_size = 2 * _aligned(2 * dimension * dtype.itemsize + 8)
    padded = capacity + constant("neighbors/tree.h", "kLeafSize")
    return {"points": padded * point_size(dimension, dtype), "nodes": (capacity + 1) * node_size}


def empty_tree(capacity: int, dimension: int, dtype: torch.dtype, device: torch.device) -> Any:
    """A Tree record, with a tensor for each member."""
    sizes = {"top": TOP_SIZE, **tree_sizes(capacity, dimension, dtype)}
    return record(
        "Tree", **{name: torch.empty(size, dtype=torch.uint8, device=device) for name, size in sizes.items()}
    )


class Tree:
    """Room for up to `capacity` points. Once the count and the points are filled in, `join` builds it."""

    def __init__(
        self, capacity: int, dimension: int, dtype: torch.dtype, device: torch.device, key_words: int = 1
    ) -> None:
        self._kernels = load(
            "neighbors/build.h", device, Real=dtype, kDimension=dimension, kKeyWords=key_words
        )
        self.record = empty_tree(capacity, dimension, dtype, device)
        self.top, self.points = self.record.members["top"], self.record.members["points"]

    def fill(self, members: torch.Tensor, order: torch.Tensor, run: range) -> None:
        """Let the tree end with a run of the Points in `members`. `order` counts from the run's start."""
        self._kernels.fill_points(len(run), self.record, run.start, len(run), members, order)

    def join(self, keys: torch.Tensor, scratch: torch.Tensor, run: range) -> None:
        """Build the nodes of the last run of points.

        `keys` are those points' own, and `scratch` has at least five bytes for each and for one more.
        """
        start, count = run.start, len(run)
        far_ends = scratch.data_ptr()
        heights = far_ends + 4 * (count + 1)
        assert scratch.nbytes >= 5 * (count + 1)
        self._kernels.find_splits(count + 1, self.record, start, keys, heights, far_ends)
        self._kernels.join_leaves(count, self.record, start, heights, far_ends)
