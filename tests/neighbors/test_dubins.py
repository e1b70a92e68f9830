import copy
import pickle
import sys
from importlib.util import find_spec

import numpy as np
import pytest
import torch

import gpusolve as gs
from gpusolve.neighbors.metrics import Dubins
from tests.poses import assert_same_poses, driven, poses

RADIUS = 1.3
HAS_OMPL_WHEEL = sys.platform == "linux" and sys.version_info < (3, 14)  # as in pyproject.toml


def random_pairs(count, side=10):
    return poses(np.random.default_rng(count), Dubins(RADIUS), 2 * count, side=side).reshape(2, count, 3)


@pytest.mark.skipif(
    not HAS_OMPL_WHEEL and not find_spec("ompl"), reason="OMPL has no wheel for this platform"
)
@pytest.mark.parametrize("side", [0.5, 6, 100])
def test_lengths_agree_with_ompl_in_both_directions(device, side):
    from ompl.base import DubinsStateSpace

    space = DubinsStateSpace(RADIUS)

    def state(row):
        made = space.allocState()
        made.setXY(*row[:2])
        made.setYaw(row[2])
        return made

    queries, points = random_pairs(100, side)
    states = [[state(row) for row in rows] for rows in (queries, points)]
    expected = {
        "to": [[space.distance(query, member) for member in states[1]] for query in states[0]],
        "from": [[space.distance(member, query) for member in states[1]] for query in states[0]],
    }
    assert not np.allclose(expected["to"], expected["from"])
    for direction, lengths in expected.items():
        found = gs.PointSet(points, Dubins(RADIUS, direction), device=device).distance(queries)
        np.testing.assert_allclose(found, lengths, rtol=0, atol=1e-9)
    paths = gs.dubins_paths(queries[:, None], points, RADIUS, device=device)
    np.testing.assert_allclose(paths.length, expected["to"], rtol=0, atol=1e-9)


@pytest.mark.parametrize(("dtype", "tolerance"), [(np.float32, 3e-5), (np.float64, 1e-12)])
def test_every_candidate_leads_to_the_goal_by_its_centres_and_tangent_points(device, dtype, tolerance):
    start, end = random_pairs(3000, side=7).astype(dtype)
    paths = gs.dubins_paths(start, end, RADIUS, device=device)
    candidates = paths.candidates
    assert candidates.words == ("LSL", "LSR", "RSL", "RSR", "LRL", "RLR", "LRL", "RLR")
    for number, word in enumerate(candidates.words):
        feasible, length, segments, centres, tangents = (part[:, number] for part in candidates[1:])
        sides = ["RSL".index(letter) - 1 for letter in word]
        first, last = (
            rows[:, 0] + 1j * rows[:, 1] + 1j * side * RADIUS * np.exp(1j * rows[:, 2])
            for rows, side in ((start, sides[0]), (end, sides[2]))
        )
        apart = np.abs(last - first) / RADIUS
        np.testing.assert_array_equal(feasible, apart <= 4 if sides[1] else apart >= abs(sides[0] - sides[2]))
        assert np.isinf(length[~feasible]).all()
        assert all(np.isnan(part[~feasible]).all() for part in (segments, centres, tangents))

        segments, centres, tangents, pose = (
            segments[feasible],
            centres[feasible],
            tangents[feasible],
            start[feasible],
        )
        assert segments.min() >= 0
        np.testing.assert_allclose(segments.sum(axis=1), length[feasible], atol=tolerance)
        assert not sides[1] or ((segments[:, 1] > np.pi * RADIUS) == (number < 6)).all()
        for part, side in enumerate(sides):
            beside = side * RADIUS * np.column_stack([-np.sin(pose[:, 2]), np.cos(pose[:, 2])])
            np.testing.assert_allclose(
                centres[:, part], pose[:, :2] + beside if side else np.nan, atol=tolerance
            )
            pose = driven(pose.astype(float), word[part], segments[:, part, None], RADIUS)
            assert part == 2 or np.abs(tangents[:, part] - pose[:, :2]).max() <= tolerance
        assert_same_poses(pose, end[feasible], tolerance)

    assert set(paths.word) == set(candidates.words)
    np.testing.assert_array_equal(paths.word, np.array(candidates.words)[paths.choice])
    np.testing.assert_array_equal(paths.segments, candidates.segments[np.arange(len(start)), paths.choice])
    np.testing.assert_allclose(paths.length, candidates.length.min(axis=1), atol=tolerance)


@pytest.mark.parametrize(
    ("dtype", "origin", "tolerance"), [(np.float32, 0, 3e-5), (np.float64, 0, 1e-12), (np.float64, 5e6, 1e-8)]
)
def test_samples_are_a_step_apart_and_end_at_the_goal(device, dtype, origin, tolerance):
    start, end = (random_pairs(500) + np.array([origin, origin, 0])).astype(dtype)
    paths, step = gs.dubins_paths(start, end, RADIUS, device=device), 0.1
    samples = paths.sample(step)
    assert samples.dtype == dtype
    assert samples.shape == (500, np.ceil(paths.length.max() / step) + 1, 3)
    assert_same_poses(samples[:, 0], start, tolerance)
    assert_same_poses(samples[:, -1], end, tolerance)
    along = step * np.arange(samples.shape[1])[:, None]
    for pose, word, segments, found in zip(start[:50], paths.word, paths.segments, samples, strict=False):
        covered = np.clip(along - (np.cumsum(segments) - segments), 0, segments)
        assert_same_poses(found, driven(pose.astype(float), word, covered, RADIUS), tolerance)


@pytest.mark.parametrize("direction", ["to", "from"])
def test_nearest_returns_the_word_of_each_winner(device, direction):
    queries, points = random_pairs(400, side=3).astype(np.float32)
    members = gs.PointSet(points, Dubins(RADIUS, direction), device=device)
    distances, indices, words = members.nearest(queries, 5, return_words=True)
    ends = (queries[:, None], points[indices])[:: 1 if direction == "to" else -1]
    paths = gs.dubins_paths(*ends, RADIUS, device=device)
    np.testing.assert_array_equal(words, paths.word)
    np.testing.assert_array_equal(distances, paths.length)


def test_one_pair_no_pairs_and_tensors(device):
    path = gs.dubins_paths([0, 0, 0], [1, 3, np.pi / 2], 1, device=device)
    assert (path.word, path.length.shape, path.candidates.centres.shape) == ("LSL", (), (8, 3, 2))
    np.testing.assert_allclose(path.segments, [np.pi / 2, 2, 0], atol=1e-15)
    assert path.sample(1).shape == (5, 3)

    none = gs.dubins_paths(np.empty((0, 3)), [0, 0, 0], 1, device=device)
    assert (none.word.shape, none.candidates.feasible.shape, none.sample(1).shape) == (
        (0,),
        (0, 8),
        (0, 1, 3),
    )

    start, end = torch.tensor(random_pairs(6), dtype=torch.float32, device=device).view(2, 2, 3, 3)
    paths = gs.dubins_paths(start.transpose(0, 1), end[:, 0], 1)
    for result in (paths.length, paths.segments, paths.candidates.centres, paths.sample(1)):
        assert (result.device.type, result.dtype, result.shape[:2]) == (device, torch.float32, (3, 2))


@pytest.mark.parametrize("duplicate", [copy.deepcopy, lambda paths: pickle.loads(pickle.dumps(paths))])
def test_a_copy_of_paths_outlives_them(device, duplicate):
    def members(paths):
        return paths.length, paths.word, paths.segments, paths.sample(0.5), *paths.candidates

    paths = gs.dubins_paths(*random_pairs(50), RADIUS, device=device)
    twin, expected = duplicate(paths), members(paths)
    paths._journeys._starts.zero_()
    np.testing.assert_equal(members(twin), expected)


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda: gs.dubins_paths([0, 0, 0], [1, 0, 0], -1), "radius"),
        (lambda: gs.dubins_paths([0, 0], [1, 0, 0], 1), r"start must have shape \(..., 3\)"),
        (lambda: gs.dubins_paths([0, 0, 0], [[1, 0, 0], [np.nan, 0, 0]], 1), "end.*NaN.*row 1"),
        (
            lambda: gs.dubins_paths(np.where(np.arange(24).reshape(2, 4, 3) == 19, np.nan, 0), [0, 0, 0], 1),
            r"start\[1, 2\] is \[0.0, nan, 0.0\]",
        ),
        (lambda: gs.dubins_paths(np.ones((2, 3)), np.ones((3, 3)), 1), "broadcast"),
        (lambda: gs.dubins_paths(np.ones((10**6, 1, 3)), np.ones((10**6, 3)), 1), "paths.*GB"),
        (lambda: gs.dubins_paths([0, 0, 0], [1, 0, 0], 1).sample(0), "step"),
        (lambda: gs.dubins_paths([0, 0, 0], [1, 0, 0], 1).sample(1e-320), "samples.*GB"),
    ],
)
def test_bad_input_names_its_cause(call, cause):
    with pytest.raises(ValueError, match=cause):
        call()
