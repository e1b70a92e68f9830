"""The points of a PCD file, in its three encodings.

pypcd4's own code would round text to ten decimals, and order a compressed field of several values unlike PCL.
"""

import os
import struct
from typing import BinaryIO

import lzf
import numpy as np

from gpusolve.io.cloud_file import Columns
from gpusolve.io.pcd.header import PADDING
from gpusolve.io.rows import first_refused, write_rows

MOST_COMPRESSED = 2**31 - 1  # bytes
_SIZES = struct.Struct("<II")
_LZF_RATIO = 88  # at best, 3 bytes stand for 264
_BLOCK_BYTES = 1 << 19  # stays in the processor's cache while it is filled


def read_binary(stream: BinaryIO, row: np.dtype, count: int) -> Columns:
    """PCL may pad the file to whole pages, with zeros."""
    held = _bytes_left(stream) // row.itemsize
    rows = np.fromfile(stream, row, count if count <= held else 0)
    if count > held or (count < held and stream.read(_BLOCK_BYTES).strip(b"\0\r\n")):
        raise ValueError(f"the header promises {count} points, and the file holds {held}.")
    return _columns(rows)


def read_compressed(stream: BinaryIO, row: np.dtype, count: int) -> Columns:
    """Each field's values lie together. PCL leaves out the padding, and pypcd4 does not."""
    if not count:
        return _columns(np.empty(0, row))
    packed, size = _SIZES.unpack(stream.read(_SIZES.size).ljust(_SIZES.size, b"\xff"))
    if packed > _bytes_left(stream):
        raise ValueError("the compressed points are cut short.")
    members = {name: row[name] for name in row.names or ()}
    if size != count * row.itemsize:
        members = {name: each for name, each in members.items() if not name.startswith(PADDING)}
    if size != count * sum(each.itemsize for each in members.values()) or size > _LZF_RATIO * packed:
        raise ValueError(f"the header promises {count} points, and the compressed data do not hold those.")
    try:
        data = lzf.decompress(stream.read(packed), size)
    except ValueError:
        data = None
    if data is None or len(data) != size:
        raise ValueError("the compressed points are damaged.")
    columns, start = {}, 0
    for name, member in members.items():
        columns[name] = np.frombuffer(data, member, count, start)
        start += count * member.itemsize
    return columns


def read_ascii(stream: BinaryIO, row: np.dtype, count: int, lines_above: int) -> Columns:
    def parse(lines: list[str] | BinaryIO) -> np.ndarray:
        return np.loadtxt(lines, row, comments=None, ndmin=1)

    start = stream.tell()
    is_blank = not any(map(bytes.strip, stream))
    stream.seek(start)
    try:
        rows = np.empty(0, row) if is_blank else parse(stream)
    except ValueError:
        stream.seek(start)
        numbered = enumerate(stream.read().decode(errors="replace").split("\n"), start=lines_above + 1)
        lines = {number: line.strip() for number, line in numbered if line.strip(" \t\r")}
        number = list(lines)[first_refused(list(lines.values()), parse)]
        raise ValueError(
            f"line {number}: {lines[number][:60]!r} does not fit FIELDS, TYPE and COUNT."
        ) from None
    if len(rows) != count:
        raise ValueError(f"the header promises {count} points, and the file holds {len(rows)}.")
    return _columns(rows)


def write_ascii(stream: BinaryIO, columns: list[np.ndarray]) -> None:
    write_rows(stream, [each for column in columns for each in np.atleast_2d(column.T)], " ")


def write_binary(stream: BinaryIO, columns: list[np.ndarray]) -> None:
    columns = list(map(_as_one_value, columns))
    row = np.dtype([("", column.dtype, column.shape[1:]) for column in columns])
    block = np.empty(_BLOCK_BYTES // row.itemsize + 1, row)
    for start in range(0, len(columns[0]), len(block)):
        rows = block[: len(columns[0]) - start]
        for name, column in zip(row.names or (), columns, strict=True):
            rows[name] = column[start : start + len(rows)]
        stream.write(rows.data)


def write_compressed(stream: BinaryIO, columns: list[np.ndarray]) -> None:
    data = b"".join(np.ascontiguousarray(column).data for column in columns)
    packed = lzf.compress(data, len(data) + len(data) // 16 + 64) if data else b""  # noise grows by 1/32
    stream.write(_SIZES.pack(len(packed), len(data)))
    stream.write(packed)


def _columns(rows: np.ndarray) -> Columns:
    return {name: rows[name] for name in rows.dtype.names or ()}


def _as_one_value(column: np.ndarray) -> np.ndarray:
    """NumPy copies a row of bytes several times as fast as a short row of numbers."""
    if column.ndim == 1 or column.strides[1] != column.itemsize:
        return column
    return column.view(f"V{column.itemsize * column.shape[1]}")[:, 0]


def _bytes_left(stream: BinaryIO) -> int:
    return os.fstat(stream.fileno()).st_size - stream.tell()
