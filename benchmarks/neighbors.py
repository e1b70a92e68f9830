"""Exact nearest neighbours, build and query, beside CuPy on the GPU or SciPy on the CPU."""

from collections.abc import Callable, Sequence
from importlib.util import find_spec

import numpy as np
import torch
from scipy.spatial import cKDTree

import gpusolve as gs
from benchmarks.harness import Row, median_time, peak_memory
from tests import real_scans
from tests.scenes import room_pair


def _peer(points: torch.Tensor, queries: torch.Tensor, k: int) -> tuple[str, Callable[[], object]]:
    if points.is_cuda and find_spec("cupy"):
        import cupy
        from cupyx.scipy.spatial import KDTree

        return "CuPy KDTree", lambda: KDTree(cupy.asarray(points)).query(cupy.asarray(queries), k)
    members, rows = points.cpu().numpy(), queries.cpu().numpy()
    return "SciPy cKDTree", lambda: cKDTree(members).query(rows, k, workers=torch.get_num_threads())


def _compare(work: str, pair: Sequence[np.ndarray], k: int, device: str) -> Row:
    points, queries = (torch.tensor(rows, dtype=torch.float32, device=device) for rows in pair)

    def ours() -> object:
        return gs.PointSet(points).nearest(queries, k)

    name, peer = _peer(points, queries, k)
    own_time = median_time(ours, device, 20 if device == "cuda" else 3, warm_up=1)
    return Row(work, own_time, name, median_time(peer, device, 3, warm_up=1), peak_memory(ours, device))


def run(device: str) -> list[Row]:
    uniform = np.random.default_rng(0).random((2, 1_000_000, 3))
    rows = [
        _compare("nearest, 1M x 1M uniform", uniform, 1, device),
        _compare("nearest, 1M x 1M on surfaces", room_pair(count=1_000_000), 1, device),
        _compare("16 nearest, 1M x 1M uniform", uniform, 16, device),
        _compare("nearest, 10,000 x 10,000 uniform", uniform[:, :10_000], 1, device),
        _compare("30 nearest of each of 1M uniform", uniform[[0, 0]], 30, device),
    ]
    if real_scans.DATA.is_dir():
        for scans in (real_scans.lidar_pair, real_scans.kitti, real_scans.kitchen):
            points = scans()[1]
            work = f"30 nearest of each of {len(points):,} in {scans.__name__}"
            rows.append(_compare(work, (points, points), 30, device))
    return rows
