"""The real scans as pairs of samples in the target's frame, with normals fitted to them."""

import functools

import numpy as np
from scipy.spatial import cKDTree

from tests import real_scans
from tests.trials.surfaces import Samples, spread_of

_PAIRS = {
    "bunny": lambda: list(real_scans.bunny_pairs(0.1).values()),
    "kitchen": lambda: [real_scans.kitchen()],
    "lidar_pair": lambda: [real_scans.lidar_pair()],
    "kitti": lambda: [(*real_scans.kitti(), real_scans.KITTI_POSE)],
    "scan_2d": lambda: [real_scans.scan_2d()],
}


def lifted(pose):
    """A pose as 4x4, be it 2D or 3D."""
    pose = np.asarray(pose)
    if len(pose) == 4:
        return pose
    spatial = np.eye(4)
    spatial[np.ix_([0, 1, 3], [0, 1, 3])] = pose
    return spatial


def _with_normals(points):
    """The planes are fitted to one point a voxel, so that they span the rings of a LiDAR."""
    points = points[points.any(axis=1)].astype(float)  # a beam with no return is stored as the origin
    points = points[:: -(-len(points) // 100_000)]
    dimensions = points.shape[1]
    cells = ((points - points.min(axis=0)) / (0.02 * spread_of(points))).astype(int)
    keys = np.ravel_multi_index(cells.T, cells.max(axis=0) + 1)
    _, firsts, owners = np.unique(keys, return_index=True, return_inverse=True)
    thinned = points[firsts]
    around = thinned[cKDTree(thinned).query(thinned, k=16 if dimensions == 3 else 5)[1]]
    around -= around.mean(axis=1, keepdims=True)
    normals = np.linalg.eigh(around.mT @ around)[1][owners, :, 0]
    return Samples(*(np.pad(rows, [(0, 0), (0, 3 - dimensions)]) for rows in (points, normals)))


@functools.cache
def _pairs(family):
    pairs = _PAIRS[family]()
    scans = {id(scan): scan for pair in pairs for scan in pair[:2]}  # a bunny scan serves many pairs
    fitted = {key: _with_normals(scan) for key, scan in scans.items()}
    return [(fitted[id(source)], fitted[id(target)], lifted(pose)) for source, target, pose in pairs]


def recorded_pair(family, counts, rng, in_halves):
    """A pair at its reference pose; or disjoint halves of one scan's points, whose pose is exact."""
    pairs = _pairs(family)
    source, target, pose = pairs[rng.integers(len(pairs))]
    if not in_halves:
        return source.at_most(counts[0], rng).moved(pose), target.at_most(counts[1], rng)
    scan = (source, target)[rng.integers(2)]
    rows = rng.permutation(len(scan.points))
    return scan.rows(rows[0::2][: counts[0]]), scan.rows(rows[1::2][: counts[1]])
