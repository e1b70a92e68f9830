"""PCL's colour, 0xAARRGGBB in one field of any four-byte type, to and from `red`, `green` and `blue`."""

from dataclasses import dataclass

import numpy as np

from gpusolve.io.cloud_file import Columns
from gpusolve.io.colours import COLOURS, eight_bit

_NAMES = ("rgb", "rgba")


@dataclass(frozen=True)
class Packing:
    name: str = "rgb"
    dtype: str = "<f4"
    top_byte: int = 0  # where there is no field `alpha`


def unpacked(columns: Columns) -> tuple[Columns, Packing | None]:
    """The channels in the packed field's place. An `rgb` has an `alpha` only if its top byte varies."""
    name = next((each for each in _NAMES if each in columns), "")
    if not name or columns[name].ndim != 1 or columns[name].itemsize != 4:
        return columns, None
    blue, green, red, top = columns[name][:, None].view(np.uint8).T
    channels = dict(zip(COLOURS, (red, green, blue), strict=True))
    if name == "rgba" or (len(top) and np.count_nonzero(top != top[0])):
        channels["alpha"] = top
    if channels.keys() & columns.keys():
        if not np.array_equal(eight_bit(columns)[0], [red, green, blue]) or "alpha" in channels:
            return columns, None
        channels = {}  # it only repeats finer colours, as `packed` does
    packing = Packing(name, columns[name].dtype.str, int(top[0]) if len(top) else 0)
    return _replaced(columns, name, channels), packing


def packed(columns: Columns, packing: Packing | None, is_text: bool) -> Columns:
    """Colours that 8 bits do not hold also stay as fields of their own."""
    channels, is_exact = eight_bit(columns)
    if not channels or any(name in columns for name in _NAMES):
        return columns
    is_exact = is_exact and columns["red"].dtype != np.uint16
    alpha = columns.get("alpha")
    has_alpha = is_exact and alpha is not None and alpha.dtype == np.uint8 and alpha.ndim == 1
    packing = packing or (Packing("rgba", "<u4") if has_alpha else Packing())
    octets = np.empty((len(channels[0]), 4), np.uint8)
    for at, channel in enumerate([*channels[::-1], columns["alpha"] if has_alpha else packing.top_byte]):
        octets[:, at] = channel
    column = octets.view(packing.dtype)[:, 0]
    if is_text and np.isnan(column).any():  # an opaque bright red is a NaN, whose bits text would lose
        column = column.view("<u4")
    if not is_exact:
        return columns | {packing.name: column}
    taken = ("green", "blue", "alpha") if has_alpha else ("green", "blue")
    others = {name: each for name, each in columns.items() if name not in taken}
    return _replaced(others, "red", {packing.name: column})


def _replaced(columns: Columns, name: str, new: Columns) -> Columns:
    parts = (new if each == name else {each: column} for each, column in columns.items())
    return {each: column for part in parts for each, column in part.items()}
