"""A table in text: its header, its typed columns, and the line that each row came from."""

import re
import warnings
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from statistics import mode
from typing import TypeVar

import numpy as np

from gpusolve.io.rows import first_refused
from gpusolve.io.text import cells
from gpusolve.io.text.heading import COMMENT, HeaderTest, Heading, count_in, find_heading
from gpusolve.io.text.notation import OPTION, Notation, check_decimal, choose_notation, is_ambiguous

_Row = TypeVar("_Row")
_SAMPLE_ROWS = 200
_MOST_COLUMNS = 10_000
_LONGEST_LINE = 1_000_000
_COMMAS_TWICE = re.compile(r"\s*-?\d+,\d+(,\s+-?\d+,\d+)+\s*")
_NO_CONTENT = ' \t\x1a,;|"'


@dataclass(frozen=True)
class Table:
    heading: Heading
    delimiter: str | None
    notation: Notation
    columns: list[np.ndarray]
    lines: Sequence[int]  # the line number of each row
    first_row: str
    blocks: tuple[int, ...] = ()  # the counts above runs of rows, if there are several

    def numbers(self, index: int) -> np.ndarray:
        """A column that must be numeric. The error names the first line where it is not."""
        column = self.columns[index]
        if column.dtype.kind != "T":
            return column
        try:
            return cells.to_floats(column, self.notation)
        except ValueError:
            row = first_refused(column, cells.to_floats, self.notation)
        cell, mark = column[row], "comma" if self.notation.decimal == "," else "point"
        advice = f" If its mark sets thousands apart, give {OPTION}." if is_ambiguous(cell) else ""
        raise ValueError(
            f"line {self.lines[row]}: {cell[:40]!r} in column {index + 1} is not a number "
            f"(with a decimal {mark}).{advice}"
        )

    def matrix(self) -> np.ndarray:
        """All the columns, which must be numeric."""
        return np.column_stack([self.numbers(index) for index in range(len(self.columns))])


def parse_table(
    text: str,
    is_header: HeaderTest | None = None,
    decimal: str | None = None,
    delimiters: Sequence[str | None] = cells.DELIMITERS,
    renamed: bool = False,
) -> Table:
    """Split text into typed columns. Every line is a row, a heading, a comment, blank, or an error.

    `is_header` recognises the line of column names. Without it, lines above the data are only titles;
    and so are other headers, if the caller has `renamed` the columns.
    """
    all_lines = text.split("\n")
    lines, delimiter, heading = find_rows(all_lines, is_header, delimiters, renamed)
    lines, blocks = _counted_rows(all_lines, lines, heading.count)
    _warn_of_empty_cells(all_lines, lines)
    return replace(parse_rows(all_lines, lines, delimiter, heading, decimal), blocks=blocks)


def find_rows(
    all_lines: list[str],
    is_header: HeaderTest | None,
    delimiters: Sequence[str | None] = cells.DELIMITERS,
    renamed: bool = False,
) -> tuple[Sequence[int], str | None, Heading]:
    """The numbers of the lines with content below the heading, their delimiter, and the heading."""
    lines = content_lines(all_lines)
    delimiter = cells.choose_delimiter([all_lines[number - 1] for number in _sample(lines)], delimiters)
    heading, start = find_heading(all_lines, lines, delimiter, is_header, renamed)
    return lines[start:], delimiter, heading


def content_lines(all_lines: list[str]) -> Sequence[int]:
    """The numbers of the lines that are neither blank nor comments. There must be one."""
    # Its first character spares the usual row a closer look.
    firsts = np.array(all_lines, "U1").view(np.uint32)
    has_content = ((firsts >= ord("0")) & (firsts <= ord("9"))) | (firsts == ord("-"))
    for index in np.flatnonzero(~has_content).tolist():
        line = all_lines[index]
        has_content[index] = bool(line.strip(_NO_CONTENT).strip()) and not COMMENT.match(line)
    lines = np.flatnonzero(has_content) + 1
    if not len(lines):
        raise ValueError("there are no rows of numbers.")
    for number in lines[_sample(range(len(lines)))]:
        if len(all_lines[number - 1]) > _LONGEST_LINE:
            raise ValueError(f"line {number}: a line's limit is {_LONGEST_LINE:,} characters.")
    return range(lines[0], lines[-1] + 1) if lines[-1] - lines[0] < len(lines) else lines.tolist()


def parse_rows(
    all_lines: list[str], lines: Sequence[int], delimiter: str | None, heading: Heading, decimal: str | None
) -> Table:
    """The table whose rows are the lines with these numbers."""
    check_decimal(decimal)
    if isinstance(lines, range):
        rows = all_lines[lines.start - 1 : lines.stop - 1]
    else:
        rows = [all_lines[number - 1] for number in lines]
    if (width := len(cells.split(rows[0], delimiter))) > _MOST_COLUMNS:
        raise ValueError(f"line {lines[0]}: there are {width:,} columns, and the limit is {_MOST_COLUMNS:,}.")
    if delimiter == "," and _COMMAS_TWICE.fullmatch(rows[0]):
        raise ValueError(
            f"line {lines[0]}: commas seem to separate both columns and decimals in {rows[0][:60]!r}. "
            "Save the file with semicolons or tabs between the columns."
        )
    sampled = [cell for row in _sample(rows) for cell in cells.split(row, delimiter)]
    notation = choose_notation(sampled, delimiter, decimal)
    if isinstance(notation, str):
        line = next(number for number, row in zip(lines, rows, strict=True) if notation in row)
        raise ValueError(
            f"line {line}: the comma in {notation!r} could be a decimal mark or a thousands separator. "
            f"Name the decimal mark: {OPTION}."
        )
    return Table(
        heading, delimiter, notation, _columns(rows, lines, delimiter, notation, heading), lines, rows[0]
    )


def _sample(rows: Sequence[_Row]) -> list[_Row]:
    return list(rows[:: len(rows) // _SAMPLE_ROWS + 1])


def _counted_rows(
    all_lines: list[str], lines: Sequence[int], count: int | None
) -> tuple[Sequence[int], tuple[int, ...]]:
    """The lines that are rows and, if there are several runs of them as in PTS, the count above each."""
    if count is None or count == len(lines):
        return lines, ()
    rows: list[int] = []
    blocks: list[int] = []
    start = 0
    while True:
        end = start + count
        following = count_in(all_lines[lines[end] - 1]) if end < len(lines) else None
        if following is None and end != len(lines):
            later = (
                row for row in range(start, len(lines)) if count_in(all_lines[lines[row] - 1]) is not None
            )
            place = f"line {lines[start - 1]}: the count" if blocks else "the count above the data"
            raise ValueError(f"{place} is {count}, and there are {next(later, len(lines)) - start} rows.")
        rows += lines[start:end]
        blocks.append(count)
        if following is None:
            return rows, tuple(blocks)
        start, count = end + 1, following


def _warn_of_empty_cells(all_lines: list[str], lines: Sequence[int]) -> None:
    """A row of only delimiters is a spreadsheet's blank row, but it is also how pandas saves a NaN point."""
    for row in () if isinstance(lines, range) else np.flatnonzero(np.diff(lines) > 1).tolist():
        for number in range(lines[row] + 1, lines[row + 1]):
            if re.fullmatch(r'[\s"]*[,;|][\s,;|"]*', all_lines[number - 1]):
                warnings.warn(
                    f"Rows with only empty cells are skipped, the first at line {number}. "
                    "Write nan in a row that must keep its place.",
                    stacklevel=2,
                )
                return


def _columns(
    rows: list[str], lines: Sequence[int], delimiter: str | None, notation: Notation, heading: Heading
) -> list[np.ndarray]:
    try:
        columns = _parse(rows, delimiter, notation)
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


def _parse(rows: list[str], delimiter: str | None, notation: Notation) -> list[np.ndarray]:
    """Parse straight to the types that a sample suggests; if a row disagrees, go through text."""
    sampled = [cells.to_column(column, notation) for column in cells.load_cells(_sample(rows), delimiter).T]
    row_type = np.dtype([("", object if column.dtype.kind == "T" else column.dtype) for column in sampled])
    with suppress(ValueError):
        if notation.decimal == ".":
            table = cells.load(rows, delimiter, row_type)[:, 0]
        elif delimiter == "," or row_type.hasobject:
            raise ValueError("not every comma is a decimal mark")
        else:  # a point must not parse as one
            table = cells.load(
                [row.replace(".", "_").replace(",", ".") for row in rows], delimiter, row_type
            )[:, 0]
        columns = [table[name] for name in row_type.names or ()]
        return [cells.as_text(column) if column.dtype == object else column for column in columns]
    return [cells.to_column(column, notation) for column in cells.load_cells(rows, delimiter).T]


def _uneven_rows(rows: list[str], lines: Sequence[int], delimiter: str | None) -> ValueError:
    usual = mode(len(cells.split(row, delimiter)) for row in _sample(rows))
    for number, row in zip(lines, rows, strict=True):
        if row.count('"') % 2:
            return ValueError(f"line {number}: a quotation mark is not closed.")
        if (width := len(cells.split(row, delimiter))) != usual:
            return ValueError(f"line {number}: {row[:60]!r} has {width} values, and other rows have {usual}.")
    return ValueError("the rows cannot be split into columns.")
