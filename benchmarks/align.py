"""`align` on FP64 tensors, beside the textbook SVD solution in torch on the same device."""

import torch

import gpusolve as gs
from benchmarks.harness import Row, median_time, peak_memory


def by_svd(source: torch.Tensor, target: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
    source_centre, target_centre = source.mean(-2, keepdim=True), target.mean(-2, keepdim=True)
    left, _, right = torch.linalg.svd((target - target_centre).mT @ (source - source_centre))
    left[..., 2] *= torch.linalg.det(left @ right)[..., None]
    rotation = left @ right
    return rotation, target_centre - source_centre @ rotation.mT


def _compare(shape: tuple[int, ...], device: str) -> Row:
    source = torch.randn((*shape, 3), dtype=torch.float64, device=device)
    target = source.roll(1, -1) + 0.01 * torch.randn_like(source)
    times = [median_time(lambda f=f: f(source, target), device, 10) for f in (gs.align, by_svd)]
    peak = peak_memory(lambda: gs.align(source, target), device)
    return Row(
        f"align, {' x '.join(f'{size:,}' for size in shape)} points", times[0], "torch SVD", times[1], peak
    )


def run(device: str) -> list[Row]:
    return [_compare(shape, device) for shape in ((100,), (1_000_000,), (10_000, 100))]
