"""The names of a cloud's columns of text: the header's, the user's, or none if their places tell."""

import re
import warnings
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from gpusolve.io.names import check_distinct, find_coordinates, has_coordinates, positional_name
from gpusolve.io.text import cells
from gpusolve.io.text.heading import NAME_THEM
from gpusolve.io.text.table import Table


def checked_names(columns: str | Sequence[str]) -> list[str]:
    """The names in "id,x,y,z", "id x y z" or a list. A column may be left without one."""
    if isinstance(columns, str):
        columns = cells.split(columns, next((each for each in ",;" if each in columns), None))
    names = _complete(columns)
    if not has_coordinates(names):
        raise ValueError(f"columns must name x and y, as in id,x,y,z, and names {', '.join(names)}.")
    return names


def name_columns(table: Table, given: list[str] | None) -> tuple[Table, list[str] | None]:
    """The table without any row of column numbers, and the names; None if the first columns are x, y, z."""
    if table.heading.names is not None:
        return table, _from_header(table, table.heading.names, given)
    line, width = table.lines[0], len(table.columns)
    is_numbered = _has_column_numbers(table)
    # One option serves all the files of a command, and three bare columns have nothing to choose from.
    if given is not None and width == 3 < len(given):
        warnings.warn(f"A file with three columns is read as x, y, z, not {', '.join(given)}.", stacklevel=2)
        given = None
    if given is None:
        _refuse_doubt(table, is_numbered)
        return table, None
    if is_numbered:
        warnings.warn(f"Line {line}, which numbers the columns, is taken for a header.", stacklevel=2)
        table = replace(table, columns=[column[1:] for column in table.columns], lines=table.lines[1:])
    return table, _fitting(table, given)


def _complete(names: Sequence[str]) -> list[str]:
    complete = [name or positional_name(index) for index, name in enumerate(names)]
    check_distinct(complete)
    return complete


def _from_header(table: Table, header: list[str], given: list[str] | None) -> list[str]:
    try:
        names = _complete(header)
        places = _places(names)
    except ValueError as error:
        if given is None:
            raise ValueError(f"{error} {NAME_THEM.format('x,y,z,a,b')}") from None
        return _fitting(table, given)
    if given is not None and _places(given) != places:
        warnings.warn(
            f"A file whose header is {', '.join(names)} is read by that, not as {', '.join(given)}.",
            stacklevel=2,
        )
    return names


def _places(names: list[str]) -> list[int]:
    return [names.index(name) for name in find_coordinates(names)]


def _fitting(table: Table, given: list[str]) -> list[str]:
    if len(given) != len(table.columns):
        raise ValueError(
            f"line {table.lines[0]}: there are {len(table.columns)} values, and columns names {len(given)}: "
            f"{', '.join(given)}."
        )
    return given


def _has_column_numbers(table: Table) -> bool:
    """Whether the first row is the 0,1,2 that pandas writes for columns without names."""
    numbers = ",".join(map(str, range(len(table.columns) - table.first_row.startswith(","))))
    is_whole = all(column.dtype.kind == "i" for column in table.columns[1:3])
    return len(table.lines) > 2 and not is_whole and re.sub(r'^,|["\s]', "", table.first_row) == numbers


def _refuse_doubt(table: Table, is_numbered: bool) -> None:
    """Without a header, point numbers and column numbers would pass for coordinates."""
    first, *others = table.columns
    place = f"line {table.lines[0]}"
    if is_numbered:
        raise ValueError(
            f"{place}: 0,1,... could be column numbers or a point. If it is a point, write 0.0. "
            f"Otherwise: {NAME_THEM.format('x,y,z')}"
        )
    if len(others) >= 2 and first.dtype.kind == "T" and not any(map(cells.is_number, first[:10].tolist())):
        raise ValueError(f"{place}: {first[0][:40]!r} is a label, not x. {NAME_THEM.format('id,x,y,z')}")
    if len(first) < 3 or len(others) < 3 or all(column.dtype.kind == "i" for column in others[:2]):
        return
    if first.dtype.kind in "iT" and (np.diff(table.numbers(0)) > 0).all():
        raise ValueError(
            f"{place}: the first column counts upwards, so it could be point numbers or x. "
            f"{NAME_THEM.format('id,x,y,z')}"
        )
