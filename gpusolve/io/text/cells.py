"""From lines of text to cells, and from cells to typed columns."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.dtypes import StringDType

from gpusolve.io.text.notation import Notation, marks_of

# None is any run of spaces and tabs. Of two that fit equally well, the earlier is taken.
DELIMITERS = ("\t", None, ";", ",", "|")
MISSING = ("", "na", "n/a", "#n/a", "null", "none")


def load(rows: Sequence[str], delimiter: str | None, dtype: Any) -> np.ndarray:
    """NumPy's parser, which rounds correctly and refuses rows of different widths."""
    table = np.loadtxt(rows, dtype, comments=None, delimiter=delimiter, quotechar='"', ndmin=2)
    if len(table) != len(rows):
        raise ValueError("a quotation mark is not closed")
    return table


def as_text(cells: np.ndarray) -> np.ndarray:
    """Python strings as NumPy's, without surrounding spaces."""
    return np.strings.strip(cells.astype(StringDType()))


def load_cells(rows: Sequence[str], delimiter: str | None) -> np.ndarray:
    """The cells as a two-dimensional array of text."""
    return as_text(load(rows, delimiter, object))


def split(row: str, delimiter: str | None) -> list[str]:
    """The cells of one row."""
    if '"' in row:
        return load_cells([row], delimiter)[0].tolist()
    return [cell.strip() for cell in row.split(delimiter)]


def is_number(cell: str) -> bool:
    """Whether the cell is a number, with a decimal point or comma, or a word for a missing one."""
    return bool(cell) and (bool(marks_of(cell.replace("\N{MINUS SIGN}", "-"))) or cell.lower() in MISSING)


def choose_delimiter(rows: Sequence[str], delimiters: Sequence[str | None] = DELIMITERS) -> str | None:
    """The delimiter that finds the most numbers in these rows, and then the least text."""

    def fit(delimiter: str | None) -> tuple[int, int]:
        cells = [cell for row in rows for cell in split(row, delimiter) if cell]
        numbers = sum(map(is_number, cells))
        return numbers, numbers - len(cells)

    found = [each for each in delimiters if each is None or any(each in row for row in rows)]
    if any(_spaces_thousands(row, each) for each in found if each for row in rows if each in row):
        found = [each for each in found if each]
    if any(_sets_numbers_apart(row, each) for each in found if each in ("\t", ";") for row in rows):
        found = [each for each in found if each != ","]
    return max(found, key=fit)


def _sets_numbers_apart(row: str, delimiter: str) -> bool:
    """Whether the row is nothing but several numbers, so that any commas belong to those."""
    cells = [cell for cell in split(row, delimiter) if cell]
    return len(cells) > 1 and all(is_number(cell) and cell.strip(",") == cell for cell in cells)


def _spaces_thousands(row: str, delimiter: str) -> bool:
    """Whether a cell is a number such as 1 234,5. Among tabs or commas, 255 128 100 is more likely three."""
    spaced = [cell for cell in split(row, delimiter) if len(cell.split()) > 1 and marks_of(cell)]
    return any(delimiter == ";" or "," in cell or " " not in cell for cell in spaced)


def _ungrouped(cells: np.ndarray, notation: Notation) -> np.ndarray:
    return (
        np.array(list(map(notation.ungrouped, cells.tolist())), StringDType()) if notation.grouped else cells
    )


def to_floats(cells: np.ndarray, notation: Notation) -> np.ndarray:
    """The cells as float64, with NaN for missing ones. Raises ValueError if one is not a number."""
    cells = _ungrouped(cells, notation)
    if notation.decimal == ",":
        if (np.strings.find(cells, ".") >= 0).any():
            raise ValueError("a point among decimal commas")
        cells = np.strings.replace(cells, ",", ".")
    if (np.strings.find(cells, "_") >= 0).any():
        raise ValueError("Python would read a label such as 1_2 as twelve")
    try:
        with np.errstate(over="ignore"):
            return cells.astype(np.float64)
    except ValueError:
        cells = np.strings.replace(cells, "\N{MINUS SIGN}", "-")
        return np.array(["nan" if cell.lower() in MISSING else cell for cell in cells.tolist()], np.float64)


def to_column(cells: np.ndarray, notation: Notation) -> np.ndarray:
    """The cells as int64 or float64, or still as text if a number would not keep what they say."""
    plain = _ungrouped(cells, notation)
    digits = np.strings.lstrip(plain, "+-")
    whole = np.strings.isdecimal(digits)
    lengths = np.strings.str_len(digits)
    if (whole & (lengths > 1) & np.strings.startswith(digits, "0")).any() or not lengths.any():
        return cells  # an identifier such as 007, or nothing
    try:
        if whole.all():
            return plain.astype(np.int64)
        return cells if (whole & (lengths > 15)).any() else to_floats(plain, Notation(notation.decimal))
    except (ValueError, OverflowError):
        return cells
