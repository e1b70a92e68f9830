"""Inputs that break other registration tools."""

import math

import numpy as np
import pytest

import gpusolve as gs
from tests.scenes import MOTION, assert_near, make_pose, move, room, room_pair

MAP_OFFSET = np.array([5e5, 5.4e6, 300])
RIGHT = (0.01, 5e-4)  # degrees and metres


def test_p1_distant_clouds_have_no_correspondences(device, pair):
    source, start = move(MOTION, pair[0]) + np.array([100, 0, 0]), make_pose([0, 0, 1e-4], [0, 0.01, 0])
    result = gs.register(source, pair[1], init=start, max_distance=0.02, device=device)
    assert (result.success, result.status, result.overlap) == (False, "no_correspondences", 0)
    assert math.isnan(result.rmse)
    np.testing.assert_array_equal(result.T_target_source, start)
    assert "gate of 0.02" in result.message and "is 93.99" in result.message


@pytest.mark.parametrize("matches", [1, 2, 5])
def test_p1_a_few_matches_are_not_enough(device, pair, matches):
    source = np.vstack([pair[0] + 10, pair[1][:matches] + 0.001])
    result = gs.register(source, pair[1], init=np.eye(4), max_distance=0.02, voxel_size=0, device=device)
    assert result.status == "no_correspondences" and f"Only {matches} " in result.message
    assert math.isnan(result.rmse)
    np.testing.assert_array_equal(result.T_target_source, np.eye(4))


def test_p2_one_iteration_is_not_convergence_unless_nothing_moves(device, pair):
    result = gs.register(*pair, init=np.eye(4), max_iterations=1, device=device)
    assert (result.success, result.status, result.iterations) == (False, "max_iterations", 1)
    for limit in (1, 200):
        result = gs.register(pair[1], pair[1], init=np.eye(4), max_iterations=limit, device=device)
        assert (result.success, result.status, result.rmse) == (True, "converged", 0)
        np.testing.assert_allclose(result.T_target_source, np.eye(4), atol=1e-12)


@pytest.mark.parametrize("unit", [1e3, 1e-3, 1e12, 1e-12])
def test_p3_the_unit_does_not_matter(device, pair, unit):
    usual = gs.register(*pair, device=device)
    expected, result = usual.T_target_source, gs.register(pair[0] * unit, pair[1] * unit, device=device)
    assert result.success
    variances = result.covariance.diagonal() / np.repeat([unit**2, 1], 3)
    np.testing.assert_allclose(variances, usual.covariance.diagonal(), rtol=0.05)
    np.testing.assert_allclose(result.apply(pair[0] * unit) / unit, move(expected, pair[0]), atol=1e-5)


def test_p4_map_coordinates(device, pair):
    expected = gs.register(*pair, device=device).apply(pair[0])
    source, target = pair[0] + MAP_OFFSET, pair[1] + MAP_OFFSET
    result = gs.register(source, target, device=device)
    assert result.success
    np.testing.assert_allclose(result.apply(source) - MAP_OFFSET, expected, atol=1e-5)
    with pytest.warns(UserWarning, match="source is float32.*steps are 0.5"):
        gs.register(source.astype(np.float32), target, device=device)


def test_p5_invalid_rows_are_dropped_and_counted(device, pair):
    rng = np.random.default_rng(5)
    source, (target, normals) = pair[0].copy(), room(rng)
    source[rng.permutation(20_000)[1:2001], 1] = np.nan
    source[np.isfinite(source[:, 1]).argmax(), 2] = np.inf
    target[7], normals[100:150], normals[300, 0] = -np.inf, 0, np.nan
    result = gs.register(source, gs.Cloud(target, normals, device=device))
    assert result.dropped == {"source": 2001, "target": 52}

    kept = np.setdiff1d(np.arange(20_000), [7, *range(100, 150), 300])
    clean = gs.register(
        source[np.isfinite(source).all(axis=1)], gs.Cloud(target[kept], normals[kept], device=device)
    )
    assert result.success and clean.dropped == {"source": 0, "target": 0}
    np.testing.assert_array_equal(result.T_target_source, clean.T_target_source)


SPOILERS = {
    "pile": lambda points: np.vstack([points, np.zeros((100_000, 3))]),
    "shuffled pile": lambda points: np.random.default_rng(0).permutation(SPOILERS["pile"](points)),
    "jittered pile": lambda points: np.vstack(
        [points, np.random.default_rng(0).normal(0, 1e-4, (100_000, 3))]
    ),
    "repeated": lambda points: np.repeat(points, 30, axis=0),
    "tiled": lambda points: np.tile(points, (30, 1)),
    "stray": lambda points: np.vstack([[1e9, -1e9, 1e9], points]),
    "absurd stray": lambda points: np.vstack([points, [3.4e38, -1e300, 0]]),
}


@pytest.mark.parametrize("voxel_size", [None, 0, 0.05])
@pytest.mark.parametrize("spoiler", SPOILERS)
def test_p6_piles_repeats_and_strays(device, pair, spoiler, voxel_size):
    result = gs.register(*map(SPOILERS[spoiler], pair), voxel_size=voxel_size, device=device)
    assert result.success
    assert_near(result, MOTION, pair[0], *RIGHT)


def test_p6_a_pile_at_the_origin_of_map_coordinates(device, pair):
    result = gs.register(*(SPOILERS["pile"](points + MAP_OFFSET) for points in pair), device=device)
    assert result.success
    np.testing.assert_allclose(
        result.apply(pair[0] + MAP_OFFSET) - MAP_OFFSET, move(MOTION, pair[0]), atol=1e-3
    )


@pytest.mark.parametrize("voxel_size", [0.01, None])
@pytest.mark.parametrize("gap", [(2e3, 0, 0), (1.2e3, 1.6e3, 0), (3e5, 0, 0)])
@pytest.mark.parametrize("start", ["near", "turned"])
def test_p6_two_rooms_far_apart(device, gap, voxel_size, start):
    rng, gap = np.random.default_rng(6), np.array(gap)
    source, target = (np.vstack([room(rng)[0], room(rng)[0] + gap]) for _ in range(2))
    # A turn about the line through both rooms leaves each near its place; any other throws one far off.
    motion = (
        make_pose(np.radians(3) * gap / np.linalg.norm(gap), MOTION[:3, 3]) if start == "near" else MOTION
    )
    result = gs.register(move(np.linalg.inv(motion), source), target, voxel_size=voxel_size, device=device)
    assert result.success
    np.testing.assert_allclose(result.apply(move(np.linalg.inv(motion), source)), source, atol=1e-3)


@pytest.mark.parametrize(
    ("source", "options", "cause"),
    [
        (np.empty((0, 3)), {}, "source has 0 points"),
        ([], {}, "source has 0 points"),
        (np.ones((1, 3)), {}, "source has 1 points"),
        (np.eye(3)[:2], {}, "source has 2 points"),
        (np.ones((50, 3)), {}, "source has 1 distinct points"),
        (np.full((50, 3), np.nan), {}, "source has 0 usable points of 50"),
        (np.ones((3, 50)), {}, "transposed"),
        (np.ones((50, 4)), {}, "x, y and z columns"),
        ([[1, 2, 3], [4, 5]], {}, "source is not a rectangular"),
        (np.ones((50, 3), complex), {}, "real numbers"),
        (None, {"voxel_size": 100}, "voxel_size 100 is too large for source"),
        (None, {"voxel_size": 8}, "voxel_size 8 is too large"),
        (None, {"voxel_size": -1}, "voxel_size must be"),
        (None, {"max_distance": 0}, "max_distance must be"),
        (None, {"max_distance": np.nan}, "max_distance must be"),
        (None, {"max_iterations": 0}, "max_iterations must be"),
        (None, {"init": np.diag([1, 1, -1, 1])}, "init is mirrored"),
        (None, {"init": MOTION.T}, "transposed"),
        (None, {"init": np.diag([1.01, 1, 1, 1])}, "init is not rigid"),
        (None, {"init": np.eye(3)}, "init must be a 4x4"),
        (None, {"init": np.full((4, 4), np.nan)}, "init holds NaN"),
        (None, {"method": "gcip"}, "Did you mean 'gicp'"),
        (None, {"loss": "hubber"}, "Did you mean 'huber'"),
        (None, {"loss_scale": -1}, "loss_scale must be"),
        (None, {"precision": "half"}, "Unknown precision"),
        (None, {"device": "gpu"}, "Unknown device"),
        (None, {"device": "cuda:99"}, "CUDA device"),
    ],
)
def test_p7_bad_input_names_its_cause(device, pair, source, options, cause):
    with pytest.raises(ValueError, match=cause):
        gs.register(pair[0] if source is None else source, pair[1], **{"device": device, **options})


def test_p7_a_rounded_pose_is_accepted_and_the_answer_is_rigid(device):
    source, target = room_pair(7)
    frame = make_pose([0.3, -1, 2], [3, 4, 5])
    result = gs.register(source, move(frame, target), init=np.round(frame, 6), device=device)
    assert_near(result, frame @ MOTION, source, *RIGHT)
    rotation = result.T_target_source[:3, :3]
    np.testing.assert_allclose(rotation @ rotation.T, np.eye(3), atol=1e-14)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"voxel_size": 100}, "too large for the Cloud"),
        ({"normals": np.ones((5, 3))}, "normals must have the points' shape"),
        ({"weights": np.zeros(20_000)}, "0 usable points"),
    ],
)
def test_p7_a_bad_cloud_is_refused_when_it_is_made(device, pair, options, cause):
    with pytest.raises(ValueError, match=cause):
        gs.Cloud(pair[0], device=device, **options)


@pytest.mark.parametrize("options", [{"max_distance": 1e300}, {"voxel_size": 1e-9}])
def test_extreme_lengths_mean_no_gate_and_no_thinning(device, pair, options):
    result = gs.register(*pair, device=device, **options)
    assert result.success
    assert_near(result, MOTION, pair[0], *RIGHT)


def test_only_the_ratios_of_weights_matter(device, pair):
    clouds = [gs.Cloud(points, weights=np.full(20_000, 1e-50), device=device) for points in pair]
    assert_near(gs.register(*clouds), MOTION, pair[0], *RIGHT)
