"""Which marks a table's numbers use for decimals and for thousands."""

import re
from typing import NamedTuple

OPTION = "--decimal ',' or --decimal '.' (in Python and for a curve's data, decimal = \",\")"
OTHER_MARK = {".": ",", ",": "."}

_SPACERS = " '\N{RIGHT SINGLE QUOTATION MARK}\N{NO-BREAK SPACE}\N{NARROW NO-BREAK SPACE}\N{THIN SPACE}"
_PLAIN = {
    mark: re.compile(
        rf"[+-]?((\d+([{mark}]\d*)?|[{mark}]\d+)(e[+-]?\d+)?|nan|inf|infinity)(?<!,)", re.I | re.A
    )
    for mark in OTHER_MARK
}
_GROUPED = {
    mark: re.compile(rf"[+-]?[1-9]\d{{0,2}}([{other}{_SPACERS}])\d{{3}}(\1\d{{3}})*([{mark}]\d+)?", re.A)
    for mark, other in OTHER_MARK.items()
}


class Notation(NamedTuple):
    decimal: str = "."
    grouped: bool = False  # whether thousands may be set apart

    def ungrouped(self, cell: str) -> str:
        """A number without its thousands separators; any other cell as it is."""
        found = _GROUPED[self.decimal].fullmatch(cell)
        return cell.replace(found[1], "") if found else cell


def marks_of(cell: str) -> str:
    """The decimal marks with which this cell is a number: none, one or both."""
    return "".join(
        mark for mark in OTHER_MARK if _PLAIN[mark].fullmatch(cell) or _GROUPED[mark].fullmatch(cell)
    )


def is_ambiguous(cell: str) -> bool:
    """Whether this number's one mark could be either a decimal mark or a thousands separator."""
    return ("." in cell or "," in cell) and len(marks_of(cell)) == 2


def check_decimal(decimal: object) -> None:
    if decimal not in (None, *OTHER_MARK):
        raise ValueError(f"decimal must be '.' or ',', not {decimal!r}.")


def choose_notation(cells: list[str], delimiter: str | None, decimal: str | None) -> Notation | str:
    """The notation of these cells, or else a cell that leaves it open.

    `decimal` settles only what the cells do not, so that one option serves files of both kinds.
    """
    numbers = {cell: marks for cell in cells if (marks := marks_of(cell))}
    points, commas = (sum(numbers.get(cell) == mark for cell in cells) for mark in ".,")
    either = [cell for cell in numbers if is_ambiguous(cell)]
    if points or commas:
        mark = "," if commas > points else "."
    elif decimal:
        mark = decimal
    elif doubtful := [cell for cell in either if "," in cell]:
        # Spreadsheets separate by semicolons exactly where the comma is the decimal mark.
        if delimiter != ";":
            return doubtful[0]
        mark = ","
    else:
        mark = "."
    is_shown = any(
        mark in numbers[cell] and not _PLAIN[mark].fullmatch(cell) for cell in numbers.keys() - either
    )
    return Notation(mark, grouped=is_shown or mark == decimal)
