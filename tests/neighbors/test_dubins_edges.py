"""Goals on the borders where the length jumps. Each is reached from many starts, which round differently."""

import numpy as np
import pytest

import gpusolve as gs
from gpusolve.neighbors.metrics import Dubins
from tests.poses import assert_same_poses, assert_searches_equal_brute_force, driven

RADIUS, COUNT = 0.7, 2000
PLACES = [(np.float32, 1), (np.float32, 300), (np.float32, 4000), (np.float64, 1), (np.float64, 5e6)]
everywhere = pytest.mark.parametrize(("dtype", "reach"), PLACES)


def journeys(word, angles, dtype, reach):
    """Starts, the goals that a word leads to, and a few roundings' worth of length. `angles` are in radii."""
    rng = np.random.default_rng(0)
    start = rng.uniform(-1, 1, (COUNT, 3)) * (reach, reach, np.pi)
    start[:9, 2] = np.linspace(-np.pi, np.pi, 9)
    end = driven(start, word, RADIUS * np.asarray(angles), RADIUS)
    return start.astype(dtype), end.astype(dtype), np.finfo(dtype).eps * (8 * reach + 200)


def any_size(most):
    """Half of them even, and half over many orders of magnitude."""
    rng = np.random.default_rng(int(100 * most))
    return most * np.where(rng.random(COUNT) < 0.5, rng.random(COUNT), 10 ** rng.uniform(-17, 0, COUNT))


@everywhere
def test_identical_poses_are_no_distance_apart(device, dtype, reach):
    start, _, _ = journeys("S", [0], dtype, reach)
    paths = gs.dubins_paths(start, start, RADIUS, device=device)
    assert not paths.length.any()
    assert not paths.segments.any()
    assert paths.sample(0.1).shape == (COUNT, 1, 3)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_headings_of_plus_and_minus_pi_are_the_same(device, dtype):
    rows = dtype([[0, 0, np.pi], [0, 0, -np.pi], [-2, 0, np.pi], [-2, 0, -np.pi], [-2, 0, 3 * np.pi]])
    table = gs.PointSet(rows, Dubins(1), device=device).distance(rows[:2])
    assert not table[:, :2].any()
    np.testing.assert_allclose(table[:, 2:], 2, rtol=8 * np.finfo(dtype).eps)


@everywhere
def test_another_heading_in_the_same_place_takes_a_loop(device, dtype, reach):
    start, _, tolerance = journeys("S", [0], dtype, reach)
    turn = np.r_[np.linspace(-np.pi, -0.01, COUNT // 2), np.linspace(0.01, np.pi, COUNT // 2)]
    end = start + np.outer(turn, [0, 0, 1]).astype(dtype)
    paths = gs.dubins_paths(start, end, RADIUS, device=device)
    loop = 2 * np.pi + np.abs(turn) - 4 * np.arcsin(np.sin(np.abs(turn) / 2) / 2)
    np.testing.assert_allclose(paths.length, RADIUS * loop, rtol=0, atol=tolerance)
    assert_same_poses(paths.sample(1)[:, -1], end, tolerance)


@everywhere
@pytest.mark.parametrize(
    "word", ["S", "L", "R", "LS", "RS", "SL", "SR", "LR", "RL", "LSL", "LSR", "RSL", "RLR"]
)
def test_rounding_adds_no_turn_to_a_path_with_parts_missing_or_tiny(device, dtype, reach, word):
    """A goal straight ahead, one on a turning circle, and circles that touch, are among them."""
    angles = np.column_stack(
        [any_size((20 if letter == "S" else 6) + i / 10) for i, letter in enumerate(word)]
    )
    start, end, tolerance = journeys(word, angles, dtype, reach)
    paths = gs.dubins_paths(start, end, RADIUS, device=device)
    excess = paths.length - RADIUS * angles.sum(axis=1)
    # Three arcs are ill-conditioned where the middle one is near half a turn.
    assert excess.max() <= (np.sqrt(tolerance) if word == "RLR" else tolerance)
    assert len(word) > 1 or np.abs(excess[angles[:, 0] < np.pi]).max() <= tolerance
    assert_same_poses(paths.sample(10)[:, -1], end, tolerance)
    for direction, points, queries in (("to", end, start), ("from", start, end)):
        members = gs.PointSet(points, Dubins(RADIUS, direction), device=device)
        assert_searches_equal_brute_force(members, queries[:20], 5)


@everywhere
def test_all_four_words_with_a_straight_go_straight_ahead(device, dtype, reach):
    ahead = any_size(20)
    start, end, tolerance = journeys("S", ahead[:, None], dtype, reach)
    lengths = gs.dubins_paths(start, end, RADIUS, device=device).candidates.length[:, :4]
    assert np.abs(lengths - RADIUS * ahead[:, None]).max() <= tolerance


@everywhere
@pytest.mark.parametrize(("word", "numbers"), [("LSR", [1]), ("RSL", [2]), ("LRL", [4, 6]), ("RLR", [5, 7])])
def test_circles_exactly_two_or_four_radii_apart_are_feasible(device, dtype, reach, word, numbers):
    angles = np.column_stack([any_size(3), np.full(COUNT, 0 if "S" in word else np.pi), any_size(3.1)])
    start, end, tolerance = journeys(word, angles, dtype, reach)
    candidates = gs.dubins_paths(start, end, RADIUS, device=device).candidates
    assert candidates.feasible[:, numbers].all()
    assert np.abs(candidates.segments[:, numbers] - RADIUS * angles[:, None]).max() <= tolerance


@pytest.mark.parametrize(("dtype", "miss"), [(np.float32, 1e-4), (np.float64, 1e-12)])
def test_a_goal_just_inside_a_turning_circle_or_just_behind_takes_a_loop(device, dtype, miss):
    ends = dtype([[1 - miss, 1, np.pi / 2], [-miss, 0, 0], [0, miss, 0]])
    assert (gs.dubins_paths(np.zeros(3, dtype), ends, 1, device=device).length > 6).all()


def test_an_fp32_goal_keeps_its_allowance_beside_an_fp64_start(device):
    angles = np.linspace(0.1, 3, 100)[:, None]
    end = driven(np.zeros(3), "L", angles, 1).astype(np.float32)
    np.testing.assert_allclose(
        gs.dubins_paths([0, 0, 0], end, 1, device=device).length, angles[:, 0], atol=1e-5
    )
