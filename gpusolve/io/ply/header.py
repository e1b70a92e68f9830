"""The header of a PLY file: its encoding, comments, and the elements that follow."""

from dataclasses import dataclass, field
from typing import BinaryIO, Literal

import numpy as np

from gpusolve.io.names import check_distinct

ByteOrder = Literal["=", "<", ">"]
BYTE_ORDERS: dict[str, ByteOrder] = {"ascii": "=", "binary_little_endian": "<", "binary_big_endian": ">"}

STANDARD_TYPES: dict[np.dtype, str] = {
    np.dtype("int8"): "char",
    np.dtype("uint8"): "uchar",
    np.dtype("int16"): "short",
    np.dtype("uint16"): "ushort",
    np.dtype("int32"): "int",
    np.dtype("uint32"): "uint",
    np.dtype("float32"): "float",
    np.dtype("float64"): "double",
}
# The specification has no 64-bit integers, but scanners' software writes them.
_NAMES = STANDARD_TYPES | {np.dtype("int64"): "int64", np.dtype("uint64"): "uint64"}
_TYPES = {name: dtype for dtype, usual in _NAMES.items() for name in (usual, dtype.name)}
_LONGEST_LINE, _MOST_DIGITS = 1 << 20, 100


@dataclass(frozen=True)
class Property:
    name: str
    dtype: np.dtype
    length_type: np.dtype | None = None  # set for a list


@dataclass(frozen=True)
class Element:
    name: str
    count: int
    properties: list[Property] = field(default_factory=list)

    def cut_short(self, rows: int) -> ValueError:
        """The error for a file that holds only this many of the element's rows."""
        return ValueError(
            f"the header declares {self.count} rows of {self.name!r}, and the file ends after {rows}. "
            "Is it cut short?"
        )


@dataclass
class Header:
    encoding: str = "binary_little_endian"
    comments: list[str] = field(default_factory=list)  # whole `comment` and `obj_info` lines
    elements: list[Element] = field(default_factory=list)


def read_header(stream: BinaryIO) -> tuple[Header, int]:
    """The header and its number of lines, leaving the stream at the first byte of data."""
    if stream.readline(_LONGEST_LINE).decode("utf-8-sig", "replace").strip() != "ply":
        raise ValueError("this is not a PLY file: its first line should be 'ply'.")
    header = Header(encoding="")
    for number, raw in enumerate(iter(lambda: stream.readline(_LONGEST_LINE), b""), start=2):
        line = raw.decode(errors="surrogateescape").rstrip("\r\n")
        match raw.decode(errors="replace").split():  # only comments keep bytes that are not UTF-8
            case []:
                pass
            case ["comment" | "obj_info", *_]:
                header.comments.append(line)
            case ["format", encoding, _] if encoding in BYTE_ORDERS:
                header.encoding = encoding
            case ["element", name, count] if count.isdecimal() and len(count) <= _MOST_DIGITS:
                header.elements.append(Element(name, int(count)))
            case ["property", kind, name] if header.elements and kind in _TYPES:
                header.elements[-1].properties.append(Property(name, _TYPES[kind]))
            case ["property", "list", length, kind, name] if (
                header.elements and kind in _TYPES and length in _TYPES and _TYPES[length].kind != "f"
            ):
                header.elements[-1].properties.append(Property(name, _TYPES[kind], _TYPES[length]))
            case ["end_header"]:
                _check(header)
                return header, number
            case _:
                raise ValueError(f"line {number}: {line[:60]!r} is not a valid line of a PLY header.")
    raise ValueError("the file ends before 'end_header'. Is it cut short?")


def write_header(stream: BinaryIO, header: Header) -> None:
    _check(header)
    lines = ["ply", f"format {header.encoding} 1.0", *header.comments]
    for element in header.elements:
        lines.append(f"element {element.name} {element.count}")
        for each in element.properties:
            prefix = "" if each.length_type is None else f"list {_NAMES[each.length_type]} "
            lines.append(f"property {prefix}{_NAMES[each.dtype]} {each.name}")
    stream.write("\n".join([*lines, "end_header\n"]).encode(errors="surrogateescape"))


def _check(header: Header) -> None:
    if not header.encoding:
        raise ValueError("the header has no 'format' line.")
    check_distinct(element.name for element in header.elements)
    for element in header.elements:
        check_distinct(each.name for each in element.properties)
