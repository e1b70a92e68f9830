"""Pairs of real scans, from NumPy arrays to pose, beside small_gicp on as many threads as torch uses."""

import itertools
import sys
from collections.abc import Callable

import numpy as np
import small_gicp
import torch

import gpusolve as gs
from benchmarks.harness import Row, median_time, peak_memory
from gpusolve.registration import pool
from tests import real_scans
from tests.scenes import disturbed, pose_error, room_pair

Pair = tuple[np.ndarray, np.ndarray]


def _cycling(function: Callable[..., object], pairs: list[Pair]) -> Callable[[], object]:
    turns = itertools.cycle(pairs)
    return lambda: function(*next(turns))


def _compare(work: str, pair: Pair, device: str, start: np.ndarray, **options: float) -> Row:
    """Each call gets clouds of another size: up to 2% of the rows are cut from the end."""
    cuts = np.random.default_rng(0).uniform(0.98, 1, size=(33 if len(pair[0]) < 500_000 else 6, 2))
    pairs = [
        (pair[0][: int(a * len(pair[0]))].copy(), pair[1][: int(b * len(pair[1]))].copy()) for a, b in cuts
    ]

    def ours(source: np.ndarray, target: np.ndarray) -> gs.Registration:
        return gs.register(source, target, init=start, device=device, **options)

    pool.clear()
    peak = peak_memory(lambda: ours(*pair), device)
    result = ours(*pair)
    # The peer has no automatic settings, so it gets the voxel size chosen here, and a gate to match.
    voxel_size = result.settings["voxel_size"]
    gate = options.get("max_distance", 10 * voxel_size)

    def peer(source: np.ndarray, target: np.ndarray) -> np.ndarray:
        return small_gicp.align(
            target,
            source,
            init_T_target_source=start,
            downsampling_resolution=voxel_size,
            max_correspondence_distance=gate,
            num_threads=torch.get_num_threads(),
        ).T_target_source

    doubles = [
        (source.astype(float), target.astype(float)) for source, target in pairs
    ]  # the peer's own type
    degrees, distance = pose_error(result.T_target_source, peer(*doubles[0]), pair[0])
    return Row(
        work,
        median_time(_cycling(ours, pairs), device, len(pairs) - 3),
        "small_gicp",
        median_time(_cycling(peer, doubles), "cpu", len(pairs) // 2),
        peak,
        f"{result.status} in {result.iterations}; {degrees:.2f} deg, {distance * 1e3:.1f} mm from the peer",
    )


def _prepared(work: str, pair: Pair, device: str, voxel_size: float) -> Row:
    threads, start = torch.get_num_threads(), np.eye(4)
    source, target = (gs.Cloud(points, voxel_size=voxel_size, device=device) for points in pair)
    (moving, _), (fixed, tree) = (
        small_gicp.preprocess_points(p.astype(float), voxel_size, num_threads=threads) for p in pair
    )

    def ours() -> object:
        return gs.register(source, target, init=start, max_distance=1.0)

    pool.clear()
    peak = peak_memory(ours, device)
    own_time = median_time(ours, device)
    peer_time = median_time(lambda: small_gicp.align(fixed, moving, tree, num_threads=threads), "cpu", 15)
    return Row(work, own_time, "small_gicp", peer_time, peak)


def run(device: str) -> list[Row]:
    identity, rows = np.eye(4), []
    if real_scans.DATA.is_dir():
        scans = {"lidar_pair": (real_scans.lidar_pair()[:2], 0.1), "kitti": (real_scans.kitti(), 0.25)}
        for name, (pair, size) in scans.items():
            rows.append(
                _compare(
                    f"{name}, {size} m, gate 1 m", pair, device, identity, voxel_size=size, max_distance=1
                )
            )
            rows.append(_compare(f"{name}, no options", pair, device, identity))
            rows.append(_prepared(f"{name}, {size} m, clouds prepared", pair, device, size))
        source, target, truth = real_scans.kitchen()
        start = disturbed(truth, source, np.random.default_rng(0))
        rows.append(_compare("kitchen, no options", (source, target), device, start))
    else:
        print("The real scans are absent, and left out. Set GPUSOLVE_DATA to their folder.", file=sys.stderr)
    for count in (500, 20_000, 2_000_000):
        rows.append(_compare(f"room of {count:,}, no options", room_pair(count=count), device, identity))
    return rows
