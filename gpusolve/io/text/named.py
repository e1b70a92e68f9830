"""A table whose columns are asked for by name. The names also show which line is its header."""

import re
from collections.abc import Collection, Iterator, Sequence
from statistics import mode
from typing import NamedTuple

from gpusolve.io.names import plain_name, positional_name
from gpusolve.io.text import cells
from gpusolve.io.text.heading import COMMENT, Heading, header_splits, trimmed
from gpusolve.io.text.notation import OPTION, is_ambiguous
from gpusolve.io.text.table import Table, content_lines, parse_rows, parse_table

_MOST_HEADING_LINES = 1000  # instruments list their settings above the header
_LAST_ROWS = 20
_LIKE_A_NUMBER = re.compile(r"\W*\d(?!/|0\^)")  # a damaged one too, but not the units 1/s or 10^3
_QUOTED_CELL = re.compile(r'(?<![^\n,;\t|])"(?:[^"]|"")*+"(?![^\n,;\t|])')
_TOTAL = re.compile(r"((grand |sub)?totals?|sum|mean|average|avg|median|summe|gesamt|somme|suma):?", re.I)


class _Header(NamedTuple):
    merit: tuple[
        bool, int, bool
    ]  # whether it is as wide as the rows, its wanted names, and if it is no comment
    line: int
    names: list[str]
    delimiter: str | None


def parse_named_table(
    text: str, wanted: Collection[str], decimal: str | None = None, exact: Collection[str] = ()
) -> tuple[list[str], Table]:
    """The name of each column, and the table under the line that has the most `wanted` names.

    Names are compared as `plain_name` spells them, and in any letter case unless they are `exact`.
    Without a header they are column_1, column_2 and so on.
    """
    all_lines = _rows_on_one_line(text)
    lines = content_lines(all_lines)
    last_rows = [all_lines[number - 1] for number in lines[-_LAST_ROWS:]]
    headers = list(_headers(all_lines[:_MOST_HEADING_LINES], last_rows, set(wanted), exact))
    if not headers:
        if not any(re.fullmatch(r"column_\d+", name) for name in wanted):
            raise ValueError(
                f"no header names any of the columns {', '.join(map(repr, wanted))}; line {lines[0]} is "
                f"{all_lines[lines[0] - 1][:80]!r}. Without a header, the columns are column_1, column_2, ..."
            )
        table = parse_table("\n".join(all_lines), decimal=decimal)
        return [positional_name(index) for index in range(len(table.columns))], table
    header = max(headers, key=lambda each: each.merit)
    start = _first_row(all_lines, lines, header)
    # A title may mention the columns too. Of equally good lines, the header is the last above the rows.
    above = [each for each in headers if each.line < lines[start]]
    header = max(above, key=lambda each: (each.merit, each.line))
    table = parse_rows(all_lines, lines[start:], header.delimiter, Heading(header.names, [], None), decimal)
    _refuse_totals(table)
    if decimal is None:
        _refuse_grouping_points(table, all_lines)
    return [name or positional_name(index) for index, name in enumerate(header.names)], table


def _rows_on_one_line(text: str) -> list[str]:
    """The lines. A row with line breaks in a quoted cell is all on its first, and its others are blank."""
    joined = _QUOTED_CELL.sub(lambda cell: cell[0].replace("\n", "\r"), text) if '"' in text else text
    return [each for row in joined.split("\n") for each in (row.replace("\r", " "), *[""] * row.count("\r"))]


def _refuse_totals(table: Table) -> None:
    """A spreadsheet's last rows may sum up the others, and would pass for samples."""
    for column in table.columns:
        if column.dtype.kind == "T":
            for line, cell in zip(table.lines[-_LAST_ROWS:], column[-_LAST_ROWS:].tolist(), strict=True):
                if _TOTAL.fullmatch(cell) and (column == cell).sum() == 1:
                    raise ValueError(
                        f"line {line}: the row {cell!r} seems to sum up the others. Start it with #, or "
                        "give it another label if it is a sample."
                    )


def _refuse_grouping_points(table: Table, all_lines: list[str]) -> None:
    """Where semicolons separate, 1.031 among whole numbers such as 950 may be a thousand and thirty-one."""
    if table.delimiter != ";" or table.notation.decimal != ".":
        return
    suspect = None
    for line in table.lines:
        row = cells.split(all_lines[line - 1], ";") if "." in all_lines[line - 1] else []
        for column, cell in zip(table.columns, row, strict=False):
            if "." in cell and cells.is_number(cell):
                if not is_ambiguous(cell):
                    return
                suspect = suspect or (line, cell, column)
    if suspect and suspect[2].dtype.kind == "f" and ((suspect[2] % 1 == 0) & (abs(suspect[2]) >= 100)).any():
        raise ValueError(
            f"line {suspect[0]}: the point in {suspect[1]!r} could be a decimal mark or a thousands "
            f"separator. Name the decimal mark: {OPTION}."
        )


def _headers(
    top: list[str], last_rows: list[str], wanted: set[str], exact: Collection[str]
) -> Iterator[_Header]:
    """Each reading of a line that gives a wanted name; those by the line's own delimiter come first."""
    guess = cells.choose_delimiter(last_rows)
    widths = {each: mode(len(cells.split(row, each)) for row in last_rows) for each in cells.DELIMITERS}
    filled = max(len(trimmed(cells.split(row, guess))) for row in last_rows[len(last_rows) // 2 :])
    for number, line in enumerate(top, start=1):
        mark = COMMENT.match(line)
        content = line[mark.end() :] if mark else line
        if not content.strip():
            continue
        # Numbers in a text column can mislead the guess, and "#" or "% yield" may be a first column's name.
        readings: list[tuple[list[str], str | None, bool]] = [
            (names, each, len(names) == widths[each])
            for each in cells.DELIMITERS
            if each and each in content and widths[each] > 1
            for names in (cells.split(text, each) for text in dict.fromkeys([content, line]))
        ]
        readings += [
            (names, guess, len(names) == filled) for names in header_splits(content, guess, bool(mark))
        ]
        for names, delimiter, fits in readings:
            names = _as_wanted(list(map(plain_name, names)), wanted, exact)
            if found := len(wanted.intersection(names)):
                yield _Header((fits, found, not mark), number, names if fits else trimmed(names), delimiter)


def _as_wanted(names: list[str], wanted: set[str], exact: Collection[str]) -> list[str]:
    """The names, of which each that alone stands for a missing one in another letter case is spelled so."""
    missing = [name for name in wanted if name not in names and name not in exact]
    folded = [name.casefold() for name in names]
    spelled = list(names)
    for name in missing:
        key = name.casefold()
        if folded.count(key) == 1 == sum(each.casefold() == key for each in wanted):
            spelled[folded.index(key)] = name
    return spelled


def _first_row(all_lines: list[str], lines: Sequence[int], header: _Header) -> int:
    """Its place in `lines`. A line under the header without a number, such as the units, is no row."""
    for place, number in enumerate(lines):
        row = cells.split(all_lines[number - 1], header.delimiter) if number > header.line else []
        if any(cells.is_number(cell) or _LIKE_A_NUMBER.match(cell) for cell in row):
            return place
    raise ValueError(f"line {header.line}: there are no rows of numbers under this header.")
