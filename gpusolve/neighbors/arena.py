"""Many arrays in one allocation, for one item or for many of different sizes."""

from itertools import accumulate
from typing import Any

import numpy as np
import torch

Sizes = Any  # an int, or a NumPy array with one for each item

_ALIGNMENT = 64  # a tree's node then lies in one cache line


def _aligned(size: Sizes) -> Sizes:
    return (size + (_ALIGNMENT - 1)) & -_ALIGNMENT


def arena_bytes(sizes: dict[str, Sizes]) -> Sizes:
    """What each item takes."""
    return sum(map(_aligned, sizes.values()))


class Arena:
    """Uninitialised arrays of the given bytes. `addresses` has one for each item if any of the sizes has."""

    def __init__(self, sizes: dict[str, Sizes], device: torch.device) -> None:
        *offsets, totals = accumulate(map(_aligned, sizes.values()), initial=0)
        size, before = (totals, 0) if isinstance(totals, int) else (totals.sum(), totals.cumsum() - totals)
        self._memory = torch.empty(size, dtype=torch.uint8, device=device)
        starts = self._memory.data_ptr() + before
        self.addresses = {name: starts + offset for name, offset in zip(sizes, offsets, strict=True)}

    def fill(self, *records: np.ndarray) -> "Arena":
        """Set each pointer in the first of the structured arrays that has a member of its name."""
        for name, addresses in self.addresses.items():
            next(each for each in records if name in (each.dtype.fields or ()))[name] = addresses
        return self
