"""The data of a binary PLY file."""

from collections.abc import Iterable, Iterator
from itertools import chain
from typing import BinaryIO, Literal

import numpy as np
from numpy.typing import ArrayLike

from gpusolve.io.cloud_file import Columns
from gpusolve.io.ply.header import ByteOrder, Element
from gpusolve.io.ply.lists import split_lists


def read_elements(stream: BinaryIO, elements: list[Element], order: ByteOrder) -> dict[str, Columns]:
    """Every element's columns."""
    data = np.fromfile(stream, np.uint8)
    tables = {}
    for element in elements:
        tables[element.name], size = _read_element(data, element, order)
        data = data[size:]
    if data.tobytes().strip(b"\0\r\n "):
        raise ValueError(f"{len(data)} bytes follow the last row that the header declares.")
    return tables


def write_element(stream: BinaryIO, element: Element, columns: Columns, order: ByteOrder) -> None:
    if any(column.dtype == object for column in columns.values()):
        _write_row_by_row(stream, element, columns, order)
        return
    lengths = {name: column.shape[1] for name, column in columns.items() if column.ndim == 2}
    rows = np.empty(element.count, _row_type(element, lengths, order))
    for name, column in columns.items():
        rows[name] = column
    for name, length in lengths.items():
        rows[_length_field(name)] = length
    stream.write(rows.data)


def _read_element(data: np.ndarray, element: Element, order: ByteOrder) -> tuple[Columns, int]:
    """The element's columns, and its size in bytes."""
    if not element.properties:
        return {}, 0
    smallest_row = _row_type(element, {}, order).itemsize
    if element.count * smallest_row > len(data):
        raise element.cut_short(len(data) // smallest_row)
    # If every list is as long as in the first row (no lists, or only triangles), the bytes are an array.
    first, _ = _read_row_by_row(data, element, order, min(element.count, 1))
    lengths = {name: column.shape[1] for name, column in first.items() if column.ndim == 2}
    row_type = _row_type(element, lengths, order)
    size = element.count * row_type.itemsize
    if size <= len(data):
        rows = data[:size].view(row_type)
        if all((rows[_length_field(name)] == length).all() for name, length in lengths.items()):
            return {each.name: rows[each.name] for each in element.properties}, size
    return _read_row_by_row(data, element, order, element.count)


def _read_row_by_row(data: np.ndarray, element: Element, order: ByteOrder, count: int) -> tuple[Columns, int]:
    view, position = data.data, 0
    values = [bytearray() for _ in element.properties]
    lengths: list[list[int]] = [[] for _ in element.properties]
    byte_order: Literal["big", "little"] = "big" if order == ">" else "little"
    sizes = [
        (0 if each.length_type is None else each.length_type.itemsize, each.dtype.itemsize)
        for each in element.properties
    ]
    for row in range(count):
        for index, (length_size, size) in enumerate(sizes):
            if length_size:
                length = int.from_bytes(view[position : position + length_size], byte_order)
                lengths[index].append(length)
                position += length_size
                size *= length
            if position + size > len(view):
                raise element.cut_short(row)
            values[index] += view[position : position + size]
            position += size
    columns = {}
    for each, raw, counts in zip(element.properties, values, lengths, strict=True):
        flat = np.frombuffer(raw, each.dtype.newbyteorder(order)).astype(each.dtype)
        columns[each.name] = flat if each.length_type is None else split_lists(flat, np.array(counts, int))
    return columns, position


def _write_row_by_row(stream: BinaryIO, element: Element, columns: Columns, order: ByteOrder) -> None:
    pieces = []
    for each in element.properties:
        column = columns[each.name]
        if each.length_type is not None:
            pieces.append(_bytes_of_rows(map(len, column), each.length_type.newbyteorder(order)))
        pieces.append(_bytes_of_rows(column, each.dtype.newbyteorder(order)))
    stream.writelines(chain.from_iterable(zip(*pieces, strict=True)))


def _bytes_of_rows(rows: Iterable[ArrayLike], dtype: np.dtype) -> Iterator[bytes]:
    return (np.asarray(row, dtype).tobytes() for row in rows)


def _row_type(element: Element, lengths: dict[str, int], order: ByteOrder) -> np.dtype:
    """One row, given the length of each list; lists that are not given are empty."""
    members: list[tuple[str, np.dtype, tuple[int, ...]]] = []
    for each in element.properties:
        if each.length_type is None:
            members.append((each.name, each.dtype, ()))
        else:
            members.append((_length_field(each.name), each.length_type, ()))
            members.append((each.name, each.dtype, (lengths.get(each.name, 0),)))
    return np.dtype(members).newbyteorder(order)


def _length_field(name: str) -> str:
    return f"length of {name}"  # no property's name has a space
