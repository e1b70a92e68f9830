"""GTSAM 4.3 on the same problems. Building its factor graphs in Python is not timed.

Gauss-Newton with multifrontal Cholesky and COLAMD is the fastest of its optimisers, linear solvers and
orderings on every public graph. The best start varies, so each is tried. Its wheel has one thread.
"""

import math
import statistics
import time
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import gtsam
import numpy as np
from scipy.spatial.transform import Rotation

from benchmarks import landmarks, ranges
from tests.graphs import chained, graph_cost, relative

Models = gtsam.noiseModel
_BUDGET = 0.2  # seconds, for repeating a run


class Run(NamedTuple):
    seconds: float
    cost: float  # g2o's
    own_cost: float  # GTSAM's error is a logarithm, which very uneven information tells apart from g2o's
    start: str
    iterations: int


def timed(solve: Callable[[], Any], budget: float = _BUDGET) -> tuple[Any, float]:
    """A result and the median time. GTSAM needs no warming up."""
    times: list[float] = []
    while not times or sum(times) < budget:
        began, result = time.perf_counter(), solve()
        times.append(time.perf_counter() - began)
    return result, statistics.median(times)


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


class Graph:
    """A pose graph in GTSAM's terms, held at its first pose."""

    def __init__(
        self, poses: np.ndarray, edges: np.ndarray, measurements: np.ndarray, information: np.ndarray
    ) -> None:
        self.is_planar, self._arrays = measurements.shape[1] == 3, (edges, measurements, information)
        if np.isnan(poses).any():
            origin = relative(measurements, np.array([[0, 0]]))
            poses = chained(origin, measurements[edges[:, 1] - edges[:, 0] == 1])
        self._matrices = information if self.is_planar else _for_rotation_vectors(information)
        began = time.perf_counter()
        self._measured, self.given = list(map(_pose, measurements)), gtsam.Values()
        for key, row in enumerate(poses):
            self.given.insert(key, _pose(row))
        self._first = _pose(poses[0])
        self.factors = self._build(Models.Gaussian.Information)
        self.building = time.perf_counter() - began

    def _build(self, noise: Callable[[np.ndarray], Models.Base]) -> gtsam.NonlinearFactorGraph:
        between = gtsam.BetweenFactorPose2 if self.is_planar else gtsam.BetweenFactorPose3
        prior = gtsam.PriorFactorPose2 if self.is_planar else gtsam.PriorFactorPose3
        graph = gtsam.NonlinearFactorGraph()
        for ends, measured, matrix in zip(
            self._arrays[0].tolist(), self._measured, self._matrices, strict=True
        ):
            graph.add(between(*ends, measured, noise(matrix)))
        graph.add(prior(0, self._first, Models.Unit.Create(self._matrices.shape[1])))
        return graph

    def _starts(self) -> dict[str, Callable[[], gtsam.Values]]:
        """LAGO takes only diagonal information, and FastSync only isotropic."""
        starts = {"given poses": lambda: self.given}
        isotropic = self._build(lambda w: Models.Isotropic.Precision(len(w), w.diagonal().mean()))
        if not self.is_planar:
            chordal = partial(gtsam.InitializePose3.initialize, self.factors)
            return starts | {"chordal": chordal, "FastSync": partial(gtsam.fastSyncPose3, isotropic)}
        lago = partial(gtsam.lago.initialize, self._build(lambda w: Models.Diagonal.Precisions(w.diagonal())))
        return starts | {"LAGO": lago, "FastSync": partial(gtsam.fastSyncPose2, isotropic)}

    def fastest_run(self, enough: float) -> Run:
        """The fastest start that gets the cost down to `enough`, at GTSAM's default tolerances."""
        starts = self._starts()

        def solve(start: str) -> gtsam.GaussNewtonOptimizer:
            optimizer = gtsam.GaussNewtonOptimizer(self.factors, starts[start]())
            optimizer.optimize()
            return optimizer

        def attempt(start: str) -> Run:
            try:
                optimizer, seconds = timed(partial(solve, start), budget=0)
            except RuntimeError:  # it takes a long chain's system for singular
                return Run(math.inf, math.inf, math.inf, start, 0)
            cost = graph_cost(_rows(optimizer.values(), self.is_planar), *self._arrays)
            return Run(seconds, cost, optimizer.error(), start, optimizer.iterations())

        runs = map(attempt, starts)
        best = min(runs, key=lambda run: (max(min(run.cost, run.own_cost), enough), run.seconds))
        return best._replace(seconds=timed(partial(solve, best.start))[1]) if best.seconds < _BUDGET else best

    def reject(self, threshold: float) -> tuple[np.ndarray, float]:
        """The edges that GNC rejects, with the odometry trusted and the same threshold; and its time."""
        edges, settings = self._arrays[0], gtsam.GncGaussNewtonParams()
        settings.setKnownInliers([*np.flatnonzero(edges[:, 1] - edges[:, 0] == 1).tolist(), len(edges)])

        def solve() -> np.ndarray:
            optimizer = gtsam.GncGaussNewtonOptimizer(self.factors, self.given, settings)
            optimizer.setInlierCostThresholds(threshold / 2)
            optimizer.optimize()
            return np.flatnonzero(optimizer.getWeights() < 0.5)

        return timed(solve)

    def marginals_time(self, keys: range) -> float:
        def find() -> list[np.ndarray]:
            return list(map(gtsam.Marginals(self.factors, self.given).marginalCovariance, keys))

        return timed(find)[1]


def _minimum(factors: gtsam.NonlinearFactorGraph, start: gtsam.Values) -> tuple[float, float]:
    def solve() -> float:
        optimizer = gtsam.GaussNewtonOptimizer(factors, start)
        optimizer.optimize()
        return optimizer.error()

    return timed(solve)


def locate(network: ranges.Network) -> tuple[float, float]:
    """The cost of a range network's minimum, and the time to reach it."""
    factors, start = gtsam.NonlinearFactorGraph(), gtsam.Values()
    noise, firm = Models.Isotropic.Sigma(1, ranges.NOISE), Models.Isotropic.Sigma(2, 1e-4 * ranges.NOISE)
    for key, place in enumerate(network.guess):
        start.insert(key, place)
        if network.surveyed[key]:
            factors.add(gtsam.PriorFactorPoint2(key, place, firm))
    for ends, distance in zip(network.pairs.tolist(), network.ranges, strict=True):
        factors.add(gtsam.RangeFactor2(*ends, distance, noise))
    return _minimum(factors, start)


def map_landmarks(drive: landmarks.Drive) -> tuple[float, float]:
    """The same for a drive among landmarks."""
    factors, start, count = gtsam.NonlinearFactorGraph(), gtsam.Values(), len(drive.poses)
    for key, row in enumerate(drive.poses):
        start.insert(key, _pose(row))
    for key, place in enumerate(drive.landmarks, count):
        start.insert(key, place)
    odometry, sighting = map(Models.Diagonal.Sigmas, (landmarks.ODOMETRY_NOISE, landmarks.SIGHTING_NOISE))
    factors.add(gtsam.PriorFactorPose2(0, _pose(drive.poses[0]), Models.Unit.Create(3)))
    for key, step in enumerate(drive.steps):
        factors.add(gtsam.BetweenFactorPose2(key, key + 1, _pose(step), odometry))
    for (pose, mark), (bearing, distance) in zip(drive.pairs.tolist(), drive.sightings, strict=True):
        factors.add(gtsam.BearingRangeFactor2D(pose, count + mark, gtsam.Rot2(bearing), distance, sighting))
    return _minimum(factors, start)
