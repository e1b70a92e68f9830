"""A search tree over members that keep coming."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import torch

from gpusolve.neighbors.encoding import Encoder
from gpusolve.neighbors.tree import Tree
from gpusolve.runtime import clear, constant, target_for


class GrowingTree:
    """The encoded members in their own order, and a tree over them that is built when a search needs it.

    The newest few wait outside the tree, and are measured one by one. Then they become a run, and absorb the
    runs before them until each is over twice as long as the next. So there are O(log N) runs, and a member is
    sorted O(log N) times: Bentley and Saxe, "Decomposable searching problems I" (1980).
    """

    def __init__(self, encoder: Encoder, capacity: int) -> None:
        self.encoder, self.members, self._tree = encoder, *self._allocate(encoder, capacity)
        clear(self._tree.top)
        self._borders = [0]  # where each run starts, and where the last one ends
        self._lock = threading.Lock()

    @staticmethod
    def _allocate(encoder: Encoder, capacity: int) -> tuple[torch.Tensor, Tree]:
        tree = Tree(capacity, encoder.layout.columns, encoder.dtype, encoder.device, encoder.key_words)
        return encoder.empty(capacity), tree

    def reserve(self, capacity: int) -> None:
        if capacity <= self.members.shape[0]:
            return
        members, tree = self._allocate(self.encoder, capacity)
        members[: len(self.members)] = self.members
        for name, array in self._tree.record.members.items():
            tree.record.members[name][: len(array)] = array
        self.members, self._tree = members, tree

    def write(self, rows: torch.Tensor, start: int) -> None:
        """Check and encode the members from `start` on, and wait. None of them may be in a run yet."""
        offset = start * self.encoder.point_size
        points, copies = self.members.data_ptr() + offset, self._tree.points.data_ptr() + offset
        refusal = self.encoder.encode(rows, points=points, copies=copies, first_label=start, label_step=1)
        self.encoder.check(refusal, rows, "points")

    @contextmanager
    def searchable(self, count: int) -> Iterator[Any]:
        """The Tree record, with few enough of the first `count` members left outside it.

        A search that is queued inside the block follows the build without a pause.
        """
        with self._lock:
            borders = self._borders
            if count - borders[-1] >= constant("neighbors/set_search.h", "kMostLoose"):
                while len(borders) > 1 and borders[-1] - borders[-2] <= 2 * (count - borders[-1]):
                    borders.pop()
                run = range(borders[-1], count)
                self._build(run)
                try:
                    yield self._tree.record
                finally:
                    target_for(self.encoder.device).wait()  # other threads may search on other streams
                    borders.append(count)
                return
        yield self._tree.record

    def _build(self, run: range) -> None:
        ordering = self.encoder.ordering(self.members[run.start : run.stop])
        self._tree.fill(self.members, ordering.rows, run)
        self._tree.join(ordering.keys, ordering.spare_keys, run)
