import numpy as np
import pytest

import gpusolve as gs
from tests.real_scans import bunny_pairs, kitchen, kitti, lidar_pair
from tests.scenes import assert_near, disturbed

pytestmark = pytest.mark.usefixtures("data")


def assert_found_from_nearby(source, target, truth, device, degrees, distance, **options):
    rng = np.random.default_rng(0)
    for _ in range(3):
        result = gs.register(source, target, init=disturbed(truth, source, rng), device=device, **options)
        assert result.success, result.message
        assert_near(result, truth, source, degrees, distance)


@pytest.mark.parametrize("options", [{}, {"voxel_size": 0.1, "max_distance": 1.0}])
def test_lidar_pair(device, options):
    source, target, truth = lidar_pair()
    result = gs.register(source, target, device=device, **options)
    assert result.success
    assert_near(result, truth, source, 0.4, 0.03)


def test_lidar_rings_make_no_false_minimum_at_fine_voxels(device):
    assert_found_from_nearby(*lidar_pair(), device, 0.4, 0.03, voxel_size=0.05)


def test_kitti_agrees_with_small_gicp(device):
    small_gicp = pytest.importorskip("small_gicp")
    source, target = kitti()
    peer = small_gicp.align(
        target.astype(float),
        source.astype(float),
        downsampling_resolution=0.25,
        max_correspondence_distance=1.0,
    )
    result = gs.register(source, target, voxel_size=0.25, max_distance=1.0, device=device)
    assert result.success
    assert_near(result, peer.T_target_source, source, 0.1, 0.02)


def test_kitchen(device):
    assert_found_from_nearby(*kitchen(), device, 2, 0.05)


def test_bunny_pairs_that_overlap_by_half(device):
    pairs = bunny_pairs()
    assert len(pairs) == 15
    for names, pair in pairs.items():
        limits = (0.2, 3e-4) if names == ("bun000.ply", "bun045.ply") else (0.5, 5e-4)
        assert_found_from_nearby(*pair, device, *limits)


def test_two_unrelated_streets_are_not_a_success(device):
    assert not gs.register(lidar_pair()[0], kitti()[1], device=device).success
