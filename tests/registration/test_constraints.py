"""Locks, priors, scale, weights and 2D, in `register` and `align`."""

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.optimize import least_squares
from scipy.stats import chi2

import gpusolve as gs
from gpusolve.choices import MOTIONS
from tests.scenes import MOTION, assert_near, make_pose, move, room_pair, twist_between


def moved_by(twist, start, source):
    """The pose that lies a twist away from `start`."""
    centroid, turn = move(start, source.mean(axis=0)), make_pose(twist[3:], 0)
    turn[:3, 3] = centroid - move(turn, centroid) + twist[:3]
    return turn @ start


def matched_rows(rng, count=60):
    source = rng.normal(size=(count, 3)) * (3, 2, 1) + (40, -10, 5)
    truth = make_pose(rng.normal(size=3), rng.normal(size=3))
    return source, move(truth, source) + 0.02 * rng.normal(size=(count, 3)), truth


def outline(rng, count):
    """A room with an alcove, as a laser sees it."""
    corners = np.array([(0, 0), (6, 0), (6, 3), (4, 3), (4, 4.5), (1.5, 4), (0, 4), (0, 0)])
    lengths = np.r_[0, np.linalg.norm(np.diff(corners, axis=0), axis=1).cumsum()]
    along = rng.uniform(0, lengths[-1], count)
    return np.c_[*(np.interp(along, lengths, axis) for axis in corners.T)] + 0.003 * rng.normal(
        size=(count, 2)
    )


def planar_pose(angle, shift, factor=1):
    pose = make_pose([0, 0, angle], [*shift, 0])[np.ix_([0, 1, 3], [0, 1, 3])]
    pose[:2, :2] *= factor
    return pose


@settings(max_examples=25)
@given(seed=st.integers(0, 2**32), lock=st.sets(st.sampled_from(MOTIONS), min_size=1))
def test_align_finds_the_best_pose_that_keeps_its_locks(device, seed, lock):
    rng = np.random.default_rng(seed)
    source, target, truth = matched_rows(rng)
    start, is_free = moved_by(0.3 * rng.normal(size=6), truth, source), ~np.isin(MOTIONS, list(lock))
    result = gs.align(source, target, init=start, lock=lock, device=device)

    def residuals(twist):
        return (move(moved_by(twist * is_free, start, source), source) - target).ravel()

    best = least_squares(residuals, np.zeros(6), xtol=1e-14, ftol=1e-14).x * is_free
    twist = twist_between(start, result.T_target_source, source)
    assert result.success and result.settings["lock"] == [name for name in MOTIONS if name in lock]
    np.testing.assert_allclose(twist[~is_free], 0, atol=1e-12)
    np.testing.assert_allclose(twist, best, atol=1e-5)


@pytest.mark.parametrize("linear_solver", ["cholesky", "cg"])
@pytest.mark.parametrize("lock", ["yaw", ("z", "roll", "pitch"), ("x", "y", "z"), MOTIONS])
def test_register_holds_its_locks_exactly_in_map_coordinates(device, pair, lock, linear_solver):
    source, target = (points + np.array([5e5, 5.4e6, 300]) for points in (move(MOTION, pair[0]), pair[1]))
    is_locked = np.isin(MOTIONS, lock)
    start = moved_by(np.where(is_locked, 2e-4, 0.03), np.eye(4), source)
    result = gs.register(source, target, init=start, lock=lock, linear_solver=linear_solver, device=device)
    assert result.success
    np.testing.assert_allclose(twist_between(start, result.T_target_source, source)[is_locked], 0, atol=1e-7)
    assert_near(result, np.eye(4), source, 0.05, 2e-3)


def test_a_prior_and_the_points_are_weighed_by_their_covariances(device, pair):
    source, target, _ = matched_rows(np.random.default_rng(0), 2000)
    for solve, clouds in ((gs.align, (source, target)), (gs.register, pair)):
        alone = solve(*clouds, device=device)
        offset = 4 * np.sqrt(alone.covariance.diagonal())
        prior = moved_by(offset, alone.T_target_source, clouds[0]), alone.covariance
        both = solve(*clouds, prior=prior, device=device)
        assert both.success
        shares = twist_between(alone.T_target_source, both.T_target_source, clouds[0]) / offset
        np.testing.assert_allclose(shares, 0.5, atol=0.05 if solve is gs.align else 0.25)
        np.testing.assert_allclose(
            both.covariance.diagonal() / alone.covariance.diagonal(),
            0.5,
            atol=0.05 if solve is gs.align else 0.15,
        )


@pytest.mark.parametrize("loss", ["linear", "geman_mcclure"])
def test_the_covariance_of_align_is_calibrated(device, loss):
    rng = np.random.default_rng(1)
    source, _, truth = matched_rows(rng)
    targets = move(truth, source) + 0.02 * rng.normal(size=(1000, 60, 3))
    if loss != "linear":
        targets[:, :12] += 3 * rng.normal(size=(1000, 12, 3))
    batch = gs.align(source, targets, loss=loss, device=device)
    errors = np.array([twist_between(pose, truth, source) for pose in batch.T_target_source])
    distances = np.einsum("bi,bij,bj->b", errors, np.linalg.inv(batch.covariance), errors)
    assert 0.92 < (distances < chi2.ppf(0.95, 6)).mean() < 0.98
    assert batch.inliers[:, 12:].mean() > 0.999 and (loss == "linear" or batch.inliers[:, :12].mean() < 0.01)
    np.testing.assert_allclose(
        batch.residuals, np.linalg.norm(batch.apply(source) - targets, axis=2), rtol=1e-5
    )


def test_a_line_keeps_its_start_about_itself_or_takes_the_prior(device):
    line, truth = np.outer(np.linspace(0, 1, 20), [1, 0, 0]), make_pose([0, 0, 0.4], [1e4, 2, 3])
    result = gs.align(line, move(truth, line), device=device)
    assert result.status == "degenerate"
    np.testing.assert_allclose(result.weak_directions, [[0, 0, 0, *truth[:3, 0]]], atol=1e-9)
    assert twist_between(np.eye(4), result.T_target_source, line)[3:] @ truth[:3, 0] == pytest.approx(
        0, abs=1e-9
    )
    rolled = truth @ make_pose([0.3, 0, 0], 0)
    result = gs.align(line, move(truth, line), prior=(rolled, np.full(6, 0.01)), device=device)
    assert result.success
    assert_near(result, rolled, line, 0.01, 1e-9)


@pytest.mark.parametrize("loss", ["linear", "tukey"])
@pytest.mark.parametrize("factor", [1e-3, 1.05, 40])
def test_align_finds_a_scale(device, factor, loss):
    source, target, _ = matched_rows(np.random.default_rng(2))
    spoiled = factor * target
    spoiled[:15] *= 1 if loss == "linear" else -2
    result = gs.align(source, spoiled, scale=True, loss=loss, device=device)
    assert result.success and result.scale == pytest.approx(factor, rel=3e-3)
    np.testing.assert_allclose(result.apply(source) / factor, target, atol=0.1)
    assert not gs.align(source, np.ones_like(source), scale=True, loss=loss, device=device).success


@pytest.mark.parametrize("loss", ["linear", "cauchy"])
def test_align_in_2d_turns_and_never_flips(device, loss):
    source, truth = outline(np.random.default_rng(3), 50), planar_pose(2.8, (5, -1), 2)
    target = source @ truth[:2, :2].T + truth[:2, 2]
    result = gs.align(source, target, scale=True, loss=loss, device=device)
    assert result.success and result.covariance.shape == (4, 4) and result.weak_directions.shape == (0, 4)
    np.testing.assert_allclose(result.T_target_source, truth, atol=1e-9)
    mirrored = gs.align(source, source * (1, -1), loss=loss, device=device)
    assert np.linalg.det(mirrored.T_target_source) == pytest.approx(1) and mirrored.rmse > 1
    assert gs.align(source * (1, 0), source * (1, 0), loss=loss, device=device).success  # a line holds a turn


@pytest.mark.parametrize("angle", [0.05, 2.5])
@pytest.mark.parametrize("method", ["gicp", "point_to_plane", "symmetric"])
def test_register_in_2d(device, method, angle):
    rng, truth = np.random.default_rng(4), planar_pose(angle, (0.1, -0.1))
    source = (outline(rng, 700) - truth[:2, 2]) @ truth[:2, :2]
    result = gs.register(source, outline(rng, 900), method=method, device=device)
    assert result.success and result.covariance.shape == (3, 3) and result.apply(source).shape == (700, 2)
    np.testing.assert_allclose(result.T_target_source, truth, atol=3e-3)


def test_a_corridor_in_2d(device):
    rng = np.random.default_rng(5)
    source, target = (
        np.c_[rng.uniform(0, 10, 800), rng.choice([0, 2], 800) + 0.003 * rng.normal(size=800)]
        for _ in range(2)
    )
    result = gs.register(source + 0.1, target, device=device)
    assert result.status == "degenerate"
    np.testing.assert_allclose(result.weak_directions, [[1, 0, 0]], atol=0.01)
    result = gs.register(source + 0.1, target, lock="x", device=device)
    assert result.success
    np.testing.assert_allclose(result.T_target_source, planar_pose(0, (0, -0.1)), atol=2e-3)


def test_weights_as_keywords_equal_those_of_clouds(device, pair):
    weights = np.random.default_rng(6).random((2, 20_000))
    clouds = [gs.Cloud(points, weights=own, device=device) for points, own in zip(pair, weights, strict=True)]
    result = gs.register(*pair, source_weights=weights[0], target_weights=weights[1], device=device)
    np.testing.assert_array_equal(result.T_target_source, gs.register(*clouds).T_target_source)
    assert result.rmse != gs.register(*pair, device=device).rmse


def test_p5_inliers_and_residuals_are_by_the_callers_rows(device):
    source, target = room_pair()
    source[5], source[700, 1], source[900] = np.nan, np.inf, (3, 2, 2.5)
    source[1000:1010] = move(
        np.linalg.inv(MOTION), np.c_[np.full(10, 3), np.linspace(0.5, 3.5, 10), np.full(10, 0.05)]
    )
    for points in (source, torch.tensor(source, device=device)):
        result = gs.register(points, target, voxel_size=0, max_distance=0.2, device=device)
        residuals, inliers = (
            np.asarray(torch.as_tensor(x).cpu()) for x in (result.residuals, result.inliers)
        )
        assert np.isnan(residuals).nonzero()[0].tolist() == [5, 700] and residuals[900] == np.inf
        np.testing.assert_allclose(residuals[1000:1010], 0.05, atol=0.01)
        assert not inliers[[5, 700, 900, *range(1000, 1010)]].any() and inliers.mean() > 0.95
        assert inliers.mean() == pytest.approx(result.overlap, abs=1e-3)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"lock": "heading"}, "Unknown lock"),
        ({"lock": 3}, "lock must name motions"),
        ({"scale": 2.0}, "scale must be True or False"),
        ({"init": np.diag([2, 2, 2, 1])}, "Pass scale=True"),
        ({"init": np.diag([2, 1, 1, 1]), "scale": True}, "not a similarity"),
        ({"prior": np.eye(4)}, "prior must be a pair"),
        ({"prior": (np.eye(4), np.eye(3))}, "must be 6x6"),
        ({"prior": (np.eye(4), np.zeros(6))}, "use lock"),
        ({"prior": (np.eye(4), np.full(6, 1e-200))}, "use lock"),
        ({"prior": (np.eye(4), np.full(6, np.nan))}, "must be positive"),
        ({"prior": (np.eye(4), 2 - np.eye(6))}, "positive definite"),
        ({"prior": (np.eye(3), np.eye(6))}, "prior's pose must be a 4x4"),
    ],
)
@pytest.mark.parametrize("solve", [gs.register, gs.align])
def test_bad_constraints_name_their_cause(pair, solve, options, cause):
    with pytest.raises(ValueError, match=cause):
        solve(*pair, **options)


def test_bad_keywords_of_register_name_their_cause(pair):
    flat = pair[0][:, :2]
    for clouds, options, cause in [
        (pair, {"init": "globl"}, "'global' or None"),
        (pair, {"seed": -1}, "seed must be"),
        (pair, {"source_weights": [1, 2]}, "weights must have shape"),
        ((flat, pair[1]), {}, "source is 2D and the target 3D"),
        ((flat, flat), {"init": np.eye(4)}, "3x3 pose for 2D clouds"),
        ((flat, flat), {"lock": "z"}, "x, y, yaw"),
    ]:
        with pytest.raises(ValueError, match=cause):
            gs.register(*clouds, **options)
