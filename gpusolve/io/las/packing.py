"""Between columns and the point records, which interleave them."""

from collections.abc import Iterable

import laspy
import numpy as np
from laspy.point.dims import get_sub_fields_dict

from gpusolve.io.cloud_file import Columns, blocks
from gpusolve.io.las.grid import Grid

STORED_AXES = ("X", "Y", "Z")


def field_names(point_format: laspy.PointFormat) -> list[str]:
    return [name for name in point_format.dimension_names if name not in STORED_AXES]


def empty_columns(point_format: laspy.PointFormat, names: Iterable[str], count: int) -> Columns:
    """Bit fields are uint8, and fields with a scale float64."""
    columns = {}
    for name in names:
        dimension = point_format.dimension_by_name(name)
        stored = dimension.dtype or np.dtype(np.uint8)
        columns[name] = np.empty((count, *stored.shape), np.float64 if dimension.is_scaled else stored.base)
    return columns


def unpack(
    records: np.ndarray, point_format: laspy.PointFormat, grid: Grid, points: np.ndarray, fields: Columns
) -> None:
    """Fill the points and the fields, which are as long as the records."""
    bits, scaled = _encodings(point_format)
    for rows in blocks(len(records)):
        block = records[rows]
        for axis, name in enumerate(STORED_AXES):
            np.add(block[name] * grid.scales[axis], grid.offsets[axis], out=points[rows, axis])
        flags = {byte: block[byte].copy() for byte in {bits[name][0] for name in fields if name in bits}}
        for name, column in fields.items():
            if name in bits:
                byte, mask, shift = bits[name]
                np.right_shift(flags[byte] & mask, shift, out=column[rows])
            elif name in scaled:
                column[rows] = block[name] * scaled[name].scales + scaled[name].offsets
            else:
                column[rows] = block[name]


def pack(
    records: np.ndarray, point_format: laspy.PointFormat, grid: Grid, points: np.ndarray, fields: Columns
) -> None:
    """Store points and fields that are known to fit. The bit fields among them must be zero beforehand."""
    bits, scaled = _encodings(point_format)
    for rows in blocks(len(records)):
        block = records[rows]
        for axis, name in enumerate(STORED_AXES):
            block[name] = np.rint((points[rows, axis] - grid.offsets[axis]) / grid.scales[axis])
        flags = {byte: block[byte].copy() for byte in {bits[name][0] for name in fields if name in bits}}
        for name, column in fields.items():
            if name in bits:
                byte, _, shift = bits[name]
                flags[byte] |= column[rows].astype(np.uint8, copy=False) * np.uint8(1 << shift)
            elif name in scaled:
                block[name] = np.clip(_steps(column[rows], scaled[name]), *_range(scaled[name]))
            else:
                block[name] = column[rows]
        for byte, values in flags.items():
            block[byte] = values


def fits(column: np.ndarray, dimension: laspy.DimensionInfo) -> bool:
    """Whether the dimension holds these values: exactly, or to its own step if it has a scale."""
    stored = dimension.dtype or np.dtype(np.uint8)
    if column.shape[1:] != stored.shape or column.dtype.kind not in "biuf":
        return False
    if not column.size:
        return True
    if dimension.is_scaled:
        # A unit vector that was rounded can turn to a step beyond the range, and is clipped.
        ends = _steps(np.array([column.min(axis=0), column.max(axis=0)]), dimension)
        least, most = _range(dimension)
        return stored.base.kind == "f" or bool(least - 1 <= ends.min() <= ends.max() <= most + 1)
    if column.dtype != stored.base:
        with np.errstate(invalid="ignore", over="ignore"):
            cast = column.astype(stored.base)
            if not (
                np.array_equal(cast, column, True) and np.array_equal(cast.astype(column.dtype), column, True)
            ):
                return False
    return dimension.dtype is not None or bool(column.max() <= dimension.max)


def _steps(values: np.ndarray, dimension: laspy.DimensionInfo) -> np.ndarray:
    with np.errstate(all="ignore"):  # a scale of 0 gives steps that fit nothing
        steps = (values - dimension.offsets) / dimension.scales
    return steps if dimension.dtype.base.kind == "f" else np.rint(steps)


def _range(dimension: laspy.DimensionInfo) -> tuple[float, float]:
    stored = dimension.dtype.base
    return (-np.inf, np.inf) if stored.kind == "f" else (np.iinfo(stored).min, np.iinfo(stored).max)


def _encodings(
    point_format: laspy.PointFormat,
) -> tuple[dict[str, tuple[str, int, int]], dict[str, laspy.DimensionInfo]]:
    """The byte, mask and shift of each bit field; and the fields that have a scale."""
    bits = {
        name: (byte, field.mask, (field.mask & -field.mask).bit_length() - 1)
        for name, (byte, field) in get_sub_fields_dict(point_format.id).items()
    }
    return bits, {each.name: each for each in point_format.extra_dimensions if each.is_scaled}
