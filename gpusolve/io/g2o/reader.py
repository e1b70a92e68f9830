"""Reading a g2o file: its records become one graph."""

import warnings

import numpy as np

from gpusolve.io.files import PathLike, read_text, reading
from gpusolve.io.g2o.graph_file import GraphFile
from gpusolve.io.g2o.information import find_indefinite, nearest_semidefinite
from gpusolve.io.g2o.records import Records, Table, parse_records


def read_g2o(path: PathLike, repair_information: bool = False) -> GraphFile:
    """Read a 2D or 3D pose graph, which may be compressed (.gz, .bz2).

    With `repair_information`, an information matrix with negative eigenvalues has them set to zero,
    with a warning. Otherwise it is an error.

    Raises:
        FileNotFoundError: There is no such file.
        ValueError: The file is damaged. The message names it and the line.
    """
    with reading(path) as file:
        text = read_text(file)
        records = parse_records(text)
        graph = assemble(records, text)
        rows = find_indefinite(graph.information)
        if len(rows):
            others = f", and so do {len(rows) - 1} more" if len(rows) > 1 else ""
            line = records.edges.lines[rows[0]]
            fault = f"line {line}: the information matrix has a negative eigenvalue{others}."
            if not repair_information:
                raise ValueError(
                    f"{fault} The file must hold its upper triangle, row by row. To set negative "
                    "eigenvalues to zero, use --repair-information, or repair_information=True in Python."
                )
            graph.information[rows] = nearest_semidefinite(graph.information[rows])
            warnings.warn(f"{file}: {fault} Negative eigenvalues were set to zero.", stacklevel=2)
        return graph


def assemble(records: Records, text: str) -> GraphFile:
    """The graph with a row for each id on a VERTEX or EDGE line, and the numbers as they stand."""
    space, vertices, edges = records.space, records.vertices, records.edges
    size = len(space.columns)
    ids, rows = np.unique(np.append(vertices.ids, edges.ids), return_inverse=True)
    vertex_rows, edge_rows = np.split(rows, [len(vertices.ids)])
    _check_repeats(vertices)
    _check_fixed(records.fixed, ids)
    order = np.argsort(space.columns)
    poses = np.full((len(ids), size), np.nan)
    poses[vertex_rows] = vertices.values[:, order]
    entries = np.empty((space.tangent_size, space.tangent_size), np.int64)
    entries[space.triangle] = entries.T[space.triangle] = np.arange(size, edges.values.shape[1])
    return GraphFile(
        ids=ids,
        poses=poses,
        edges=edge_rows.reshape(-1, 2),
        measurements=edges.values.take(order, axis=1),
        information=edges.values.take(entries, axis=1),
        fixed=np.isin(ids, records.fixed.ids),
        edge_lines=edges.lines,
        text=text,
    )


def _check_repeats(vertices: Table) -> None:
    _, firsts, groups = np.unique(vertices.ids, return_index=True, return_inverse=True)
    repeats = np.flatnonzero(firsts[groups] != np.arange(len(groups)))
    if len(repeats):
        row = repeats[0]
        raise ValueError(
            f"line {vertices.lines[row]}: id {vertices.ids[row]} is repeated: "
            f"line {vertices.lines[firsts[groups[row]]]} already gives its pose."
        )


def _check_fixed(fixed: Table, ids: np.ndarray) -> None:
    unknown = np.flatnonzero(~np.isin(fixed.ids, ids))
    if len(unknown):
        row = unknown[0]
        raise ValueError(f"line {fixed.lines[row]}: FIX names id {fixed.ids[row]}, which no other line has.")
