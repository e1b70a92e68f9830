"""What the dtype of a pose does to its paths."""

import copy

import numpy as np
import pytest

import gpusolve as gs
from gpusolve.neighbors.metrics import Dubins
from tests.poses import driven, poses


@pytest.mark.parametrize(("built", "inserted"), [("f4", "f4"), ("f4", "f8"), ("f8", "f8")])
def test_a_grown_set_its_copy_and_its_points_agree_and_add_no_turn(device, built, inserted):
    start = poses(np.random.default_rng(0), Dubins(1), 600)
    goals = driven(start, "L", [1], 1)
    members = gs.PointSet(start[:300].astype(built), Dubins(1, "from"), device=device)
    members.insert(start[300:].astype(inserted))
    assert members.points.dtype == built
    table = members.distance(goals)
    np.testing.assert_allclose(table.diagonal(), 1, atol=1e-4)
    np.testing.assert_array_equal(table, copy.deepcopy(members).distance(goals))
    np.testing.assert_array_equal(
        table, gs.dubins_paths(members.points, goals[:, None], 1, device=device).length
    )
    np.testing.assert_array_equal(members.nearest(goals)[1][:, 0], table.argmin(axis=1))


def test_an_fp64_set_refuses_fp32_rows(device):
    members = gs.PointSet([[0, 0, 0]], Dubins(1), device=device)
    with pytest.raises(ValueError, match="points are FP32"):
        members.insert(np.float32([1.1, 2.2, 0.3]))
    assert len(members) == 1


@pytest.mark.parametrize(("word", "angle"), [("S", 0.01), ("S", 0.4), ("S", 2), ("L", 0.01), ("R", 1)])
def test_fp32_adds_no_turn_as_far_out_as_it_is_accepted(device, word, angle):
    radius = 0.71  # puts coordinates just past a power of two, where they round the most
    bearing, heading = np.random.default_rng(0).uniform(-np.pi, np.pi, (2, 20_000))
    start = np.column_stack([8180 * radius * np.cos(bearing), 8180 * radius * np.sin(bearing), heading])
    end = driven(start, word, [angle * radius], radius)
    lengths = gs.dubins_paths(np.float32(start), np.float32(end), radius, device=device).length
    np.testing.assert_allclose(lengths, angle * radius, rtol=0, atol=0.005 * radius)


@pytest.mark.parametrize("row", [[5e5, 5e6, 0.3], [0, -41_000, 0], [0, 0, 1e5]])
def test_fp32_that_is_too_coarse_for_the_radius_is_refused(device, row):
    coarse, metric = np.float32([[0, 0, 0], row]), Dubins(5)
    narrow, wide = (gs.PointSet(rows, metric, device=device) for rows in (coarse[:1], [row]))
    for call in (
        lambda: gs.PointSet(coarse, metric, device=device),
        lambda: gs.dubins_paths(row, coarse, 5, device=device),
        lambda: narrow.insert(coarse.tolist()),
        lambda: narrow.nearest(coarse),
        lambda: wide.distance(coarse),
    ):
        with pytest.raises(ValueError, match=r"8192 turning radii.*row 1.*Use FP64, move the origin"):
            call()
    assert wide.distance(row) == 0


def test_fp64_has_its_limit_too(device):
    with pytest.raises(ValueError, match=r"FP64 is too coarse.*Move the origin"):
        gs.dubins_paths([1e15, 0, 0], [0, 0, 0], 1, device=device)


@pytest.mark.parametrize(("dtype", "radius"), [("f4", 1e3), ("f4", 1e6), ("f8", 1e15)])
def test_no_path_is_shorter_than_the_straight_line(device, dtype, radius):
    rng, rounding = np.random.default_rng(0), 4 * float(np.finfo(dtype).eps)
    start = rng.uniform(-3, 3, (500, 3))
    end = driven(start, "S", rng.uniform(0, 5, (500, 1)), radius)
    start[0], end[0] = (0, 0, 0), (1, 0, 0)
    start, end = start.astype(dtype), end.astype(dtype)
    paths = gs.dubins_paths(start, end, radius, device=device)
    assert paths.length[0] == pytest.approx(1, rel=rounding)
    straight = np.linalg.norm((np.float64(end) - start)[:, :2], axis=1)
    assert (straight * (1 - rounding) <= paths.candidates.length.T).all()
    assert (paths.length >= straight * (1 - rounding)).all()
    np.testing.assert_allclose(paths.segments.sum(axis=1), paths.length, rtol=rounding)
    table = gs.PointSet(end, Dubins(radius), device=device).distance(start)
    np.testing.assert_array_equal(table.diagonal(), paths.length)
