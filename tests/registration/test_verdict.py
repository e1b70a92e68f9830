"""A pose at which the solver merely stopped is not a success."""

import numpy as np
import pytest
from scipy.stats import chi2

import gpusolve as gs
from benchmarks.verdict import judge
from gpusolve.choices import METHODS, MOTIONS
from tests.scenes import (
    MOTION,
    assert_near,
    make_pose,
    move,
    pose_error,
    room_pair,
    sliding_shape,
    twist_between,
)

# The weak directions of each shape, as locks.
SLIDING = {
    "plane": ("x", "y", "yaw"),
    "corridor": ("x",),
    "cylinder": ("z", "yaw"),
    "sphere": ("roll", "pitch", "yaw"),
}


def sliding_pair(name, noise, unit, seed=0):
    """The target lies along the axes, and the source is off by MOTION."""
    rng = np.random.default_rng(seed)
    source, target = (sliding_shape(rng, name) + noise * rng.normal(size=(20_000, 3)) for _ in range(2))
    return unit * move(np.linalg.inv(MOTION), source), unit * target


def axes_of(lock):
    return [MOTIONS.index(name) for name in lock]


@pytest.mark.parametrize("init", [None, np.eye(4)], ids=["no guess", "given"])
@pytest.mark.parametrize(("noise", "unit"), [(0, 1), (0, 1e3), (0.005, 1), (0.005, 1e3)])
@pytest.mark.parametrize("name", SLIDING)
def test_p9_a_shape_that_slides_keeps_its_start_along_the_weak_directions(device, name, noise, unit, init):
    for seed in range(2):
        source, target = sliding_pair(name, noise, unit, seed)
        result, weak = gs.register(source, target, init=init, device=device), axes_of(SLIDING[name])
        assert (result.success, result.status) == (False, "degenerate") and "lock" in result.message
        turns = abs(result.weak_directions[:, 3:]).max(axis=1) > 0.5
        in_metres = result.weak_directions * np.where(
            turns[:, None], [1 / unit] * 3 + [1] * 3, [1] * 3 + [unit] * 3
        )
        np.testing.assert_allclose(in_metres, np.eye(6)[weak], atol=0.03)
        moved = twist_between(np.eye(4), result.T_target_source, source) / ([unit] * 3 + [1] * 3)
        np.testing.assert_allclose(moved[weak], 0, atol=5e-4)
        assert np.isinf(result.covariance.diagonal()).nonzero()[0].tolist() == weak
        assert np.median(result.residuals) < unit * (2 * noise + 1e-3)


@pytest.mark.parametrize(("noise", "unit"), [(0, 1e3), (0.005, 1)])
@pytest.mark.parametrize("name", SLIDING)
def test_p9_a_lock_or_a_prior_on_the_weak_directions_restores_success(device, name, noise, unit):
    (source, target), lock = sliding_pair(name, noise, unit), SLIDING[name]
    options, weak, units = {"init": np.eye(4), "device": device}, axes_of(lock), np.repeat([unit, 1], 3)
    assert gs.register(source, target, lock=lock, **options).success
    assert gs.register(source, target, lock=lock[1:], **options).weak_directions.shape == (1, 6)

    truth, variances = MOTION.copy(), np.full(6, np.inf)
    truth[:3, 3] *= unit
    variances[weak] = (0.02 * units[weak]) ** 2
    result = gs.register(source, target, prior=(truth, variances), **options)
    assert result.success and not len(result.weak_directions)
    np.testing.assert_allclose(twist_between(truth, result.T_target_source, source) / units, 0, atol=2e-3)
    np.testing.assert_allclose(result.covariance.diagonal()[weak], variances[weak], rtol=0.05)
    variances[weak[0]] = np.inf
    assert gs.register(source, target, prior=(truth, variances), **options).status == "degenerate"


@pytest.mark.parametrize("name", ["plane", "corridor"])
def test_p9_a_tight_prior_on_other_motions_does_not_hold_a_weak_one(device, name):
    source, target = sliding_pair(name, 0.005, 1)
    variances = np.square([np.inf, 0.1, 1e-5, 1e-5, 1e-5, 0.1])
    result = gs.register(source, target, init=MOTION, prior=(MOTION, variances), device=device)
    assert result.status == "degenerate" and np.isinf(result.covariance[0, 0])
    np.testing.assert_allclose(result.weak_directions, np.eye(6)[:1], atol=0.03)
    assert abs(twist_between(MOTION, result.T_target_source, source)[0]) < 1e-3

    variances[0] = 0.1**2
    result = gs.register(source, target, init=MOTION, prior=(MOTION, variances), device=device)
    assert result.success and result.covariance[0, 0] == pytest.approx(variances[0], rel=0.05)


def test_grids_and_lines_slide_although_their_points_coincide(device):
    grid, line = np.argwhere(np.ones((60, 40, 1))) * 0.1, np.outer(np.arange(500), [0.01, 0.02, 0.03])
    assert gs.register(grid - [0.2, 0, 0], grid, device=device).status == "degenerate"
    for method in ("gicp", "point_to_point"):
        assert not gs.register(line, line, method=method, device=device).success


@pytest.mark.parametrize("init", [None, np.eye(4)], ids=["no guess", "given"])
@pytest.mark.parametrize("units", [(1000, 1), (1, 1000)])
def test_p10_a_mismatch_of_units_is_named(device, pair, units, init):
    result = gs.register(pair[0] * units[0], pair[1] * units[1], init=init, device=device)
    assert not result.success and "units may differ, such as mm and m" in result.message


@pytest.mark.parametrize(
    "turn", [(0, 0, 180), (0, 0, 90), (180, 0, 0), (0, 127, 127), (69, 69, 69), (-69, -69, -69)]
)
def test_p10_a_false_minimum_is_refused(device, pair, turn):
    pivot = np.zeros(3) if turn[0] == turn[2] != 0 else np.array([3, 1.75, 1.75])
    start = make_pose(np.radians(turn), 0)
    start[:3, 3] = pivot - move(start, pivot)
    result = gs.register(*pair, init=start @ MOTION, device=device)
    assert pose_error(result.T_target_source, MOTION, pair[0])[0] > 45 and not result.success


def test_p10_a_false_minimum_names_the_better_pose(device, pair):
    swap = np.array(
        [[-1, 0, 0, 6], [0, 0, 1, 0], [0, 1, 0, 0], [0, 0, 0, 1.0]]
    )  # the floor for the back wall
    result = gs.register(*pair, init=swap @ MOTION, device=device)
    assert result.status == "poor_fit" and "false minimum" in result.message
    assert pose_error(result.runners_up[0], MOTION, pair[0])[0] < 0.5 and np.isnan(result.covariance).all()
    assert gs.register(*pair, init=swap @ MOTION, challenge=False, device=device).success


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("size", [2, 3])
def test_p10_clouds_that_fill_a_volume_match_only_themselves(device, size, method):
    for rng, init in zip(map(np.random.default_rng, range(4)), [None, np.eye(size + 1)] * 2, strict=True):
        source, target = rng.random((2, 2000, size))
        assert not gs.register(source, target, init=init, method=method, device=device).success
    assert gs.register(source, source, method=method, device=device).success


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize(
    ("name", "size", "noise", "count"),
    [("plane", 1, 0, 3), ("plane", 0.2, 0.005, 3), ("sphere", 0.3, 0.005, 3), ("cylinder", 1, 0, 2)],
)
def test_p9_exact_small_and_partial_shapes(device, name, size, noise, count, method):
    rng = np.random.default_rng(9)
    shapes = (sliding_shape(rng, name, 30_000) for _ in range(2))
    source, target = (size * points[points[:, 1] > 0] for points in shapes)
    source, target = (points + noise * rng.normal(size=points.shape) for points in (source, target))
    result = gs.register(
        move(make_pose([0.02, -0.03, 0.01], 0.02 * size), source),
        target,
        method=method,
        init=np.eye(4),
        device=device,
    )
    assert result.status == "degenerate" and len(result.weak_directions) == count


def test_trials_pass_no_wrong_pose_and_refuse_few_right_ones(device):
    outcomes = [judge(number, 0, device) for number in range(105)]
    assert [each for each in outcomes if each.is_false_pass] == []
    assert (
        sum(each.is_false_refusal for each in outcomes) <= 2
        and sum(each.has_passed for each in outcomes) > 40
    )


def test_p13_stable_ground_decides(device):
    rng = np.random.default_rng(13)
    for _ in range(3):
        u, v = rng.random((2, 2, 40_000)) * 30
        height = 1.5 * np.sin(u / 4) * np.cos(v / 5) + 0.4 * np.sin(u * 0.9 + v * 0.6)
        source, target = np.stack([u, v, height], axis=-1) + 0.01 * rng.normal(size=(2, 40_000, 3))
        has_moved = (source[:, 0] < 15) & (source[:, 1] < 12)
        source[has_moved, 2] += 0.3
        result = gs.register(move(np.linalg.inv(MOTION), source), target, device=device)
        assert result.success
        errors = result.apply(move(np.linalg.inv(MOTION), source)) - source
        assert np.linalg.norm(errors[~has_moved], axis=1).mean() < 0.003
        assert result.inliers[~has_moved].mean() > 0.97 and result.inliers[has_moved].mean() < 0.03
        assert np.median(result.residuals[has_moved]) == pytest.approx(0.3, abs=0.03)


@pytest.mark.long
@pytest.mark.parametrize(("turn", "noise", "count"), [((0.5, -1, 2), 0.002, 500), ((0, 0, 0), 0.005, 200)])
def test_p14_the_truth_lies_in_the_covariance_as_often_as_it_should(device, turn, noise, count):
    frame = make_pose(turn, [30, -20, 5])  # so that the target's axes and origin are not the source's
    pairs = [room_pair(seed, noise=noise) for seed in range(count)]
    sources, targets = (
        np.array([each[0] for each in pairs]),
        np.array([move(frame, each[1]) for each in pairs]),
    )
    batch = gs.register_batch(sources, targets, init=frame, device=device)
    errors = np.array(
        [
            twist_between(pose, frame @ MOTION, s)
            for pose, s in zip(batch.T_target_source, sources, strict=True)
        ]
    )
    distances = np.einsum("bi,bij,bj->b", errors, np.linalg.inv(batch.covariance), errors)
    assert batch.success.all() and 0.90 <= (distances < chi2.ppf(0.95, 6)).mean() <= 0.99


def test_an_unrelated_shape_is_not_a_success(device, pair):
    ball = 2 * sliding_shape(np.random.default_rng(0), "sphere") + np.array([2, 1.5, 1])
    assert not gs.register(ball, pair[1], device=device).success


def test_surfaces_that_only_cross_are_a_poor_fit(device):
    u, v = np.random.default_rng(0).random((2, 20_000)) * 10
    source, target = (np.c_[u, v, 0.3 * np.sin(a * u) * np.sin(b * v)] for a, b in ((2, 3), (3.3, 1.7)))
    result = gs.register(source, target, device=device)
    assert (result.success, result.status) == (False, "poor_fit")


def test_gentle_terrain_holds_the_pose(device):
    u, v = np.random.default_rng(1).random((2, 2, 50_000))
    source, target = np.stack([100 * u, 100 * v, 0.5 * np.sin(9 * u) * np.cos(7 * v)], axis=-1)
    result = gs.register(source, move(MOTION, target), device=device)
    assert result.success
    assert_near(result, MOTION, source, 0.05, 0.05)


@pytest.mark.parametrize("depth", [0, 1])
def test_landmarks_hold_the_pose_without_a_surface(device, depth):
    source = np.random.default_rng(2).random((40, 3)) * (5, 5, 5 * depth)
    result = gs.register(source, move(MOTION, source), method="point_to_point", device=device)
    assert result.success
    assert_near(result, MOTION, source, 0.01, 1e-3)


@pytest.mark.parametrize(("count", "noise"), [(300, 0.002), (20_000, 0.05)])
def test_sparse_and_noisy_scans_pass(device, count, noise):
    source, target = room_pair(count=count, noise=noise)
    result = gs.register(source, target, device=device)
    assert result.success
    assert_near(result, MOTION, source, 0.5, 0.02)
