"""Users' arrays as a Problem keeps them."""

import numpy as np
import torch

from gpusolve.runtime import MOST_BYTES_FOR_ONE_THREAD, Array, as_tensor, send


class Stored:
    """A private, contiguous tensor, and its copy on the device that last asked for one."""

    def __init__(self, tensor: torch.Tensor | np.ndarray) -> None:
        self.tensor = self._copy = torch.from_numpy(tensor) if isinstance(tensor, np.ndarray) else tensor

    def on(self, device: torch.device) -> torch.Tensor:
        if self._copy.device != device:
            self._copy = send(self.tensor, device)
        return self._copy

    def take(self, rows: np.ndarray) -> "Stored":
        return Stored(self.tensor[torch.from_numpy(rows).to(self.tensor.device)])

    def essentials(self) -> torch.Tensor:
        return self.tensor

    def copy_on(self, device: torch.device) -> torch.Tensor:
        """In memory of its own."""
        if device in (self._copy.device, self.tensor.device):
            return self.on(device).clone()
        return send(self.tensor, device)


def snapshot(values: Array, name: str) -> torch.Tensor:
    """An FP64 copy where the values lie, so that later changes to them are never half seen."""
    tensor = as_tensor(values, name).detach()
    if tensor.is_cpu and tensor.nbytes <= MOST_BYTES_FOR_ONE_THREAD:
        return torch.from_numpy(np.array(tensor.numpy(force=True), np.float64, order="C"))
    return torch.empty(tensor.shape, dtype=torch.float64, device=tensor.device).copy_(tensor)


def first_true(mask: np.ndarray) -> list[int]:
    return [int(at) for at in np.unravel_index(mask.argmax(), mask.shape)]
