"""Users' arrays in, and results of the same kind out."""

import os
from typing import Any

import numpy as np
import torch

Array = Any  # a NumPy array, a torch tensor, or nested lists
FLOATS = (torch.float32, torch.float64)


def home_of(value: Array) -> torch.device | None:
    """The device of a tensor; None for anything else."""
    return value.device if isinstance(value, torch.Tensor) else None


def is_shareable(array: np.ndarray) -> bool:
    """Whether torch can use the array's memory as it lies."""
    return array.flags.behaved and all(
        stride >= 0 and stride % array.itemsize == 0 for stride in array.strides
    )


def as_tensor(value: Array, name: str) -> torch.Tensor:
    """`value` as an FP32 or FP64 tensor, in any stride. It may share memory, so never write to it.

    Half precision becomes FP32, and integers FP64.
    """
    if isinstance(value, torch.Tensor):
        if value.dtype in FLOATS:
            return value
        if value.is_complex():
            raise ValueError(f"{name} must hold real numbers, not {value.dtype}.")
        return value.to(torch.float32 if value.is_floating_point() else torch.float64)
    try:
        array = np.asarray(value)
    except (ValueError, TypeError, RuntimeError) as error:
        raise ValueError(f"{name} is not a rectangular array of numbers: {error}") from None
    if array.dtype.kind not in "fiub":
        raise ValueError(f"{name} must hold real numbers, not {array.dtype}.")
    dtype = np.float32 if array.dtype.kind == "f" and array.itemsize <= 4 else np.float64
    if isinstance(value, np.ma.MaskedArray):
        array = np.ma.filled(value.astype(dtype), np.nan)
    fits = array.dtype == dtype and is_shareable(array)
    return torch.from_numpy(array if fits else np.array(array, dtype, order="C"))


def as_doubles(value: Array, name: str) -> np.ndarray:
    """A new FP64 array on the host."""
    is_plain = type(value) is np.ndarray and value.dtype.kind == "f"
    return (value if is_plain else as_tensor(value, name).numpy(force=True)).astype(np.float64)


def as_array(values: Array, name: str) -> np.ndarray:
    """On the host, in its own type: for indices and masks. It may share memory."""
    try:
        return values.numpy(force=True) if isinstance(values, torch.Tensor) else np.asarray(values)
    except ValueError as error:
        raise ValueError(f"{name} is not a rectangular array: {error}") from None


def to_home(result: torch.Tensor, home: torch.device | None) -> Array:
    """A tensor on `home`, or a NumPy array if that is None."""
    return result.numpy(force=True) if home is None else result.to(home)


def _host_bytes() -> int:
    return os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES")


def check_fits(size: int, device: torch.device, what: str, advice: str) -> None:
    """Refuse a result of `size` bytes that is larger than the device's whole memory."""
    memory = torch.cuda.get_device_properties(device).total_memory if device.type == "cuda" else _host_bytes()
    if size > memory:
        raise ValueError(
            f"{what} would take {size / 1e9:.0f} GB, and {device} has {memory / 1e9:.0f} GB. {advice}"
        )


def free_bytes(device: torch.device) -> int:
    """What torch may still use: it has a cache of its own, and may be held to a share of the card."""
    if device.type == "cpu":
        return _host_bytes()
    free, total = torch.cuda.mem_get_info(device)
    allowed = int(total * torch.cuda.get_per_process_memory_fraction(device))
    return min(free + torch.cuda.memory_reserved(device), allowed) - torch.cuda.memory_allocated(device)
