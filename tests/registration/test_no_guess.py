"""From any start, the pose is found or the result says why not."""

import numpy as np
import pytest
from scipy.stats import special_ortho_group

import gpusolve as gs
from tests import real_scans
from tests.scenes import MOTION, assert_near, make_pose, move, pose_error, room, room_pair, thrown


def box(rng, count=10_000):
    """A plain one of 3 x 2 x 1 m, about the origin."""
    points, axes = rng.uniform(-0.5, 0.5, (count, 3)), rng.choice(3, count, p=[2 / 11, 3 / 11, 6 / 11])
    points[np.arange(count), axes] = rng.choice([-0.5, 0.5], count)
    return points * (3, 2, 1) + 0.002 * rng.normal(size=(count, 3))


@pytest.mark.parametrize("init", [None, "global"])
@pytest.mark.parametrize("counts", [(20_000, 2000), (2000, 20_000)])
def test_p11_any_rotation_and_unequal_densities(device, counts, init):
    for rng in map(np.random.default_rng, range(4)):
        source, truth = thrown(room(rng, counts[0])[0], np.eye(4), rng)
        result = gs.register(source, room(rng, counts[1])[0], init=init, device=device)
        assert result.success and not len(result.runners_up)
        assert_near(result, truth, source, 0.1, 0.005)


@pytest.mark.parametrize("init", [None, "global"])
def test_p11_a_plain_box_is_ambiguous(device, init):
    for rng in map(np.random.default_rng, range(4)):
        source, truth = thrown(box(rng), np.eye(4), rng)
        result = gs.register(source, box(rng), init=init, device=device)
        assert (result.success, result.status) == (False, "ambiguous") and "runners_up" in result.message
        flips = np.array([result.T_target_source, *result.runners_up]) @ np.linalg.inv(truth)
        np.testing.assert_allclose(abs(flips), np.broadcast_to(np.eye(4), (4, 4, 4)), atol=0.01)
        assert len(np.unique(flips.round(), axis=0)) == 4


def test_a_box_is_ambiguous_although_the_identity_leads_to_one_of_its_poses(device):
    rng = np.random.default_rng(1)
    result = gs.register(move(make_pose([0, 0, np.radians(160)], 0), box(rng)), box(rng), device=device)
    assert result.status == "ambiguous"
    assert all(pose_error(pose, result.T_target_source, box(rng))[0] > 179 for pose in result.runners_up)


def test_a_start_or_a_prior_chooses_among_symmetric_poses(device):
    rng = np.random.default_rng(0)
    (source, truth), target = thrown(box(rng), np.eye(4), rng), box(rng)
    for options in (
        {"init": MOTION @ truth},
        {"init": "global", "prior": (MOTION @ truth, np.full(6, 0.05))},
    ):
        result = gs.register(source, target, device=device, **options)
        assert result.success
        assert_near(result, truth, source, 0.05, 0.002)


def test_the_search_is_repeatable_and_works_in_map_coordinates(device, pair):
    rng, offset = np.random.default_rng(1), np.array([5e5, 5.4e6, 300])
    source, truth = thrown(pair[0], MOTION, rng)
    results = [
        gs.register(source + offset, pair[1] - offset, seed=seed, device=device) for seed in (0, 0, 2**70)
    ]
    np.testing.assert_array_equal(results[0].T_target_source, results[1].T_target_source)
    for result in results:
        assert result.success
        np.testing.assert_allclose(result.apply(source + offset) + offset, move(truth, source), atol=2e-3)


def test_the_search_keeps_locks(device, pair):
    truth = make_pose([0, 0, 2.5], [4, -3, 0])
    source = move(np.linalg.inv(truth) @ MOTION, pair[0])
    result = gs.register(source, pair[1], lock=("z", "roll", "pitch"), device=device)
    assert result.success
    assert_near(result, truth, source, 0.02, 1e-3)
    np.testing.assert_allclose(result.T_target_source[2], [0, 0, 1, 0], atol=1e-12)


@pytest.mark.parametrize("factor", [1.05, 0.5, 1000])
@pytest.mark.parametrize("start", ["near", "far"])
def test_p12_the_scale_is_recovered(device, pair, factor, start):
    source, truth = (
        (pair[0], MOTION) if start == "near" else thrown(pair[0], MOTION, np.random.default_rng(2))
    )
    result = gs.register(source / factor, pair[1], scale=True, device=device)
    assert result.success and result.scale == pytest.approx(factor, rel=5e-4)
    assert result.covariance.shape == (7, 7) and 1e-6 < result.covariance[6, 6] ** 0.5 < 1e-4
    np.testing.assert_allclose(result.apply(source / factor), move(truth, source), atol=3e-3)


def test_p12_a_collapse_is_no_success(device):
    source, target = room_pair(count=5000)
    for rng in map(np.random.default_rng, range(12)):
        start = make_pose(rng.normal(size=3), 2 * rng.normal(size=3))
        start[:3, :3] *= rng.choice([0.01, 0.3, 1, 3])
        result = gs.register(source / 1.05, target, init=start, scale=True, device=device)
        assert not result.success or result.scale == pytest.approx(1.05, rel=1e-3)


@pytest.mark.usefixtures("data")
@pytest.mark.parametrize("name", ["kitchen", "lidar_pair", "kitti"])
def test_real_scans_from_random_rotations(device, name):
    source, target, truth = (*getattr(real_scans, name)(), real_scans.KITTI_POSE)[:3]
    for rng in map(np.random.default_rng, range(3)):
        turned, expected = thrown(source, truth, rng)
        result = gs.register(turned, target, device=device)
        assert result.success
        assert_near(result, expected, turned, 2, 0.05)


@pytest.mark.usefixtures("data")
def test_planar_scans_from_random_rotations(device):
    """Three walls agree and a box has moved. That passes only while the scanner is where the start has it."""
    source, target, truth = real_scans.scan_2d()
    expected = source @ truth[:2, :2].T + truth[:2, 2]
    for turn in special_ortho_group.rvs(2, 12, random_state=0):
        for pivot, shift, status in (
            (0, 0, "converged"),
            (source.mean(axis=0), 0, "converged"),
            (0, 10, "ambiguous"),
        ):
            turned = (source - pivot) @ turn + pivot + shift
            result = gs.register(turned, target, device=device)
            assert result.status == status
            np.testing.assert_allclose(result.apply(turned), expected, atol=0.02)


@pytest.mark.usefixtures("data")
@pytest.mark.parametrize(("overlaps", "count", "least"), [((0.3, 1), 22, 22), ((0.101, 0.3), 8, 5)])
def test_bunny_pairs_from_random_rotations(device, overlaps, count, least):
    rng, pairs, passed = np.random.default_rng(0), real_scans.bunny_pairs(*overlaps), 0
    for source, target, truth in pairs.values():
        turned, expected = thrown(source, truth, rng)
        result = gs.register(turned, target, device=device)
        assert not result.success or pose_error(result.T_target_source, expected, turned)[0] < 2
        passed += result.success
    assert len(pairs) == count and passed >= least
