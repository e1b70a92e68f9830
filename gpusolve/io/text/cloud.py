"""Between a table of text and a cloud."""

import re
from dataclasses import dataclass
from pathlib import Path
from typing import BinaryIO

import numpy as np

from gpusolve.io.assemble import from_named, from_positional
from gpusolve.io.cloud_file import CloudFile, Layout, is_numeric
from gpusolve.io.files import read_text
from gpusolve.io.names import AXES, check_distinct, find_coordinates, find_normals, positional_name
from gpusolve.io.rows import write_rows
from gpusolve.io.text.table import Table, parse_table


@dataclass(frozen=True)
class TextLayout(Layout):
    delimiter: str = ""
    comments: tuple[str, ...] = ()
    axes: tuple[str, ...] = AXES  # as the header spelled them


def read(path: Path) -> CloudFile:
    table = parse_table(read_text(path), is_header=lambda names: bool(find_coordinates(names)))
    delimiter, comments = table.delimiter or " ", tuple(table.heading.comments)
    if table.heading.names is None:
        columns = [table.numbers(index) if index < 3 else each for index, each in enumerate(table.columns)]
        _refuse_numbering(table)
        return from_positional(columns, TextLayout(delimiter=delimiter, comments=comments))
    names = [name or positional_name(index) for index, name in enumerate(table.heading.names)]
    check_distinct(names)
    axes = find_coordinates(names)
    numeric = (*axes, *find_normals(names, len(axes)))
    named = {
        name: table.numbers(index) if name in numeric else table.columns[index]
        for index, name in enumerate(names)
    }
    return from_named(named, TextLayout(delimiter=delimiter, comments=comments, axes=axes))


def write(stream: BinaryIO, cloud: CloudFile, delimiters: str = " \t,;|", counted: bool = False) -> list[str]:
    """`delimiters` are those that suit the extension, the usual one first. `counted` adds a row count."""
    layout = cloud.layout if isinstance(cloud.layout, TextLayout) else TextLayout()
    delimiter = layout.delimiter if layout.delimiter in set(delimiters) else delimiters[0]
    # The shortest digits of a float32 read back as another float64, so coordinates are widened first.
    columns = cloud.columns() | dict(zip(AXES, cloud.points.astype(np.float64).T, strict=False))
    held = {name: cells for name, column in columns.items() if (cells := _cells(column)) is not None}
    lines = [str(len(cloud.points))] if counted else []
    lines += [f"# {comment}" for comment in layout.comments]
    bare = cloud.is_positional() and cloud.layout is layout
    if not bare and (cloud.fields or delimiter != " " or cloud.layout is layout):
        spelling = dict(zip(AXES, layout.axes, strict=False))
        header = delimiter.join(_quoted(spelling.get(name, name)) for name in held)
        lines.append(f"# {header}" if delimiter == " " else header)
    stream.write("".join(f"{line}\n" for line in lines).encode())
    write_rows(stream, list(held.values()), delimiter)
    return [name for name in columns if name not in held]


def _refuse_numbering(table: Table) -> None:
    """Without a header, point numbers and column numbers would pass for coordinates."""
    first, *others = table.columns
    if len(first) < 3 or all(column.dtype.kind == "i" for column in others[:2]):
        return
    if len(others) >= 3 and first.dtype.kind in "iT" and (np.diff(table.numbers(0)) > 0).all():
        raise ValueError(
            f"line {table.lines[0]}: the first column counts upwards, so it could be point numbers or x. "
            "Add a header line that says which, such as 'id x y z'."
        )
    if [column[0] for column in table.columns] == list(range(len(table.columns))) and table.delimiter == ",":
        raise ValueError(
            f"line {table.lines[0]}: 0,1,... could be column numbers or a point. "
            "Replace it by, or put above it, a header line such as 'x,y,z'."
        )


def _cells(column: np.ndarray) -> np.ndarray | None:
    """The column as it is written; None if it does not have one single-line value in each row."""
    if is_numeric(column):
        return column
    values = column.tolist()
    if all(isinstance(value, str) and not re.search(r"[\r\n]", value) for value in values):
        return np.array([_quoted(value) for value in values], dtype=object)
    return None


def _quoted(text: str) -> str:
    return text if re.fullmatch(r'[^\s,;|"#%/][^\s,;|"]*', text) else '"' + text.replace('"', '""') + '"'
