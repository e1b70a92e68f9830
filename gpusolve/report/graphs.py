"""The report on a pose graph."""

from typing import Any

import numpy as np

from gpusolve.models import PoseGraphSolution
from gpusolve.models.inputs import as_indices
from gpusolve.report.charts import BLUE, GREEN, RED, history, legend
from gpusolve.report.maps import Map, bounds
from gpusolve.report.page import Panel, Report, Table
from gpusolve.report.parts import drawn_parts, parts_note
from gpusolve.report.values import floats, sample, solve_table, text, verdict_of
from gpusolve.runtime import as_array

_MOST_LINES = 15_000


def graph(
    solution: PoseGraphSolution, edges: Any, *, ids: Any = None, lines: Any = None, name: Any = None
) -> Report:
    """The figures "trajectory" and "history". Further connected parts are "trajectory_part_1" and so on.

    Args:
        solution: of `solve_pose_graph`.
        edges: as they were given there.
        ids: what the page calls each pose. By default, its row.
        lines: the line of each edge in its file.
        name: of the graph.
    """
    poses = floats(solution.poses)
    places = poses[:, : 2 if poses.shape[1] == 3 else 3]
    parts, anchors, rejected = (
        as_array(each, "the solution") for each in (solution.parts, solution.anchors, solution.rejected)
    )
    edges = as_array(as_indices(edges, "edges", (len(edges), 2), len(poses), "poses"), "edges")
    if len(rejected) and rejected.max() >= len(edges):
        raise ValueError(f"The solution rejects edge {rejected.max()}, and edges has {len(edges)} rows.")
    ids = np.arange(len(poses)) if ids is None else as_array(ids, "ids")
    is_rejected = np.isin(np.arange(len(edges)), rejected)

    panels, drawn = {}, drawn_parts(parts, "poses")
    for part in drawn:
        within = part.members[edges].all(axis=1)
        view = Map(bounds(places[part.members], strays=0))
        _draw(view, places, edges[within & ~is_rejected], edges[within & is_rejected])
        held = anchors[part.members[anchors]]
        view.dots(sample(places[held], 200), "black", marker="^", markersize=8, label="held", zorder=5)
        legend(view.figure)
        caption = "The poses as solved." if solution.success else "Where the solve ended: not poses to use."
        if (within & is_rejected).any():
            caption += " A red line joins two poses whose measurement disagreed with the rest."
        panels[f"trajectory{part.suffix}"] = Panel(f"Trajectory{part.aside}", view.figure, caption)
    panels["history"] = history(
        solution.summary.history,
        caption=f"It begins at the {solution.start} start, and omits rejected edges.",
    )

    numbers, firsts, sizes = np.unique(parts, return_index=True, return_counts=True)
    by_part = np.column_stack([numbers, sizes, ids[firsts]]).astype(str).tolist() if len(numbers) > 1 else []
    where = rejected if lines is None else as_array(lines, "lines")[rejected]
    left_out = np.column_stack([where, ids[edges[rejected]]]).astype(str).tolist()
    highlights = {
        "Cost": text(solution.cost),
        "Initial cost": text(solution.initial_cost),
        "Poses": text(len(poses)),
        "Rejected edges": f"{len(rejected):,} of {len(edges):,}",
    }
    tables = [
        Table("Rejected edges", left_out, ("row" if lines is None else "line", "from", "to")),
        Table("Parts", by_part, ("part", "poses", "first pose")),
        solve_table(solution),
    ]
    verdict = verdict_of(solution, parts_note(len(numbers), len(drawn)))
    return Report("Pose graph" if name is None else f"Pose graph {name}", verdict, highlights, panels, tables)


def _draw(view: Map, places: np.ndarray, kept: np.ndarray, rejected: np.ndarray) -> None:
    is_step = np.abs(kept[:, 0] - kept[:, 1]) == 1
    # One line through the steps, broken where they are, is quick at any length.
    firsts = np.unique(kept[is_step].min(axis=1))
    path = np.full_like(places, np.nan)
    path[firsts], path[firsts + 1] = places[firsts], places[firsts + 1]
    ends = firsts[~np.isin(firsts + 1, firsts)] + 2
    path = np.insert(path, ends, np.nan, axis=0)
    width = 1.3 if len(kept) < 3000 else 0.6
    for axes, plane in view.views() if len(firsts) else ():
        axes.plot(*path[:, plane].T, color=BLUE, linewidth=width, label="trajectory", zorder=3)
    view.lines(
        places[sample(kept[~is_step], _MOST_LINES)], GREEN, "closures", linewidths=0.7 * width, alpha=0.6
    )
    style = {"linewidths": 1.3} if len(rejected) < 30 else {"linewidths": 0.5, "alpha": 0.5}
    view.lines(places[sample(rejected, _MOST_LINES // 5)], RED, "rejected", zorder=4, **style)
