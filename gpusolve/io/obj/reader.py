"""From the lines of an OBJ file to a cloud with faces."""

import re
from pathlib import Path

import numpy as np

from gpusolve.io.cloud_file import CloudFile, Columns
from gpusolve.io.files import read_text
from gpusolve.io.lines import Lines, batches
from gpusolve.io.names import NORMALS
from gpusolve.io.obj.faces import parse_faces
from gpusolve.io.obj.layout import (
    FACE,
    INDICES,
    KEYWORDS,
    NORMAL,
    OTHER,
    POINT,
    TEXTURE,
    TEXTURE_AXES,
    ObjLayout,
)
from gpusolve.io.ply.lists import split_lists

_WIDTHS = {POINT: (3, 4, 6, 7), TEXTURE: (1, 2, 3), NORMAL: (3,)}
_NOUNS = ("point", "texture place", "normal")
_CONTINUED = re.compile(r"^(?![ \t]*(?:#|mtllib))(?:.*\\\n)+.*", re.M)
_STATEMENT = re.compile(r"[#$]|[a-z]\w*(\s|$)|\x1a$", re.A)


def read(path: Path) -> CloudFile:
    kinds, statements, faces = [], [], []
    pieces: dict[int, list[np.ndarray]] = {kind: [] for kind in _WIDTHS}
    counts = np.zeros(3, np.int64)
    for batch in batches(_joined(read_text(path, "surrogateescape"))):
        lines = Lines(list(map(str.strip, batch.texts)), batch.numbers)
        kinds.append(kind_of := _kinds(lines))
        statements += _statements(lines.where(kind_of == OTHER))
        above = counts + np.cumsum(kind_of[:, None] == list(_WIDTHS), axis=0)
        counts = above[-1]
        for kind in _WIDTHS:
            if (is_kind := kind_of == kind).any():
                pieces[kind].append(_vectors(lines.where(is_kind), kind))
        if (is_face := kind_of == FACE).any():
            faces.append((*parse_faces(lines.where(is_face), above[is_face]), lines.numbers[is_face]))
    if not counts[POINT]:
        raise ValueError("there are no points: no line starts with 'v'.")
    vertices, textures, normals = map(_padded, pieces.values())
    layout = ObjLayout(
        kinds=np.concatenate(kinds),
        statements=tuple(statements),
        extras=vertices[:, 3:].copy(),
        folder=path.parent.resolve(),
    )
    cloud = CloudFile(np.ascontiguousarray(vertices[:, :3]), layout.fields(), layout=layout)
    corners = np.empty((0, 3), np.int64)
    if faces:
        corners, lengths, numbers = map(np.concatenate, zip(*faces, strict=True))
        _check_range(corners, np.repeat(numbers, lengths), counts)
    # Normals that go with the points one to one are the points' own, as in other formats.
    are_own = counts[NORMAL] == counts[POINT] and np.array_equal(corners[:, NORMAL], corners[:, POINT])
    if faces:
        used = [kind for kind in _WIDTHS if corners[:, kind].max() >= 0 and not (kind == NORMAL and are_own)]
        indices = {INDICES[kind]: split_lists(corners[:, kind].copy(), lengths) for kind in used}
        cloud.elements["face"] = indices | layout.labels()
    if len(textures):
        cloud.elements["texture"] = _named(TEXTURE_AXES, np.nan_to_num(textures))
    if are_own:
        cloud.fields |= _named(NORMALS, normals)
    elif len(normals):
        cloud.elements["normal"] = _named(NORMALS, normals)
    return cloud


def _joined(text: str) -> str:
    """A final backslash continues a line. Blank lines stand in, so that the others keep their numbers."""
    if "\\\n" not in text:
        return text
    return _CONTINUED.sub(lambda found: found[0].replace("\\\n", " ") + "\n" * found[0].count("\n"), text)


def _kinds(lines: Lines) -> np.ndarray:
    heads = np.array(lines.texts, "U3").view(np.uint32).reshape(-1, 3)
    kinds = np.full(len(lines), OTHER, np.uint8)
    for kind, keyword in enumerate(KEYWORDS):
        size = len(keyword)
        kinds[(heads[:, :size] == list(map(ord, keyword))).all(axis=1) & (heads[:, size] <= ord(" "))] = kind
    return kinds


def _statements(lines: Lines) -> list[str]:
    wrong = np.array([not _STATEMENT.match(text) for text in lines.texts], bool)
    lines.refuse(wrong, lambda row: f"{lines.texts[row][:60]!r} is not a statement of an OBJ file.")
    return lines.texts


def _vectors(lines: Lines, kind: int) -> np.ndarray:
    """The numbers after the keyword, with NaN for those that only some of the lines have."""
    keyword, allowed = KEYWORDS[kind], _WIDTHS[kind]
    numbers = Lines([text[len(keyword) :].partition("#")[0] for text in lines.texts], lines.numbers)
    widths = np.fromiter(map(len, map(str.split, numbers.texts)), np.int64, len(lines))
    expected = " or ".join(map(str, allowed))
    lines.refuse(
        ~np.isin(widths, allowed), lambda row: f"'{keyword}' takes {expected} numbers, not {widths[row]}."
    )
    vectors = np.full((len(lines), widths.max()), np.nan)
    vectors[np.arange(widths.max()) < widths[:, None]] = numbers.values(np.float64, finite=False)
    return vectors


def _padded(pieces: list[np.ndarray]) -> np.ndarray:
    width = max((piece.shape[1] for piece in pieces), default=0)
    filled = [
        np.pad(piece, ((0, 0), (0, width - piece.shape[1])), constant_values=np.nan) for piece in pieces
    ]
    return np.concatenate(filled) if filled else np.empty((0, 0))


def _check_range(corners: np.ndarray, line_numbers: np.ndarray, counts: np.ndarray) -> None:
    for row, kind in np.argwhere(corners >= counts)[:1]:
        raise ValueError(
            f"line {line_numbers[row]}: the face refers to {_NOUNS[kind]} {corners[row, kind] + 1}, "
            f"and there are {counts[kind]}."
        )


def _named(names: tuple[str, ...], vectors: np.ndarray) -> Columns:
    return dict(zip(names, np.ascontiguousarray(vectors.T), strict=False))
