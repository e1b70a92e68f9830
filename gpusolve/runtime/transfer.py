"""Host arrays to the GPU, through pinned memory and without waiting for queued kernels."""

import time

import numpy as np
import torch

_PIECE_BYTES = 1 << 24  # torch never gives pinned memory back


class _Copier:
    """Copies on all of torch's threads, unless they have lately been slower than one thread would be.

    They are several times faster, but stall for milliseconds while another pool holds the cores, as
    NumPy's does after each matrix product.
    """

    _SLOWEST_THREAD = 2e9  # bytes per second
    _LEAST_STALL = 1e-3  # seconds
    _REST_PER_STALL = 20  # so stalls take a twentieth of the time at most

    def __init__(self) -> None:
        self._resting_until = 0.0

    def pinned(self, flat: torch.Tensor) -> torch.Tensor:
        copy = torch.empty(flat.shape, dtype=flat.dtype, device="cpu", pin_memory=True)
        start = time.perf_counter()
        if start < self._resting_until:
            np.copyto(copy.numpy(), flat.numpy())
            return copy
        copy.copy_(flat)
        stall = time.perf_counter() - start - flat.nbytes / self._SLOWEST_THREAD
        if stall > self._LEAST_STALL:
            self._resting_until = start + self._REST_PER_STALL * stall
        return copy


_copier = _Copier()


def send(tensor: torch.Tensor, device: torch.device) -> torch.Tensor:
    """The tensor on `device`; itself if it is there already."""
    if not (tensor.is_cpu and device.type == "cuda" and tensor.numel()):
        return tensor.to(device)
    # A few columns of a table go fastest with the others, as one run of bytes.
    shape, strides = tensor.shape, tensor.stride()
    span = 1 + sum((size - 1) * stride for size, stride in zip(shape, strides, strict=True))
    if span > 2 * tensor.numel():
        return send(tensor.clone(memory_format=torch.contiguous_format), device)
    flat = tensor.as_strided((span,), (1,))
    if flat.nbytes <= _PIECE_BYTES:
        return _copier.pinned(flat).to(device, non_blocking=True).as_strided(shape, strides)
    sent, length = torch.empty_like(flat, device=device), _PIECE_BYTES // flat.itemsize
    for to, piece in zip(sent.split(length), flat.split(length), strict=True):
        to.copy_(_copier.pinned(piece), non_blocking=True)
    return sent.as_strided(shape, strides)
