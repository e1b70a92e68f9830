"""Sets of poses that strain a search, and the distances between them in plain NumPy."""

import numpy as np
from scipy.spatial.transform import Rotation

import gpusolve as gs

KINDS = ["uniform", "dense", "sparse", "one place", "lattice", "repeats", "clusters", "path", "map"]


def poses(rng, metric, count, kind="uniform", side=10.0):
    """Rows for a metric of poses. Quaternions have any sign and length, and headings span several turns."""
    is_spatial = isinstance(metric, gs.metrics.SE3)
    positions = rng.uniform(-side / 2, side / 2, (count, 3 if is_spatial else 2))
    turns = rng.normal(size=(count, 4)) if is_spatial else rng.uniform(-3 * np.pi, 3 * np.pi, (count, 1))
    positions *= {"dense": 0.05, "sparse": 100, "one place": 0}.get(kind, 1)
    if kind == "lattice":
        positions = np.round(positions / 2)
        turns = np.where(turns < 0, -1, np.round(turns) + 0.5) if is_spatial else np.round(turns) * np.pi / 2
    if kind == "map":
        positions[:, :2] += (5e5, 5.4e6)
    rows = np.hstack([positions, turns])
    if kind in ("repeats", "clusters"):
        centres = poses(np.random.default_rng(0), metric, 5, side=side)
        return centres[rng.integers(0, 5, count)] + (kind == "clusters") * 1e-4 * rows
    if kind == "path":
        along = rng.uniform(0, 4 * np.pi, count)  # two laps of a turning circle
        x, y, flat = np.sin(along), -np.cos(along), np.zeros(count)
        spatial = [x, y, flat, np.cos(along / 2), flat, flat, np.sin(along / 2)]
        return np.column_stack(spatial if is_spatial else [x, y, along])
    return rows


def heading_error(a, b):
    return np.abs(np.angle(np.exp(1j * np.float64(a)) * np.exp(-1j * np.float64(b))))


def weighted_distances(metric, queries, members):
    """The (Q, N) distances of SE3 or R2S1, in FP64."""
    a, b = (rows.astype(float) for rows in np.broadcast_arrays(queries[:, None], members))
    if isinstance(metric, gs.metrics.R2S1):
        return np.hypot(
            np.linalg.norm((a - b)[..., :2], axis=-1), metric.weight * heading_error(a, b)[..., 2]
        )
    first, second = (Rotation.from_quat(rows[..., 3:].reshape(-1, 4), scalar_first=True) for rows in (a, b))
    angles = (first.inv() * second).magnitude().reshape(a.shape[:2])
    return np.hypot(np.linalg.norm((a - b)[..., :3], axis=-1), metric.weight * angles)


def driven(start, word, segments, radius):
    """Where a car ends that follows a word such as "LSR" for the lengths in `segments`, (..., len(word))."""
    place, heading = start[..., 0] + 1j * start[..., 1], start[..., 2]
    for letter, length in zip(word, np.moveaxis(np.asarray(segments, float), -1, 0), strict=True):
        side = "RSL".index(letter) - 1
        turned = heading + side * length / radius
        around = -1j * side * radius * (np.exp(1j * turned) - np.exp(1j * heading))
        place, heading = place + (around if side else length * np.exp(1j * heading)), turned
    return np.stack(np.broadcast_arrays(place.real, place.imag, heading), axis=-1)


def assert_same_poses(found, expected, tolerance):
    found, expected = np.broadcast_arrays(found, expected)
    np.testing.assert_allclose(found[..., :2], expected[..., :2], rtol=0, atol=tolerance)
    assert heading_error(found[..., 2], expected[..., 2]).max() <= tolerance


def assert_searches_equal_brute_force(members, queries, k, first=None):
    """`nearest` and `within` give the bits of a stable sort of `distance`."""
    table = members.distance(queries)
    if first is not None:
        table[np.arange(len(members)) >= np.reshape(first, (-1, 1)) + np.zeros((len(table), 1))] = np.inf
    ranked = np.argsort(table, axis=1, kind="stable")
    ascending = np.take_along_axis(table, ranked, axis=1)

    distances, indices = members.nearest(queries, k, first=first)
    np.testing.assert_array_equal(indices, ranked[:, :k])
    np.testing.assert_array_equal(distances, ascending[:, :k])

    radius = float(ascending[0, k - 1]) or 1.0  # a member lies exactly on it
    found, inside = members.within(queries, radius, first=first), ascending <= radius
    np.testing.assert_array_equal(np.diff(found.offsets), inside.sum(axis=1))
    np.testing.assert_array_equal(found.indices, ranked[inside])
    np.testing.assert_array_equal(found.distances, ascending[inside])
