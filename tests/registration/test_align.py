import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.optimize import minimize
from scipy.spatial.transform import Rotation

import gpusolve as gs
from tests.scenes import MOTION, assert_near, make_pose, move

RHO = {
    "huber": lambda z: np.where(z <= 1, z, 2 * np.sqrt(z) - 1),
    "soft_l1": lambda z: 2 * (np.sqrt(1 + z) - 1),
    "cauchy": np.log1p,
    "arctan": np.arctan,
    "tukey": lambda z: (1 - np.maximum(1 - z, 0) ** 3) / 3,
    "geman_mcclure": lambda z: z / (1 + z),
}


def optimum(source, target, weights=None):
    centres = [np.average(points, axis=0, weights=weights) for points in (source, target)]
    rotation = Rotation.align_vectors(target - centres[1], source - centres[0], weights)[0]
    return make_pose(rotation.as_rotvec(), centres[1] - rotation.apply(centres[0]))


def with_outliers(rng, count=300):
    source, truth = rng.normal(size=(count, 3)), make_pose([2, -1, 0.5], [1, 2, 3])
    target = move(truth, source) + 0.01 * rng.normal(size=(count, 3))
    target[: count // 3] = 5 * rng.normal(size=(count // 3, 3))
    return source, target, truth


@settings(max_examples=30)
@given(
    seed=st.integers(0, 2**32),
    count=st.sampled_from([10, 127, 128, 129, 5000]),
    mirror=st.sampled_from([1, -1]),
)
def test_p8_the_weighted_optimum_is_a_rotation_even_for_a_mirrored_shape(device, seed, count, mirror):
    rng = np.random.default_rng(seed)
    source, weights = rng.normal(size=(count, 3)) * (3, 2, 1), rng.random(count)
    target = move(make_pose(2 * rng.normal(size=3), [4, 5, 6]), source * (1, 1, mirror))
    target += 0.01 * rng.normal(size=target.shape)
    result = gs.align(source, target, weights, device=device)
    assert result.success
    np.testing.assert_allclose(result.T_target_source, optimum(source, target, weights), atol=1e-9)
    squared = ((result.apply(source) - target) ** 2).sum(axis=1)
    assert result.rmse == pytest.approx(np.sqrt(np.average(squared, weights=weights)))


@pytest.mark.parametrize("turn", [[0, 0, 0], [np.pi, 0, 0], np.pi * np.array([2, -2, 1]) / 3, [0.3, 2, 1]])
def test_p8_triples_and_half_turns(device, turn):
    source, truth = np.array([[0, 0, 0], [1, 0, 0], [0.3, 2, 0]]), make_pose(turn, [1, -2, 3])
    result = gs.align(source, move(truth, source), device=device)
    assert result.success
    np.testing.assert_allclose(result.T_target_source, truth, atol=1e-12)


@pytest.mark.parametrize("loss", ["linear", "cauchy"])
@pytest.mark.parametrize(("length", "noise"), [(1, 0), (1, 1e-3), (0, 0)])
def test_p8_collinear_points_are_degenerate(device, length, noise, loss):
    rng = np.random.default_rng(8)
    line = rng.random((200, 1)) * length * np.array([1, 2, 3]) + 7
    source, target = (points + noise * rng.normal(size=line.shape) for points in (line, move(MOTION, line)))
    result = gs.align(source, target, loss=loss, device=device)
    assert (result.success, result.status) == (False, "degenerate")
    np.testing.assert_allclose(result.apply(source), target, atol=10 * noise + 1e-9)


def test_a_thin_shape_that_stands_clear_of_its_noise_is_solved(device):
    rng = np.random.default_rng(0)
    source = rng.normal(size=(200, 3)) * (100, 0.1, 0.1)
    result = gs.align(source, move(MOTION, source) + 1e-3 * rng.normal(size=source.shape), device=device)
    assert result.success
    assert_near(result, MOTION, source, 0.1, 1e-3)


@pytest.mark.parametrize("loss", RHO)
def test_each_loss_reaches_the_minimum_of_its_formula(device, loss):
    source, target, _ = with_outliers(np.random.default_rng(1))
    pose = gs.align(source, target, loss=loss, loss_scale=0.05, device=device).T_target_source

    def cost(step):
        squared = ((move(pose @ make_pose(step[3:], step[:3]), source) - target) ** 2).sum(axis=1)
        return RHO[loss](squared / 0.05**2).sum()

    np.testing.assert_allclose(minimize(cost, np.zeros(6), jac="3-point").x, 0, atol=2e-6)


@pytest.mark.parametrize("linear_solver", ["cholesky", "cg"])
@pytest.mark.parametrize("precision", ["mixed", "double", "single"])
def test_a_robust_loss_finds_its_own_scale(device, precision, linear_solver):
    source, target, truth = with_outliers(np.random.default_rng(2))
    result = gs.align(
        source, target, loss="tukey", linear_solver=linear_solver, precision=precision, device=device
    )
    assert result.success and 0.02 < result.settings["loss_scale"] < 0.5
    assert_near(result, truth, source, 0.1, 3e-3)


def test_map_coordinates_and_invalid_rows(device):
    source = np.random.default_rng(3).normal(size=(100, 3)) + np.array([5e5, 5.4e6, 300])
    target, spoiled = move(MOTION, source), source.copy()
    spoiled[:5], target[10, 1] = np.nan, np.inf
    result = gs.align(spoiled, target, device=device)
    assert result.success and result.dropped == {"source": 5, "target": 1}
    np.testing.assert_allclose(result.apply(source), move(MOTION, source), rtol=0, atol=1e-7)


@pytest.mark.parametrize("linear_solver", ["cholesky", "cg"])
def test_each_item_of_a_batch_equals_its_solo_run(device, linear_solver):
    rng = np.random.default_rng(4)
    sources, targets, _ = map(np.array, zip(*(with_outliers(rng) for _ in range(5)), strict=True))
    sources[1], sources[3, :, 1:] = np.nan, 0
    targets[3] = move(MOTION, sources[3])
    options = {"loss": "cauchy", "linear_solver": linear_solver, "device": device}
    batch = gs.align(sources, targets, **options)
    assert batch.status.tolist() == [
        "converged",
        "no_correspondences",
        "converged",
        "degenerate",
        "converged",
    ]
    assert batch.success.tolist() == [True, False, True, False, True]
    for item in (0, 2, 4):
        solo = gs.align(sources[item], targets[item], **options)
        np.testing.assert_array_equal(batch.T_target_source[item], solo.T_target_source)
        np.testing.assert_allclose(batch.apply(sources)[item], solo.apply(sources[item]), atol=1e-12)


def test_tensors_and_a_shared_source(device):
    source = np.random.default_rng(5).normal(size=(50, 3))
    poses = np.array([MOTION, MOTION @ MOTION])
    targets = torch.tensor(np.array([move(pose, source) for pose in poses]), device=device)
    result = gs.align(torch.tensor(source, device=device), targets, torch.ones(50, device=device))
    assert result.T_target_source.device.type == result.success.device.type == device
    np.testing.assert_allclose(result.T_target_source.cpu(), poses, atol=1e-12)


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ((np.ones((5, 3)), np.ones((6, 3))), "row for row"),
        ((np.ones((2, 3)), np.ones((2, 3))), "source has 2 points"),
        ((np.ones((3, 9)), np.ones((3, 9))), "transposed"),
        ((np.eye(3), np.eye(3), [1, 1]), "weights must have shape"),
        ((np.eye(3), np.eye(3), [1, -1, 1]), "negative"),
        ((np.eye(3), np.eye(3), [1, 0, 1]), "Fewer than 3 rows"),
    ],
)
def test_bad_input_names_its_cause(arguments, cause):
    with pytest.raises(ValueError, match=cause):
        gs.align(*arguments)


@pytest.mark.parametrize("loss", ["cauchy", "tukey", "geman_mcclure"])
@pytest.mark.parametrize(
    ("count", "wrong", "distance"), [(6, 1, 3), (10, 2, 100), (100, 40, 3), (100, 1, 1e20)]
)
def test_a_minority_of_outliers_is_harmless_however_far(device, loss, count, wrong, distance):
    rng = np.random.default_rng(count)
    sources, truth = rng.normal(size=(40, count, 3)), make_pose([2, -1, 0.5], [1, 2, 3])
    targets = move(truth, sources) + 0.002 * rng.normal(size=sources.shape)
    sources[:, :wrong] += distance * rng.normal(size=(40, wrong, 3))
    result = gs.align(sources, targets, loss=loss, device=device)
    assert result.success.all()
    np.testing.assert_allclose(result.T_target_source, np.broadcast_to(truth, (40, 4, 4)), atol=0.02)


def test_a_majority_of_outliers_needs_a_loss_scale(device):
    rng = np.random.default_rng(6)
    source, target, truth = with_outliers(rng)
    target[:190] = 5 * rng.normal(size=(190, 3))
    assert gs.align(source, target, loss="geman_mcclure", device=device).status == "poor_fit"
    result = gs.align(source, target, loss=gs.GemanMcClure(0.03), device=device)
    assert result.success
    assert_near(result, truth, source, 0.3, 0.01)


def test_p4_coarse_float32_gets_a_warning(device):
    source = np.random.default_rng(7).normal(size=(100, 3))
    with pytest.warns(UserWarning, match="target is float32"):
        gs.align(source, (source + 5.4e6).astype(np.float32), device=device)
