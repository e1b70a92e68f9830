"""Rotations for a pose graph that need no start: the chordal relaxation.

An edge asks for R_j = R_i Z. With the unknowns no longer required to be rotations that is linear, and the
solution is then projected back. They may be quaternions (Govindu, 2001) or matrices (Martinec and Pajdla,
2007). Where noisy loops disagree the solution shrinks, exponentially with the distance from an anchor. A
matrix shrinks unevenly, and a few hundred edges away has lost its rank, which a quaternion cannot. But
quaternions need signs, so matrices serve where those are in doubt.
"""

import sys
from collections.abc import Callable
from typing import Any

import numpy as np

from gpusolve.models.graph import PLANAR, SPATIAL, Graph
from gpusolve.models.signs import consistent_signs
from gpusolve.runtime import DeviceLike
from gpusolve.solver import SO3, Problem

# Edges that say nothing about rotation still get this share of the others' least weight: a singular system
# would leave every rotation at zero.
_LEAST_SHARE = 1e-3
# Of an iterative linear solver, which must resolve the shrunken unknowns too.
_QUATERNION_TOLERANCE, _MATRIX_TOLERANCE = 1e-4, 1e-8


def _quaternion_mismatch(first: Any, second: Any, measured: Any, sign: Any) -> Any:
    """Unlike `wrap`, `element` does not normalise, so the product is linear."""
    return second - sign * (SO3().element(first) @ SO3().element(measured)).values


def _matrix_mismatch(first: Any, second: Any, measured: Any) -> Any:
    """Each row of R is a problem of its own. The last follows from the rest, so it is left out."""
    turn = measured.rotation.matrix()
    return second - (first.reshape(-1, len(turn)) @ turn).reshape(-1)


def _unit(vector: Any) -> Any:
    scaled = vector / np.sum(np.abs(vector))  # its squares could underflow
    return scaled / np.sqrt(scaled @ scaled)


def _nearest_quaternion(rows: Any) -> Any:
    """The diagonals of a rhombus are perpendicular, so this makes both rows so and favours neither."""
    first, second = _unit(rows[:3]), _unit(rows[3:])
    middle, across = _unit(first + second), _unit(first - second)
    first, second = _unit(middle + across), _unit(middle - across)
    return SO3().wrap(np.stack([first, second, np.cross(first, second)])).values


def _usable(quaternions: np.ndarray) -> np.ndarray:
    """In place: the identity stands in for those that have shrunk to nothing."""
    is_usable = np.einsum("ij,ij->i", quaternions, quaternions) > sys.float_info.min
    if not is_usable.all():
        quaternions[~is_usable] = 1, 0, 0, 0
    return quaternions


def _precisions(graph: Graph) -> np.ndarray:
    """Of each edge's rotation. Invalid information is left for the graph's own problem to name."""
    matrices = graph.matrices
    traces: Any = sum(matrices[:, axis, axis] for axis in range(graph.space.dimension, graph.space.freedom))
    is_usable = (traces > 0) & (traces < np.inf)
    if is_usable.all():
        return traces
    return np.where(is_usable, traces, _LEAST_SHARE * traces.min(where=is_usable, initial=1))


def chordal_rotations(problem: Problem, graph: Graph, anchors: np.ndarray, device: DeviceLike) -> np.ndarray:
    """The rotation columns of each pose, found in the empty `problem`. Quaternions have any length."""
    count, anchored = len(graph.poses), graph.poses[anchors]

    def relax(
        mismatch: Callable[..., Any], at_anchors: np.ndarray, tolerance: float, *data: Any
    ) -> np.ndarray:
        # Starting from zero, the step is the solution itself, and small rows are not lost to cancellation.
        initial, held = np.zeros((count, at_anchors[0].size)), np.zeros(count, bool)
        initial[anchors], held[anchors] = at_anchors.reshape(len(anchors), -1), True
        unknowns = problem.add_parameters(initial, constant=held)
        ends = (unknowns[end] for end in graph.edges.T)
        problem.add_residuals(mismatch, *ends, *data, information=_precisions(graph))
        problem.solve(device=device, max_iterations=1, initial_damping=0, linear_tolerance=tolerance)
        return unknowns.value

    if graph.space is SPATIAL and len(anchors) == 1:
        measured = graph.measurements[:, 3:]
        if (signs := consistent_signs(count, graph.edges, measured)) is not None:
            return _usable(
                relax(_quaternion_mismatch, anchored[:, 3:], _QUATERNION_TOLERANCE, measured, signs)
            )
    matrices = graph.space.manifold.element(anchored).rotation.matrix()
    rows = relax(_matrix_mismatch, matrices[:, :-1], _MATRIX_TOLERANCE, graph.measured)
    if graph.space is PLANAR:
        return np.arctan2(-rows[:, 1:], rows[:, :1])
    projection = Problem()
    return _usable(
        projection.add_residuals(_nearest_quaternion, projection.add_parameters(rows)).evaluate(device)
    )
