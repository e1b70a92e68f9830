"""The standard columns of a PTS file, which has no header to name them."""

from collections.abc import Sequence

import numpy as np

from gpusolve.io.cloud_file import Columns, is_numeric
from gpusolve.io.colours import COLOURS, eight_bit
from gpusolve.io.names import AXES

_NAMES = {3: AXES, 4: (*AXES, "intensity"), 6: (*AXES, *COLOURS), 7: (*AXES, "intensity", *COLOURS)}


def by_place(columns: Sequence[np.ndarray]) -> Columns | None:
    """Bare columns under their standard names, if their number and their values fit those."""
    return in_standard_order(dict(zip(_NAMES.get(len(columns), ()), columns, strict=False)))


def in_standard_order(columns: Columns) -> Columns | None:
    """With the colours as uint8. None unless a standard layout holds every column exactly."""
    names = _NAMES.get(len(columns))
    if names is None or set(names) != columns.keys() or not all(map(is_numeric, columns.values())):
        return None
    channels, are_exact = eight_bit(columns)
    if channels and not are_exact:
        return None
    return {name: columns[name] for name in names} | dict(zip(COLOURS, channels, strict=False))
