"""From an E57 file to a cloud, or to its scans one by one."""

import warnings
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from pye57 import libe57

from gpusolve.io.cloud_file import CloudFile, Columns
from gpusolve.io.e57.records import (
    CARTESIAN,
    CARTESIAN_STATE,
    SPHERICAL,
    SPHERICAL_STATE,
    E57Layout,
    E57Station,
    Image,
    field_name,
    pose_of,
)
from gpusolve.io.e57.tree import children, leaves, loaded, opened
from gpusolve.io.files import checked_size
from gpusolve.io.names import NORMALS
from gpusolve.io.stations import joined, placed
from gpusolve.io.stored_scans import StoredScan


def read(path: Path) -> CloudFile:
    checked_size(path)
    with opened(path, "r") as file:
        return joined([placed(*_scan(file, at)) for at in range(len(_scans(file)))])


def list_scans(path: Path) -> list[StoredScan]:
    with opened(path, "r") as file:
        return [
            StoredScan(
                path,
                partial(_scan_at, at=at),
                pose_of({"pose": loaded(node["pose"])} if node.isDefined("pose") else {}),
                title=_text(node, "name"),
                crs=_text(file.root(), "coordinateMetadata"),
                fields=tuple(
                    field_name(name) for name, _ in leaves(libe57.StructureNode(node["points"].prototype()))
                ),
            )
            for at, node in enumerate(_scans(file))
        ]


def _scans(file: Any) -> list[Any]:
    if not (scans := _structures(file, "data3D")):
        raise ValueError("the file holds no scans.")
    if not all(isinstance(each["points"], libe57.CompressedVectorNode) for each in scans):
        raise ValueError("a scan has no table of points.")
    return scans


def _structures(file: Any, name: str) -> list[Any]:
    vector = file.root()[name] if file.root().isDefined(name) else None
    nodes = children(vector) if isinstance(vector, libe57.VectorNode) else []
    return [each for each in nodes if isinstance(each, libe57.StructureNode)]


def _text(node: Any, name: str) -> str | None:
    is_text = node.isDefined(name) and isinstance(node[name], libe57.StringNode)
    return (node[name].value().strip() or None) if is_text else None


def _scan_at(path: Path, at: int) -> CloudFile:
    with opened(path, "r") as file:
        return _scan(file, at)[0]


def _scan(file: Any, at: int) -> tuple[CloudFile, np.ndarray]:
    """The scan in its own frame, and its pose."""
    record = loaded(_scans(file)[at])
    table, pose = record.pop("points"), pose_of(record)
    if table.unread:
        warnings.warn(
            f"{file.fileName()}: fields of text are not read: {', '.join(table.unread)}.", stacklevel=2
        )
    points = _points(table.columns)
    coordinates = (*CARTESIAN, *SPHERICAL)
    fields = {field_name(name): each for name, each in table.columns.items() if name not in coordinates}
    kept = {name: each for name, each in table.columns.items() if name in coordinates}
    kept |= {name: each.copy() for name, each in table.columns.items() if field_name(name) in NORMALS}
    types = {name: column.dtype for name, column in fields.items()}
    station = E57Station(
        points.copy(), np.eye(4), types, record, replace(table, columns=kept), _images(file, at, pose)
    )
    layout = E57Layout(
        stations=(station,),
        root=loaded(file.root(), without=("data3D", "images2D")),
        extensions={
            file.extensionsPrefix(each): file.extensionsUri(each) for each in range(file.extensionsCount())
        },
    )
    return CloudFile(points, fields, layout=layout, crs=_text(file.root(), "coordinateMetadata")), pose


def _points(columns: Columns) -> np.ndarray:
    """NaN where the scan marks the coordinates as no more than a direction, or as meaningless."""
    if all(name in columns for name in CARTESIAN):
        axes, state = [columns[name] for name in CARTESIAN], columns.get(CARTESIAN_STATE)
    elif all(name in columns for name in SPHERICAL):
        distance, azimuth, elevation = (columns[name].astype(np.float64, copy=False) for name in SPHERICAL)
        level = distance * np.cos(elevation)
        axes = [level * np.cos(azimuth), level * np.sin(azimuth), distance * np.sin(elevation)]
        state = columns.get(SPHERICAL_STATE)
    else:
        raise ValueError(f"a scan has no coordinates. Its fields are: {', '.join(columns)}.")
    points = np.stack(axes, axis=1, dtype=np.float64)
    if state is not None:
        points[state != 0] = np.nan
    return points


def _images(file: Any, at: int, pose: np.ndarray) -> tuple[Image, ...]:
    """In the scan's frame. Those that name no scan go with the first."""
    owners = {_text(scan, "guid"): index for index, scan in enumerate(_scans(file))} | {None: 0}
    nodes = _structures(file, "images2D")
    records = [loaded(each) for each in nodes if owners.get(_text(each, "associatedData3DGuid"), 0) == at]
    return tuple(
        Image(each, np.linalg.solve(pose, pose_of(each)) if "pose" in each else None) for each in records
    )
