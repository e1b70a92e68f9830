"""Rows of text, for every format that has them."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any, BinaryIO

import numpy as np

_ROWS_AT_ONCE = 65_536


def first_refused(rows: list[str] | np.ndarray, parse: Callable[..., object], *arguments: Any) -> int:
    """Bisect for the first row on which `parse` raises ValueError, so the parser alone says what is valid."""
    low, high = 0, len(rows)
    while high - low > 1:
        middle = (low + high) // 2
        try:
            parse(rows[low:middle], *arguments)
            low = middle
        except ValueError:
            high = middle
    return low


def write_rows(stream: BinaryIO, columns: Sequence[np.ndarray], delimiter: str) -> None:
    """Write a line for each row. Numbers get the fewest digits that read back as the same value."""
    for rows in format_rows(columns, delimiter):
        stream.write("\n".join([*rows, ""]).encode())


def format_rows(columns: Sequence[np.ndarray], delimiter: str) -> Iterator[list[str]]:
    """The rows as text, some thousands at a time."""
    for start in range(0, len(columns[0]), _ROWS_AT_ONCE):
        cells = [format_cells(column[start : start + _ROWS_AT_ONCE]) for column in columns]
        yield list(map(delimiter.join, zip(*cells, strict=True)))


def format_cells(column: np.ndarray) -> list[str]:
    """Each value as text; booleans as 0 and 1."""
    if column.dtype == np.float32:
        return column.astype(str).tolist()
    return list(map(str, (column.astype(np.uint8) if column.dtype == bool else column).tolist()))
