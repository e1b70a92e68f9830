"""Checks on the arrays that the vector kernels read and write."""

from types import SimpleNamespace
from typing import Any

import numpy as np
import torch

from gpusolve.runtime import CPU, Array, as_tensor

Operand = np.ndarray | torch.Tensor
_NUMPY_FLOATS = {np.float32: torch.float32, np.float64: torch.float64}


def dtype_of(operand: Operand) -> Any:
    """The dtype, as torch's if it is FP32 or FP64."""
    if isinstance(operand, torch.Tensor):
        return operand.dtype
    return _NUMPY_FLOATS.get(operand.dtype.type, operand.dtype)


def address_of(operand: Operand) -> int:
    return operand.data_ptr() if isinstance(operand, torch.Tensor) else operand.ctypes.data


def _device_of(operand: Operand) -> torch.device:
    return operand.device if isinstance(operand, torch.Tensor) else CPU


def _is_contiguous(operand: Operand) -> bool:
    return operand.is_contiguous() if isinstance(operand, torch.Tensor) else operand.flags.c_contiguous


def _footprint(operand: Operand) -> np.ndarray:
    """An array with the operand's addresses, for NumPy to reason about. It must never be read."""
    if isinstance(operand, np.ndarray):
        return operand
    interface = {
        "version": 3,
        "data": (operand.data_ptr(), True),
        "typestr": f"V{operand.itemsize}",
        "shape": tuple(operand.shape),
        "strides": tuple(stride * operand.itemsize for stride in operand.stride()),
    }
    return np.asarray(SimpleNamespace(__array_interface__=interface))


def _axes(operand: Operand) -> list[tuple[int, int]]:
    """The stride in bytes and the size of each axis that has more than one element."""
    array = _footprint(operand)
    return [(stride, size) for stride, size in zip(array.strides, array.shape, strict=True) if size > 1]


def _overlaps_itself(operand: Operand) -> bool:
    span = operand.itemsize
    for stride, size in sorted((abs(stride), size) for stride, size in _axes(operand)):
        if stride < span:
            return True
        span += stride * (size - 1)
    return False


def _overlap_partly(a: Operand, b: Operand) -> bool:
    """Whether two operands of one shape share memory, other than element for element."""
    gap = address_of(b) - address_of(a)
    starts_alike = gap == 0 and a.itemsize == b.itemsize
    if _is_contiguous(a) and _is_contiguous(b):
        return -b.nbytes < gap < a.nbytes and not starts_alike
    return not (starts_alike and _axes(a) == _axes(b)) and np.shares_memory(_footprint(a), _footprint(b))


def readable(value: Array, name: str, *dtypes: torch.dtype) -> Operand:
    """`value`, which must have one of `dtypes`. Nested lists become an array of the first."""
    if not isinstance(value, Operand):
        return as_tensor(value, name).to(dtypes[0]).numpy()
    if dtype_of(value) not in dtypes:
        expected = " or ".join(str(dtype).removeprefix("torch.") for dtype in dtypes)
        raise ValueError(f"{name} must have dtype {expected}, not {value.dtype}.")
    if isinstance(value, torch.Tensor) and value.requires_grad and torch.is_grad_enabled():
        raise ValueError(
            f"{name} requires grad, but the vector kernels have no gradient. Use torch.no_grad() or detach()."
        )
    return value


def writable(value: Array, name: str, *dtypes: torch.dtype) -> Operand:
    """`value`, which must have one of `dtypes` and memory of its own for each element."""
    if not isinstance(value, Operand):
        raise ValueError(f"{name} is written in place, so it must be a NumPy array or a tensor.")
    if isinstance(value, np.ndarray) and not value.flags.writeable:
        raise ValueError(f"{name} is written in place, but it is read-only.")
    if not _is_contiguous(readable(value, name, *dtypes)) and _overlaps_itself(value):
        raise ValueError(f"{name} is written in place, but its elements share memory. Pass a copy.")
    return value


def check_pair(written: Operand, written_name: str, read: Operand, name: str) -> None:
    """Check that one operand can be computed from another, element by element."""
    if read.shape != written.shape:
        raise ValueError(
            f"{name} has shape {tuple(read.shape)}, but {written_name} has shape {tuple(written.shape)}."
        )
    if _device_of(read) != _device_of(written):
        raise ValueError(f"{name} is on {_device_of(read)}, but {written_name} is on {_device_of(written)}.")
    if _overlap_partly(written, read):
        raise ValueError(f"{name} partly overlaps {written_name}, which is written. Pass a copy of {name}.")
