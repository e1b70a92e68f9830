"""A contiguous copy of an array with its axes reordered."""

import operator
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch

from gpusolve.kernels.tiling import HEADER, MOST_AXES, WIDEST_ACCESS, plan
from gpusolve.runtime import Array, choose_device, if_out_of_memory, is_shareable, load
from gpusolve.runtime.pages import empty

_CARRIERS = {1: np.uint8, 2: np.int16, 4: np.int32, 8: np.int64, 16: np.complex128}
# A block works out its offsets once, so it takes several tiles, once there are blocks to fill a GPU.
# Narrow elements have the most offsets for their bytes.
_TILES_PER_BLOCK = {1: 16, 2: 16, 4: 4, 8: 4, 16: 4}
_ENOUGH_BLOCKS = 1024


def _order(dims: Sequence[int], count: int) -> list[int]:
    if count > MOST_AXES:
        raise ValueError(f"x has {count} axes, but permute takes at most {MOST_AXES}.")
    problem = f"dims must name each of the {count} axes of x once, but it is {dims!r}."
    try:
        order = [dim + count if dim < 0 else dim for dim in map(operator.index, dims)]
    except TypeError:
        raise ValueError(problem) from None
    if sorted(order) != list(range(count)):
        raise ValueError(problem)
    return order


def _copy(view: torch.Tensor) -> torch.Tensor:
    device = choose_device(None, [view.device], gains_from_gpu=False)
    source = view.to(device).resolve_conj().resolve_neg()
    out = empty(source.shape, source.dtype, device)
    if out.numel():
        name, tiling = plan(
            source.shape, source.stride(), out.itemsize, source.data_ptr() % WIDEST_ACCESS == 0
        )
        kernel = getattr(load(HEADER, device, kElementBytes=out.itemsize), name)
        blocks = max(min(tiling.tiles, _ENOUGH_BLOCKS), tiling.tiles // _TILES_PER_BLOCK[out.itemsize])
        kernel.on_blocks(blocks, tiling, source, out)
    return out.to(view.device)


class _Copy(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, view: torch.Tensor) -> torch.Tensor:
        return _copy(view)

    @staticmethod
    def backward(context: Any, upstream: torch.Tensor) -> torch.Tensor:
        return upstream


def _carrier(array: np.ndarray) -> torch.Tensor:
    """The bits of an array as a tensor, whatever its dtype."""
    if array.itemsize not in _CARRIERS or array.dtype.hasobject:
        raise ValueError(f"x must hold plain elements of 1, 2, 4, 8 or 16 bytes, not {array.dtype}.")
    if not is_shareable(array):
        array = array.copy(order="K")
    return torch.from_numpy(array.view(_CARRIERS[array.itemsize]))


@if_out_of_memory("Permute a part of x at a time.")
def permute(x: Array, dims: Sequence[int]) -> Array:
    """A new contiguous array whose axis i is axis `dims[i]` of `x`.

    `x` has up to four axes, and elements of 1, 2, 4, 8 or 16 bytes. Gradients flow through it.
    """
    if isinstance(x, torch.Tensor):
        view = x.permute(_order(dims, x.ndim))
        return _Copy.apply(view) if view.requires_grad else _copy(view)
    try:
        array = np.asarray(x)
    except ValueError as error:
        raise ValueError(f"x is not a rectangular array: {error}") from None
    return permute(_carrier(array), dims).numpy().view(array.dtype)
