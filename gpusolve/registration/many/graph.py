"""The pairs that have been tried, and how the trusted ones connect the scans."""

from typing import Any

import numpy as np

from gpusolve.models.parts import label_parts
from gpusolve.registration.many.scans import Scans
from gpusolve.runtime import joined, zeroed_records

# A tie's standing. A rival is rejected too, but neither the caller's word nor its triangles speak against it.
AGREES, REJECTED, RIVAL = range(3)
FAR_FROM_POSES, UNCONFIRMED = -1, -2  # as the `stop` of a tie that the verdict passed, but is not trusted
_LEAST_SIZE_OF_A_TARGET = 0.5  # of its source's


def ends_of(ties: np.ndarray) -> np.ndarray:
    """Rows of (target, source)."""
    return np.stack([ties["target"], ties["source"]], axis=1)


def poses_of(ties: np.ndarray) -> np.ndarray:
    """4x4, between the scans' own coordinates."""
    poses = np.tile(np.eye(4), (len(ties), 1, 1))
    poses[:, :3] = ties["found"]["rows"].reshape(-1, 3, 4)
    return poses


def arrays_of(edges: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The measurements and the information matrices of GraphEdge records."""
    return edges["measurement"], edges["information"].reshape(-1, 6, 6)


def adjacency(count: int, ends: np.ndarray, values: Any = True) -> Any:
    """A symmetric sparse matrix with a value for each pair."""
    from scipy.sparse import csr_array  # takes a tenth of a second to import

    both = np.concatenate([ends, ends[:, ::-1]], dtype=np.int32)  # the type that csgraph takes
    return csr_array((np.tile(np.broadcast_to(values, len(ends)), 2), tuple(both.T)), shape=(count, count))


class ScanGraph:
    """`ties` has the latest attempt at each pair, in the order in which they were made."""

    def __init__(self, scans: Scans) -> None:
        self.count, self._scans = len(scans.numbers), scans
        self.ties = zeroed_records("Tie", 0)

    def keys(self, pairs: np.ndarray) -> np.ndarray:
        return pairs.min(axis=1) * self.count + pairs.max(axis=1)

    def firsts(self, pairs: np.ndarray) -> np.ndarray:
        """The row in which each pair first stands, either way round; ascending."""
        return np.sort(np.unique(self.keys(pairs), return_index=True)[1])

    def oriented(self, pairs: np.ndarray) -> np.ndarray:
        """As (target, source): the later scan is the source, unless it is much the larger."""
        ends, sizes = np.sort(pairs, axis=1), self._scans.summaries["survey"]["spread"]
        is_turned = sizes[ends[:, 0]] < _LEAST_SIZE_OF_A_TARGET * sizes[ends[:, 1]]
        return np.where(is_turned[:, None], ends[:, ::-1], ends)

    def add(self, ties: np.ndarray) -> None:
        if len(ties):
            kept = np.flatnonzero(~np.isin(self.keys(ends_of(self.ties)), self.keys(ends_of(ties))))
            self.ties = joined([self.ties.take(kept), ties])

    @property
    def is_rejected(self) -> np.ndarray:
        return self.ties["standing"] != AGREES

    @property
    def is_held(self) -> np.ndarray:
        """A mask of the ties that are edges of the pose graph."""
        return (self.ties["is_trusted"] != 0) & ~self.is_rejected

    def is_trusted(self, pairs: np.ndarray) -> np.ndarray:
        return np.isin(self.keys(pairs), self.keys(ends_of(self.ties))[self.ties["is_trusted"] != 0])

    def edges(self, *, firm: bool = False) -> np.ndarray:
        return ends_of(self.ties)[self.is_held & ((self.ties["weak_count"] == 0) | (not firm))]

    def parts(self, *, firm: bool = False) -> np.ndarray:
        return label_parts(self.count, self.edges(firm=firm))

    def triangles_with(self, pairs: np.ndarray) -> np.ndarray:
        """For each tie, the triangles that it makes with an edge and one of these pairs."""
        edges, others = (adjacency(self.count, each, 1) for each in (self.edges(), pairs))
        first, second = ends_of(self.ties).T
        return (edges[first] * others[second] + others[first] * edges[second]).sum(axis=1)

    def surroundings(self) -> tuple[Any, Any]:
        """Sparse matrices of the scans within one firm edge of each, and within two."""
        own = np.arange(self.count)
        near = adjacency(self.count, np.r_[self.edges(firm=True), np.c_[own, own]])
        return near, near @ near

    def are_far(self, pairs: np.ndarray) -> np.ndarray:
        """Whether it takes over three firm edges to get from one scan to the other."""
        near, wide = self.surroundings()
        return (wide[pairs[:, 0]] * near[pairs[:, 1]]).sum(axis=1) == 0
