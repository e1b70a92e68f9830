import pickle

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

import gpusolve as gs
from gpusolve.choices import LOSSES, METHODS
from tests.scenes import MOTION, assert_near, disturbed, make_pose, move, room, room_pair


@pytest.mark.parametrize("method", METHODS)
def test_each_method_finds_the_motion_with_either_linear_solver(device, pair, method):
    direct, by_cg = (
        gs.register(*pair, method=method, linear_solver=s, device=device) for s in ("cholesky", "cg")
    )
    assert direct.success and by_cg.success and direct.device.startswith(device)
    assert_near(direct, MOTION, pair[0], *((0.15, 5e-3) if method == "point_to_point" else (0.01, 5e-4)))
    assert_near(by_cg, direct.T_target_source, pair[0], 1e-4, 1e-6)


@pytest.mark.parametrize("linear_solver", ["cholesky", "cg"])
@pytest.mark.parametrize("precision", ["double", "single"])
def test_precisions_agree(device, pair, precision, linear_solver):
    result = gs.register(*pair, precision=precision, linear_solver=linear_solver, device=device)
    assert result.success
    assert_near(result, gs.register(*pair, device="cpu").T_target_source, pair[0], 1e-3, 2e-5)


@pytest.mark.parametrize("loss", [*LOSSES, None, gs.Huber(0.01), gs.Tukey(0.02)])
def test_every_loss_converges(device, pair, loss):
    result = gs.register(*pair, loss=loss, device=device)
    assert result.success
    assert_near(result, MOTION, pair[0], 0.02, 1e-3)
    if getattr(loss, "scale", None):
        assert result.settings["loss_scale"] == loss.scale


def test_the_default_loss_ignores_a_part_that_moved(device, pair):
    source = move(MOTION, pair[0])
    source[(source[:, 2] < 0.01) & (source[:, 0] < 2), 2] += 0.05
    assert_near(gs.register(source, pair[1], device=device), np.eye(4), source, 0.03, 1e-3)


@settings(max_examples=15)
@given(
    seed=st.integers(0, 2**32), count=st.integers(3000, 30_000), voxel_size=st.sampled_from([None, 0, 0.1])
)
def test_any_frames_and_sizes(device, seed, count, voxel_size):
    rng = np.random.default_rng(seed)
    source_frame, target_frame = (
        make_pose(2 * rng.normal(size=3), 100 * rng.normal(size=3)) for _ in range(2)
    )
    source, target = move(source_frame, room(rng, count)[0]), move(target_frame, room(rng, 10_000)[0])
    truth = target_frame @ np.linalg.inv(source_frame)
    result = gs.register(
        source, target, init=disturbed(truth, source, rng), voxel_size=voxel_size, device=device
    )
    assert result.success
    assert_near(result, truth, source, 0.04, 1.5e-3)


def test_settings_show_what_was_given_and_what_came_from_the_data(device, pair):
    chosen = gs.register(*pair, device=device).settings
    assert 0.03 < chosen["voxel_size"] < chosen["max_distance"] < 0.5
    assert 0.002 < chosen["loss_scale"] < 0.02
    given = gs.register(*pair, voxel_size=0.2, max_distance=0.7, loss_scale=0.03, device=device).settings
    assert (given["voxel_size"], given["max_distance"], given["loss_scale"]) == (0.2, 0.7, 0.03)


def test_rmse_and_overlap_are_those_of_the_nearest_points_at_the_pose(device, pair):
    result = gs.register(*pair, init=MOTION, voxel_size=0, max_distance=0.05, device=device)
    distances = gs.PointSet(pair[1]).nearest(result.apply(pair[0]))[0]
    assert result.overlap == pytest.approx((distances <= 0.05).mean(), abs=0.01)
    assert result.rmse == pytest.approx(np.sqrt((distances[distances <= 0.05] ** 2).mean()), rel=2e-3)


def test_a_small_part_is_found_in_a_large_scene(device):
    rng = np.random.default_rng(0)
    scene = np.vstack([room(rng, 30_000)[0], rng.random((100_000, 3)) * (300, 300, 0) + (8, 0, 0)])
    part = room_pair(count=5000)[0]
    result = gs.register(part, scene, device=device)
    assert result.success
    assert_near(result, MOTION, part, 0.03, 1e-3)


def test_a_prepared_cloud_gives_the_bits_of_its_points(device, pair):
    points = pair[1].copy()
    source, target = gs.Cloud(pair[0], device=device), gs.Cloud(points, device=device)
    points[:] = 0
    for options in ({}, {"voxel_size": 0.15}, {"method": "point_to_plane"}, {"precision": "double"}, {}):
        expected = gs.register(*pair, device=device, **options)
        for clouds in ((source, target), (pair[0], target)):
            result = gs.register(*clouds, **options)
            assert result.device == expected.device
            np.testing.assert_array_equal(result.T_target_source, expected.T_target_source)


def test_given_normals_are_used_whatever_their_sign_and_length(device, pair):
    rng = np.random.default_rng(1)
    points, normals = room(rng)
    results = [
        gs.register(pair[0], gs.Cloud(points, given, device=device), method="point_to_plane")
        for given in (normals, normals * rng.choice([-3, 0.5], size=(len(points), 1)), None, 0 * normals)
    ]
    assert_near(results[0], MOTION, pair[0], 0.01, 5e-4)
    assert_near(results[1], results[0].T_target_source, pair[0], 1e-3, 2e-5)
    assert results[0].rmse != results[2].rmse == results[3].rmse


def test_weights_decide_between_two_answers(device, pair):
    source = np.vstack([pair[0], room_pair(1)[0] + 0.03])
    for first, shift in ((1.0, 0), (1e-4, -0.03)):
        weights = np.repeat([first, 1e-4 / first], 20_000)
        cloud = gs.Cloud(source, weights=weights, voxel_size=0, device=device)
        assert_near(gs.register(cloud, pair[1]), MOTION @ make_pose([0, 0, 0], shift), source, 0.02, 1e-3)


def test_any_layout_gives_the_same_bits(device, pair):
    source, target = (points.astype(np.float32) for points in pair)
    expected = gs.register(source, target, device=device).T_target_source
    padded = np.zeros((len(source), 5), np.float32)
    padded[:, 1:4] = source
    reversed_view = source[::-1].copy()[::-1]
    for variant in (
        padded[:, 1:4],
        np.asfortranarray(source),
        reversed_view,
        source.astype(">f4"),
        source.tolist(),
    ):
        np.testing.assert_array_equal(gs.register(variant, target, device=device).T_target_source, expected)

    result = gs.register(torch.from_numpy(padded).to(device)[:, 1:4], torch.from_numpy(target).to(device))
    assert (result.T_target_source.device.type, result.T_target_source.dtype) == (device, torch.float64)
    np.testing.assert_array_equal(result.T_target_source.cpu(), expected)
    moved = result.apply(torch.from_numpy(source).to(device))
    np.testing.assert_allclose(moved.cpu(), move(expected, source), atol=1e-12)


def test_files_by_path(device, pair, tmp_path):
    gs.io.write_cloud(tmp_path / "source.ply", pair[0])
    gs.io.write_cloud(tmp_path / "target.npy", pair[1])
    result = gs.register(tmp_path / "source.ply", str(tmp_path / "target.npy"), device=device)
    np.testing.assert_array_equal(result.T_target_source, gs.register(*pair, device=device).T_target_source)
    with pytest.raises(FileNotFoundError, match="absent"):
        gs.register(tmp_path / "absent.ply", pair[1])


def test_a_cloud_survives_pickling(device, pair):
    cloud = gs.Cloud(pair[1], voxel_size=0.15, device=device)
    poses = [
        gs.register(pair[0], target).T_target_source for target in (cloud, pickle.loads(pickle.dumps(cloud)))
    ]
    np.testing.assert_array_equal(*poses)
