"""Solves the pose graph of the trusted ties, and rejects those that disagree around its cycles."""

from typing import Any

import numpy as np
import torch

from gpusolve.models import solve_pose_graph
from gpusolve.models.graph import SPATIAL
from gpusolve.models.parts import label_parts
from gpusolve.models.robust import threshold_for
from gpusolve.registration.assembly import CONVERGED
from gpusolve.registration.many.graph import (
    AGREES,
    REJECTED,
    RIVAL,
    ScanGraph,
    adjacency,
    arrays_of,
    ends_of,
)
from gpusolve.registration.many.scans import relative_poses
from gpusolve.runtime import CPU, has_compiler
from gpusolve.solver.problem.residuals import LEAST_ROWS_FOR_THE_GPU

_CLEARLY_CONSISTENT = 2  # chi-squared. A false edge spreads its error over a cycle, but not so thinly
_MOST_STRAIN = 0.2
_USUAL_GAP, _MOST_STRICTNESS = 0.15, 25  # so a tie is rejected at 20 times that gap, or at about _MOST_STRAIN


def graph_device(edges: int, device: torch.device) -> torch.device:
    """A small graph is solved sooner on the host."""
    return CPU if SPATIAL.freedom * edges < LEAST_ROWS_FOR_THE_GPU and has_compiler() else device


def _chi_squared(edges: np.ndarray, relative: Any) -> np.ndarray:
    """Of GraphEdge records, at these poses of their sources in their targets."""
    gaps = (SPATIAL.manifold.element(edges["measurement"]).inverse() @ relative).values
    errors = np.c_[gaps[:, :3], np.copysign(1, gaps[:, 3:4]) * gaps[:, 4:]]
    return np.einsum("ei,eij,ej->e", errors, edges["information"].reshape(-1, 6, 6), errors)


def strains(ties: np.ndarray, poses: np.ndarray) -> np.ndarray:
    """About how far each tie would move its points from where these poses have them, in its grains."""
    deviations = 1 / np.sqrt(ties["edge"]["information"][:, [0, 7, 14]].mean(axis=1))
    return (
        np.sqrt(_chi_squared(ties["edge"], relative_poses(poses, ends_of(ties)))) * deviations / ties["grain"]
    )


def agree(ties: np.ndarray, poses: np.ndarray) -> np.ndarray:
    return strains(ties, poses) < _MOST_STRAIN


def confirm(graph: ScanGraph, poses: np.ndarray) -> None:
    """Trust the poses that were firm but in doubt, if the graph's solution has them too."""
    ties = graph.ties
    parts = graph.parts()[ends_of(ties)]
    doubtful = np.flatnonzero(
        (ties["stop"] == CONVERGED) & (ties["is_trusted"] == 0) & (parts[:, 0] == parts[:, 1])
    )
    ties["is_trusted"][doubtful] = agree(ties.take(doubtful), poses)


def _triangles(count: int, ties: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """For each triangle of a tie and two firm ones: that tie, and the chi-squared of the gap."""
    firm = np.flatnonzero(ties["weak_count"] == 0)
    ends, measured = ends_of(ties), SPATIAL.manifold.element(ties["edge"]["measurement"])
    numbers = adjacency(count, ends[firm], firm + 1)
    from_target, from_source = numbers[ends[:, 0]], numbers[ends[:, 1]]
    first, second = (from_target * (from_source > 0)).tocoo(), ((from_target > 0) * from_source).tocoo()
    if not first.nnz:
        return np.zeros(0, int), np.zeros(0)
    both_ways = np.stack([measured.inverse().values, measured.values], axis=1)

    def in_third(sides: np.ndarray) -> Any:
        """The pose of the tie's own scan in the triangle's third."""
        return SPATIAL.manifold.element(both_ways[sides, (ends[sides, 0] == first.col).astype(int)])

    around = in_third(first.data - 1).inverse() @ in_third(second.data - 1)
    return first.row, _chi_squared(ties["edge"].take(first.row), around)


def _strictness(gaps: np.ndarray) -> float:
    """A factor for the edges' information, which allows for distorted scans. Triangles show if these are."""
    usual = float(np.quantile(gaps, 0.25)) if len(gaps) else np.inf
    return max(_USUAL_GAP / max(usual, _USUAL_GAP / _MOST_STRICTNESS), 1)


def _spanning_forest(count: int, ties: np.ndarray, support: np.ndarray) -> np.ndarray:
    """Of the surest ties. Those from the caller's poses or order come before those from looks alone."""
    from scipy.sparse.csgraph import minimum_spanning_tree

    order = np.lexsort((-ties["facets"], -support, -ties["is_guided"], support < 0))
    ranks = minimum_spanning_tree(adjacency(count, ends_of(ties)[order], np.arange(len(order)) + 1.0)).data
    return order[ranks.astype(np.int64) - 1]


def solve_graph(graph: ScanGraph, device: torch.device) -> tuple[np.ndarray, np.ndarray]:
    """The poses as rows, with each part in a frame of its own; and each tie's standing."""
    trusted, count = np.flatnonzero(graph.ties["is_trusted"]), graph.count
    poses, standings = np.tile(SPATIAL.identity, (count, 1)), np.full(len(graph.ties), AGREES)
    if not len(trusted):
        return poses, standings
    ties = graph.ties.take(trusted)
    ends, edges = ends_of(ties), ties["edge"]
    sides, gaps = _triangles(count, ties)
    edges["information"] *= (strictness := _strictness(gaps))
    model = np.full_like(poses, np.nan), ends, *arrays_of(edges)
    device = graph_device(len(ties), device)
    if not graph.is_rejected.any():
        poses = solve_pose_graph(*model, device=device).poses
        if _chi_squared(edges, relative_poses(poses, ends)).max() < _CLEARLY_CONSISTENT:
            return poses, standings
    support = np.bincount(sides, np.where(strictness * gaps > 3 * threshold_for(SPATIAL), -1, 1), len(ties))
    forest = _spanning_forest(count, ties, support)
    solution = solve_pose_graph(*model, robust=True, trusted=forest, device=device)
    rejected, is_guided = solution.rejected, ties["is_guided"] != 0
    guided = label_parts(count, ends[np.setdiff1d(np.flatnonzero(is_guided), rejected)])[ends[rejected]]
    is_overruled = ~is_guided[rejected] & (guided[:, 0] == guided[:, 1])
    standings[trusted[rejected]] = np.where(is_overruled | (support[rejected] < 0), REJECTED, RIVAL)
    return solution.poses, standings
