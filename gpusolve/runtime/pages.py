"""Room for large results."""

import math
from collections.abc import Sequence

import numpy as np
import torch

_LEAST_HUGE_BYTES = 1 << 22  # from which NumPy asks the system for huge pages


def empty(shape: Sequence[int], dtype: torch.dtype, device: torch.device) -> torch.Tensor:
    """As `torch.empty`, whose small pages on the host cost more to touch first than to fill."""
    if device.type != "cpu" or (size := math.prod(shape) * dtype.itemsize) < _LEAST_HUGE_BYTES:
        return torch.empty(shape, dtype=dtype, device=device)
    storage = torch.from_numpy(np.empty(size, np.uint8)).untyped_storage()
    return torch.empty(0, dtype=dtype, device=device).set_(storage).resize_(*shape)
