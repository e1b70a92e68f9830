"""The entries of the public header that describe the points and say where the file's parts lie."""

import numpy as np

STANDARD_TIME_BIT, INTERNAL_WAVEFORMS_BIT, EXTERNAL_WAVEFORMS_BIT, WKT_BIT = 1, 2, 4, 16  # of "encoding"
COMPRESSED_BIT = 128  # of "format"

# Name: first byte, type, and the minor version that introduced it.
_ENTRIES = {
    "encoding": (6, "<u2", 0),
    "major": (24, "u1", 0),
    "minor": (25, "u1", 0),
    "size": (94, "<u2", 0),
    "points_start": (96, "<u4", 0),
    "vlr_count": (100, "<u4", 0),
    "format": (104, "u1", 0),
    "point_size": (105, "<u2", 0),
    "legacy_count": (107, "<u4", 0),
    "legacy_returns": (111, "(5,)<u4", 0),
    "scales": (131, "(3,)<f8", 0),
    "offsets": (155, "(3,)<f8", 0),
    "bounds": (179, "(3,2)<f8", 0),  # for each axis, the greatest and then the least
    "waveforms_start": (227, "<u8", 3),
    "evlrs_start": (235, "<u8", 4),
    "evlr_count": (243, "<u4", 4),
    "count": (247, "<u8", 4),
    "returns": (255, "(15,)<u8", 4),
}
LEAST_SIZE = 227


class Header(bytes):
    """The header's bytes. An entry that is newer than the file's version reads as 0, and is not written."""

    def get(self, name: str) -> np.ndarray:
        start, kind, since = _ENTRIES[name]
        return np.frombuffer(self, kind, 1, start)[0] if self._has(since) else np.zeros((), kind)

    def number(self, name: str) -> int:
        return int(self.get(name))

    def changed(self, **entries: object) -> "Header":
        contents = bytearray(self)
        for name, value in entries.items():
            start, kind, since = _ENTRIES[name]
            if self._has(since):
                np.frombuffer(contents, kind, 1, start)[0] = value
        return Header(contents)

    def _has(self, minor: int) -> bool:
        return self[_ENTRIES["minor"][0]] >= minor
