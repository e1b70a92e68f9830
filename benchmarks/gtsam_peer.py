"""GTSAM 4.3 on a g2o graph. Building its factor graphs in Python is not timed.

Gauss-Newton with multifrontal Cholesky and COLAMD is the fastest of its optimisers, linear solvers and
orderings on every public graph. The best start varies, so each is tried. Its wheel has one thread.
"""

import time
from collections.abc import Callable
from typing import NamedTuple

import gtsam
import numpy as np
from scipy.spatial.transform import Rotation

from benchmarks.harness import median_time
from tests.graphs import chained, graph_cost, relative

Models = gtsam.noiseModel


class Run(NamedTuple):
    seconds: float
    cost: float  # g2o's
    own_cost: float  # GTSAM's error is a logarithm, which very uneven information tells apart from g2o's
    start: str
    iterations: int


def _pose(row: np.ndarray) -> gtsam.Pose2 | gtsam.Pose3:
    if len(row) == 3:
        return gtsam.Pose2(*row)
    return gtsam.Pose3(gtsam.Rot3.Quaternion(*row[3:] / np.linalg.norm(row[3:])), row[:3])


def _rows(values: gtsam.Values, planar: bool) -> np.ndarray:
    if planar:
        return gtsam.utilities.extractPose2(values)
    matrices, positions = np.hsplit(gtsam.utilities.extractPose3(values), [9])
    return np.hstack([positions, Rotation.from_matrix(matrices.reshape(-1, 3, 3)).as_quat(scalar_first=True)])


def _for_rotation_vectors(information: np.ndarray) -> np.ndarray:
    """GTSAM's error has the rotation first, and twice as long as g2o's."""
    scales = np.repeat([1, 0.5], 3)
    return np.roll(information * np.outer(scales, scales), 3, axis=(1, 2))


def fastest_run(
    poses: np.ndarray, edges: np.ndarray, measurements: np.ndarray, information: np.ndarray, enough: float
) -> Run:
    """The fastest start that gets the cost down to `enough`, at GTSAM's default tolerances."""
    planar = measurements.shape[1] == 3
    if np.isnan(poses).any():
        origin = relative(measurements, np.array([[0, 0]]))
        poses = chained(origin, measurements[edges[:, 1] - edges[:, 0] == 1])
    matrices = information if planar else _for_rotation_vectors(information)
    between = gtsam.BetweenFactorPose2 if planar else gtsam.BetweenFactorPose3
    prior = gtsam.PriorFactorPose2 if planar else gtsam.PriorFactorPose3

    def build(noise: Callable[[np.ndarray], Models.Base]) -> gtsam.NonlinearFactorGraph:
        graph = gtsam.NonlinearFactorGraph()
        for (first, second), measured, matrix in zip(edges, measurements, matrices, strict=True):
            graph.add(between(first, second, _pose(measured), noise(matrix)))
        graph.add(prior(0, _pose(poses[0]), Models.Unit.Create(matrices.shape[1])))
        return graph

    graph, given = build(Models.Gaussian.Information), gtsam.Values()
    for key, row in enumerate(poses):
        given.insert(key, _pose(row))
    # LAGO takes only diagonal information, and FastSync only isotropic.
    isotropic = build(lambda matrix: Models.Isotropic.Precision(len(matrix), matrix.diagonal().mean()))
    starts = {"given poses": lambda: given}
    if planar:
        diagonal = build(lambda matrix: Models.Diagonal.Precisions(matrix.diagonal()))
        starts["LAGO"] = lambda: gtsam.lago.initialize(diagonal)
        starts["FastSync"] = lambda: gtsam.fastSyncPose2(isotropic)
    else:
        starts["chordal"] = lambda: gtsam.InitializePose3.initialize(graph)
        starts["FastSync"] = lambda: gtsam.fastSyncPose3(isotropic)

    def solve(start: str) -> gtsam.GaussNewtonOptimizer:
        optimizer = gtsam.GaussNewtonOptimizer(graph, starts[start]())
        optimizer.optimize()
        return optimizer

    def attempt(start: str) -> Run:
        began = time.perf_counter()
        optimizer = solve(start)
        seconds = time.perf_counter() - began
        cost = graph_cost(_rows(optimizer.values(), planar), edges, measurements, information)
        return Run(seconds, cost, optimizer.error(), start, optimizer.iterations())

    best = min(map(attempt, starts), key=lambda run: (max(min(run.cost, run.own_cost), enough), run.seconds))
    return best._replace(seconds=median_time(lambda: solve(best.start), "cpu", 3, warm_up=0))
