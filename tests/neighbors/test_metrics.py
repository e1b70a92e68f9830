import pickle

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import gpusolve as gs
from gpusolve.neighbors.metrics import R2S1, SE3, Dubins
from tests.poses import KINDS, assert_searches_equal_brute_force, poses, weighted_distances

SIZES = [1, 7, 8, 9, 31, 33, 255, 256, 257, 511, 513, 2047, 2049, 5000]
WEIGHTS = [0, 1e-3, 1, 1e3]
METRICS = {
    "SE3": [SE3(weight) for weight in WEIGHTS],
    "R2S1": [R2S1(weight) for weight in WEIGHTS],
    "Dubins": [Dubins(radius, direction) for radius in (0.3, 1, 40) for direction in ("to", "from")],
}
both_precisions = pytest.mark.parametrize("dtype", [np.float32, np.float64])


@both_precisions
@pytest.mark.parametrize("name", METRICS)
@settings(max_examples=50)
@given(data=st.data(), seed=st.integers(0, 2**32), count=st.sampled_from(SIZES), kind=st.sampled_from(KINDS))
def test_searches_equal_brute_force(device, name, dtype, data, seed, count, kind):
    metric, k = data.draw(st.sampled_from(METRICS[name])), data.draw(st.sampled_from([5, 8, 40]))
    rows = poses(np.random.default_rng(seed), metric, count + 30, kind).astype(dtype)
    if (name, kind, dtype) == ("Dubins", "map", np.float32):
        rows[:, :2] -= (5e5, 5.4e6 - 8000 * metric.radius)  # about as far out as FP32 is accepted
    members = gs.PointSet(rows[:count], metric, device=device)
    assert_searches_equal_brute_force(members, rows[-35:], k if k <= count else count)


@pytest.mark.parametrize("metric", [SE3(2), R2S1(2), Dubins(2)])
def test_many_queries_get_the_answers_that_few_do(device, metric):
    """Many queries are sorted, and on the GPU take a thread each."""
    rng = np.random.default_rng(0)
    members = gs.PointSet(poses(rng, metric, 300).astype(np.float32), metric, device=device)
    queries, first = poses(rng, metric, 50_001).astype(np.float32), rng.integers(8, 40, 50_001)
    distances, indices = members.nearest(queries, 8, first=first)
    expected = members.nearest(queries[::100], 8, first=first[::100])
    np.testing.assert_array_equal(distances[::100], expected[0])
    np.testing.assert_array_equal(indices[::100], expected[1])


@both_precisions
@pytest.mark.parametrize("metric", [SE3(0.7), R2S1(0.7), SE3(0), R2S1(50)])
@pytest.mark.parametrize("kind", ["uniform", "one place", "clusters", "map"])
def test_distances_follow_the_formula(device, dtype, metric, kind):
    rows = poses(np.random.default_rng(0), metric, 100, kind).astype(dtype)
    table, epsilon = gs.PointSet(rows, metric, device=device).distance(rows), np.finfo(dtype).eps
    assert table.dtype == dtype
    assert not table.diagonal().any()
    expected = weighted_distances(metric, rows, rows)
    np.testing.assert_allclose(table, expected, rtol=8 * epsilon, atol=8 * epsilon * metric.weight)


@both_precisions
def test_a_quaternion_of_any_sign_and_length_is_the_same_rotation(device, dtype):
    rows = np.vstack([poses(np.random.default_rng(0), SE3(), 300), [1, 2, 3, 0, 0, 1, 0]]).astype(dtype)
    members = gs.PointSet(rows, SE3(), device=device)
    for factor in (-1, 2.0**-80, -(2.0**40), 2.0 ** (np.finfo(dtype).maxexp - 4)):
        distances, indices = members.nearest(rows * dtype([1] * 3 + [factor] * 4), 5)
        np.testing.assert_array_equal(indices[:, 0], np.arange(len(rows)))
        assert not distances[:, 0].any()


@both_precisions
@pytest.mark.parametrize("angle", [1e-12, 1e-6, 1, np.pi - 1e-6, np.pi])
def test_small_angles_and_half_turns_keep_their_digits(device, dtype, angle):
    members = gs.PointSet(dtype([[0, 0, 0, 1, 0, 0, 0]]), SE3(), device=device)
    found = members.distance(dtype([0, 0, 0, np.cos(angle / 2), 0, np.sin(angle / 2), 0]))
    np.testing.assert_allclose(found, angle, rtol=4 * np.finfo(dtype).eps)


@both_precisions
def test_headings_wrap_whatever_their_range(device, dtype):
    rows = np.zeros((8, 3), dtype)
    rows[:, 2] = np.pi, -np.pi, 3.1, -3.1, 2 * np.pi, -1000, 123456.7, np.finfo(dtype).max
    table = gs.PointSet(rows, R2S1(), device=device).distance(rows)
    assert table[0, 1] == 0
    np.testing.assert_allclose(table, weighted_distances(R2S1(), rows, rows), atol=8 * np.finfo(dtype).eps)


@pytest.mark.parametrize("metric", [SE3(), R2S1(), Dubins(1)])
def test_a_pile_of_one_pose_gives_its_first_rows(device, metric):
    rows = poses(np.random.default_rng(0), metric, 2001).astype(np.float32)
    members = gs.PointSet(np.repeat(rows[:1], 200_000, axis=0), metric, device=device)
    assert (members.nearest(rows, 5)[1] == np.arange(5)).all()


def test_a_pickled_set_keeps_its_metric(device):
    rows = poses(np.random.default_rng(0), Dubins(2), 20)
    members = gs.PointSet(rows, Dubins(2, "from"), device=device)
    copy = pickle.loads(pickle.dumps(members))
    assert copy.metric == Dubins(2, "from")
    np.testing.assert_array_equal(copy.distance(rows), members.distance(rows))


IDENTITY = [0, 0, 0, 1, 0, 0, 0]


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda: gs.PointSet(np.empty((0, 7)), SE3()), "empty"),
        (lambda: gs.PointSet(np.ones((2, 3)), SE3()), r"points must have shape \(N, 7\), x y z qw"),
        (lambda: gs.PointSet(np.ones((2, 7)), R2S1()), r"points must have shape \(N, 3\), x y heading"),
        (
            lambda: gs.PointSet(np.ones((2, 3)), Dubins(1)).nearest([0, 0]),
            r"queries must have shape \(Q, 3\)",
        ),
        (lambda: gs.PointSet(np.ones((2, 3)), Dubins(1)).nearest([0, 0, 0], 3), "k must.*size, 2"),
        (lambda: gs.PointSet([IDENTITY, [1] * 3 + [0] * 4], SE3()), "points.*zero quaternion.*row 1"),
        (lambda: gs.PointSet([IDENTITY], SE3()).within([0] * 7, 1), "queries.*zero quaternion.*row 0"),
        (lambda: gs.PointSet([IDENTITY], SE3()).distance([*IDENTITY[:6], np.nan]), "queries.*NaN"),
        (lambda: gs.PointSet([[0, 0, np.inf]], R2S1()), "points.*infinity"),
        (lambda: gs.PointSet(np.float32([[1e12, 0, 0]]), Dubins(1e-9)), "too coarse"),
        (lambda: gs.PointSet([IDENTITY], gs.SE3()), "gs.metrics.SE3"),
        (lambda: gs.PointSet([IDENTITY], SE3()).nearest(IDENTITY, return_words=True), "needs a Dubins"),
        (lambda: gs.PointSet(np.ones((10**6, 3)), R2S1()).distance(np.ones((10**6, 3))), "matrix.*GB"),
        (lambda: SE3(-1), "weight"),
        (lambda: SE3(1e-24), "weight"),
        (lambda: R2S1(np.nan), "weight"),
        (lambda: Dubins(0), "radius must be a positive"),
        (lambda: Dubins(np.inf), "radius"),
        (lambda: Dubins(1, "form"), "Did you mean 'from'"),
    ],
)
def test_bad_input_names_its_cause(call, cause):
    with pytest.raises(ValueError, match=cause):
        call()


@pytest.mark.parametrize("metric", [gs.metrics.Euclidean(), gs.metrics.Dubins(1)], ids=str)
def test_long_lists_within_a_radius_are_sorted_with_their_ties(device, metric):
    rows = poses(np.random.default_rng(0), metric, 3000, "lattice")
    members = gs.PointSet(rows, metric, device=device)
    table = members.distance(rows[:7])
    radius = np.median(table)
    found = members.within(rows[:7], radius)
    for row, first, last in zip(table, found.offsets[:-1], found.offsets[1:], strict=True):
        order = row.argsort(stable=True)[: np.count_nonzero(row <= radius)]
        assert np.array_equal(found.indices[first:last], order)
        assert np.array_equal(found.distances[first:last], row[order])
