"""One scale for intensities that some scans give from 0 to 1, as in E57, and others as counts, as in LAS."""

from collections.abc import Collection

import numpy as np

INTENSITY = "intensity"
FRACTIONS, UNKNOWN = 1, 0
_COUNTS = (2**8 - 1, 2**12 - 1, 2**16 - 1)


def full_scale(column: np.ndarray) -> int | None:
    """FRACTIONS, the top of the range that whole numbers lie in, or UNKNOWN. None if all are 0 or NaN."""
    if column.dtype.kind not in "iuf":
        return UNKNOWN
    least, most = np.fmin.reduce(column, initial=0), np.fmax.reduce(column, initial=0)
    if least == most:
        return None
    if least == 0 and column.dtype.kind == "f" and most <= 1:
        return FRACTIONS
    if least < 0 or (column.dtype.kind == "f" and (np.floor(column) < column).any()):
        return UNKNOWN
    return next((top for top in _COUNTS if float(most) <= top), UNKNOWN)


def shared_scale(scales: Collection[int]) -> int:
    """What fractions are multiplied by. Counts stay, since a dark scan's would pass for fewer bits."""
    return max(scales) if FRACTIONS in scales and UNKNOWN not in scales else 1
