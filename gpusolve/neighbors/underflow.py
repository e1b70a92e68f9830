"""Refuses searches at a scale where squared distances underflow.

One tiny coordinate is no fault: sin(pi) puts them into ordinary data, whose rounding is far larger.
"""

import math

import torch

from gpusolve.runtime import FLOATS

# From this size on, underflow moves a distance by no more than rounding moves a coordinate.
_LEAST = {dtype: math.sqrt(torch.finfo(dtype).tiny / torch.finfo(dtype).eps) for dtype in FLOATS}


class Extent:
    """The largest coordinate of a set, followed only until it is large enough for any dtype."""

    def __init__(self, positions: int) -> None:
        self._positions, self._size = positions, 0.0

    def include(self, rows: torch.Tensor) -> None:
        if self._size < _LEAST[torch.float32]:  # the first row is much quicker to ask, and usually enough
            self._size = max(self._size, *map(abs, rows[0].tolist()[: self._positions]))
        if self._size < _LEAST[torch.float32]:
            self._size = max(self._size, float(rows[:, : self._positions].abs().max()))

    def check(self, queries: torch.Tensor, dtype: torch.dtype) -> None:
        least = _LEAST[dtype]
        if self._size >= least:
            return
        sizes = queries[:, : self._positions].abs().amax(dim=1).double().clamp(min=self._size)
        wrong = ((sizes > 0) & (sizes < least)).nonzero()
        if len(wrong):
            advice = "Use FP64, or a smaller unit." if dtype == torch.float32 else "Use a smaller unit."
            raise ValueError(
                f"points and row {int(wrong[0])} of queries have no coordinate as large as {least:.0e}, "
                f"so their squared distances underflow in FP{8 * dtype.itemsize}. {advice}"
            )
