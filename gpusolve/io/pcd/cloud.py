"""Between a PCD file and a cloud."""

from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import BinaryIO

import numpy as np

from gpusolve.io.assemble import from_named
from gpusolve.io.cloud_file import CloudFile, Columns, Layout, fits_float32
from gpusolve.io.names import AXES, NORMALS, check_distinct, find_coordinates
from gpusolve.io.pcd import body
from gpusolve.io.pcd.header import PADDING, read_header, row_type, write_header
from gpusolve.io.pcd.packing import Packing, packed, unpacked
from gpusolve.io.stations import carried
from gpusolve.io.trajectory.poses import from_rows, to_rows

_PCL_NORMALS = ("normal_x", "normal_y", "normal_z")


@dataclass(frozen=True, eq=False)
class PcdLayout(Layout):
    encoding: str = "binary"
    grid: tuple[int, int] = (0, 1)  # width and height
    viewpoint: tuple[float, ...] = (0, 0, 0, 1, 0, 0, 0)  # x y z qw qx qy qz
    comments: tuple[str, ...] = ("# .PCD v0.7 - Point Cloud Data file format",)
    spellings: dict[str, str] = field(default_factory=dict)  # of the names that the file has otherwise
    packing: Packing | None = None
    padding: Columns = field(default_factory=dict)

    def moved(self, pose: np.ndarray) -> "PcdLayout":
        turn = self.viewpoint[3:] if any(self.viewpoint[3:]) else (1, 0, 0, 0)
        sensor = carried(pose, from_rows(np.array([[*self.viewpoint[:3], *turn]], np.float64))[0])
        return replace(self, viewpoint=tuple(to_rows(sensor[None])[0].tolist()))


def read(path: Path) -> CloudFile:
    with path.open("rb") as stream:
        header, comments, lines = read_header(stream)
        row, encoding = row_type(header), header.data.value
        axes = find_coordinates(row.names or ())
        table: np.ndarray | Columns
        if not header.points and not stream.peek(1).strip(b"\0\r\n "):
            table = np.empty(0, row)
        elif encoding == "ascii":
            wide = [
                (name, "<f8" if name in axes and not row[name].shape else row[name]) for name in _names(row)
            ]
            table = body.read_ascii(stream, np.dtype(wide), header.points, lines)
        elif encoding == "binary":
            table = body.read_binary(stream, row, header.points)
        else:
            encoding, table = "binary_compressed", body.read_compressed(stream, row, header.points)
    columns = table if isinstance(table, dict) else {name: table[name] for name in _names(row)}
    if not axes or any(row[name].shape for name in axes):
        from_named(columns, Layout())  # for its error
    points = _points(table, axes)
    # Text often has more digits than its declared float32, which map coordinates need.
    if encoding == "ascii" and all(row[name] == np.float32 for name in axes) and fits_float32(points):
        points = points.astype(np.float32)
    columns, packing = unpacked(
        {name: _usable(each) if name not in axes else each for name, each in columns.items()}
    )
    names = dict(zip(axes, AXES, strict=False)) | _renaming(columns, _PCL_NORMALS, NORMALS)
    padding = {name: columns[name] for name in columns if name.startswith(PADDING)}
    layout = PcdLayout(
        order=tuple(names.get(name, name) for name in columns),
        encoding=encoding,
        grid=(header.width, header.height),
        viewpoint=header.viewpoint,
        comments=comments,
        spellings={names.get(name, name): name for name in columns},
        packing=packing,
        padding=padding,
    )
    fields = {names.get(name, name): columns[name] for name in columns if name not in (*axes, *padding)}
    return CloudFile(points, fields, layout=layout)


def write(stream: BinaryIO, cloud: CloudFile) -> list[str]:
    layout = cloud.layout if isinstance(cloud.layout, PcdLayout) else PcdLayout()
    count, encoding = len(cloud.points), layout.encoding
    held = {name: each for name, column in cloud.fields.items() if (each := _held(column)) is not None}
    is_whole = count == layout.grid[0] * layout.grid[1]
    padding = layout.padding if is_whole and encoding != "binary_compressed" else {}
    columns = replace(cloud, fields=held | padding).columns()
    spellings = _renaming(columns, NORMALS, _PCL_NORMALS) | layout.spellings
    names = [
        spellings.get(name) or "_".join(name.split()).replace("_", "__", name == "_") for name in columns
    ]
    check_distinct(names)
    columns = packed(dict(zip(names, columns.values(), strict=True)), layout.packing, encoding == "ascii")
    values = list(columns.values())
    if encoding == "binary_compressed" and sum(each.nbytes for each in values) > body.MOST_COMPRESSED:
        encoding = "binary"
    width, height = layout.grid if is_whole else (count, 1)
    entries = {"width": width, "height": height, "points": count, "viewpoint": layout.viewpoint}
    write_header(stream, columns, layout.comments, data=encoding, **entries)
    if encoding == "ascii":
        body.write_ascii(stream, values)
    elif encoding == "binary_compressed":
        body.write_compressed(stream, values)
    else:
        size = cloud.points.shape[1]
        is_first = list(columns)[:size] == list(AXES[:size]) and cloud.points.flags.c_contiguous
        body.write_binary(stream, [cloud.points, *values[size:]] if is_first else values)
    return [name for name in cloud.fields if name not in held]


def _names(row: np.dtype) -> tuple[str, ...]:
    return row.names or ()


def _points(table: np.ndarray | Columns, axes: tuple[str, ...]) -> np.ndarray:
    """A view of the rows where x, y and z are neighbours of one floating type, which spares a copy."""
    first = table[axes[0]]
    if isinstance(table, np.ndarray) and first.dtype.kind == "f" and len(first):
        start, members = _names(table.dtype).index(axes[0]), _names(table.dtype)
        if members[start : start + len(axes)] == axes and all(table.dtype[a] == first.dtype for a in axes):
            shape, strides = (len(first), len(axes)), (table.itemsize, first.itemsize)
            return _usable(np.lib.stride_tricks.as_strided(first, shape, strides))
    return from_named({name: table[name] for name in axes}, Layout()).points


def _usable(column: np.ndarray) -> np.ndarray:
    """torch takes only arrays that are aligned and writable."""
    return column if column.flags.aligned and column.flags.writeable else column.copy()


def _renaming(columns: Columns, old: tuple[str, ...], new: tuple[str, ...]) -> dict[str, str]:
    is_free = all(name in columns for name in old[:2]) and not any(name in columns for name in new)
    return dict(zip(old, new, strict=True)) if is_free else {}


def _held(column: np.ndarray) -> np.ndarray | None:
    """The column in a type of PCD's, if one holds it."""
    if column.dtype.kind not in "biuf" or column.ndim > 2 or 0 in column.shape[1:] or column.itemsize > 8:
        return None
    wider = {"b1": "u1", "f2": "f4"}
    return column.astype("<" + wider.get(column.dtype.str[1:], column.dtype.str[1:]), copy=False)
