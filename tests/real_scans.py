"""The public scans that tests and benchmarks read. They are not part of the repository."""

import itertools
import json
import os
from pathlib import Path

import numpy as np
from scipy.spatial import cKDTree

import gpusolve as gs
from tests.scenes import move

DATA = Path(os.environ.get("GPUSOLVE_DATA", Path(__file__).parents[2] / "shared" / "data"))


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
    """It has no surveyed pose."""
    return read("kitti/000001.bin", "kitti/000000.bin")


def bunny_pairs():
    """By their names, the pairs in which half of the source lies within 1 mm of the target."""
    poses = json.loads((DATA / "bunny/T_world_scan.json").read_text())
    scans, pairs = {name: read(f"bunny/{name}")[0] for name in poses}, {}
    for a, b in itertools.combinations(poses, 2):
        truth = np.linalg.solve(poses[b], poses[a])
        distances = cKDTree(scans[b]).query(move(truth, scans[a]), distance_upper_bound=1e-3)[0]
        if np.isfinite(distances).mean() >= 0.5:
            pairs[a, b] = scans[a], scans[b], truth
    return pairs
