"""From clouds to an E57 file. A scan that has only moved keeps its stored numbers, and gets a new pose."""

import uuid
from collections.abc import Iterable
from typing import Any, BinaryIO

import numpy as np
from pye57 import libe57

from gpusolve.io.cloud_file import CloudFile, Columns, in_single_columns
from gpusolve.io.colours import COLOURS, eight_bit
from gpusolve.io.e57.numbers import Number
from gpusolve.io.e57.records import (
    CARTESIAN,
    CARTESIAN_STATE,
    EXTENSIONS,
    SPHERICAL,
    SPHERICAL_STATE,
    E57Layout,
    E57Station,
    as_held,
    element_name,
    field_name,
    own_element_name,
    with_pose,
)
from gpusolve.io.e57.tree import Table, opened, store
from gpusolve.io.stations import separated

_INVALID = 2
_STATE = Number(0, 0, _INVALID, np.dtype("u1"))


def write(stream: BinaryIO, cloud: CloudFile) -> list[str]:
    return write_scans(stream, [cloud])


def write_scans(stream: BinaryIO, clouds: Iterable[CloudFile]) -> list[str]:
    """The first cloud gives the CRS and the file's own records."""
    left_out: list[str] = []
    with opened(stream.name, "w") as file:
        file.extensionsAdd("", libe57.E57_V1_0_URI)
        root = file.root()
        for cloud in clouds:
            layout = cloud.layout if isinstance(cloud.layout, E57Layout) else E57Layout()
            _declare(file, layout.extensions)
            if not root.isDefined("data3D"):
                for name, value in _root(layout, cloud.crs).items():
                    store(root, name, value)
            images = [image for station in layout.stations for image in station.images]
            for scan, pose, origin in separated(cloud, as_held):
                station = origin if isinstance(origin, E57Station) else None
                title = (origin and origin.title) or f"Scan {root['data3D'].childCount() + 1}"
                table, lacking = _table(scan, station)
                prefixes = {name.partition(":")[0] for name in table.prototype}
                _declare(file, {prefix: uri for prefix, uri in EXTENSIONS.items() if prefix in prefixes})
                record = _record(table, station, title)
                store(root["data3D"], None, with_pose(record, pose) | {"points": table})
                left_out += lacking
            for image in images:
                store(
                    root["images2D"],
                    None,
                    image.record if image.pose is None else with_pose(image.record, image.pose),
                )
    return list(dict.fromkeys(left_out))


def _declare(file: Any, extensions: dict[str, str]) -> None:
    declared = {file.extensionsPrefix(at) for at in range(file.extensionsCount())}
    for prefix, uri in extensions.items():
        if prefix not in declared:
            file.extensionsAdd(prefix, uri)


def _root(layout: E57Layout, crs: str | None) -> dict[str, Any]:
    required = {
        "formatName": "ASTM E57 3D Imaging Data File",
        "guid": _new_guid(),
        "versionMajor": Number.plain("i8", 1),
        "versionMinor": Number.plain("i8", 0),
    }
    return required | layout.root | {"coordinateMetadata": crs or "", "data3D": [], "images2D": []}


def _new_guid() -> str:
    return f"{{{uuid.uuid4()}}}"


def _table(scan: CloudFile, station: E57Station | None) -> tuple[Table, list[str]]:
    """The scan's points, and the fields that those lack."""
    stored = station.table if station else Table({}, {})
    elements = {field_name(name): name for name in stored.prototype}
    fields, left_out = _held_fields(scan.fields)
    if station and station.is_unchanged(scan.points) and _keeps_states(scan, stored):
        columns = {name: each for name, each in stored.columns.items() if name in (*CARTESIAN, *SPHERICAL)}
        prototype = {name: stored.prototype[name] for name in columns}
    else:
        is_missing = ~np.logical_and.reduce([np.isfinite(axis) for axis in scan.points.T])
        points = np.where(is_missing[:, None], 0, scan.points) if is_missing.any() else scan.points
        columns = dict(zip(CARTESIAN, points.T, strict=True))
        prototype = dict.fromkeys(CARTESIAN, Number.plain(points.dtype))
        states = [fields.pop(name) for name in (CARTESIAN_STATE, SPHERICAL_STATE) if name in fields]
        if states or is_missing.any():
            columns[CARTESIAN_STATE] = is_missing * np.uint8(_INVALID)
            prototype[CARTESIAN_STATE] = _STATE
    if channels := _coarse_colours(fields, elements.get("red")):
        columns |= dict(zip(map(element_name, COLOURS), channels, strict=True))
        prototype |= dict.fromkeys(map(element_name, COLOURS), Number.plain("u1"))
        elements |= {name: own_element_name(name) for name in COLOURS}
    for field, column in fields.items():
        name = elements.get(field) or element_name(field)
        if name in stored.columns and np.allclose(column, stored.columns[name], 0, 1e-6, equal_nan=True):
            column = stored.columns[name]  # normals, turned there and back
        number = stored.prototype.get(name)
        columns[name] = column
        prototype[name] = number if number and number.holds(column) else Number.plain(column.dtype)
    order = [name for name in stored.prototype | prototype if name in prototype]
    return Table({name: prototype[name] for name in order}, columns), [*left_out, *stored.unread]


def _coarse_colours(fields: Columns, stored_as: str | None) -> list[np.ndarray]:
    """Colours in 8 bits, which is all that pye57 reads, if finer ones must go beside them."""
    if stored_as == element_name("red"):
        return []
    channels, is_exact = eight_bit(fields)
    return channels if stored_as or not is_exact else []


def _keeps_states(scan: CloudFile, stored: Table) -> bool:
    """Whether the field that marks the missing returns, which the stored coordinates need, still does."""
    name = CARTESIAN_STATE if CARTESIAN[0] in stored.prototype else SPHERICAL_STATE
    if name not in scan.fields:
        return name not in stored.prototype
    return np.array_equal(scan.fields[name] != 0, np.isnan(scan.points[:, 0]))


def _held_fields(given: Columns) -> tuple[Columns, list[str]]:
    fields, left_out = in_single_columns(given, 3, "biuf")
    for name, column in list(fields.items()):
        if column.itemsize > 8 or (column.dtype == np.uint64 and column.max(initial=0) >= 2**63):
            del fields[name]
            left_out.append(name)
    if "red" in fields and fields["red"].dtype == np.int64:  # from text
        channels, is_exact = eight_bit(fields)
        fields |= dict(zip(COLOURS, channels, strict=True)) if is_exact else {}
    return fields, left_out


def _record(table: Table, station: E57Station | None, title: str) -> dict[str, Any]:
    """The scan's header, with the bounds and limits that its points now have."""
    record: dict[str, Any] = dict(station.record) if station else {"guid": _new_guid(), "name": title}
    earlier = station.table if station else Table({}, {})
    columns = table.columns
    if CARTESIAN[0] in columns and columns[CARTESIAN[0]] is not earlier.columns.get(CARTESIAN[0]):
        record.pop("sphericalBounds", None)
        valid = columns[CARTESIAN_STATE] == 0 if CARTESIAN_STATE in columns else slice(None)
        axes = zip("xyz", CARTESIAN, strict=True)
        record["cartesianBounds"] = _limits({axis: columns[name][valid] for axis, name in axes}, "f8")
    new = {
        name: each
        for name, each in columns.items()
        if table.prototype[name] is not earlier.prototype.get(name)
    }
    if "intensity" in new:
        record["intensityLimits"] = _limits({"intensity": new["intensity"]})
    if colours := {name: columns[name] for name in map(element_name, COLOURS) if name in new}:
        most = max(np.fmax.reduce(each, initial=0) for each in colours.values())
        least_top = 1 if next(iter(colours.values())).dtype.kind == "f" else 255
        top = next((each for each in (least_top, 255, 65535) if most <= each), most)
        record["colorLimits"] = _limits({name: np.array([0, top]) for name in colours})
    if "rowIndex" in new and "columnIndex" in new:
        indices = {"row": new["rowIndex"], "column": new["columnIndex"]}
        record["indexBounds"] = _limits(indices | {"return": columns.get("returnIndex", np.zeros(1))}, "i8")
    return record


def _limits(columns: Columns, dtype: str | None = None) -> dict[str, Number]:
    limits = {}
    for name, column in columns.items():
        finite = column[np.isfinite(column)] if not np.isfinite(column).all() else column
        ends = (finite.min(), finite.max()) if len(finite) else (0, 0)
        for end, value in zip(("Minimum", "Maximum"), ends, strict=True):
            limits[name + end] = Number.plain(dtype or ("f8" if column.dtype.kind == "f" else "i8"), value)
    return limits
