"""Whether the geometry that two clouds truly share settles their pose.

A pair is well constrained if at least 30% of the source lies on the target, and every small rigid motion
moves those points off their surface by at least 10% of the distance that it moves them (both as root mean
squares). At least 5% of them must also lie off their six largest planes (four lines in 2D), because a bare
corner or box fits in several ways.
"""

import numpy as np
from scipy.linalg import eigh
from scipy.spatial import cKDTree

from tests.trials.surfaces import dot, spread_of

LEAST_OVERLAP, LEAST_RESISTANCE, LEAST_DETAIL = 0.3, 0.1, 0.05
_PROBES = 600  # source points examined, which gives each share to about 0.02
_TOLERANCE = 0.02  # of the source's spread: about 1 mm on the bunny


def shared_surface(source, target, rng):
    """The share of the source that lies on the target, and a sample of it. Both are in one frame."""
    probes, tolerance = source.at_most(_PROBES, rng), _TOLERANCE * spread_of(source.points)
    tree = cKDTree(target.points, leafsize=32, balanced_tree=False, compact_nodes=False)
    distances, rows = tree.query(probes.points)
    nearest = target.rows(rows)
    # Between the samples of a sparse target a point is far from all of them, yet on their plane.
    spacing = tree.query(nearest.points, k=[6])[0][:, 0]
    height = np.abs(dot(probes.points - nearest.points, nearest.normals))
    is_shared = (distances <= np.maximum(tolerance, spacing)) & (height <= tolerance)
    return float(is_shared.mean()), probes.rows(is_shared)


def resistance(samples, dimensions):
    """The least share of a rigid motion's displacement that lies along the normals."""
    offsets = (samples.points - samples.points.mean(axis=0)) / spread_of(samples.points)
    axes = np.broadcast_to(np.eye(3), (len(offsets), 3, 3))
    motions = np.concatenate([axes, np.cross(axes, offsets[:, None])], axis=1)
    motions = motions if dimensions == 3 else motions[:, [0, 1, 5]]
    across = np.einsum("nmi,ni->nm", motions, samples.normals)
    least = eigh(across.T @ across, np.tensordot(motions, motions, [(0, 2), (0, 2)]), eigvals_only=True)[0]
    return np.sqrt(max(least, 0))


def detail(samples, dimensions):
    """The share of the samples that is left once the planes of a box are taken away, largest first."""
    points, normals = samples
    heights = np.abs(normals @ points.T - dot(normals, points)[:, None])
    is_on_plane = (heights < _TOLERANCE * spread_of(points)) & (np.abs(normals @ normals.T) > 0.95)
    for _ in range(2 * dimensions):
        is_on_plane = is_on_plane[:, ~is_on_plane[is_on_plane.sum(axis=1).argmax()]]
    return is_on_plane.shape[1] / len(points)


def is_well_constrained(overlap, shared, dimensions):
    return bool(
        overlap >= LEAST_OVERLAP
        and resistance(shared, dimensions) >= LEAST_RESISTANCE
        and detail(shared, dimensions) >= LEAST_DETAIL
    )
