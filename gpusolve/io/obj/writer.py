"""From a cloud to the lines of an OBJ file, in the order of the file it came from if that still fits."""

import re
from collections.abc import Collection, Iterator
from itertools import chain, islice, takewhile
from pathlib import Path
from typing import BinaryIO

import numpy as np

from gpusolve.io.cloud_file import CloudFile, Columns, is_numeric
from gpusolve.io.mesh import checked_corners, corners_name, names_beside
from gpusolve.io.names import find_normals
from gpusolve.io.obj.faces import format_faces
from gpusolve.io.obj.layout import (
    COLOURS,
    FACE,
    INDICES,
    LABELS,
    NORMAL,
    OTHER,
    POINT,
    TEXTURE,
    TEXTURE_AXES,
    ObjLayout,
)
from gpusolve.io.obj.materials import redirected
from gpusolve.io.ply.lists import join_lists
from gpusolve.io.rows import format_rows

_LINES_AT_ONCE = 65_536
_ABSENT = re.compile(r"( nan)+$")


def write(stream: BinaryIO, cloud: CloudFile) -> list[str]:
    if cloud.points.shape[1] != 3:
        raise ValueError("OBJ holds only 3D points. Write .ply, .npy or .csv.")
    layout = cloud.layout if isinstance(cloud.layout, ObjLayout) else ObjLayout()
    face, texture, normal = (cloud.elements.get(name, {}) for name in ("face", "texture", "normal"))
    extras, extra_names = _extras(cloud.fields, layout)
    texture_names = list(takewhile(texture.__contains__, TEXTURE_AXES))
    listed = find_normals(normal, 3)
    own = () if listed else find_normals(cloud.fields, 3)
    vectors = {
        POINT: [*cloud.points.astype(np.float64).T, *extras],
        TEXTURE: [texture[name] for name in texture_names],
        NORMAL: [normal[name] for name in listed] + [cloud.fields[name] for name in own],
    }
    corners, lengths = checked_corners(cloud)
    if (lengths < 3).any():
        raise ValueError(
            f"OBJ cannot hold face {lengths.argmin()}, which has under three corners. Write .ply."
        )
    counts = [len(columns[0]) if columns else 0 for columns in vectors.values()] + [len(lengths)]
    lists = {kind: _indices(face, kind, lengths, counts[kind]) for kind in (TEXTURE, NORMAL)}
    labels = {name: face[name] for name in LABELS if name in face and face[name].dtype.kind in "UT"}
    is_rearranged = not _still_fits(layout, counts, labels)
    arranged = _arranged(layout, counts, labels) if is_rearranged else layout
    folder = Path(stream.name).parent
    sources = [
        _point_lines(vectors[POINT]),
        _lines("vt", vectors[TEXTURE]),
        _lines("vn", vectors[NORMAL]),
        _face_lines([corners, lists[TEXTURE], corners if own else lists[NORMAL]], lengths),
        (redirected(line, layout.folder, folder) for line in arranged.statements),
    ]
    _interleave(stream, arranged.kinds, sources)
    indexed = [INDICES[kind] for kind, each in lists.items() if each is not None]
    held: dict[str, Collection[str | None]] = {
        "face": [corners_name(face), *indexed, *labels],
        "texture": texture_names,
        "normal": listed,
    }
    dropped = {line.split()[0] for line in layout.statements if is_rearranged and not _stands_alone(line)}
    return [
        *(name for name in cloud.fields if name not in (*extra_names, *own)),
        *names_beside(cloud, held),
        *(f"{keyword} lines" for keyword in sorted(dropped - set(LABELS.values()))),
    ]


def _extras(fields: Columns, layout: ObjLayout) -> tuple[list[np.ndarray], list[str]]:
    """The columns that follow x y z, and the fields that they hold."""
    as_read = layout.fields()
    if as_read and all(np.array_equal(fields.get(name, ()), column) for name, column in as_read.items()):
        return list(layout.extras.T), list(as_read)
    names = list(takewhile(lambda name: name in fields and is_numeric(fields[name]), COLOURS))
    if len(names) >= 3:
        brightest = max(fields[name].max(initial=0) for name in names)
        is_fraction = fields["red"].dtype.kind == "f" and brightest <= 1
        scale = 1 if is_fraction else 255 if brightest <= 255 else 65_535
        return [(fields[name] / scale).astype(np.float32) for name in names], names
    return ([fields["w"]], ["w"]) if "w" in as_read and "w" in fields else ([], [])


def _indices(face: Columns, kind: int, lengths: np.ndarray, count: int) -> np.ndarray | None:
    """The corners' rows among `count` texture places or normals, if the faces list any that fit."""
    if INDICES[kind] not in face or not len(lengths):
        return None
    values, own_lengths = join_lists(face[INDICES[kind]])
    return values.astype(np.int64) if np.array_equal(own_lengths, lengths) and values.max() < count else None


def _still_fits(layout: ObjLayout, counts: list[int], labels: Columns) -> bool:
    as_read = layout.labels() if counts[FACE] else {}
    return (
        np.bincount(layout.kinds, minlength=OTHER)[:OTHER].tolist() == counts
        and as_read.keys() == labels.keys()
        and all(np.array_equal(as_read[name], labels[name]) for name in labels)
    )


def _arranged(layout: ObjLayout, counts: list[int], labels: Columns) -> ObjLayout:
    """One table after the other, with a statement above each face at which a label changes."""
    placed = [(0, line) for line in layout.statements if _stands_alone(line)]
    for name, column in labels.items():
        for row in np.flatnonzero(column != np.concatenate([[""], column[:-1]])):
            placed.append((sum(counts[:FACE]) + int(row), " ".join([LABELS[name], *column[row].split()])))
    placed.sort(key=lambda each: each[0])
    kinds = np.insert(
        np.repeat(np.arange(OTHER, dtype=np.uint8), counts), [each[0] for each in placed], OTHER
    )
    return ObjLayout(kinds=kinds, statements=tuple(each[1] for each in placed))


def _stands_alone(statement: str) -> bool:
    return statement.startswith(("#", "mtllib"))


def _lines(keyword: str, columns: list[np.ndarray]) -> Iterator[str]:
    return (f"{keyword} {row}" for row in chain.from_iterable(format_rows(columns, " ") if columns else ()))


def _point_lines(columns: list[np.ndarray]) -> Iterator[str]:
    lines = _lines("v", columns)
    if not any(np.isnan(column).any() for column in columns[3:]):
        return lines
    return (
        " ".join(words[:4]) + _ABSENT.sub("", " " + words[4])
        for words in (each.split(" ", 4) for each in lines)
    )


def _face_lines(indices: list[np.ndarray | None], lengths: np.ndarray) -> Iterator[str]:
    bounds = np.concatenate([[0], np.cumsum(lengths)])
    for start in range(0, len(lengths), _LINES_AT_ONCE):
        yield from format_faces(indices, bounds[start : start + _LINES_AT_ONCE + 1])


def _interleave(stream: BinaryIO, kinds: np.ndarray, sources: list[Iterator[str]]) -> None:
    """Write the next line of the source that each of `kinds` names."""
    for start in range(0, len(kinds), _LINES_AT_ONCE):
        batch = kinds[start : start + _LINES_AT_ONCE]
        lines = np.empty(len(batch), object)
        for kind, source in enumerate(sources):
            rows = np.flatnonzero(batch == kind)
            lines[rows] = np.fromiter(islice(source, len(rows)), object, len(rows))
        stream.write("\n".join([*lines, ""]).encode(errors="surrogateescape"))
