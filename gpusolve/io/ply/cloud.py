"""Between a PLY file's elements and a cloud."""

from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import BinaryIO

import numpy as np

from gpusolve.io.assemble import from_named, native
from gpusolve.io.cloud_file import CloudFile, Columns, Layout
from gpusolve.io.files import MOST_BINARY_BYTES, MOST_TEXT_BYTES, checked_size
from gpusolve.io.ply import ascii, binary
from gpusolve.io.ply.header import (
    BYTE_ORDERS,
    STANDARD_TYPES,
    Element,
    Header,
    Property,
    read_header,
    write_header,
)
from gpusolve.io.ply.lists import join_lists


@dataclass(frozen=True)
class PlyLayout(Layout):
    header: Header = field(default_factory=Header)


def read(path: Path) -> CloudFile:
    with path.open("rb") as stream:
        header, header_lines = read_header(stream)
        checked_size(path, MOST_TEXT_BYTES if header.encoding == "ascii" else MOST_BINARY_BYTES)
        if header.encoding == "ascii":
            tables = ascii.read_elements(stream, header.elements, header_lines)
        else:
            tables = binary.read_elements(stream, header.elements, BYTE_ORDERS[header.encoding])
    if "vertex" not in tables:
        raise ValueError("the header has no 'vertex' element.")
    cloud = from_named(tables.pop("vertex"), PlyLayout(header=header))
    cloud.elements = {
        element: {name: native(column) for name, column in table.items()} for element, table in tables.items()
    }
    return cloud


def write(stream: BinaryIO, cloud: CloudFile) -> list[str]:
    original = cloud.layout.header if isinstance(cloud.layout, PlyLayout) else Header()
    declared = {element.name: element.properties for element in original.elements}
    tables = {"vertex": cloud.columns()} | cloud.elements
    elements, contents, left_out = [], [], []
    for name in [name for name in declared | tables if name in tables]:
        element = Element(name, max(map(len, tables[name].values()), default=0))
        earlier = {each.name: each for each in declared.get(name, [])}
        columns: Columns = {}
        for title, column in tables[name].items():
            if described := describe("_".join(title.split()), column, earlier.get(title)):
                element.properties.append(described)
                columns[described.name] = column
            else:
                left_out.append(title)
        elements.append(element)
        contents.append(columns)
    write_header(stream, replace(original, elements=elements))
    for element, columns in zip(elements, contents, strict=True):
        if original.encoding == "ascii":
            ascii.write_element(stream, element, columns)
        else:
            binary.write_element(stream, element, columns, BYTE_ORDERS[original.encoding])
    return left_out


def describe(name: str, column: np.ndarray, earlier: Property | None) -> Property | None:
    """The property that holds this column exactly, if there is one, with the earlier types if they do."""
    values, length_type = column, None
    if column.ndim == 2 or (
        column.dtype == object and len(column) and all(np.ndim(row) == 1 for row in column)
    ):
        values, lengths = join_lists(column)
        length_type = (
            np.dtype("uint8") if earlier is None or earlier.length_type is None else earlier.length_type
        )
        if lengths.max(initial=0) > np.iinfo(length_type).max:
            length_type = np.dtype("uint32")
    if values.ndim != 1 or values.dtype.kind not in "biuf":
        return None
    dtype = values.dtype.newbyteorder("=")
    if dtype in STANDARD_TYPES or (earlier is not None and dtype == earlier.dtype):
        return Property(name, dtype, length_type)
    for wider in STANDARD_TYPES:
        if dtype.itemsize < 8 and np.can_cast(dtype, wider):
            return Property(name, wider, length_type)
    if dtype.kind == "f":
        return None
    low, high = int(values.min(initial=0)), int(values.max(initial=0))
    for narrower, least, most in _INTEGER_RANGES:
        if least <= low and high <= most:
            return Property(name, np.dtype(narrower), length_type)
    return None


# Where 64-bit integers go. Viewers read colours only as uchar, so that comes first.
_INTEGER_RANGES = (
    ("uint8", 0, 2**8 - 1),
    ("int32", -(2**31), 2**31 - 1),
    ("uint32", 0, 2**32 - 1),
    ("float64", -(2**53), 2**53),
)
