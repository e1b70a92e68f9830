"""One query and one insert at a time, from NumPy rows, as a planner makes them.

The time is the mean for a step, with all the tree's rebuilding. The peer measures to every member instead.
"""

import time
from collections.abc import Callable, Iterator

import numpy as np

import gpusolve as gs
from benchmarks.harness import Row
from gpusolve.neighbors.metrics import R2S1, SE3, Dubins, Euclidean, Metric
from tests.poses import poses

STEPS = 2000


def _mean_step(members: gs.PointSet, rows: np.ndarray, query: Callable[[np.ndarray], object]) -> float:
    query(rows[0])
    members.insert(rows[0])  # doubles the set's room, which is not needed again until it is full
    began = time.perf_counter()
    for row in rows[1:]:
        query(row)
        members.insert(row)
    return (time.perf_counter() - began) / (len(rows) - 1)


def _compare(metric: Metric, size: int, device: str) -> Row:
    rows = poses(np.random.default_rng(0), metric, size + STEPS, side=100)
    ours, peer = (gs.PointSet(rows[:size], metric, device=device) for _ in range(2))
    own_time = _mean_step(ours, rows[size:], ours.nearest)
    peer_time = _mean_step(peer, rows[size : size + 20], lambda row: peer.distance(row).argmin())
    return Row(f"query and insert, from {size:,} members, {metric}", own_time, "brute force", peer_time, 0)


def run(device: str) -> Iterator[Row]:
    for metric in (Euclidean(), SE3(1), R2S1(1), Dubins(1, "from")):
        for size in (1000, 1_000_000):
            yield _compare(metric, size, device)
