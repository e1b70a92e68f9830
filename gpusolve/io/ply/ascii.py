"""The data of an ASCII PLY file: a line for each row."""

from typing import BinaryIO

import numpy as np
from numpy.dtypes import StringDType

from gpusolve.io.cloud_file import Columns
from gpusolve.io.ply.header import Element
from gpusolve.io.ply.lists import split_lists
from gpusolve.io.rows import first_refused, format_cells, write_rows


def read_elements(stream: BinaryIO, elements: list[Element], header_lines: int) -> dict[str, Columns]:
    """Every element's columns."""
    lines = stream.read().decode(errors="replace").splitlines()
    rows = list(filter(str.strip, lines))

    def line_of(row: int) -> int:
        return header_lines + [number for number, line in enumerate(lines, start=1) if line.strip()][row]

    tables: dict[str, Columns] = {}
    start = 0
    for element in elements:
        end = start + (element.count if element.properties else 0)
        if end > len(rows):
            raise element.cut_short(len(rows) - start)
        try:
            tables[element.name] = _parse(rows[start:end], element)
        except ValueError:
            row = start + first_refused(rows[start:end], _parse, element)
            expected = ", ".join(f"{each.name} ({each.dtype})" for each in element.properties)
            raise ValueError(
                f"line {line_of(row)}: {rows[row][:60]!r} is not a {element.name} of {expected}."
            ) from None
        start = end
    if start < len(rows):
        raise ValueError(f"line {line_of(start)}: there are more rows than the header declares.")
    return tables


def write_element(stream: BinaryIO, element: Element, columns: Columns) -> None:
    cells = [
        columns[each.name] if each.length_type is None else _format_lists(columns[each.name], each.dtype)
        for each in element.properties
    ]
    if cells:
        write_rows(stream, cells, " ")


def _parse(rows: list[str], element: Element) -> Columns:
    if rows and all(each.length_type is None for each in element.properties):
        try:
            row_type = [(each.name, each.dtype) for each in element.properties]
            table = np.loadtxt(rows, row_type, comments=None, ndmin=1)
            return {each.name: table[each.name] for each in element.properties}
        except ValueError:
            pass  # The general parser also takes whole numbers written as "255.0".
    return _parse_with_lists(rows, element)


def _parse_with_lists(rows: list[str], element: Element) -> Columns:
    """Walk through all the rows at once, one property at a time, with a cursor into each row's words."""
    words = np.array(" ".join(rows).split(), dtype=StringDType())
    widths = np.fromiter((len(row.split()) for row in rows), np.int64, len(rows))
    ends = np.cumsum(widths)
    cursors = ends - widths
    columns = {}
    for each in element.properties:
        if (cursors >= ends).any():
            raise ValueError("a row is too short")
        heads = words[cursors]
        cursors = cursors + 1
        if each.length_type is None:
            columns[each.name] = _convert(heads, each.dtype)
            continue
        lengths = _convert(heads, each.length_type).astype(np.int64)
        if ((lengths < 0) | (lengths > ends - cursors)).any():
            raise ValueError("a list does not fit in its row")
        places = np.arange(lengths.sum()) + np.repeat(cursors - (np.cumsum(lengths) - lengths), lengths)
        columns[each.name] = split_lists(_convert(words[places], each.dtype), lengths)
        cursors = cursors + lengths
    if (cursors != ends).any():
        raise ValueError("a row is too long")
    return columns


def _convert(words: np.ndarray, dtype: np.dtype) -> np.ndarray:
    if dtype.itemsize == 8:
        try:
            return words.astype(dtype)
        except OverflowError:
            raise ValueError("a value does not fit its type") from None
    exact = words.astype(np.float64)
    with np.errstate(invalid="ignore", over="ignore"):
        values = exact.astype(dtype)
    if dtype.kind != "f" and (values != exact).any():
        raise ValueError("a value does not fit its type")
    return values


def _format_lists(column: np.ndarray, dtype: np.dtype) -> np.ndarray:
    cells = (" ".join([str(len(row)), *format_cells(np.asarray(row, dtype))]) for row in column)
    return np.fromiter(cells, object, len(column))
