"""The launches of the quaternion transform and of its backward pass, on contiguous tensors."""

from functools import lru_cache
from typing import Any, NamedTuple

import torch

from gpusolve.runtime import constant, load
from gpusolve.runtime.pages import empty

_TILE_BYTES = constant("kernels/transform.h", "kTileBytes")
_FEW_POINTS = 1 << 15
_TERMS_PER_SUM = 32  # that one thread adds up


class Batch(NamedTuple):
    """How the inputs broadcast. A step is the distance between items, and 0 for a shared input."""

    shape: tuple[int, ...]  # of the result
    items: int
    length: int
    point_step: int
    quat_step: int
    trans_step: int


@lru_cache(maxsize=256)
def batch_of(points: torch.Size, quat: torch.Size, trans: torch.Size) -> Batch:
    """Check the shapes of the three inputs, and broadcast them."""
    if len(points) not in (2, 3) or points[-1] != 3:
        raise ValueError(f"points must have shape (N, 3) or (B, N, 3), not {tuple(points)}.")
    for name, shape, width in (("quat", quat, 4), ("trans", trans, 3)):
        if len(shape) not in (1, 2) or shape[-1] != width:
            raise ValueError(f"{name} must have shape ({width},) or (B, {width}), not {tuple(shape)}.")
    counts = [shape.numel() for shape in (points[:-2], quat[:-1], trans[:-1])]
    sizes = set(counts) - {1}
    if len(sizes) > 1:
        raise ValueError(
            "points, quat and trans must have one batch size, or 1, but their shapes are "
            f"{tuple(points)}, {tuple(quat)} and {tuple(trans)}."
        )
    items, length = max(sizes, default=1), points[-2]
    unbatched = (len(points), len(quat), len(trans)) == (2, 1, 1)
    steps = [step if count == items else 0 for step, count in zip((3 * length, 4, 3), counts, strict=True)]
    return Batch((length, 3) if unbatched else (items, length, 3), items, length, *steps)


def _tiled_work(kernel: Any, out: torch.Tensor) -> int:
    return -(-out.nbytes // _TILE_BYTES) * kernel.block_size


def move(
    points: torch.Tensor, quat: torch.Tensor, trans: torch.Tensor, batch: Batch, scalar_first: bool
) -> torch.Tensor:
    shape, items, length, point_step, quat_step, trans_step = batch
    is_alike = points.is_cuda and points.shape == shape  # and so a little quicker to allocate
    out = torch.empty_like(points) if is_alike else empty(shape, points.dtype, points.device)
    kernels, total = load("kernels/transform.h", points.device, Real=points.dtype), items * length
    kernel = kernels.transform_few if total <= _FEW_POINTS and out.is_cuda else kernels.transform
    work = total if kernel is kernels.transform_few else _tiled_work(kernel, out)
    kernel(work, total, length, points, point_step, quat, quat_step, trans, trans_step, scalar_first, out)
    return out


def _parts(terms: int) -> int:
    return max(1, -(-terms // _TERMS_PER_SUM))


def _summed(terms: torch.Tensor, like: torch.Tensor) -> torch.Tensor:
    """Sum over the leading axes of `terms`, in FP64 and in a fixed order, down to the size of `like`."""
    while terms.numel() != like.numel():
        width = _parts(terms.numel() // like.numel()) * like.numel()
        sums = terms.new_empty(width, dtype=torch.float64)
        load("kernels/fold.h", terms.device, Real=terms.dtype).fold(width, terms.numel(), terms, width, sums)
        terms = sums
    return terms.to(like.dtype).view(like.shape)


def point_gradient(
    upstream: torch.Tensor, points: torch.Tensor, quat: torch.Tensor, batch: Batch, scalar_first: bool
) -> torch.Tensor:
    out, total = empty(batch.shape, upstream.dtype, upstream.device), batch.items * batch.length
    kernel = load("kernels/transform_gradient.h", points.device, Real=points.dtype).point_gradients
    work = _tiled_work(kernel, out)
    kernel(work, total, batch.length, upstream, quat, batch.quat_step, scalar_first, out)
    return _summed(out, points)


def pose_gradients(
    upstream: torch.Tensor,
    points: torch.Tensor,
    quat: torch.Tensor,
    trans: torch.Tensor,
    batch: Batch,
    scalar_first: bool,
) -> tuple[torch.Tensor, torch.Tensor]:
    _, items, length, point_step, quat_step, _ = batch
    parts = _parts(length)
    by_quat, by_trans = (points.new_empty((parts, items, width), dtype=torch.float64) for width in (4, 3))
    kernel = load("kernels/transform_gradient.h", points.device, Real=points.dtype).pose_gradients
    inputs = (upstream, points, point_step, quat, quat_step, scalar_first)
    kernel(items * parts, items, length, parts, *inputs, by_quat, by_trans)
    return _summed(by_quat, quat), _summed(by_trans, trans)
