"""Point sets, Dubins paths and meshes. A set's time includes building it."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np
import torch
from scipy.spatial import cKDTree
from scipy.spatial.distance import cdist

import gpusolve as gs
from benchmarks.harness import Row
from benchmarks.meshes import open3d_distances
from benchmarks.sweep.timing import Peer, compare
from tests.poses import poses
from tests.scenes import make_pose


def clumps(count: int, width: int = 3) -> np.ndarray:
    """Members and queries in 30 clusters, whose widths span two decades."""
    rng = np.random.default_rng(0)
    owners, spreads = rng.integers(30, size=(2, count)), 10 ** rng.uniform(-2, 0, (30, 1))
    return rng.normal(0, 3, (30, width))[owners] + spreads[owners] * rng.normal(size=(2, count, width))


def _tree(points: np.ndarray) -> cKDTree:
    return cKDTree(points, balanced_tree=False, compact_nodes=False)  # the quickest to build


def _cupy_nearest(points: torch.Tensor, queries: torch.Tensor, k: int) -> object:
    import cupy
    from cupyx.scipy.spatial import KDTree

    return KDTree(cupy.asarray(points)).query(cupy.asarray(queries), k)


def nearest(points: Any, queries: Any, k: int, device: str | None, metric: Any = "euclidean") -> object:
    return gs.PointSet(points, metric, device=device).nearest(queries, k)


def _nearest_peers(device: str) -> list[Peer]:
    def by_tree(points: np.ndarray, queries: np.ndarray, k: int) -> object:
        return _tree(points).query(queries, k, workers=torch.get_num_threads() if len(points) > 3000 else 1)

    def by_matrix(points: torch.Tensor, queries: torch.Tensor, k: int) -> object:
        return torch.cdist(queries, points, compute_mode="donot_use_mm_for_euclid_dist").topk(
            k, largest=False
        )

    peers = [Peer("cKDTree", by_tree, largest=1e6), Peer("torch cdist", by_matrix, True, largest=3000)]
    return peers + [Peer("CuPy KDTree", _cupy_nearest, True, needs="cupy")] * (device == "cuda")


def euclidean(device: str) -> Iterator[Row]:
    peers, large = _nearest_peers(device), (2_000_000,) * (device == "cuda")
    for width, k, sizes in ((3, 1, (30, 1000, 200_000, *large)), (2, 5, (30_000,)), (6, 5, (30_000,))):
        work, draw = f"{k} nearest in {width}D clusters, {{0}} x {{0}}", partial(clumps, width=width)
        yield from compare(work, sizes, lambda n, k=k, draw=draw: (*draw(n), k), nearest, peers, device)
    for k, queries in ((100, 5000), (5000, 50)):

        def draw_few(count: int, k: int = k, queries: int = queries) -> tuple:
            points, others = clumps(count)
            return points, others[:queries], k

        yield from compare(
            f"{k:,} nearest of {{}} for {queries:,}", (50_000,), draw_few, nearest, peers[:1], device
        )


def others(device: str) -> Iterator[Row]:
    def within(points: Any, queries: Any, reach: float, device: str | None) -> object:
        return gs.PointSet(points, device=device).within(queries, reach / len(points) ** (1 / 3))

    def in_balls(points: np.ndarray, queries: np.ndarray, reach: float) -> object:
        radius = reach / len(points) ** (1 / 3)
        return _tree(points).sparse_distance_matrix(_tree(queries), radius, output_type="ndarray")

    def distance(points: Any, queries: Any, device: str | None) -> object:
        return gs.PointSet(points, device=device).distance(queries)

    def grow(points: Any, queries: Any, device: str | None) -> None:
        members = gs.PointSet(points[: (step := len(points) // 10)], device=device)
        for end in range(step, len(points), step):
            members.nearest(queries[:step])
            members.insert(points[end : end + step])

    def rebuild(points: np.ndarray, queries: np.ndarray) -> None:
        for end in range(step := len(points) // 10, len(points), step):
            _tree(points[:end]).query(queries[:step])

    matrices = [Peer("SciPy cdist", cdist), Peer("torch cdist", torch.cdist, True)]
    for work, reach, sizes in (("short", 0.3, (100, 50_000)), ("long", 20, (5000,))):
        draw, peers = lambda n, reach=reach: (*clumps(n), reach), [Peer("cKDTree", in_balls)]
        yield from compare(f"within, {{0}} x {{0}}, {work} lists", sizes, draw, within, peers, device)
    yield from compare("distance, {0} x {0}", (30, 3000), clumps, distance, matrices, device)
    work = "nearest and insert, in ten steps up to {}"
    yield from compare(work, (1000, 50_000), clumps, grow, [Peer("cKDTree anew", rebuild)], device)


def pose_pairs(metric: Any, count: int) -> np.ndarray:
    return poses(np.random.default_rng(0), metric, 2 * count, side=30).reshape(2, count, -1)


def _ompl_lengths(starts: np.ndarray, ends: np.ndarray) -> object:
    from ompl.base import DubinsStateSpace

    space, lengths = DubinsStateSpace(1.0), []
    states = space.allocState(), space.allocState()
    for pair in zip(starts.tolist(), ends.tolist(), strict=True):
        for state, (x, y, heading) in zip(states, pair, strict=True):
            state.setX(x), state.setY(y), state.setYaw(heading)
        lengths.append(space.distance(*states))
    return lengths


def pose_sets(device: str) -> Iterator[Row]:
    for metric in (gs.metrics.SE3(2), gs.metrics.R2S1(2), gs.metrics.Dubins(1)):

        def by_matrix(points: Any, queries: Any, metric: Any = metric) -> object:
            return gs.PointSet(points, metric).distance(queries).topk(5, largest=False)

        work, ours = f"5 nearest, {metric}, {{0}} x {{0}}", partial(nearest, k=5, metric=metric)
        peers = [Peer("brute force", by_matrix, takes_tensors=True)]
        yield from compare(work, (2000,), partial(pose_pairs, metric), ours, peers, device)
    draw, peers = partial(pose_pairs, metric), [Peer("OMPL", _ompl_lengths, part=2000, needs="ompl")]
    paths = partial(gs.dubins_paths, radius=1)
    yield from compare("dubins_paths, {} pairs", (1, 1000, 300_000), draw, paths, peers, device)


def scanned_ring(count: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Noisy points, and the vertices and triangles of a lumpy torus that has about half as many faces."""
    side = max(round((count / 16) ** 0.5), 4)
    around, across = np.mgrid[: 4 * side, :side].reshape(2, -1)
    u, v = around * np.pi / (2 * side), across * 2 * np.pi / side
    tube = (1 + 0.3 * np.sin(2 * u) + 0.2 * np.cos(3 * u + v)) * np.exp(1j * v)
    vertices = np.c_[(4 + tube.real) * np.cos(u), (3 + tube.real) * np.sin(u), tube.imag]
    steps = np.array([[0, 1, 1, 0, 1, 0], [0, 0, 1, 0, 1, 1]])
    corners = (around[:, None] + steps[0]) % (4 * side) * side + (across[:, None] + steps[1]) % side
    rng, triangles = np.random.default_rng(0), corners.reshape(-1, 3)
    points = gs.Mesh(vertices, triangles).sample(count)[0] + rng.normal(0, 0.01, (count, 3))
    return rng.permutation(points), vertices, triangles


def deviations(points: Any, vertices: Any, triangles: Any, device: str | None) -> object:
    return gs.Mesh(vertices, triangles).deviations(points, device=device)


def meshes(device: str) -> Iterator[Row]:
    def register(points: Any, vertices: Any, triangles: Any, device: str | None) -> object:
        start = make_pose([0.02, -0.01, 0.03], [0.05, 0.05, -0.05])
        return gs.register(points, gs.Mesh(vertices, triangles), init=start, device=device)

    peers = [Peer("Open3D", open3d_distances, needs="open3d")]
    yield from compare("deviations, {} points", (200, 100_000), scanned_ring, deviations, peers, device)
    yield from compare("register to a mesh, {} points", (20_000,), scanned_ring, register, [], device)


PARTS = (euclidean, others, pose_sets, meshes)


def run(device: str) -> Iterator[Row]:
    for part in PARTS:
        yield from part(device)
