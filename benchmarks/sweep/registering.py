"""Pairs of scenes that are no rooms, beside small_gicp."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np
import torch

import gpusolve as gs
from benchmarks.harness import Row
from benchmarks.sweep.timing import Peer, compare
from tests.scenes import make_pose, move

_START, _MOTION = np.eye(4), make_pose([0.01, -0.02, 0.03], [0.2, -0.1, 0.05])


def hills(rng: np.random.Generator, count: int) -> np.ndarray:
    """Ground as a scanner sees it: dense nearby, and sparse far away."""
    distances, angles = 20 * rng.random(count), 2 * np.pi * rng.random(count)
    x, y = distances * np.cos(angles), distances * np.sin(angles)
    return np.c_[x, y, np.sin(0.5 * x) * np.cos(0.4 * y + 1) + 0.3 * np.sin(0.9 * y + 0.3 * x)]


def knot(rng: np.random.Generator, count: int) -> np.ndarray:
    """A tube that winds past itself, amid a twentieth as many strays."""
    along, outwards = 2 * np.pi * rng.random(count), rng.normal(size=(count, 3))
    spine = np.c_[
        np.sin(along) + 2 * np.sin(2 * along), np.cos(along) - 3 * np.cos(2 * along), np.sin(3 * along)
    ]
    tangent = np.c_[
        np.cos(along) + 4 * np.cos(2 * along), 6 * np.sin(2 * along) - np.sin(along), 3 * np.cos(3 * along)
    ]
    outwards = np.cross(tangent, outwards)
    tube = 2 * spine + outwards / np.linalg.norm(outwards, axis=1, keepdims=True)
    return np.where(rng.random((count, 1)) < 0.05, rng.uniform(-9, 9, (count, 3)), tube)


def pair_of(scene: Callable[..., np.ndarray], count: int) -> tuple[np.ndarray, np.ndarray, float]:
    """Two samples, and the voxel size that `register` takes for them."""
    rng = np.random.default_rng(count)
    source, target = (scene(rng, count) + 0.005 * rng.normal(size=(count, 3)) for _ in range(2))
    source = move(_MOTION, source)
    return source, target, gs.register(source, target, init=_START).settings["voxel_size"]


def ours(source: Any, target: Any, _: float, **options: Any) -> gs.Registration:
    return gs.register(source, target, init=_START, **options)


def _small_gicp(kind: str, source: np.ndarray, target: np.ndarray, voxel_size: float) -> object:
    import small_gicp

    options = {"downsampling_resolution": voxel_size, "num_threads": torch.get_num_threads()}
    return small_gicp.align(target, source, registration_type=kind, **options)


def pairs(device: str) -> Iterator[Row]:
    for scene, method, kind, sizes in (
        (hills, "gicp", "GICP", (300, 3000, 100_000, 1_000_000)),
        (knot, "gicp", "GICP", (3000, 100_000)),
        (hills, "point_to_plane", "PLANE_ICP", (30_000,)),
        (knot, "point_to_point", "ICP", (30_000,)),
    ):
        peer = Peer("small_gicp", partial(_small_gicp, kind), needs="small_gicp")
        work = f"register, {method}, {scene.__name__} of {{}}"
        yield from compare(work, sizes, partial(pair_of, scene), partial(ours, method=method), [peer], device)


PARTS = (pairs,)


def run(device: str) -> Iterator[Row]:
    for part in PARTS:
        yield from part(device)
