"""A table in text: its header, its typed columns, and the line that each row came from."""

import re
import warnings
from collections.abc import Sequence
from dataclasses import dataclass
from statistics import mode
from typing import TypeVar

import numpy as np

from gpusolve.io.rows import first_refused
from gpusolve.io.text import cells
from gpusolve.io.text.heading import COMMENT, HeaderTest, Heading, find_heading

_Row = TypeVar("_Row")
_SAMPLE_ROWS = 200
_NO_CONTENT = ' \t\x1a,;|"'


@dataclass(frozen=True)
class Table:
    heading: Heading
    delimiter: str | None
    decimal: str
    columns: list[np.ndarray]
    lines: Sequence[int]  # the line number of each row

    def numbers(self, index: int) -> np.ndarray:
        """A column that must be numeric. The error names the first line where it is not."""
        column = self.columns[index]
        if column.dtype.kind != "T":
            return column
        try:
            return cells.to_floats(column, self.decimal)
        except ValueError:
            row = first_refused(column, cells.to_floats, self.decimal)
        mark = "comma" if self.decimal == "," else "point"
        raise ValueError(
            f"line {self.lines[row]}: {column[row][:40]!r} in column {index + 1} is not a number "
            f"(with a decimal {mark} and no thousands separators)."
        )

    def matrix(self) -> np.ndarray:
        """All the columns, which must be numeric."""
        return np.column_stack([self.numbers(index) for index in range(len(self.columns))])


def parse_table(text: str, is_header: HeaderTest | None = None) -> Table:
    """Split text into typed columns. Every line is a row, a heading, a comment, blank, or an error.

    `is_header` recognises the line of column names. Without it, lines above the data are only titles.
    """
    all_lines = text.split("\n")
    lines = content_lines(all_lines)
    delimiter = cells.choose_delimiter([all_lines[number - 1] for number in _sample(lines)])
    heading, start = find_heading(all_lines, lines, delimiter, is_header)
    lines = lines[start:]
    if heading.count not in (None, len(lines)):
        raise ValueError(f"the count above the data is {heading.count}, and there are {len(lines)} rows.")
    _warn_of_empty_cells(all_lines, lines)
    return parse_rows(all_lines, lines, delimiter, heading)


def content_lines(all_lines: list[str]) -> list[int]:
    """The numbers of the lines that are neither blank nor comments. There must be one."""
    # The test of the first character spares the usual row a regular expression.
    lines = [
        number
        for number, line in enumerate(all_lines, start=1)
        if (line and line[0] in "-0123456789")
        or (line.strip(_NO_CONTENT).strip() and not COMMENT.match(line))
    ]
    if not lines:
        raise ValueError("there are no rows of numbers.")
    return lines


def parse_rows(all_lines: list[str], lines: list[int], delimiter: str | None, heading: Heading) -> Table:
    """The table whose rows are the lines with these numbers."""
    rows = [all_lines[number - 1] for number in lines]
    decimal = _decimal_mark(rows, lines, delimiter)
    return Table(heading, delimiter, decimal, _columns(rows, lines, delimiter, decimal, heading), lines)


def _sample(rows: list[_Row]) -> list[_Row]:
    return rows[:: len(rows) // _SAMPLE_ROWS + 1]


def _warn_of_empty_cells(all_lines: list[str], lines: list[int]) -> None:
    """A row of only delimiters is a spreadsheet's blank row, but it is also how pandas saves a NaN point."""
    for row in np.flatnonzero(np.diff(lines) > 1):
        for number in range(lines[row] + 1, lines[row + 1]):
            if re.fullmatch(r'[\s"]*[,;|][\s,;|"]*', all_lines[number - 1]):
                warnings.warn(
                    f"Rows with only empty cells are skipped, the first at line {number}. "
                    "Write nan in a row that must keep its place.",
                    stacklevel=2,
                )
                return


def _decimal_mark(rows: list[str], lines: list[int], delimiter: str | None) -> str:
    numbers = [cell for row in _sample(rows) for cell in cells.split(row, delimiter) if cells.is_number(cell)]
    commas = [cell for cell in numbers if "," in cell]
    if len(commas) <= sum("." in cell for cell in numbers):
        return "."
    # Spreadsheets separate by semicolons exactly where the comma is the decimal mark.
    if delimiter != ";" and all(map(cells.could_group_thousands, commas)):
        line = next(number for number, row in zip(lines, rows, strict=True) if commas[0] in row)
        raise ValueError(
            f"line {line}: the comma in {commas[0]!r} could be a decimal mark or a thousands separator. "
            "Save the file with decimal points and no thousands separators."
        )
    return ","


def _columns(
    rows: list[str], lines: list[int], delimiter: str | None, decimal: str, heading: Heading
) -> list[np.ndarray]:
    try:
        columns = _parse(rows, delimiter, decimal)
    except ValueError:
        raise _uneven_rows(rows, lines, delimiter) from None
    # A delimiter at the start or end of every row makes a column with no name and nothing in it.
    empty = [column.dtype.kind == "T" and not np.strings.str_len(column).any() for column in columns]
    names = heading.names
    if names is None:
        return [column for column, nothing in zip(columns, empty, strict=True) if not nothing]
    if len(columns) < len(names) or not all(empty[len(names) :]):
        raise ValueError(
            f"line {lines[0]}: there are {len(columns)} values, and the header names {len(names)} columns."
        )
    return columns[: len(names)]


def _parse(rows: list[str], delimiter: str | None, decimal: str) -> list[np.ndarray]:
    """Parse straight to the types that a sample suggests; if a row disagrees, go through text."""
    sampled = [cells.to_column(column, decimal) for column in cells.load_cells(_sample(rows), delimiter).T]
    row_type = np.dtype([("", object if column.dtype.kind == "T" else column.dtype) for column in sampled])
    try:
        table = cells.load(rows, delimiter, row_type)[:, 0]
    except ValueError:
        return [cells.to_column(column, decimal) for column in cells.load_cells(rows, delimiter).T]
    columns = [table[name] for name in row_type.names or ()]
    return [cells.as_text(column) if column.dtype == object else column for column in columns]


def _uneven_rows(rows: list[str], lines: list[int], delimiter: str | None) -> ValueError:
    usual = mode(len(cells.split(row, delimiter)) for row in _sample(rows))
    for number, row in zip(lines, rows, strict=True):
        if row.count('"') % 2:
            return ValueError(f"line {number}: a quotation mark is not closed.")
        if (width := len(cells.split(row, delimiter))) != usual:
            return ValueError(f"line {number}: {row[:60]!r} has {width} values, and other rows have {usual}.")
    return ValueError("the rows cannot be split into columns.")
