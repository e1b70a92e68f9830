"""Generated bundle adjustments, and BAL's cost in plain NumPy. Nothing here uses gpusolve.

A camera is a row: a rotation vector, a translation, the focal length and two radial coefficients.
"""

from typing import NamedTuple

import numpy as np
from scipy.spatial.transform import Rotation

# The cost at which Ceres 2.1 stops on each public problem, with its default tolerances.
REFERENCE_COSTS = {"problem-16-22106-pre": 18_033.9, "problem-49-7776-pre": 13_344.3}

_CHUNK = 2**15  # observations whose temporaries fit in the cache


class Bundle(NamedTuple):
    cameras: np.ndarray
    points: np.ndarray
    camera_index: np.ndarray
    point_index: np.ndarray
    pixels: np.ndarray
    true_cameras: np.ndarray
    true_points: np.ndarray

    @property
    def arrays(self):
        """The arguments of `bundle_adjust`."""
        return self[:5]

    @property
    def from_truth(self):
        """The same, starting at the true values."""
        return self.true_cameras, self.true_points, *self[2:5]


def project(cameras, points, camera_index, point_index):
    rotations, pixels = Rotation.from_rotvec(cameras[:, :3]).as_matrix(), np.empty((len(camera_index), 2))
    for start in range(0, len(pixels), _CHUNK):
        rows = slice(start, start + _CHUNK)
        camera = cameras[camera_index[rows]]
        local = np.einsum("kij,kj->ki", rotations[camera_index[rows]], points[point_index[rows]])
        local += camera[:, 3:6]
        plane = -local[:, :2] / local[:, 2:]
        squared = plane[:, :1] ** 2 + plane[:, 1:] ** 2
        pixels[rows] = camera[:, 6:7] * (1 + squared * (camera[:, 7:8] + squared * camera[:, 8:9])) * plane
    return pixels


def bundle_cost(cameras, points, camera_index, point_index, pixels):
    """Half the sum of the squared reprojection errors."""
    return float(np.sum((project(cameras, points, camera_index, point_index) - pixels) ** 2) / 2)


def _around(angles, radii, heights):
    return np.column_stack([radii * np.cos(angles), radii * np.sin(angles), heights])


def _cameras(count, rng):
    """In order round a building, at uneven distances and heights, each aimed somewhere near its middle."""
    angles = np.linspace(0, 2 * np.pi, count, endpoint=False)
    centres = _around(angles, rng.uniform(20, 35, count), rng.uniform(-6, 6, count))
    backward = centres - rng.normal(scale=2, size=(count, 3))  # a BAL camera looks along -z
    right = np.cross([0, 0, 1], backward)
    axes = np.stack([right, np.cross(backward, right), backward], axis=1)
    axes /= np.linalg.norm(axes, axis=2, keepdims=True)
    lenses = rng.normal([800, 0, 0], [100, 0.03, 0.003], size=(count, 3))
    return np.hstack(
        [Rotation.from_matrix(axes).as_rotvec(), -np.einsum("kij,kj->ki", axes, centres), lenses]
    )


def _track_lengths(points, observations, longest, rng):
    """Two views for most points and dozens for a few, as in photo collections."""
    if not 2 * points <= observations <= longest * points:
        raise ValueError(f"{points} points take from {2 * points} to {longest * points} observations.")
    lengths, appeal = np.full(points, 2), rng.lognormal(size=points)
    while missing := observations - lengths.sum():
        appeal[lengths == longest] = 0
        lengths = np.minimum(lengths + rng.multinomial(missing, appeal / appeal.sum()), longest)
    return lengths


def bundle(cameras=20, points=500, observations=2000, seed=0, excess=50, window=None):
    """A building seen from all round, with 1 pixel of noise. The start costs `excess` times the minimum.

    Each point is seen by some of the `window` cameras that face its side, by default a third of all. Points
    are in random order.
    """
    rng, window = np.random.default_rng(seed), window or max(cameras // 3, min(cameras, 6))
    true_cameras, sides = _cameras(cameras, rng), rng.random(points)
    true_points = _around(2 * np.pi * sides, rng.uniform(4, 10, points), rng.uniform(-6, 6, points))
    lengths = _track_lengths(points, observations, window, rng)
    point_index = np.repeat(np.arange(points), lengths)
    # A track cuts its window into equal shares and draws a camera from each, so none comes twice.
    share = np.arange(observations) - (np.cumsum(lengths) - lengths)[point_index]
    low, high = ((share + end) * window // lengths[point_index] for end in (0, 1))
    first = (sides * cameras).astype(int) - window // 2
    camera_index = (first[point_index] + rng.integers(low, high)) % cameras
    exact = project(true_cameras, true_points, camera_index, point_index)
    pixels = exact + rng.normal(size=exact.shape)

    camera_shift = rng.normal(size=(cameras, 9)) * ([1e-3] * 3 + [0.02] * 3 + [2, 1e-3, 1e-4])
    point_shift = rng.normal(size=(points, 3)) * 0.03
    shifted = (true_cameras + camera_shift, true_points + point_shift)
    added = bundle_cost(*shifted, camera_index, point_index, exact)
    minimum = observations - (9 * cameras + 3 * points - 7) / 2  # half the degrees of freedom
    scale = np.sqrt((excess * minimum - observations) / added)
    start = true_cameras + scale * camera_shift, true_points + scale * point_shift
    return Bundle(*start, camera_index, point_index, pixels, true_cameras, true_points)
