"""Small C++ structures in device memory, through which the host steers and watches kernels."""

import ctypes
from typing import Any

import torch

from gpusolve.runtime.devices import target_for
from gpusolve.runtime.sources import record_type


def record(name: str, **members: Any) -> Any:
    """A GS_RECORD on the host. Tensors become pointers, and are not kept alive; the rest is zero."""
    values = {
        key: value.data_ptr() if hasattr(value, "data_ptr") else value for key, value in members.items()
    }
    value = record_type(name)(**values)
    assert not vars(value), f"{name} has no member {vars(value)}"
    return value


class Records:
    """An uninitialised array of one GS_RECORD on a device. Kernels take it as a pointer."""

    def __init__(self, name: str, device: torch.device, count: int = 1) -> None:
        self._array = record_type(name) * count
        self._target = target_for(device)
        self._memory = torch.empty(ctypes.sizeof(self._array), dtype=torch.uint8, device=device)
        self._address = self._memory.data_ptr()

    def data_ptr(self) -> int:
        return self._address

    def write(self, *values: Any) -> None:
        self._target.write(self._address, self._array(*values))

    def read(self) -> Any:
        """Wait for the queued kernels, and return the records. `numpy.asarray` accepts the result."""
        values = self._array()
        self._target.read(self._address, values)
        return values
