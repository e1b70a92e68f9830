"""A scan of a generated landscape against its mesh, from NumPy arrays."""

import math
from collections.abc import Iterator
from functools import partial
from importlib.util import find_spec

import numpy as np
import torch

import gpusolve as gs
from benchmarks.harness import Row, measure, median_time
from tests.scenes import disturbed, pose_error


def _landscape(side: int) -> tuple[np.ndarray, np.ndarray]:
    x, y = np.mgrid[0 : 1 : side * 1j, 0 : 1 : side * 1j].reshape(2, -1)
    vertices = np.c_[x, y, 0.1 * np.sin(19 * x * x + 3 * y) * np.cos(13 * y * y)]
    corners = np.arange(side * side).reshape(side, side)[:-1, :-1].reshape(-1, 1)
    return vertices, (corners + np.array([0, side, 1, 1, side, side + 1])).reshape(-1, 3)


def open3d_distances(points: np.ndarray, vertices: np.ndarray, triangles: np.ndarray) -> object:
    """They are FP32, and have no sign."""
    import open3d

    scene = open3d.t.geometry.RaycastingScene(nthreads=torch.get_num_threads())
    scene.add_triangles(vertices.astype(np.float32), triangles.astype(np.uint32))
    return scene.compute_distance(points.astype(np.float32), nthreads=torch.get_num_threads())


def _open3d(points: np.ndarray, *arrays: np.ndarray) -> tuple[str, float]:
    if not find_spec("open3d"):
        return "", math.nan
    return "Open3D", median_time(partial(open3d_distances, points, *arrays), "cpu", 3, 1)


def run(device: str) -> Iterator[Row]:
    rng = np.random.default_rng(0)
    for side, count in ((70, 50_000), (700, 1_000_000)):
        arrays = _landscape(side)
        points = gs.Mesh(*arrays).sample(count)[0] + 1e-4 * rng.normal(size=(count, 3))
        work, start = f"{count:,} points, {len(arrays[1]):,} triangles", disturbed(np.eye(4), points, rng)
        _, seconds, peak = measure(partial(_deviations, arrays, points, device), device)
        yield Row(f"{work}: deviations", seconds, *_open3d(points, *arrays), peak)
        r, seconds, peak = measure(partial(_register, arrays, points, start, device), device)
        note = f"{r.status}, {pose_error(r.T_target_source, np.eye(4), points)[0]:.1g} degrees off"
        yield Row(f"{work}: register", seconds, "", math.nan, peak, note)


def _deviations(arrays: tuple, points: np.ndarray, device: str) -> np.ndarray:
    return gs.Mesh(*arrays).deviations(points, device=device)


def _register(arrays: tuple, points: np.ndarray, start: np.ndarray, device: str) -> gs.Registration:
    return gs.register(points, gs.Mesh(*arrays), init=start, device=device)
