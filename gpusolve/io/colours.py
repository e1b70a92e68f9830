"""Colours for the formats that hold 8 bits of each."""

import numpy as np

from gpusolve.io.cloud_file import Columns, is_numeric

COLOURS = ("red", "green", "blue")


def eight_bit(fields: Columns) -> tuple[list[np.ndarray], bool]:
    """Red, green and blue as uint8, and whether those are the fields' own values. Empty without colours.

    The values give their range: 0 to 1, 8 bits or 16 bits. Many LAS files hold 8 bits in 16.
    """
    channels = [fields[name] for name in COLOURS if name in fields and is_numeric(fields[name])]
    if len(channels) < 3:
        return [], False
    if all(each.dtype == np.uint8 for each in channels):
        return channels, True
    values = np.fmax(channels, 0)
    most = values.max(initial=0)
    if values.dtype.kind == "f" and most <= 1:
        values = np.rint(values * 255)
    elif most > 255:
        values = np.minimum(values, np.uint16(65535)) // 256
    narrow = values.astype(np.uint8)
    return list(narrow), np.array_equal(narrow, channels)
