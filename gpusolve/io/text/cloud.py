"""Between a table of text and a cloud."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import BinaryIO

import numpy as np

from gpusolve.io.assemble import from_named, from_positional
from gpusolve.io.cloud_file import CloudFile, Layout, is_numeric
from gpusolve.io.names import AXES, find_coordinates, find_normals, has_coordinates
from gpusolve.io.rows import write_rows
from gpusolve.io.text import pts
from gpusolve.io.text.naming import checked_names, name_columns
from gpusolve.io.text.plain import read_table


@dataclass(frozen=True)
class TextLayout(Layout):
    delimiter: str = ""
    comments: tuple[str, ...] = ()
    axes: tuple[str, ...] = AXES  # as the header spelled them
    blocks: tuple[int, ...] = ()  # the counts of a PTS file that has several
    is_pts: bool = False


def read(path: Path, columns: str | Sequence[str] | None = None, decimal: str | None = None) -> CloudFile:
    """`columns` names those of a file whose header does not; `decimal` is the mark, if that is in doubt."""
    given = None if columns is None else checked_names(columns)
    table = read_table(path, has_coordinates, decimal, renamed=given is not None)
    table, names = name_columns(table, given)
    layout = TextLayout(
        delimiter=table.delimiter or " ",
        comments=tuple(table.heading.comments),
        blocks=table.blocks,
        is_pts=path.suffix.lower() == ".pts",
    )
    if names is None:
        unnamed = [table.numbers(index) if index < 3 else each for index, each in enumerate(table.columns)]
        if layout.is_pts and len(unnamed) > 3 and (standard := pts.by_place(unnamed)):
            return from_named(standard, layout)
        return from_positional(unnamed, layout)
    axes = find_coordinates(names)
    numeric = (*axes, *find_normals(names, len(axes)))
    named = {
        name: table.numbers(index) if name in numeric else table.columns[index]
        for index, name in enumerate(names)
    }
    return from_named(named, replace(layout, axes=axes))


def write(stream: BinaryIO, cloud: CloudFile, delimiters: str = " \t,;|", counted: bool = False) -> list[str]:
    """`delimiters` are those that suit the extension, the usual one first. `counted` is for PTS."""
    layout = cloud.layout if isinstance(cloud.layout, TextLayout) else TextLayout()
    # The shortest digits of a float32 read back as another float64, so coordinates are widened first.
    columns = cloud.columns() | dict(zip(AXES, cloud.points.astype(np.float64).T, strict=False))
    standard = pts.in_standard_order(columns) if counted else None
    if standard:
        columns, layout = standard, layout if layout.is_pts else TextLayout(blocks=layout.blocks)
    delimiter = layout.delimiter if layout.delimiter in set(delimiters) else delimiters[0]
    held = {name: cells for name, column in columns.items() if (cells := _cells(column)) is not None}
    blocks = (
        layout.blocks if counted and sum(layout.blocks) == len(cloud.points) > 0 else (len(cloud.points),)
    )
    lines = [str(blocks[0])] if counted else []
    lines += [f"# {comment}" for comment in layout.comments]
    bare = standard or (cloud.is_positional() and cloud.layout is layout)
    if not bare and (cloud.fields or delimiter != " " or cloud.layout is layout):
        spelling = dict(zip(AXES, layout.axes, strict=False))
        header = delimiter.join(_quoted(spelling.get(name, name)) for name in held)
        lines.append(f"# {header}" if delimiter == " " else header)
    stream.write("".join(f"{line}\n" for line in lines).encode())
    start = 0
    for block, count in enumerate(blocks):
        stream.write(b"%d\n" % count if block else b"")
        write_rows(stream, [column[start : start + count] for column in held.values()], delimiter)
        start += count
    return [name for name in columns if name not in held]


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
