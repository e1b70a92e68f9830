"""Between a PCD file and a cloud."""

import warnings
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import BinaryIO

import numpy as np

from gpusolve.io.assemble import from_named
from gpusolve.io.cloud_file import CloudFile, Columns, Layout, fits_float32, stack
from gpusolve.io.files import checked_size
from gpusolve.io.names import AXES, NORMALS, check_distinct, find_coordinates
from gpusolve.io.pcd import body
from gpusolve.io.pcd.header import PADDING, read_header, row_type, write_header
from gpusolve.io.pcd.packing import Packed, packed, unpacked
from gpusolve.io.stations import carried
from gpusolve.io.trajectory.poses import from_rows, to_rows

_PCL_NORMALS = ("normal_x", "normal_y", "normal_z")
_SAMPLE_ROWS = 10_000


@dataclass(frozen=True, eq=False)
class PcdLayout(Layout):
    encoding: str = "binary"
    grid: tuple[int, int] = (0, 1)  # width and height
    viewpoint: tuple[float, ...] = (0, 0, 0, 1, 0, 0, 0)  # x y z qw qx qy qz
    comments: tuple[str, ...] = ("# .PCD v0.7 - Point Cloud Data file format",)
    spellings: dict[str, str] = field(default_factory=dict)  # of the names that the file has otherwise
    packing: Packed | None = None
    padding: Columns = field(default_factory=dict)
    zero_rows: np.ndarray | None = None  # the holes that the file has as 0 0 0, until the cloud moves
    has_doubles: bool = False  # as coordinates

    def moved(self, pose: np.ndarray) -> "PcdLayout":
        turn = self.viewpoint[3:] if any(self.viewpoint[3:]) else (1, 0, 0, 0)
        sensor = carried(pose, from_rows(np.array([[*self.viewpoint[:3], *turn]], np.float64))[0])
        return replace(self, viewpoint=tuple(to_rows(sensor[None])[0].tolist()), zero_rows=None)


def read(path: Path) -> CloudFile:
    checked_size(path)
    with path.open("rb") as stream:
        header, comments, lines = read_header(stream)
        row = row_type(header)
        members = row.names or ()
        from_named({name: np.empty(0, row[name]) for name in members}, Layout())  # which refuses wrong fields
        axes = find_coordinates(members)
        encoding = {"binaryscompressed": "binary_compressed"}.get(header.data.value, header.data.value)
        if encoding == "ascii":
            wide = np.dtype([(name, "<f8" if name in axes else row[name]) for name in members])
            columns = body.read_ascii(stream, wide, header.points, lines)
        elif encoding == "binary":
            columns = body.read_binary(stream, row, header.points)
        else:
            columns = body.read_compressed(stream, row, header.points)
    points = _points([columns[name] for name in axes])
    if encoding == "ascii" and all(row[name] == np.float32 for name in axes):
        points = _single_if_near(points)
    zero_rows = _zero_holes(points) if header.height > 1 else np.empty(0, np.intp)
    points[zero_rows] = np.nan
    columns, packing = unpacked(
        {name: each if name in axes else _usable(each) for name, each in columns.items()}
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
        zero_rows=zero_rows,
        has_doubles=any(row[name] == np.float64 for name in axes),
    )
    fields = {names.get(name, name): columns[name] for name in columns if name not in (*axes, *padding)}
    return CloudFile(points, fields, layout=layout)


def write(stream: BinaryIO, cloud: CloudFile) -> list[str]:
    layout = cloud.layout if isinstance(cloud.layout, PcdLayout) else PcdLayout()
    count, encoding = len(cloud.points), layout.encoding
    held = {name: each for name, column in cloud.fields.items() if (each := _held(column)) is not None}
    is_whole = count == layout.grid[0] * layout.grid[1]
    if is_whole and layout.zero_rows is not None and len(layout.zero_rows):
        cloud = replace(cloud, points=cloud.points.copy())
        cloud.points[layout.zero_rows[np.isnan(cloud.points[layout.zero_rows]).all(axis=1)]] = 0
    if cloud.points.dtype == np.float64 and encoding != "ascii" and not layout.has_doubles:
        cloud = replace(cloud, points=_single_if_exact(cloud.points))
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


def _points(axes: list[np.ndarray]) -> np.ndarray:
    """A view of the rows where x, y and z are neighbours of one floating type, which spares a copy."""
    first = axes[0]
    if (
        first.dtype.kind == "f"
        and len(first) > 1
        and all(
            each.dtype == first.dtype and each.ctypes.data == first.ctypes.data + at * first.itemsize
            for at, each in enumerate(axes)
        )
    ):
        shape, strides = (len(first), len(axes)), (first.strides[0], first.itemsize)
        return _usable(np.lib.stride_tricks.as_strided(first, shape, strides))
    return stack(axes)


def _zero_holes(points: np.ndarray) -> np.ndarray:
    """The rows of a grid that are 0 0 0. If there is only one, it is a point at the origin."""
    rows = np.flatnonzero(~points.any(axis=1))
    return rows if len(rows) > 1 else rows[:0]


def _single_if_near(points: np.ndarray) -> np.ndarray:
    """Text often has more digits than the float32 that it declares, and map coordinates need them."""
    with np.errstate(over="ignore"):
        return (
            points.astype(np.float32) if fits_float32(points[:: len(points) // _SAMPLE_ROWS + 1]) else points
        )


def _single_if_exact(points: np.ndarray) -> np.ndarray:
    with np.errstate(over="ignore", invalid="ignore"):
        single = points.astype(np.float32)
    if np.array_equal(single, points, equal_nan=True):
        return single
    warnings.warn(
        "The PCD file has its coordinates as doubles, as float32 would round them. PCL's point types and "
        "Open3D's io.read_point_cloud read those as zeros. For them, write .ply.",
        stacklevel=5,
    )
    return points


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
