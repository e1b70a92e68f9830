"""Host arrays to the GPU and back, through pinned memory. Sending does not wait for queued kernels."""

from collections.abc import Callable, Sequence
from functools import partial
from itertools import accumulate

import numpy as np
import torch

from gpusolve.runtime.devices import target_for

# torch copies on all its threads, and stalls for milliseconds if another pool is still spinning, as
# NumPy's does after a matrix product. Only a large array is worth that risk.
MOST_BYTES_FOR_ONE_THREAD = 1 << 23
_LEAST_BYTES_TO_PIN, _MOST_BYTES_TO_STAGE = 1 << 18, 1 << 21
_PIECE_BYTES = 1 << 24  # torch never gives pinned memory back


def _pinned_like(flat: torch.Tensor) -> torch.Tensor:
    return torch.empty(flat.shape, dtype=flat.dtype, device="cpu", pin_memory=True)


def mailbox(count: int, dtype: torch.dtype, device: torch.device) -> torch.Tensor:
    """Host memory for the kernels of `device` to write, which spares a small result its copy back."""
    return torch.empty(count, dtype=dtype, device="cpu", pin_memory=device.type == "cuda")


def _is_worth_pinning(size: int) -> bool:
    """Whether so many short-lived bytes are quicker to fill in pinned memory than in fresh pages."""
    return _LEAST_BYTES_TO_PIN <= size <= _PIECE_BYTES


def room_to_read(memory: torch.Tensor) -> np.ndarray:
    """Host memory for a short-lived copy of some bytes."""
    if _is_worth_pinning(size := memory.nbytes) and memory.is_cuda:
        return _pinned_like(memory).numpy()
    return np.empty(size, np.uint8)


def _send_in_pieces(flat: torch.Tensor, device: torch.device) -> torch.Tensor:
    sent, length = torch.empty_like(flat, device=device), _PIECE_BYTES // flat.itemsize
    for to, piece in zip(sent.split(length), flat.split(length), strict=True):
        to.copy_(_pinned_like(piece).copy_(piece), non_blocking=True)
    return sent


def send(tensor: torch.Tensor, device: torch.device) -> torch.Tensor:
    """The tensor on `device`, where it may be already."""
    if tensor.device == device:
        return tensor
    if not (tensor.is_cpu and device.type == "cuda" and tensor.numel()):
        return tensor.to(device)
    # A few columns of a table go fastest with the others, as one run of bytes.
    shape, strides, span = tensor.shape, tensor.stride(), tensor.numel()
    if not tensor.is_contiguous():
        span = 1 + sum((size - 1) * stride for size, stride in zip(shape, strides, strict=True))
        if span > 2 * tensor.numel():
            return send(torch.from_numpy(tensor.numpy().copy()), device)
    if (size := span * tensor.itemsize) <= _MOST_BYTES_TO_STAGE:  # the driver does that itself, and sooner
        sent = torch.empty_strided(shape, strides, dtype=tensor.dtype, device=device)
        target_for(device).write(sent.data_ptr(), tensor.data_ptr(), size)
        return sent
    flat = tensor.as_strided((span,), (1,))
    if size > MOST_BYTES_FOR_ONE_THREAD:
        return _send_in_pieces(flat, device).as_strided(shape, strides)
    pinned = _pinned_like(flat)
    np.copyto(pinned.numpy(), flat.numpy())
    return pinned.to(device, non_blocking=True).as_strided(shape, strides)


def send_joined(arrays: Sequence[np.ndarray], device: torch.device) -> torch.Tensor:
    """Arrays of one type, one after the other. They are joined where the GPU can fetch them."""
    size = sum(array.nbytes for array in arrays)
    if device.type == "cpu" or not _is_worth_pinning(size):
        return send(torch.from_numpy(np.concatenate(arrays)), device)
    pinned = mailbox(size, torch.uint8, device)
    joined = np.concatenate(
        arrays, out=pinned.numpy().view(arrays[0].dtype).reshape(-1, *arrays[0].shape[1:])
    )
    return pinned.view(torch.from_numpy(joined).dtype).view(joined.shape).to(device, non_blocking=True)


def send_together(arrays: list[np.ndarray], device: torch.device) -> list[torch.Tensor]:
    """New tensors from small arrays of 64-bit numbers or of flags, by one copy."""
    if device.type == "cpu":
        return [torch.from_numpy(array.copy()) for array in arrays]
    sizes = [array.size for array in arrays]
    is_pinned = _is_worth_pinning(8 * sum(sizes))
    joined = torch.empty(sum(sizes), dtype=torch.int64, device="cpu", pin_memory=is_pinned)
    words = joined.numpy()
    for array, end in zip(arrays, accumulate(sizes), strict=True):
        own = words[end - array.size : end].reshape(array.shape)
        (own if array.dtype == bool else own.view(array.dtype))[...] = array
    parts = (joined.to(device, non_blocking=True) if is_pinned else send(joined, device)).split(sizes)
    kinds: dict[str, Callable[[torch.Tensor], torch.Tensor]] = {
        "b": torch.Tensor.bool,
        "f": partial(torch.Tensor.view, dtype=torch.float64),
        "i": torch.Tensor.detach,
    }
    return [
        kinds[array.dtype.kind](part).view(array.shape) for array, part in zip(arrays, parts, strict=True)
    ]


def receive(to: torch.Tensor, source: torch.Tensor) -> None:
    """Copy a contiguous tensor to one on any device. The driver alone is slow to fill fresh host memory."""
    if not (to.is_cpu and source.is_cuda and source.nbytes > _MOST_BYTES_TO_STAGE):
        to.copy_(source)
        return
    length = _PIECE_BYTES // source.itemsize
    for part, piece in zip(to.view(-1).split(length), source.view(-1).split(length), strict=True):
        part.copy_(_pinned_like(piece).copy_(piece))


def clear(tensor: torch.Tensor) -> torch.Tensor:
    """Zero a contiguous tensor, in a third of the host's time that torch takes."""
    if tensor.nbytes:
        target_for(tensor.device).clear(tensor.data_ptr(), tensor.nbytes)
    return tensor
