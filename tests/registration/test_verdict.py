"""A pose at which the solver merely stopped is not a success."""

import numpy as np
import pytest

import gpusolve as gs
from tests.scenes import MOTION, assert_near, move, room_pair


def sliding_shape(rng, name, count=20_000):
    u, v = rng.random((2, count))
    wall = rng.integers(0, 2, count)
    if name == "corridor":
        return np.where(
            rng.random((count, 1)) < 0.5, np.c_[10 * u, 2 * v, 2 * wall], np.c_[10 * u, 2 * wall, 2 * v]
        )
    ring = np.c_[np.cos(2 * np.pi * u), np.sin(2 * np.pi * u)]
    if name == "sphere":
        return np.c_[ring * np.sqrt(1 - (2 * v - 1) ** 2)[:, None], 2 * v - 1]
    return np.c_[ring, 5 * v] if name == "cylinder" else np.c_[6 * u, 4 * v, 0 * u]


@pytest.mark.parametrize("noise", [0, 0.002])
@pytest.mark.parametrize("name", ["plane", "corridor", "cylinder", "sphere"])
def test_a_shape_that_slides_is_degenerate(device, name, noise):
    for rng in map(np.random.default_rng, range(8)):
        source, target = (sliding_shape(rng, name) + noise * rng.normal(size=(20_000, 3)) for _ in range(2))
        result = gs.register(source, move(MOTION, target), device=device)
        assert (result.success, result.status) == (False, "degenerate")


def test_grids_and_lines_slide_although_their_points_coincide(device):
    grid, line = np.argwhere(np.ones((60, 40, 1))) * 0.1, np.outer(np.arange(500), [0.01, 0.02, 0.03])
    assert gs.register(grid - [0.2, 0, 0], grid, device=device).status == "degenerate"
    for method in ("gicp", "point_to_point"):
        assert not gs.register(line, line, method=method, device=device).success


def test_metres_on_millimetres_is_not_a_success(device, pair):
    assert not gs.register(pair[0], pair[1] * 1000, device=device).success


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
