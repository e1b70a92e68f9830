import itertools
import json

import numpy as np
import pytest
from scipy.spatial import cKDTree

import gpusolve as gs
from tests.scenes import assert_near, disturbed, move


def read(data, *names):
    return [gs.io.read_cloud(data / name).points for name in names]


def assert_found_from_nearby(source, target, truth, device, degrees, distance, **options):
    rng = np.random.default_rng(0)
    for _ in range(3):
        result = gs.register(source, target, init=disturbed(truth, source, rng), device=device, **options)
        assert result.success, result.message
        assert_near(result, truth, source, degrees, distance)


@pytest.mark.parametrize("options", [{}, {"voxel_size": 0.1, "max_distance": 1.0}])
def test_lidar_pair(device, data, options):
    source, target = read(data, "lidar_pair/source.ply", "lidar_pair/target.ply")
    result = gs.register(source, target, device=device, **options)
    assert result.success
    assert_near(result, np.loadtxt(data / "lidar_pair/T_target_source.txt"), source, 0.4, 0.03)


def test_kitti_agrees_with_small_gicp(device, data):
    small_gicp = pytest.importorskip("small_gicp")
    source, target = read(data, "kitti/000001.bin", "kitti/000000.bin")
    peer = small_gicp.align(
        target.astype(float),
        source.astype(float),
        downsampling_resolution=0.25,
        max_correspondence_distance=1.0,
    )
    result = gs.register(source, target, voxel_size=0.25, max_distance=1.0, device=device)
    assert result.success
    assert_near(result, peer.T_target_source, source, 0.1, 0.02)


def test_kitchen(device, data):
    source, target = read(data, "kitchen/cloud_bin_4.ply", "kitchen/cloud_bin_0.ply")
    assert_found_from_nearby(source, target, np.loadtxt(data / "kitchen/T_0_4.txt"), device, 2, 0.05)


def test_bunny_pairs_that_overlap_by_half(device, data):
    poses = json.loads((data / "bunny/T_world_scan.json").read_text())
    scans, tested = dict(zip(poses, read(data / "bunny", *poses), strict=True)), 0
    for a, b in itertools.combinations(poses, 2):
        truth = np.linalg.solve(poses[b], poses[a])
        distances = cKDTree(scans[b]).query(move(truth, scans[a]), distance_upper_bound=1e-3)[0]
        if np.isfinite(distances).mean() >= 0.5:
            limits = (0.2, 3e-4) if (a, b) == ("bun000.ply", "bun045.ply") else (0.5, 5e-4)
            assert_found_from_nearby(scans[a], scans[b], truth, device, *limits)
            tested += 1
    assert tested == 15


def test_two_unrelated_streets_are_not_a_success(device, data):
    assert not gs.register(*read(data, "lidar_pair/source.ply", "kitti/000000.bin"), device=device).success


def test_lidar_rings_make_no_false_minimum_at_fine_voxels(device, data):
    source, target = read(data, "lidar_pair/source.ply", "lidar_pair/target.ply")
    truth = np.loadtxt(data / "lidar_pair/T_target_source.txt")
    assert_found_from_nearby(source, target, truth, device, 0.4, 0.03, voxel_size=0.05)
