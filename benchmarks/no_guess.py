"""Real scans turned at random, from NumPy arrays to verdict with no options, beside other libraries."""

import itertools
import sys
from collections.abc import Callable
from functools import partial

import numpy as np
from scipy.spatial.transform import Rotation

import gpusolve as gs
from benchmarks.harness import Row, median_time
from benchmarks.search_peers import PEERS, Solver
from tests import real_scans
from tests.scenes import make_pose, move, pose_error

Pair = tuple[np.ndarray, np.ndarray, np.ndarray]  # the source, the target and the reference pose

_TURNS = 8
_MOST_DEGREES, _MOST_SHARE_OF_SPREAD = 2, 0.05


def _turned(pair: Pair, rng: np.random.Generator) -> Pair:
    source, target, truth = pair
    turn = make_pose(Rotation.from_quat(rng.normal(size=4)).as_rotvec(), 0)
    return move(turn, source).astype(source.dtype), target, truth @ turn.T


def _is_right(pose: np.ndarray, pair: Pair) -> bool:
    source, _, truth = pair
    degrees, distance = pose_error(pose, truth, source)
    return degrees <= _MOST_DEGREES and distance <= _MOST_SHARE_OF_SPREAD * np.sqrt(source.var(axis=0).sum())


def _solve_all(solve: Callable, pairs: list[Pair], device: str, warm_up: int) -> tuple[list, float]:
    """Each pair's result, and the median time."""
    results, turns = [], itertools.chain(pairs[:1] * warm_up, pairs)
    seconds = median_time(lambda: results.append(solve(*next(turns)[:2])), device, len(pairs), warm_up)
    return results[warm_up:], seconds


def _ours(pairs: list[Pair], device: str, **options: float) -> tuple[float, str]:
    results, seconds = _solve_all(partial(gs.register, device=device, **options), pairs, device, warm_up=3)
    verdicts = [
        (r.success, _is_right(r.T_target_source, pair)) for r, pair in zip(results, pairs, strict=True)
    ]
    return seconds, (
        f"{verdicts.count((True, True))} of {len(pairs)} right, {verdicts.count((False, True))} more right "
        f"but refused, {verdicts.count((True, False))} wrong but passed"
    )


def _compare(
    work: str, pairs: list[Pair], device: str, peers: dict[str, Solver], voxel_size: float
) -> list[Row]:
    """Peers have no automatic settings, so they get a voxel size that suits, and refine at half of it."""
    own = {
        f"{work}, no options": _ours(pairs, device),
        f"{work}, the peer's voxels": _ours(pairs, device, voxel_size=voxel_size / 2),
    }
    doubles = [tuple(array.astype(float) for array in pair) for pair in pairs]  # the peers' own type
    rows = []
    for name, solve in peers.items():
        poses, peer_seconds = _solve_all(partial(solve, voxel_size=voxel_size), doubles, "cpu", warm_up=1)
        theirs = f"the peer, at {voxel_size} m: {sum(map(_is_right, map(np.array, poses), pairs))} right"
        rows += [
            Row(row, seconds, name, peer_seconds, 0, f"{note}; {theirs}")
            for row, (seconds, note) in own.items()
        ]
    return rows or [Row(row, seconds, "", 0, 0, note) for row, (seconds, note) in own.items()]


def run(device: str) -> list[Row]:
    if not real_scans.DATA.is_dir():
        print("The real scans are absent, and left out. Set GPUSOLVE_DATA to their folder.", file=sys.stderr)
        return []
    peers = {}
    for name, load in PEERS.items():
        try:
            peers[name] = load()
        except ImportError as error:
            print(f"{name} is left out: {error}", file=sys.stderr)
    sets = {
        "kitchen": ([real_scans.kitchen()] * _TURNS, 0.1),
        "lidar_pair": ([real_scans.lidar_pair()] * _TURNS, 0.5),
        "kitti": ([(*real_scans.kitti(), real_scans.KITTI_POSE)] * _TURNS, 0.5),
        "bunny, overlap from 30%": (real_scans.bunny_pairs(0.3).values(), 0.003),
        "bunny, overlap 10 to 30%": (real_scans.bunny_pairs(0.101, 0.3).values(), 0.003),
    }
    rng, rows = np.random.default_rng(0), []
    for name, (pairs, voxel_size) in sets.items():
        rows += _compare(
            f"{name}, no guess", [_turned(pair, rng) for pair in pairs], device, peers, voxel_size
        )
    return rows
