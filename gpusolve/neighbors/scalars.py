"""Arguments that are one number."""

from typing import TypeVar, cast

import numpy as np
import torch

_T = TypeVar("_T")


def unwrapped(value: _T) -> _T:
    """The Python number in a NumPy scalar, or in an array or tensor without axes. Anything else as it is."""
    if isinstance(value, np.generic | np.ndarray | torch.Tensor) and value.ndim == 0:
        return cast(_T, value.item())
    return value
