"""Rotations for a pose graph that need no start: the chordal relaxation.

An edge asks for R_j = R_i Z. With the unknowns no longer required to be rotations that is linear, and the
solution is then projected back. They may be quaternions (Govindu, 2001) or matrices (Martinec and Pajdla,
2007). Where noisy loops disagree the solution shrinks, exponentially with the distance from an anchor. A
matrix shrinks unevenly, and a few hundred edges away has lost its rank, which a quaternion cannot. But
quaternions need signs, so matrices serve where those are in doubt.
"""

import sys
from typing import Any

import numpy as np

from gpusolve.models.graph import SPATIAL, Graph
from gpusolve.models.inputs import Where
from gpusolve.models.signs import consistent_signs
from gpusolve.runtime import DeviceLike
from gpusolve.solver import SO2, SO3, Problem, unchanging

# Edges that say nothing about rotation still get this share of the others' least weight: a singular system
# would leave every rotation at zero.
_LEAST_SHARE = 1e-3
# Of an iterative linear solver, which must resolve the shrunken unknowns too.
_QUATERNION_TOLERANCE, _MATRIX_TOLERANCE = 1e-4, 1e-6
_TOO_SMALL, _SOUND = 1e-3, 0.1  # lengths of a relaxed row: one that calls for stages, and one to rely on
_MOST_STAGES = 12


@unchanging
def _quaternion_mismatch(first: Any, second: Any, measured: Any, sign: Any) -> Any:
    """Unlike `wrap`, `element` does not normalise, so the product is linear."""
    return second - sign * (SO3().element(first) @ SO3().element(measured)).values


@unchanging
def _matrix_mismatch(first: Any, second: Any, measured: Any) -> Any:
    """Each row of R is a problem of its own. The last follows from the rest, so it is left out."""
    turn = measured.rotation.matrix()
    return second - (first.reshape(-1, len(turn)) @ turn).reshape(-1)


def _unit(vector: Any) -> Any:
    scaled = vector / np.sum(np.abs(vector))  # its squares could underflow
    return scaled / np.sqrt(scaled @ scaled)


@unchanging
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


def _relax(
    problem: Problem, graph: Graph, anchors: np.ndarray, values: np.ndarray, *residual: Any, **options: Any
) -> np.ndarray:
    """The unknowns that best fit `residual`, a mismatch and its data, given their `values` at the anchors."""
    # Starting from zero, the step is the solution itself, and small rows are not lost to cancellation.
    initial, held = np.zeros((len(graph.poses), values[0].size)), np.zeros(len(graph.poses), bool)
    initial[anchors], held[anchors] = values.reshape(len(anchors), -1), True
    unknowns = problem.add_parameters(initial, constant=held)
    ends = (unknowns[end] for end in graph.edges.T)
    problem.add_residuals(residual[0], *ends, *residual[1:], information=_precisions(graph))
    problem.solve(max_iterations=1, initial_damping=0, **options)
    return unknowns.value


def _project(rows: np.ndarray, device: DeviceLike) -> np.ndarray:
    if rows.shape[1] == 2:
        return np.arctan2(-rows[:, 1:], rows[:, :1])
    problem = Problem()
    return _usable(problem.add_residuals(_nearest_quaternion, problem.add_parameters(rows)).evaluate(device))


def _by_matrices(problem: Problem, graph: Graph, anchors: np.ndarray, where: Where) -> np.ndarray:
    """Where they shrink too far, those that have not become anchors too, and the rest are solved again."""
    dimension, options = graph.space.dimension, {**where, "linear_tolerance": _MATRIX_TOLERANCE}
    group, rotations, least = SO2() if dimension == 2 else SO3(), graph.poses[:, dimension:], _TOO_SMALL
    for _ in range(_MOST_STAGES):
        values = group.element(rotations[anchors]).matrix()[:, :-1]
        rows = _relax(problem, graph, anchors, values, _matrix_mismatch, graph.measured, **options)
        rotations = _project(rows, where["device"])
        squares = np.einsum("ij,ij->i", rows, rows) / (dimension - 1)
        if squares.min() >= least**2:
            break
        problem, anchors, least = Problem(), np.flatnonzero(squares >= _SOUND**2), _SOUND
    return rotations


def chordal_rotations(problem: Problem, graph: Graph, anchors: np.ndarray, where: Where) -> np.ndarray:
    """The rotation columns of each pose, found in the empty `problem`. Quaternions have any length."""
    if graph.space is SPATIAL and len(anchors) == 1:
        measured = graph.measurements[:, 3:]
        if (signs := consistent_signs(len(graph.poses), graph.edges, measured)) is not None:
            values, options = (
                graph.poses[anchors, 3:],
                {**where, "linear_tolerance": _QUATERNION_TOLERANCE},
            )
            return _usable(
                _relax(problem, graph, anchors, values, _quaternion_mismatch, measured, signs, **options)
            )
    return _by_matrices(problem, graph, anchors, where)
