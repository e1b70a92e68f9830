"""PCL's colour, 0xAARRGGBB in one field of any four-byte type, to and from `red`, `green` and `blue`."""

from typing import NamedTuple

import numpy as np

from gpusolve.io.cloud_file import Columns
from gpusolve.io.colours import COLOURS, eight_bit

_NAMES = ("rgb", "rgba")


class Packed(NamedTuple):
    """The field as it was read. The channels are views of its bytes."""

    name: str
    column: np.ndarray

    @property
    def channels(self) -> Columns:
        blue, green, red, top = self.column[:, None].view(np.uint8).T
        names = (*COLOURS, "alpha") if self.name == "rgba" else COLOURS
        return dict(zip(names, (red, green, blue, top), strict=False))


def unpacked(columns: Columns) -> tuple[Columns, Packed | None]:
    """The channels in the packed field's place."""
    name = next((each for each in _NAMES if each in columns), "")
    if not name or columns[name].ndim != 1 or columns[name].itemsize != 4:
        return columns, None
    stored = Packed(name, columns[name])
    channels = stored.channels
    if channels.keys() & columns.keys():
        if not np.array_equal(eight_bit(columns)[0], list(channels.values())):
            return columns, None
        channels = {}  # it only repeats finer colours, as in a file from `packed`
    return _replaced(columns, name, channels), stored


def packed(columns: Columns, stored: Packed | None, is_text: bool) -> Columns:
    """Colours of more than 8 bits also stay as fields of their own."""
    channels, is_exact = eight_bit(columns)
    if not channels or any(name in columns for name in _NAMES):
        return columns
    is_exact = is_exact and columns["red"].dtype != np.uint16
    taken = dict(zip(COLOURS, channels, strict=True))
    alpha = columns.get("alpha")
    if is_exact and alpha is not None and alpha.dtype == np.uint8 and alpha.ndim == 1:
        taken["alpha"] = alpha
    name = "rgba" if "alpha" in taken else "rgb"
    column = _column(taken, stored if stored and stored.name == name else None)
    if is_text and np.isnan(column).any():  # an opaque bright red is a NaN, whose bits text would lose
        column = column.view("<u4")
    if not is_exact:
        return columns | {name: column}
    others = {each: values for each, values in columns.items() if each == "red" or each not in taken}
    return _replaced(others, "red", {name: column})


def _column(channels: Columns, stored: Packed | None) -> np.ndarray:
    if stored and all(
        channels[name].__array_interface__ == each.__array_interface__
        for name, each in stored.channels.items()
    ):
        return stored.column
    if "alpha" in channels:
        bits = channels["alpha"].astype("<u4")
    elif stored and len(stored.column) == len(channels["red"]):
        bits = stored.column.view("<u4") >> 24
    else:
        bits = np.zeros(len(channels["red"]), "<u4")
    for name in COLOURS:
        bits <<= 8
        bits |= channels[name]
    return bits.view(stored.column.dtype if stored else "<u4" if "alpha" in channels else "<f4")


def _replaced(columns: Columns, name: str, new: Columns) -> Columns:
    parts = (new if each == name else {each: column} for each, column in columns.items())
    return {each: column for part in parts for each, column in part.items()}
