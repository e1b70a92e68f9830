"""Where each of a cloud's fields goes: into the point format's own, or into extra bytes."""

import io
import itertools
from collections.abc import Collection
from dataclasses import dataclass, field, replace

import laspy
import numpy as np
from laspy.extradims import get_id_for_extra_dim_type
from laspy.point.dims import OLD_LASPY_NAMES
from laspy.vlrs.known import ExtraBytesStruct

from gpusolve.io.cloud_file import CloudFile, Columns, is_numeric, split_list
from gpusolve.io.colours import COLOURS
from gpusolve.io.las.grid import Grid, grid_for
from gpusolve.io.las.header import Header
from gpusolve.io.las.layout import LasLayout
from gpusolve.io.las.packing import field_names, fits
from gpusolve.io.las.records import LONGEST_VLR

_LONGEST_NAME = 32  # bytes
_MOST_EXTRAS = LONGEST_VLR // ExtraBytesStruct.size()


@dataclass
class Arrangement:
    layout: LasLayout
    columns: Columns  # by their names in the file, each of which holds its column
    renamed: dict[str, list[str]] = field(default_factory=dict)
    left_out: list[str] = field(default_factory=list)


def arrange(cloud: CloudFile, bounds: np.ndarray) -> Arrangement:
    """A cloud from a LAS file keeps that file's version, point format and resolution."""
    if isinstance(layout := cloud.layout, LasLayout):
        if len(cloud.points):
            layout = replace(layout, grid=layout.grid.around(bounds))
        columns, others = standard_fields(cloud.fields, layout)
    else:
        layout = new_layout(cloud, bounds, grid_for(cloud.points, bounds))
        columns, others = standard_fields(with_wide_colours(cloud.fields), layout)
        for name in "return_number", "number_of_returns":
            columns.setdefault(name, np.ones(len(cloud.points), np.uint8))
    arranged = Arrangement(layout.with_crs(cloud.crs), columns)
    _add_extras(arranged, others)
    return arranged


def _add_extras(arranged: Arrangement, fields: Columns) -> None:
    """A field that its earlier description still suits keeps it."""
    layout = arranged.layout
    kept = {each.name: each for each in layout.extras if _suits(each, fields.get(each.name))}
    if len(kept) == len(fields) == len(layout.extras):
        arranged.columns |= fields
        return
    point_format, described = laspy.PointFormat(layout.point_format.id), layout.descriptors()
    reserved = {*point_format.dimension_names, *point_format.dtype().names, *OLD_LASPY_NAMES}
    descriptors: list[ExtraBytesStruct] = []
    for name, column in fields.items():
        is_kept = name in kept and name in described
        parts = {name: column} if is_kept else _storable(name, column)
        if not parts or len(descriptors) + len(parts) > _MOST_EXTRAS:
            arranged.left_out.append(name)
        elif is_kept:
            point_format.dimensions.append(kept[name])
            descriptors.append(described[name])
            arranged.columns[name] = column
        else:
            for title, part in parts.items():
                free = _free_name(title, reserved | arranged.columns.keys() | (fields.keys() - {name}))
                stored = np.dtype((part.dtype, part.shape[1:]))
                point_format.add_extra_dimension(laspy.ExtraBytesParams(free, stored))
                descriptors.append(_descriptor(free, stored))
                arranged.columns[free] = part
                if free != name:
                    arranged.renamed.setdefault(name, []).append(free)
    arranged.layout = replace(layout, point_format=point_format).describing(descriptors)


def new_layout(cloud: CloudFile, bounds: np.ndarray, grid: Grid) -> LasLayout:
    """LAS 1.4, in the smallest point format that has a place for the most fields, and from 6 on if it can."""
    names = {name.lower() for name in cloud.fields}
    point_format = max(
        map(laspy.PointFormat, sorted(laspy.supported_point_formats())),
        key=lambda each: (len(names.intersection(field_names(each))), each.id >= 6, -each.size),
    )
    header = laspy.LasHeader(version="1.4", point_format=point_format)
    header.generating_software = "gpusolve"
    header.global_encoding.wkt = point_format.id >= 6
    header.write_to(contents := io.BytesIO())
    return LasLayout(
        header=Header(contents.getvalue()),
        point_format=point_format,
        grid=grid,
        centre=bounds.mean(axis=0),
    )


def with_wide_colours(fields: Columns) -> Columns:
    """LAS colours span 16 bits. Times 257, the high byte is the 8-bit colour, and white stays white."""
    names = [name for name in fields if name.lower() in COLOURS]
    byte = laspy.DimensionInfo.from_dtype("colour", np.dtype(np.uint8))
    if len(names) != 3 or not all(
        fields[name].dtype != np.uint16 and fits(fields[name], byte) for name in names
    ):
        return fields
    if all(fields[name].dtype.kind == "f" and fields[name].max(initial=0) <= 1 for name in names):
        return fields | {name: fields[name] * np.float32(65535) for name in names}
    return fields | {name: fields[name].astype(np.uint16) * np.uint16(257) for name in names}


def standard_fields(fields: Columns, layout: LasLayout) -> tuple[Columns, Columns]:
    """The fields that the point format holds exactly, and the others."""
    point_format = layout.point_format
    extras = set(point_format.extra_dimension_names)
    places = set(field_names(point_format)) - extras
    columns, others = {}, {}
    for name, column in fields.items():
        place = name if name in extras or name.lower() in fields else name.lower()
        is_free = place in places and place not in columns
        if is_free and fits(column, point_format.dimension_by_name(place)):
            columns[place] = column
            continue
        others[name] = column
        if is_free and place in ("intensity", *COLOURS) and is_numeric(column):
            columns[place] = _for_viewers(column, is_colour=place in COLOURS)
    return columns, others


def _for_viewers(column: np.ndarray, is_colour: bool) -> np.ndarray:
    """Values that 16 bits cannot hold, stretched over them. Viewers seldom show extra bytes."""
    values = np.nan_to_num(column.astype(np.float64), nan=0, posinf=0, neginf=0)
    low, high = values.min(initial=0), values.max(initial=1)
    if is_colour and high > 1:
        high = max(high, 255)
    return np.rint((values - low) / (high - low) * 65535).astype(np.uint16)


def _suits(dimension: laspy.DimensionInfo, column: np.ndarray | None) -> bool:
    if column is None:
        return False
    return (dimension.is_scaled or column.dtype == dimension.dtype.base) and fits(column, dimension)


def _storable(name: str, column: np.ndarray) -> Columns:
    """Extra bytes are numbers, alone or in twos or threes. Longer lists are split, and the rest left out."""
    if column.dtype.kind not in "biuf" or column.ndim > 2 or column.dtype.itemsize > 8:
        return {}
    least = np.float32 if column.dtype.kind == "f" else np.uint8 if column.dtype.kind == "b" else column.dtype
    column = column.astype(np.promote_types(column.dtype, least), copy=False)
    return {name: column} if column.ndim == 1 or column.shape[1] in (2, 3) else split_list(name, column)


def _free_name(name: str, taken: Collection[str]) -> str:
    stem = (f"original_{name}" if name in taken else name).encode()
    endings = itertools.chain([""], (f"_{count}" for count in itertools.count(2)))
    names = (stem[: _LONGEST_NAME - len(ending)].decode(errors="ignore") + ending for ending in endings)
    return next(each for each in names if each not in taken)


def _descriptor(name: str, stored: np.dtype) -> ExtraBytesStruct:
    """One that states no range, scale or mark for missing values."""
    descriptor = ExtraBytesStruct.from_buffer_copy(bytes(ExtraBytesStruct.size()))
    descriptor.name, descriptor.data_type = name.encode(), get_id_for_extra_dim_type(stored)
    return descriptor
