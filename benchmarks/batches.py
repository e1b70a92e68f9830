"""Batches of pairs, beside small_gicp in a loop, and one very large pair. Starts are 3 degrees and 3% off."""

from collections.abc import Callable, Iterator

import numpy as np
import small_gicp
import torch

import gpusolve as gs
from benchmarks.harness import Row, measure, median_time
from tests import real_scans
from tests.scenes import MOTION, disturbed, pose_error, room_pair

_PEER_ITEMS = 16  # the peer's time for these is scaled up to the batch


def _scaled_time(peer: Callable[[], object], items: int) -> float:
    return median_time(peer, "cpu", 3, 1) * items / _PEER_ITEMS


def _tally(result: gs.Registration, truth: np.ndarray, source: np.ndarray) -> str:
    poses = torch.as_tensor(result.T_target_source).cpu().numpy().reshape(-1, 4, 4)
    degrees, distance = np.max([pose_error(pose, truth, source) for pose in poses], axis=0)
    passed = int(torch.as_tensor(result.success).sum())
    return f"{passed} of {len(poses)} pass; at most {degrees:.2g} deg and {distance * 1e3:.2g} mm off"


def many_starts(items: int, device: str) -> Row:
    source, target, truth = real_scans.lidar_pair()
    rng, threads = np.random.default_rng(0), torch.get_num_threads()
    starts = np.array([disturbed(truth, source, rng) for _ in range(items)])
    clouds = [gs.Cloud(points, voxel_size=0.25, device=device) for points in (source, target)]
    result, seconds, peak = measure(lambda: gs.register_batch(*clouds, init=starts), device)
    (moving, _), (fixed, tree) = (
        small_gicp.preprocess_points(p.astype(float), 0.25, num_threads=threads) for p in (source, target)
    )

    def peer() -> object:
        return [
            small_gicp.align(fixed, moving, tree, start, num_threads=threads)
            for start in starts[:_PEER_ITEMS]
        ]

    peer_seconds = _scaled_time(peer, items)
    return Row(
        f"{items:,} starts on lidar_pair, clouds prepared",
        seconds,
        "small_gicp",
        peer_seconds,
        peak,
        _tally(result, truth, source),
    )


def many_pairs(items: int, device: str) -> Row:
    rng = np.random.default_rng(1)
    pairs = [room_pair(seed, count) for seed, count in enumerate(rng.integers(4500, 5500, items))]
    starts = np.array([disturbed(MOTION, source, rng) for source, _ in pairs])
    offsets = np.cumsum([0, *(len(source) for source, _ in pairs)])
    sources, targets = (
        (torch.tensor(np.concatenate(side), dtype=torch.float32, device=device), offsets)
        for side in zip(*pairs, strict=True)
    )
    result, seconds, peak = measure(lambda: gs.register_batch(sources, targets, init=starts), device)
    size = float(result.settings["voxel_size"][0])
    options = {"downsampling_resolution": size, "num_threads": torch.get_num_threads()}

    def peer() -> object:
        return [
            small_gicp.align(t, s, start, **options)
            for (s, t), start in zip(pairs[:_PEER_ITEMS], starts, strict=False)
        ]

    peer_seconds = _scaled_time(peer, items)
    return Row(
        f"{items:,} rooms of about 5,000 points",
        seconds,
        "small_gicp",
        peer_seconds,
        peak,
        _tally(result, MOTION, pairs[0][0]),
    )


def _hills(count: int, pose: np.ndarray, generator: torch.Generator) -> torch.Tensor:
    """A square kilometre with 2 cm of noise."""
    x, y = 1000 * torch.rand((2, count), generator=generator, device=generator.device)
    z = 0.02 * torch.randn(count, generator=generator, device=generator.device)
    for height, length in ((40, 130), (12, 47), (2, 11)):
        z += height * torch.sin(x / length + length) * torch.cos(y / (1.3 * length) + x / (3 * length))
    matrix = torch.tensor(pose, dtype=torch.float32, device=generator.device)
    return torch.stack([x, y, z], dim=1) @ matrix[:3, :3].T + matrix[:3, 3]


def huge_pair(count: int, device: str) -> Row:
    generator, size = torch.Generator(device).manual_seed(0), 1000 / (count / 4) ** 0.5
    source, target = _hills(count, np.eye(4), generator), _hills(count, MOTION, generator)
    sample = source[:10_000].cpu().numpy()
    start = disturbed(MOTION, sample, np.random.default_rng(2))
    result, seconds, peak = measure(lambda: gs.register(source, target, init=start, voxel_size=size), device)
    return Row(
        f"two clouds of {count:,} points",
        seconds,
        "",
        float("nan"),
        peak + 2 * source.nbytes,
        _tally(result, MOTION, sample),
    )


def run(device: str) -> Iterator[Row]:
    items, count = (1024, 50_000_000) if device == "cuda" else (64, 2_000_000)
    if real_scans.DATA.is_dir():
        yield many_starts(items, device)
    yield many_pairs(items, device)
    yield huge_pair(count, device)
