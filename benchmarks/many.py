"""Many scans into one frame, from NumPy arrays with no options."""

import itertools
import sys
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np
import small_gicp
import torch

import gpusolve as gs
from benchmarks.harness import Row, measure, median_time
from benchmarks.search_peers import open3d_multiway
from tests import real_scans, surveys
from tests.scenes import move

_SHUFFLES = 5
_PEER_VOXEL_SIZES = (0.002, 0.003, 0.005)


def _worst(poses: list[np.ndarray], sets: list[tuple[list[np.ndarray], np.ndarray]]) -> str:
    errors = [surveys.errors(found, truth, scans) for found, (scans, truth) in zip(poses, sets, strict=True)]
    degrees, distance = np.median(np.nanmax(errors, axis=2), axis=0)
    return f"worst scan {degrees:.2g}°, {1e3 * distance:.2g} mm"


def _accuracy(poses: list[np.ndarray], sets: list[tuple[list[np.ndarray], np.ndarray]]) -> str:
    """With the root mean square distance of all points from where the reference has them."""
    misses = []
    for found, (scans, truth) in zip(poses, sets, strict=True):
        gaps = np.linalg.solve(found[0], found) - np.linalg.solve(truth[0], truth)
        misses.append(np.sqrt(3 * np.mean(np.concatenate(list(map(move, gaps, scans))) ** 2)))
    return f"{_worst(poses, sets)}, all points {1e3 * np.median(misses):.2g} mm"


def _solve_all(solve: Callable[[Any], Any], sets: list[Any], device: str) -> tuple[list[Any], float]:
    results, turns = [], itertools.chain(sets[:1], sets)
    seconds = median_time(lambda: results.append(solve(next(turns)[0])), device, len(sets), warm_up=1)
    return results[1:], seconds


def _bunny(device: str) -> Iterator[Row]:
    """Times and errors are medians over the shuffles. The peer has no automatic settings."""
    rng, work = np.random.default_rng(0), "10 bunny scans, shuffled and turned"
    sets = [surveys.shuffled(*real_scans.bunny_scans(), rng) for _ in range(_SHUFFLES)]
    results, seconds = _solve_all(partial(gs.register_many, device=device), sets, device)
    note = f"{sum(m.success for m in results)} of {len(sets)} succeed; "
    note += _accuracy([m.T_world_scan for m in results], sets)
    try:
        multiway = open3d_multiway()
    except ImportError as error:
        print(f"Open3D is left out: {error}", file=sys.stderr)
        yield Row(work, seconds, "", 0, 0, note)
        return
    doubles = [([scan.astype(float) for scan in scans], truth) for scans, truth in sets]
    for size in _PEER_VOXEL_SIZES:
        poses, peer = _solve_all(partial(multiway, voxel_size=size), doubles, "cpu")
        yield Row(
            work, seconds, "Open3D", peer, 0, f"{note}; the peer, at {size} m: {_accuracy(poses, sets)}"
        )


def _row(work: str, scans: list[np.ndarray], truth: np.ndarray, init: Any, device: str) -> Row:
    m, seconds, peak = measure(partial(gs.register_many, scans, init, device=device), device)
    note = (
        f"{m.status}, {m.placed.sum():,} placed; {m.edges.kept.sum():,} pairs kept of {len(m.edges):,}; "
        f"{_worst([m.T_world_scan], [(scans, truth)])}"
    )
    return Row(f"{len(scans):,} scans of {len(scans[0]):,} points, {work}", seconds, "", 0, peak, note)


def _beside_pairs(count: int, points: int, device: str) -> Row:
    """The peer only registers the pairs that we kept, at our voxel size: no verdict, graph or refinement."""
    scans, truth = surveys.yard(count, points)
    init, threads = surveys.roughened(truth, np.random.default_rng(0)), torch.get_num_threads()
    row, m = _row("rough poses", scans, truth, init, device), gs.register_many(scans, init, device=device)
    kept, size = [edge for edge in m.edges if edge.kept], m.settings["voxel_size"]

    def peer() -> None:
        prepared = [small_gicp.preprocess_points(scan, size, num_threads=threads) for scan in scans]
        for edge in kept:
            (target, tree), start = (
                prepared[edge.target],
                np.linalg.solve(init[edge.target], init[edge.source]),
            )
            small_gicp.align(target, prepared[edge.source][0], tree, start, num_threads=threads)

    return row._replace(peer_name="small_gicp's pairs", peer=median_time(peer, "cpu", 1, warm_up=0))


def run(device: str) -> Iterator[Row]:
    if real_scans.DATA.is_dir():
        yield from _bunny(device)
    rng, is_gpu = np.random.default_rng(0), device == "cuda"
    yield from (_beside_pairs(*shape, device) for shape in ((3, 5000), (5, 50_000), (15, 10_000)))
    for count in (50, 500, 5000) if is_gpu else (50, 500):
        scans, truth = surveys.yard(count, 50_000, dtype=np.float32)
        yield _row("rough poses", scans, truth, surveys.roughened(truth, rng), device)
    for count in (50, 500) if is_gpu else (50,):
        scans, truth = surveys.headed(*surveys.ring(count, 20_000, dtype=np.float32))
        yield _row("a loop with odometry", scans, truth, surveys.drifted(truth, rng), device)
        yield _row("a loop in order", scans, truth, None, device)
        yield _row("a loop shuffled and turned", *surveys.shuffled(scans, truth, rng), None, device)
