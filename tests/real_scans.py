"""The public scans that tests and benchmarks read. They are not part of the repository."""

import functools
import itertools
import json
import os
from pathlib import Path

import numpy as np
from scipy.spatial import cKDTree

import gpusolve as gs
from tests.scenes import make_pose, move

DATA = Path(os.environ.get("GPUSOLVE_DATA", Path(__file__).parents[2] / "shared" / "data"))
# What small_gicp's GICP finds from the identity, with 0.25 m voxels and a 1 m gate.
KITTI_POSE = make_pose([0.0033, -0.0016, 0.0031], [0.689, 0.004, 0.007])


def read(*names):
    return tuple(gs.io.read_cloud(DATA / name).points for name in names)


def lidar_pair():
    """The source, the target and the reference pose."""
    return *read("lidar_pair/source.ply", "lidar_pair/target.ply"), np.loadtxt(
        DATA / "lidar_pair/T_target_source.txt"
    )


def kitchen():
    return *read("kitchen/cloud_bin_4.ply", "kitchen/cloud_bin_0.ply"), np.loadtxt(DATA / "kitchen/T_0_4.txt")


def kitti():
    """It has no surveyed pose; KITTI_POSE stands in for one."""
    return read("kitti/000001.bin", "kitti/000000.bin")


def scan_2d():
    """Two planar scans, and a 3x3 pose."""
    return *read("scan_2d/2D_twoBoxes.csv", "scan_2d/2D_oneBox.csv"), np.loadtxt(
        DATA / "scan_2d/T_oneBox_twoBoxes.txt"
    )


def _bunny_poses():
    return json.loads((DATA / "bunny/T_world_scan.json").read_text())


def bunny_scans():
    """The ten scans, and their (10, 4, 4) poses T_world_scan."""
    poses = _bunny_poses()
    return list(read(*(f"bunny/{name}" for name in poses))), np.array(list(poses.values()))


def bunny_pairs(least=0.5, below=np.inf):
    """By their names, the pairs in which that share of the source lies within 1 mm of the target.

    15 pairs overlap by 0.5 or more, 22 by 0.3 or more, and 8 by 0.101 to 0.3; one more overlaps by 0.1006.
    """
    return {names: pair for names, pair, overlap in _bunny_overlaps() if least <= overlap < below}


@functools.cache
def _bunny_overlaps():
    poses = _bunny_poses()
    scans = dict(zip(poses, bunny_scans()[0], strict=True))
    trees, pairs = {name: cKDTree(scan) for name, scan in scans.items()}, []
    for a, b in itertools.combinations(poses, 2):
        truth = np.linalg.solve(poses[b], poses[a])
        distances = trees[b].query(move(truth, scans[a]), distance_upper_bound=1e-3)[0]
        pairs.append(((a, b), (scans[a], scans[b], truth), np.isfinite(distances).mean()))
    return pairs
