"""Between an STL file's loose triangles and a cloud with faces."""

import re
from dataclasses import dataclass
from pathlib import Path
from typing import BinaryIO

import numpy as np

from gpusolve.io.cloud_file import CloudFile, Columns, Layout, fits_float32, is_numeric, stack
from gpusolve.io.files import checked_size, read_text
from gpusolve.io.mesh import CORNERS, corners_name, names_beside, triangulate
from gpusolve.io.names import NORMALS, find_normals
from gpusolve.io.stl import ascii, binary

_HEAD_SIZE = 1024
_MIXERS = np.array([0x9E3779B97F4A7C15, 0xC2B2AE3D27D4EB4F, 0x165667B19E3779F9], np.uint64)  # any odd ones


@dataclass(frozen=True)
class StlLayout(Layout):
    title: bytes = b"gpusolve"  # of a binary file
    solids: tuple[str, ...] = ()  # the names in an ASCII file


def read(path: Path) -> CloudFile:
    size = checked_size(path)
    with path.open("rb") as stream:
        if binary.is_binary(stream.read(_HEAD_SIZE), size):
            stream.seek(0)
            title, vectors, attribute = binary.read_facets(stream, size)
            return _mesh(vectors, {"attribute": attribute} if attribute.any() else {}, StlLayout(title=title))
    names, solids = ascii.read_solids(read_text(path, "surrogateescape"))
    solid = np.repeat(np.arange(len(solids), dtype=np.int32), list(map(len, solids)))
    return _mesh(
        np.concatenate(solids), {"solid": solid} if len(solids) > 1 else {}, StlLayout(solids=tuple(names))
    )


def write(stream: BinaryIO, cloud: CloudFile) -> list[str]:
    """Binary, unless the file was ASCII or float32 is too coarse for it."""
    triangles, rows = triangulate(cloud)
    if not len(triangles) or cloud.points.shape[1] != 3:
        raise ValueError("STL holds only triangles in 3D, and this cloud has none. Write .ply or .csv.")
    layout = cloud.layout if isinstance(cloud.layout, StlLayout) else StlLayout()
    table = cloud.elements["face"] if (rows >= 0).all() else {}
    faces = {name: column[rows] for name, column in table.items() if is_numeric(column)}
    normals = find_normals(faces, 3)
    corners = np.take(cloud.points, triangles, axis=0)
    directions = stack([faces[name] for name in normals]) if normals else _normals(corners)
    vectors = np.concatenate([directions[:, None], corners], axis=1)
    if layout.solids or not (cloud.points.dtype == np.float32 or fits_float32(cloud.points)):
        names = layout.solids or (layout.title.strip(b"\0 ").decode(errors="surrogateescape"),)
        kept = _whole_numbers(faces, "solid", len(names))
        solid = kept.get("solid", np.zeros(len(rows)))
        for index, name in enumerate(names):
            ascii.write_solid(stream, re.sub(r"[\0-\x1f]", "", name), vectors[solid == index])
    else:
        kept = _whole_numbers(faces, "attribute", 2**16)
        binary.write_facets(stream, layout.title, vectors, kept.get("attribute", 0))
    is_used = np.zeros(len(cloud.points), bool)
    is_used[triangles] = True
    held = {name: [corners_name(cloud.elements.get(name, {}))] for name in ("face", "tristrips")}
    held["face"] += [*normals, *kept]
    return [*cloud.fields, *names_beside(cloud, held), *([] if is_used.all() else ["points on no face"])]


def _mesh(vectors: np.ndarray, others: Columns, layout: StlLayout) -> CloudFile:
    if not len(vectors):
        raise ValueError("there are no triangles.")
    points, corners = _welded(vectors[:, 1:].reshape(-1, 3))
    normals = dict(zip(NORMALS, np.ascontiguousarray(vectors[:, 0].T), strict=True))
    return CloudFile(points, {}, {"face": {CORNERS: corners.reshape(-1, 3)} | normals | others}, layout)


def _welded(corners: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The distinct points in the order of their first use, and the one that each corner is."""
    with np.errstate(invalid="ignore"):
        bits = (corners + 0.0).view(f"u{corners.itemsize}")  # the sum makes -0.0 and 0.0 alike
    # One key sorts several times faster than three, and two points that share one are still told apart.
    keys = np.zeros(len(bits), np.uint64)
    for column, mixer in zip(bits.T, _MIXERS, strict=True):
        keys = (keys ^ column) * mixer
        keys ^= keys >> np.uint64(32)
    order = np.argsort(keys)
    changes = np.diff(np.take(bits, order, axis=0), axis=0)
    starts = np.flatnonzero(np.r_[True, (changes[:, 0] | changes[:, 1] | changes[:, 2]) != 0])
    firsts = np.minimum.reduceat(order, starts)
    is_first = np.zeros(len(order), bool)
    is_first[firsts] = True
    indices = np.empty(len(order), np.int64)
    indices[order] = np.repeat(np.cumsum(is_first)[firsts] - 1, np.diff(starts, append=len(order)))
    return corners[is_first], indices


def _normals(corners: np.ndarray) -> np.ndarray:
    with np.errstate(all="ignore"):
        normals = np.cross(corners[:, 1] - corners[:, 0], corners[:, 2] - corners[:, 0])
        return np.nan_to_num(normals / np.linalg.norm(normals, axis=1, keepdims=True))


def _whole_numbers(faces: Columns, name: str, end: int) -> Columns:
    """The column of this name, if there is one and it counts from 0 to below `end`."""
    column = faces.get(name)
    if column is None or column.dtype.kind not in "iu" or column.min() < 0 or int(column.max()) >= end:
        return {}
    return {name: column}
