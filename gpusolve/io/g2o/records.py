"""From text to tables of vertices, edges and fixed ids, with the checks that need only one line."""

from dataclasses import dataclass

import numpy as np

from gpusolve.io.g2o.graph_file import FIX, SPACES, Space
from gpusolve.io.lines import Lines, batches

_SPACE_OF = {tag: space for space in SPACES for tag in (space.vertex_tag, space.edge_tag)}
_TAGS = (*_SPACE_OF, FIX)
_CODES = {tag: code for code, tag in enumerate(_TAGS)}


@dataclass(frozen=True)
class Table:
    """A row for each record of one kind."""

    lines: np.ndarray
    ids: np.ndarray
    values: np.ndarray  # in the file's order


@dataclass(frozen=True)
class Records:
    space: Space
    vertices: Table
    edges: Table
    fixed: Table  # a row for each id


def parse_records(text: str) -> Records:
    """Every line is a record, a comment, blank, or an error."""
    space = None
    vertices, edges, fixed = [], [], []
    for batch in batches(text):
        for tag, lines in _by_tag(batch):
            if tag == FIX:
                fixed.append(_fixed(lines))
                continue
            space = space or _SPACE_OF[tag]
            if space is not _SPACE_OF[tag]:
                raise ValueError(
                    f"line {lines.numbers[0]}: {tag} cannot follow the {space.name} lines above."
                )
            if tag == space.vertex_tag:
                vertices.append(_vertices(lines, space))
            else:
                edges.append(_edges(lines, space))
    if space is None:
        raise ValueError("there are no VERTEX or EDGE lines.")
    none = Lines([], np.empty(0, np.int64))
    return Records(
        space,
        _joined([_vertices(none, space), *vertices]),
        _joined([_edges(none, space), *edges]),
        _joined([_fixed(none), *fixed]),
    )


def _by_tag(batch: Lines) -> list[tuple[str, Lines]]:
    """The lines of each tag, without the tag and comments, in the order in which the tags first appear."""
    words = [text.partition("#")[0].split(None, 1) for text in batch.texts]
    records = batch.where(np.fromiter(map(bool, words), bool, len(words)))
    words = list(filter(None, words))
    tags = [each[0] for each in words]
    codes = np.array([_CODES.get(tag, -1) for tag in tags], np.int64)
    records.refuse(codes < 0, lambda row: _unknown_tag(tags[row]))
    records.refuse(np.fromiter(map(len, words), int) < 2, lambda row: f"{tags[row]} has no values.")
    rest = Lines([each[1] for each in words], records.numbers)
    return [(tag, rest.where(codes == _CODES[tag])) for tag in dict.fromkeys(tags)]


def _unknown_tag(tag: str) -> str:
    return f"unknown tag {tag[:40]!r}. The tags are {', '.join(_TAGS)}, and comments start with #."


def _vertices(lines: Lines, space: Space) -> Table:
    ids, values = lines.table(1, len(space.columns), f"id {space.pose_names}")
    _check_quaternions(lines, values)
    return Table(lines.numbers, ids[:, 0], values)


def _edges(lines: Lines, space: Space) -> Table:
    size, entries = len(space.columns), len(space.triangle[0])
    expected = f"two ids, {space.pose_names}, and {entries} of the information matrix"
    ids, values = lines.table(2, size + entries, expected)
    _check_quaternions(lines, values[:, :size])
    lines.refuse(ids[:, 0] == ids[:, 1], lambda row: f"the edge joins pose {ids[row, 0]} to itself.")
    return Table(lines.numbers, ids, values)


def _fixed(lines: Lines) -> Table:
    ids = lines.values(np.int64)
    counts = np.array([len(text.split()) for text in lines.texts], np.int64)
    return Table(np.repeat(lines.numbers, counts), ids, np.empty((len(ids), 0)))


def _check_quaternions(lines: Lines, poses: np.ndarray) -> None:
    lines.refuse(has_no_rotation(poses), lambda _: "the quaternion is zero. No rotation is 0 0 0 1.")


def has_no_rotation(poses: np.ndarray) -> np.ndarray:
    """Whether each pose has a quaternion that cannot be scaled to length one."""
    quaternions = poses[:, 3:]
    return (np.einsum("ij,ij->i", quaternions, quaternions) == 0) & (quaternions.size > 0)


def _joined(tables: list[Table]) -> Table:
    return Table(
        np.concatenate([table.lines for table in tables]),
        np.concatenate([table.ids for table in tables]),
        np.concatenate([table.values for table in tables]),
    )
