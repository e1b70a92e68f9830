"""Writing a g2o file: the text that was read, with only the lines whose values changed written anew."""

from pathlib import Path

import numpy as np

from gpusolve.bad_rows import refuse_rows
from gpusolve.io.checks import finite, indices, shaped
from gpusolve.io.files import PathLike, check_writable, named_errors, replacing
from gpusolve.io.g2o.graph_file import FIX, SPACES, GraphFile, Space
from gpusolve.io.g2o.information import symmetric_part
from gpusolve.io.g2o.reader import assemble
from gpusolve.io.g2o.records import has_no_rotation, parse_records
from gpusolve.io.rows import format_rows, write_rows


def write_g2o(path: PathLike, graph: GraphFile) -> None:
    """Write a pose graph with every digit, compressed if its name ends in .gz or .bz2.

    A graph that was read keeps its comments, its order, and every line whose values are unchanged.
    A pose of NaN gets no VERTEX line. An earlier file is replaced only once the new one is whole.
    """
    file = Path(path)
    check_writable(file)
    with named_errors(file):
        lines = _lines(*_checked(graph))
    with replacing(file) as stream:
        write_rows(stream, [np.array(lines, object)], "")


def _lines(graph: GraphFile, space: Space) -> list[str]:
    lines = graph.text.removesuffix("\n").split("\n") if graph.text else []
    if any(line.partition("#")[0].strip() for line in lines) and (edited := _edited(lines, graph, space)):
        return edited
    return [
        *("#" + line.partition("#")[2] for line in lines if "#" in line),
        *_vertex_lines(graph, space, _known(graph)),
        *_fix_lines(graph),
        *_edge_lines(graph, space, np.ones(len(graph.edges), bool)),
    ]


def _edited(lines: list[str], graph: GraphFile, space: Space) -> list[str] | None:
    """The lines with the graph's values. None if poses or edges have been added or removed."""
    records = parse_records(graph.text)
    read = assemble(records, graph.text)
    same_rows = np.array_equal(read.ids, graph.ids) and len(read.edges) == len(graph.edges)
    if records.space is not space or not same_rows or (_known(read) & ~_known(graph)).any():
        return None
    lines = lines.copy()
    vertex_lines = records.vertices.lines[np.argsort(records.vertices.ids)]
    moved = _known(read) & (read.poses != graph.poses).any(axis=1)
    _replace(lines, vertex_lines[moved[_known(read)]], _vertex_lines(graph, space, moved))
    changed = (
        (read.edges != graph.edges).any(axis=1)
        | (read.measurements != graph.measurements).any(axis=1)
        | (read.information != graph.information).any(axis=(1, 2))
    )
    _replace(lines, records.edges.lines[changed], _edge_lines(graph, space, changed))
    if (read.fixed != graph.fixed).any():
        stale = np.unique(records.fixed.lines)
        _replace(lines, stale, [""] * len(stale))
        lines += _fix_lines(graph)
    # g2o looks an id up as soon as it reads it, so new vertices go above every other record.
    top = np.concatenate([vertex_lines, records.edges.lines, records.fixed.lines]).min() - 1
    lines[top:top] = _vertex_lines(graph, space, _known(graph) & ~_known(read))
    return lines


def _replace(lines: list[str], numbers: np.ndarray, records: list[str]) -> None:
    """Each line keeps the comment at its end."""
    for number, record in zip(numbers.tolist(), records, strict=True):
        _, mark, comment = lines[number - 1].partition("#")
        lines[number - 1] = f"{record} #{comment}".lstrip() if mark else record


def _known(graph: GraphFile) -> np.ndarray:
    return ~np.isnan(graph.poses).all(axis=1)


def _vertex_lines(graph: GraphFile, space: Space, rows: np.ndarray) -> list[str]:
    return _tagged(space.vertex_tag, [graph.ids[rows], *graph.poses[rows][:, space.columns].T])


def _edge_lines(graph: GraphFile, space: Space, rows: np.ndarray) -> list[str]:
    measurements = graph.measurements[rows][:, space.columns]
    information = graph.information[rows][:, *space.triangle]
    return _tagged(space.edge_tag, [*graph.ids[graph.edges[rows]].T, *measurements.T, *information.T])


def _fix_lines(graph: GraphFile) -> list[str]:
    return _tagged(FIX, [graph.ids[graph.fixed]])


def _tagged(tag: str, columns: list[np.ndarray]) -> list[str]:
    return [f"{tag} {row}" for rows in format_rows(columns, " ") for row in rows]


def _checked(graph: GraphFile) -> tuple[GraphFile, Space]:
    ids = shaped("ids", graph.ids, (None,), np.int64)
    poses = shaped("poses", graph.poses, (len(ids), None), np.float64)
    space = next((each for each in SPACES if len(each.columns) == poses.shape[1]), None)
    if space is None or not len(ids):
        raise ValueError(f"poses must be (n, 3) or (n, 7) with at least one row, not {poses.shape}.")
    edges = indices("edges", graph.edges, (None, 2), len(ids))
    measurements = finite("measurements", graph.measurements, (len(edges), poses.shape[1]))
    size = space.tangent_size
    information = symmetric_part(finite("information", graph.information, (len(edges), size, size)))
    fixed = shaped("fixed", graph.fixed, (len(ids),), bool)
    checked = GraphFile(ids, poses, edges, measurements, information, fixed, text=graph.text)
    if len(np.unique(ids)) < len(ids):
        raise ValueError("ids must all differ.")
    left_to_edges = ~_known(checked) & np.isin(np.arange(len(ids)), edges)
    refuse_rows("poses", ~np.isfinite(poses) & ~left_to_edges[:, None], "is not finite")
    refuse_rows("poses", has_no_rotation(poses), "has a zero quaternion")
    refuse_rows("measurements", has_no_rotation(measurements), "has a zero quaternion")
    refuse_rows("edges", edges[:, 0] == edges[:, 1], "joins a pose to itself")
    return checked, space
