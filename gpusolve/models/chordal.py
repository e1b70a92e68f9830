"""Rotations for a pose graph that need no start: the chordal relaxation (Martinec and Pajdla, 2007).

An edge asks for R_j = R_i Z. With the matrices no longer required to be rotations that is linear, and the
solution is then projected back. Each row of R is a problem of its own, and the last follows from the rest,
so it is left out.
"""

from typing import Any

import numpy as np

from gpusolve.models.graph import PLANAR, Graph
from gpusolve.runtime import DeviceLike
from gpusolve.solver import SO3, Problem

# Edges that say nothing about rotation still get this share of the others' least weight: a singular system
# would leave every rotation at zero.
_LEAST_SHARE = 1e-3


def _mismatch(first: Any, second: Any, measured: Any) -> Any:
    turn = measured.rotation.matrix()
    return second - (first.reshape(-1, len(turn)) @ turn).reshape(-1)


def _unit(vector: Any) -> Any:
    # Relaxed rotations shrink exponentially with their distance from an anchor, so squares could underflow.
    scaled = vector / np.sum(np.abs(vector))
    return scaled / np.sqrt(scaled @ scaled)


def _nearest_quaternion(rows: Any) -> Any:
    """The diagonals of a rhombus are perpendicular, so this makes both rows so and favours neither."""
    first, second = _unit(rows[:3]), _unit(rows[3:])
    middle, across = _unit(first + second), _unit(first - second)
    first, second = _unit(middle + across), _unit(middle - across)
    return SO3().wrap(np.stack([first, second, np.cross(first, second)])).values


def _project(relaxed: np.ndarray, device: DeviceLike) -> np.ndarray:
    problem = Problem()
    return problem.add_residuals(_nearest_quaternion, problem.add_parameters(relaxed)).evaluate(device)


def _precisions(graph: Graph) -> np.ndarray:
    """Of each edge's rotation. Invalid information is left for the graph's own problem to name."""
    dimension = graph.space.dimension
    traces: Any = sum(graph.matrices[:, axis, axis] for axis in range(dimension, graph.space.freedom))
    is_usable = (traces > 0) & (traces < np.inf)
    if is_usable.all():
        return traces
    return np.where(is_usable, traces, _LEAST_SHARE * traces.min(where=is_usable, initial=1))


def chordal_rotations(
    problem: Problem, graph: Graph, held: np.ndarray, weights: np.ndarray | float, device: DeviceLike
) -> np.ndarray:
    """The rotation columns of each pose, found in the empty `problem`. `weights` scale the information."""
    space, dimension = graph.space, graph.space.dimension
    given = graph.poses[:, dimension:]
    # Starting from zero, the step is the solution itself, and small rows are not lost to cancellation.
    relaxed = np.zeros((len(given), (dimension - 1) * dimension))
    anchored = space.manifold.wrap(graph.poses[held]).rotation.matrix()
    relaxed[held] = anchored[:, :-1].reshape(len(anchored), -1)

    rows = problem.add_parameters(relaxed, constant=held)
    ends = (rows[end] for end in graph.edges.T)
    problem.add_residuals(_mismatch, *ends, graph.measured, information=weights * _precisions(graph))
    summary = problem.solve(device=device, max_iterations=1, initial_damping=0)

    relaxed = rows.value
    if space is PLANAR:
        rotations = np.arctan2(-relaxed[:, 1:], relaxed[:, :1])
    else:
        rotations = _project(relaxed, summary.device)
    return np.where(held[:, None] | np.isnan(rotations), given, rotations)
