"""A binary PLY file whose points arrive in pieces, and are counted only at the end."""

from typing import BinaryIO

import numpy as np

from gpusolve.io.cloud_file import Columns
from gpusolve.io.ply import binary
from gpusolve.io.ply.cloud import describe
from gpusolve.io.ply.header import STANDARD_TYPES, Element, Header, Property, write_header

_COUNT_DIGITS = 19


def in_standard_types(columns: Columns) -> Columns:
    """The columns that PLY holds, each in the type that holds it."""
    described = {name: describe(name, column, None) for name, column in columns.items()}
    return {name: columns[name].astype(each.dtype, copy=False) for name, each in described.items() if each}


class Appender:
    """Writes the stream from its start. `types` are standard ones, or promotions of those."""

    def __init__(self, stream: BinaryIO, types: dict[str, np.dtype]) -> None:
        self.types = types
        self._stream = stream
        self._count = 0
        self._properties = [
            Property("_".join(name.split()), dtype if dtype in STANDARD_TYPES else np.dtype(np.float64))
            for name, dtype in types.items()
        ]
        stream.truncate(0)
        self.finish()

    def append(self, columns: Columns) -> None:
        """`columns` are in the order of `types`."""
        element = Element("vertex", len(columns["x"]), self._properties)
        named = {each.name: column for each, column in zip(self._properties, columns.values(), strict=True)}
        binary.write_element(self._stream, element, named, "<")
        self._count += element.count

    def finish(self) -> None:
        """Write the header. Its comment gives up a space for each digit of the count, to keep its size."""
        comment = "comment merged by gpusolve" + " " * (_COUNT_DIGITS - len(str(self._count)))
        self._stream.seek(0)
        write_header(
            self._stream,
            Header(comments=[comment], elements=[Element("vertex", self._count, self._properties)]),
        )
