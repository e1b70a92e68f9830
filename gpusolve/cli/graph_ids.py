"""A solved graph in the file's terms: the solver knows rows, and the user knows ids and lines."""

import re
from typing import Any

import numpy as np

from gpusolve.io import GraphFile


def rename_rows(message: str, graph: GraphFile) -> str:
    """The solver's message, with each pose named by its id."""
    return re.sub(
        r"\b(?:(?<=held at )row |poses\[)(\d+)]?", lambda row: f"id {graph.ids[int(row[1])]}", message
    )


def in_file_ids(graph: GraphFile, result: Any) -> dict[str, Any]:
    """What the JSON record holds beside the result's own fields, and its message."""
    assert graph.edge_lines is not None
    is_anchor = np.isin(np.arange(len(graph.ids)), result.anchors)
    order = np.argsort(result.parts, kind="stable")
    parts = np.split(order, np.flatnonzero(np.diff(result.parts[order])) + 1)
    return {
        "message": rename_rows(result.message, graph),
        "ids": graph.ids.tolist(),
        "connected_parts": [
            {"ids": graph.ids[rows].tolist(), "anchors": graph.ids[rows[is_anchor[rows]]].tolist()}
            for rows in parts
        ],
        "rejected_edges": [
            {"ids": graph.ids[graph.edges[row]].tolist(), "line": int(graph.edge_lines[row])}
            for row in result.rejected
        ],
    }
