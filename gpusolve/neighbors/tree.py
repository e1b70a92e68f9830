"""The memory of a search tree, and the launches that build it. `csrc/neighbors/tree.h` has the layout."""

import torch

from gpusolve.neighbors.arena import Sizes
from gpusolve.runtime import constant, load, record

TOP_SIZE = 8  # the bytes in a TreeTop
_SPAN = constant("neighbors/spans.h", "kSpan")


def _aligned(size: int) -> int:
    return -(-size // 16) * 16


def point_size(dimension: int, dtype: torch.dtype) -> int:
    """The bytes in a Point."""
    return _aligned(dimension * dtype.itemsize + 4)


def span_bytes(capacity: Sizes, dimension: int, dtype: torch.dtype) -> Sizes:
    """A bound on the bytes in a Tree's SpanBoxes."""
    return (capacity // (_SPAN * (_SPAN - 1)) + 3) * 2 * dimension * _SPAN * dtype.itemsize


def tree_sizes(capacity: Sizes, dimension: int, dtype: torch.dtype) -> dict[str, Sizes]:
    """The bytes in a Tree's points and nodes."""
    node_size = 2 * _aligned(2 * dimension * dtype.itemsize + 8)
    padded = capacity + _SPAN
    return {"points": padded * point_size(dimension, dtype), "nodes": (capacity + 1) * node_size}


class Tree:
    """Room for up to `capacity` points. Once the count and the points are filled in, `join` builds it."""

    def __init__(
        self, capacity: int, dimension: int, dtype: torch.dtype, device: torch.device, key_words: int = 1
    ) -> None:
        self._kernels = load(
            "neighbors/build.h", device, Real=dtype, kDimension=dimension, kKeyWords=key_words
        )
        sizes = {"top": TOP_SIZE, **tree_sizes(capacity, dimension, dtype)}
        arrays = {name: torch.empty(size, dtype=torch.uint8, device=device) for name, size in sizes.items()}
        self.record = record("Tree", **arrays)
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
