"""Small C++ structures in device memory, through which the host steers and watches kernels."""

import ctypes
from collections.abc import Sequence
from functools import cache
from typing import Any

import numpy as np
import torch

from gpusolve.runtime.devices import target_for
from gpusolve.runtime.sources import record_type
from gpusolve.runtime.transfer import room_to_read, send


def _as_member(value: Any) -> Any:
    if hasattr(value, "data_ptr"):
        return value.data_ptr()
    return value.ctypes.data if type(value) is np.ndarray else value


def record(name: str, **members: Any) -> Any:
    """A GS_RECORD on the host, zero by default. Tensors and arrays become pointers, and live as long."""
    value = record_type(name)(**{key: _as_member(value) for key, value in members.items()})
    assert not vars(value), f"{name} has no member {vars(value)}"
    value.members = members
    return value


@cache
def _numpy_type(name: str) -> np.dtype:
    return np.dtype(record_type(name))


def size_of(name: str) -> int:
    """The bytes in a GS_RECORD."""
    return ctypes.sizeof(record_type(name))


def zeroed_records(name: str, count: int) -> np.ndarray:
    """GS_RECORDs on the host, as a structured array."""
    return np.zeros(count, _numpy_type(name))


def copy_records(to: np.ndarray, at: Any, source: np.ndarray) -> None:
    """`to[at] = source`, as plain bytes: NumPy would go member by member, which is far slower."""
    whole = f"V{to.itemsize}"
    to.view(whole)[at] = source.view(whole)


def joined(arrays: Sequence[np.ndarray]) -> np.ndarray:
    """Arrays of one kind of record, end to end; as plain bytes for the same reason."""
    return np.concatenate([array.view(f"V{array.itemsize}") for array in arrays]).view(arrays[0].dtype)


def records_in(memory: np.ndarray, name: str) -> np.ndarray:
    """Bytes as a structured array."""
    return memory.view(_numpy_type(name))


def as_records(value: Any) -> np.ndarray:
    """A record as a structured array of one, on the same memory."""
    return np.frombuffer(value, _numpy_type(type(value).__name__))


def as_record(values: Any, name: str) -> Any:
    """A copy of a structured scalar or array of one, whose members are quicker to read."""
    return record_type(name).from_buffer_copy(values.tobytes())


def on_device(records: np.ndarray, device: torch.device) -> torch.Tensor:
    """A copy of a structured array, for kernels to read."""
    return send(torch.from_numpy(records.view(np.uint8).copy()), device)


def addresses(records: torch.Tensor, name: str) -> np.ndarray:
    return records.data_ptr() + np.arange(0, records.nbytes, size_of(name), dtype=np.uint64)


class Records:
    """An uninitialised array of one GS_RECORD on a device. Kernels take it as a pointer."""

    def __init__(self, name: str, device: torch.device, count: int = 1) -> None:
        self._name, self._count, self._type = name, count, record_type(name)
        self._target = target_for(device)
        self._memory = torch.empty(count * ctypes.sizeof(self._type), dtype=torch.uint8, device=device)
        self._address = self._memory.data_ptr()

    def data_ptr(self) -> int:
        return self._address

    def clear(self) -> "Records":
        self._target.clear(self._address, self._memory.nbytes)
        return self

    def write(self, value: Any) -> None:
        """Set the first record, in stream order."""
        assert type(value) is self._type
        self._target.write(self._address, ctypes.addressof(value), ctypes.sizeof(value))

    def read(self) -> Any:
        """Wait for the queued kernels, and return the first record."""
        value = self._type()
        self._target.read(ctypes.addressof(value), self._address, ctypes.sizeof(value))
        return value

    def read_array(self) -> Any:
        """Wait for the queued kernels, and return all the records as a structured NumPy array."""
        values = records_in(room_to_read(self._memory), self._name)
        self._target.read(values.ctypes.data, self._address, values.nbytes)
        return values

    def write_array(self, values: Any) -> None:
        """Set all the records from an array like the one that `read_array` returns."""
        assert values.dtype == _numpy_type(self._name) and values.shape == (self._count,)
        self._target.write(self._address, values.ctypes.data, values.nbytes)
