"""Pose graphs in 2D and 3D, with g2o's error."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import torch

from gpusolve.bad_rows import refuse_rows
from gpusolve.choices import check_choice
from gpusolve.models.graph import read_graph
from gpusolve.models.inputs import Where, as_mask, placement
from gpusolve.models.optimizer import GraphProblem
from gpusolve.models.parts import is_odometry
from gpusolve.models.robust import Watch, consistent_edges
from gpusolve.models.solution import Solution, outcome
from gpusolve.runtime import Array, collective, if_out_of_memory, to_home


@dataclass(frozen=True, eq=False)
class PoseGraphSolution(Solution):
    """`initial_cost` is that of the given poses, or of the start if some were missing.

    Neither cost counts rejected edges.
    """

    poses: Array  # as rows
    parts: Array  # the connected part of each pose. Poses in different parts are not in the same frame
    anchors: Array  # the rows of `poses` that were held
    rejected: Array  # the rows of `edges` that robust mode left out
    start: str  # "given" or "chordal"


@collective
@if_out_of_memory("Use fewer poses or edges, or linear_solver='cg', which stores no factor.")
def solve_pose_graph(
    poses: Array | None,
    edges: Array,
    measurements: Array,
    information: Array | None = None,
    *,
    fixed: Array | None = None,
    start: str = "auto",
    robust: bool = False,
    trusted: Array | None = None,
    **solve_options: Any,
) -> PoseGraphSolution:
    """The poses that best agree with measurements Z = inv(T_i) T_j along `edges`, rows of (i, j).

    Poses and measurements are rows, `x y heading` or `x y z qw qx qy qz`, or homogeneous matrices. `poses`
    may be None, or NaN where unknown: the solve starts from a chordal estimate whenever that costs less,
    unless `start` is "given".

    `information`, one matrix or one for each edge, weighs g2o's error of D = inv(Z) inv(T_i) T_j: its
    translation, then its angle in 2D, or in 3D the vector part of its quaternion with w >= 0.

    `fixed` poses do not move, and a connected part with none is held at its first. `robust=True` first
    rejects the edges that disagree with the rest, other than the `trusted` ones: by default, those between
    consecutive poses. `fixed` and `trusted` are masks or lists of rows. `solve_options` are those of
    `Problem.solve`; `device`, `distributed`, `max_time` and `progress` cover the robust search too.
    """
    home, options = placement(solve_options, poses, edges, measurements, information)
    graph = read_graph(poses, edges, measurements, information, fixed)
    where = Where(device=options.get("device"), distributed=options.get("distributed", False))
    if check_choice("start", start, ("auto", "given")) == "given":
        refuse_rows("poses", ~graph.known, "is missing, so start cannot be 'given'")
    rejected, note = np.empty(0, np.int64), ""
    if robust:
        count = len(graph.edges)
        trusted = is_odometry(graph.edges) if trusted is None else as_mask(trusted, "trusted", count, "edges")
        kept = consistent_edges(graph, trusted, where, watch := Watch(options))
        options["max_time"] = watch.time_left()
        graph, rejected = graph.with_edges(kept), np.flatnonzero(~kept)
        note = f" Rejected {len(rejected)} of the {count - trusted.sum()} edges that were not trusted."
    elif trusted is not None:
        raise ValueError("trusted has no effect unless robust=True.")

    model = GraphProblem(graph, where)
    start, given_cost = model.choose_start(start)
    # Any damping would hold back the bending of long chains, whose curvature is tiny.
    options.setdefault("initial_damping", 0)
    summary = model.problem.solve(**options)

    arrays = {
        "poses": model.poses.value,
        "parts": model.parts.labels,
        "anchors": model.parts.anchors,
        "rejected": rejected,
    }
    fields: dict[str, Any] = outcome(summary) | {
        "message": summary.message + note + model.parts.describe(),
        "initial_cost": given_cost if graph.known.all() else summary.initial_cost,
    }
    return PoseGraphSolution(
        start=start, **fields, **{name: to_home(torch.from_numpy(x), home) for name, x in arrays.items()}
    )
