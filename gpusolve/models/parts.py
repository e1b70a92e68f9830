"""The connected parts of a pose graph, and the poses that hold each in place."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from gpusolve.bad_rows import refuse_rows
from gpusolve.models.graph import Graph

_NAMED = 5  # parts that a message lists


def is_odometry(edges: np.ndarray) -> np.ndarray:
    return abs(edges[:, 0] - edges[:, 1]) == 1


def label_parts(count: int, edges: np.ndarray) -> np.ndarray:
    """The part of each pose, numbered in the order of their first poses."""
    # Runs of odometry are merged first. Most graphs are one run, and need no search.
    starts_run = np.ones(count, bool)
    starts_run[np.maximum(edges[:, 0], edges[:, 1])[is_odometry(edges)]] = False
    if not starts_run[1:].any():
        return np.zeros(count, np.int64)
    from scipy.sparse import coo_array, csgraph  # takes a tenth of a second to import

    runs = np.cumsum(starts_run) - 1
    links = coo_array((np.ones(len(edges), bool), tuple(runs[edges].T)), shape=(runs[-1] + 1,) * 2)
    return csgraph.connected_components(links, directed=False)[1].astype(np.int64)[runs]


@dataclass(frozen=True, eq=False)
class Parts:
    labels: np.ndarray
    held: np.ndarray  # a mask of the anchors
    leaders: np.ndarray  # the first anchor of each part

    @cached_property
    def anchors(self) -> np.ndarray:
        return np.flatnonzero(self.held)

    def describe(self) -> str:
        """A warning to add to the message, if there are several."""
        if len(self.leaders) == 1:
            return ""
        sizes = np.bincount(self.labels)
        names = [
            f"part {part} has {sizes[part]} {'pose' if sizes[part] == 1 else 'poses'}, held at row {row}"
            for part, row in enumerate(self.leaders[:_NAMED])
        ]
        return (
            f" The graph is {len(sizes)} separate maps, not one: no edge joins its parts, so their relative "
            f"placement is unknown ({'; '.join(names)}{'; ...' if len(sizes) > _NAMED else ''})."
        )


def find_parts(graph: Graph) -> Parts:
    """Hold each part at its fixed poses; if none, at its first given pose; if none, at its first pose."""
    count = len(graph.poses)
    labels = label_parts(count, graph.edges)
    rank = np.where(graph.fixed, 0, 2 - graph.known) * count + np.arange(count)
    best = np.full(labels.max() + 1, 3 * count)
    np.minimum.at(best, labels, rank)
    leaders, held = best % count, graph.fixed.copy()
    held[leaders] = True
    if held.sum() > len(leaders):
        has_company = np.bincount(labels, held)[labels] > 1
        refuse_rows("poses", ~graph.known & held & has_company, "is one of several fixed, but has no value")
    return Parts(labels, held, leaders)
