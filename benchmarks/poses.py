"""Nearest poses in a set that is already built, and the matrix of Dubins lengths.

R2S1 has an exact peer in SciPy's periodic tree. The others are set beside brute force: `distance` and `topk`.
"""

from collections.abc import Iterator

import numpy as np
import torch
from scipy.spatial import cKDTree

import gpusolve as gs
from benchmarks.harness import Row, measure, median_time
from gpusolve.neighbors.metrics import R2S1, SE3, Dubins, Metric
from tests import real_scans
from tests.poses import poses

MEMBERS, QUERIES, K = 1_000_000, 10_000, 10


def _periodic_tree(rows: np.ndarray, weight: float) -> float:
    lap = 2 * np.pi * weight
    scaled = np.column_stack([rows[:, :2], weight * rows[:, 2] % lap])
    tree = cKDTree(scaled[QUERIES:], boxsize=[0, 0, lap])
    return median_time(lambda: tree.query(scaled[:QUERIES], K, workers=torch.get_num_threads()), "cpu", 3, 1)


def _nearest(work: str, metric: Metric, rows: np.ndarray, device: str) -> Row:
    sent = torch.tensor(rows, dtype=torch.float32, device=device)
    queries, members = sent[:QUERIES], gs.PointSet(sent[QUERIES:], metric)
    _, own_time, peak = measure(lambda: members.nearest(queries, K), device, budget=0.2)
    build = median_time(lambda: gs.PointSet(sent[QUERIES:], metric).nearest(queries[0], K), device, 3, 1)
    if isinstance(metric, R2S1):
        peer = "SciPy cKDTree", _periodic_tree(rows, metric.weight)
    else:
        some = queries[: 500 if device == "cuda" else 20]
        taken = median_time(lambda: members.distance(some).topk(K, largest=False), device, 3, 1)
        peer = f"brute force, scaled from {len(some)} queries", taken * QUERIES / len(some)
    work = f"{K} nearest of {len(members):,} for {QUERIES:,}, {metric}, {work}"
    return Row(work, own_time, *peer, peak, f"the build takes {build * 1e3:.3g} ms more")


def _dubins_matrix(device: str) -> Row:
    rows = torch.tensor(
        poses(np.random.default_rng(0), Dubins(1), 100_000), dtype=torch.float32, device=device
    )
    members, queries = gs.PointSet(rows, Dubins(1)), rows[: 10_000 if device == "cuda" else 500]
    table, taken, peak = measure(lambda: members.distance(queries), device)
    note = f"{table.numel() / taken / 1e9:.3g} billion pairs/s"
    return Row(f"Dubins distance, {len(queries):,} x {len(rows):,}", taken, "", 0, peak, note)


def run(device: str) -> Iterator[Row]:
    rng = np.random.default_rng(0)
    yield _dubins_matrix(device)
    for metric, sides in (
        (SE3(1), (0, 1, 10, 100)),
        (R2S1(1), (0, 10)),
        (Dubins(1), (0.1, 1, 10, 100, 1000)),
    ):
        for side in sides:
            yield _nearest(
                f"box of side {side}", metric, poses(rng, metric, MEMBERS + QUERIES, side=side), device
            )
    if real_scans.DATA.is_dir():
        scans = np.vstack([*real_scans.kitti(), *real_scans.kitchen()[:2], *real_scans.lidar_pair()[:2]])
        for metric, width in ((SE3(1), 3), (R2S1(1), 2), (Dubins(1), 2)):
            rows = poses(rng, metric, len(scans))
            rows[:, :width] = rng.permutation(scans)[:, :width]
            yield _nearest("at the points of six real scans", metric, rows, device)
