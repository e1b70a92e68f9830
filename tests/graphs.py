"""Generated pose graphs, and g2o's cost in plain NumPy. Nothing here uses gpusolve.

A pose is a row: `x y heading`, or `x y z qw qx qy qz`.
"""

import math
from typing import NamedTuple

import numpy as np

# Half of chi-squared at the minimum of each public graph.
REFERENCE_COSTS = {
    "smallGrid3D": 229.0769,
    "intel": 22.50235,
    "parking-garage": 0.6193453,
    "sphere2500": 363.5748,
    "manhattan": 1774.518,
    "kitti_00": 49.16101,
    "city10000": 255.9926,
}


class Graph(NamedTuple):
    poses: np.ndarray  # the start, chained from odometry
    edges: np.ndarray
    measurements: np.ndarray
    information: np.ndarray
    truth: np.ndarray
    false_edges: np.ndarray  # rows of `edges`

    @property
    def arrays(self):
        """The arguments of `solve_pose_graph`."""
        return self[:4]


def _rotate(quaternions, vectors):
    twice = 2 * np.cross(quaternions[:, 1:], vectors)
    return vectors + quaternions[:, :1] * twice + np.cross(quaternions[:, 1:], twice)


def _multiply(p, q):
    scalar = p[:, :1] * q[:, :1] - np.sum(p[:, 1:] * q[:, 1:], axis=1, keepdims=True)
    return np.hstack([scalar, p[:, :1] * q[:, 1:] + q[:, :1] * p[:, 1:] + np.cross(p[:, 1:], q[:, 1:])])


def _unit_quaternions(poses):
    return poses[:, 3:] / np.linalg.norm(poses[:, 3:], axis=1, keepdims=True)


def compose(a, b):
    if a.shape[1] == 3:
        position = a[:, 0] + 1j * a[:, 1] + np.exp(1j * a[:, 2]) * (b[:, 0] + 1j * b[:, 1])
        return np.column_stack([position.real, position.imag, np.angle(np.exp(1j * (a[:, 2] + b[:, 2])))])
    p, q = _unit_quaternions(a), _unit_quaternions(b)
    return np.hstack([a[:, :3] + _rotate(p, b[:, :3]), _multiply(p, q)])


def invert(a):
    if a.shape[1] == 3:
        position = -np.exp(-1j * a[:, 2]) * (a[:, 0] + 1j * a[:, 1])
        return np.column_stack([position.real, position.imag, -a[:, 2]])
    conjugate = _unit_quaternions(a) * [1, -1, -1, -1]
    return np.hstack([-_rotate(conjugate, a[:, :3]), conjugate])


def relative(poses, edges):
    return compose(invert(poses[edges[:, 0]]), poses[edges[:, 1]])


def errors(poses, edges, measurements):
    """g2o's error of each edge."""
    gap = compose(invert(measurements), relative(poses, edges))
    if gap.shape[1] == 3:
        return gap
    return np.hstack([gap[:, :3], np.where(gap[:, 3:4] < 0, -gap[:, 4:], gap[:, 4:])])


def graph_cost(poses, edges, measurements, information):
    """Half of g2o's chi-squared."""
    error = errors(np.asarray(poses), edges, measurements)
    return float(np.sum(error[:, :, None] * information * error[:, None, :]) / 2)


def chained(first, steps):
    """The poses that follow from `first` by each step in turn, as a prefix product by doubling."""
    poses = np.vstack([first, steps])
    for level in range((len(poses) - 1).bit_length()):
        poses[2**level :] = compose(poses[: -(2**level)], poses[2**level :])
    return poses


def _about(axis, angles):
    return np.column_stack([np.cos(angles / 2), np.outer(np.sin(angles / 2), np.eye(3)[axis])])


def _measure(truth, closures, deviations, rng, information=None, false_closures=None):
    """Odometry, then closures, whose errors at the truth are normal with the given deviations."""
    steps = np.arange(len(truth) - 1)
    edges = np.vstack([np.column_stack([steps, steps + 1]), closures])
    noise = rng.normal(size=(len(edges), len(deviations))) * deviations
    if len(deviations) == 6:
        noise = np.insert(noise, 3, np.sqrt(1 - np.sum(noise[:, 3:] ** 2, axis=1)), axis=1)
    measurements = compose(relative(truth, edges), invert(noise))
    true_count = len(edges)
    if false_closures is not None:
        # Places that look alike: each false closure claims that its poses are one step apart.
        claims = measurements[rng.integers(len(steps), size=len(false_closures))]
        edges, measurements = np.vstack([edges, false_closures]), np.vstack([measurements, claims])
    weights = np.diag(np.power(deviations, -2.0) if information is None else information)
    return Graph(
        chained(truth[0], measurements[: len(steps)]),
        edges,
        measurements,
        np.tile(weights, (len(edges), 1, 1)),
        truth,
        np.arange(true_count, len(edges)),
    )


def _circle(count, dimension):
    """Poses a metre apart that face along a circle. In 3D they also rise, fall and roll."""
    angles, radius = np.linspace(0, 2 * np.pi, count, endpoint=False), count / (2 * np.pi)
    plane, headings = radius * np.column_stack([np.cos(angles), np.sin(angles)]), angles + np.pi / 2
    if dimension == 2:
        return np.column_stack([plane, np.angle(np.exp(1j * headings))])
    turns = _multiply(_about(2, headings), _about(0, 0.5 * np.sin(2 * angles)))
    return np.column_stack([plane, 2 * np.sin(3 * angles), turns])


def _distant_pairs(count, pairs, rng):
    first = rng.integers(count, size=pairs)
    return np.column_stack([first, (first + rng.integers(count // 10, count - count // 10, pairs)) % count])


def ring(dimension=2, poses=200, closures=20, false_closures=0, seed=0):
    """A circle with noisy odometry. One true closure shuts it, and the others join distant poses."""
    rng = np.random.default_rng(seed)
    pairs = np.vstack([[poses - 1, 0], _distant_pairs(poses, closures - 1, rng)])
    deviations = [0.05, 0.05, 0.01] if dimension == 2 else [0.05] * 3 + [0.005] * 3
    false_pairs = _distant_pairs(poses, false_closures, rng)
    return _measure(_circle(poses, dimension), pairs, deviations, rng, false_closures=false_pairs)


def chain(poses=10_000, closures=10, dimension=2, seed=0):
    """A long and barely closed path, whose normal equations are very ill-conditioned."""
    return ring(dimension, poses, closures, seed=seed)


def sphere(poses=2500, seed=0):
    """sphere2500 at any size: a spiral from pole to pole, with each pose tied to the lap before.

    That file has 50 laps of 50 poses on a radius of 50 m, with z outwards. Its residuals at the minimum
    show 0.1 m of noise, 0.01 rad in roll and pitch and 0.04 rad in yaw, less than its information claims.
    """
    lap, rows = math.isqrt(poses), np.arange(poses)
    turns = _multiply(_about(2, 2 * np.pi * rows / lap), _about(0, np.pi * (rows + 1) / poses))
    truth = np.hstack([_rotate(turns, np.array([[0.0, 0.0, lap]])), turns])
    closures = np.column_stack([rows[:-lap], rows[lap:]])
    deviations, information = [0.1, 0.1, 0.1, 0.005, 0.005, 0.02], [10.0, 10.0, 10.0, 400.0, 400.0, 100.0]
    return _measure(truth, closures, deviations, np.random.default_rng(seed), information)
