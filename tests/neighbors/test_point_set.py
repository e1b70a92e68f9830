import pickle
from functools import partial

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.spatial import cKDTree
from scipy.spatial.distance import cdist
from scipy.stats import binom

import gpusolve as gs
from gpusolve.neighbors import search
from tests.poses import assert_searches_equal_brute_force

SIZES = [1, 2, 7, 8, 9, 63, 64, 65, 255, 256, 257, 511, 512, 513, 4095, 4097]


def scatter(rng, kind, count, dimension=3):
    points = rng.normal(size=(count, dimension))
    if kind == "lattice":
        return np.round(2 * points)
    if kind == "clusters":
        return 1e-3 * points + 1e3 * rng.integers(0, 2, size=(count, 1))
    if kind == "scales":
        return points * 10 ** rng.uniform(-8, 4, size=(count, 1))
    if kind == "line":
        return points[:, :1] * np.ones(dimension)
    return np.zeros_like(points) if kind == "pile" else points


@settings(max_examples=60)
@given(
    seed=st.integers(0, 2**32),
    count=st.sampled_from(SIZES),
    kind=st.sampled_from(["normal", "lattice", "clusters", "line", "pile", "scales"]),
    dtype=st.sampled_from([np.float32, np.float64]),
    k=st.sampled_from([1, 5, 8, 40]),
)
def test_queries_equal_brute_force(device, seed, count, kind, dtype, k):
    rng = np.random.default_rng(seed)
    points, queries = scatter(rng, kind, count).astype(dtype), scatter(rng, kind, 70).astype(dtype)
    members, k = gs.PointSet(points, device=device), min(k, count)
    table = members.distance(queries)
    assert table.dtype == dtype
    np.testing.assert_allclose(table, cdist(queries, points), rtol=4 * np.finfo(dtype).eps)
    assert_searches_equal_brute_force(members, queries, k)


@pytest.mark.parametrize("sorted_per_insert", [0, 10**9], ids=["heap", "sort"])
def test_long_lists_keep_their_ties_in_order(device, monkeypatch, sorted_per_insert):
    monkeypatch.setitem(search._SORTED_PER_INSERT, device, sorted_per_insert)
    monkeypatch.setattr(search, "_MOST_TO_SORT", 5000)
    points = scatter(np.random.default_rng(0), "lattice", 2000)
    members = gs.PointSet(points, device=device)
    distances, indices = members.nearest(points[:7], 700, first=1500)
    table = members.distance(points[:7], first=1500)
    np.testing.assert_array_equal(indices, table.argsort(kind="stable")[:, :700])
    np.testing.assert_array_equal(distances, np.sort(table)[:, :700])


@pytest.mark.parametrize("dimension", [1, 2, 8])
def test_other_dimensions(device, dimension):
    points, queries = np.random.default_rng(0).normal(size=(2, 3000, dimension))
    _, indices = gs.PointSet(points, device=device).nearest(queries)
    np.testing.assert_array_equal(indices[:, 0], cKDTree(points).query(queries)[1])


@pytest.mark.parametrize("count", [65_535, 65_536, 524_281])
def test_d2_large_sets_are_right_to_the_last_row(device, count):
    points, queries = np.random.default_rng(count).random((2, count, 3))
    distances, indices = gs.PointSet(points, device=device).nearest(queries)
    expected_distances, expected_indices = cKDTree(points).query(queries)
    np.testing.assert_array_equal(indices[:, 0], expected_indices)
    np.testing.assert_allclose(distances[:, 0], expected_distances, rtol=1e-14)


def test_a_pile_a_stray_point_and_a_distant_cluster(device):
    rng = np.random.default_rng(1)
    points = np.vstack(
        [rng.random((100_000, 3)) + 5e6, np.zeros((200_000, 3)), rng.random((100_000, 3)), [[1e12] * 3]]
    )
    distances, indices = gs.PointSet(points, device=device).nearest(points)
    expected = np.arange(len(points))
    expected[100_000:300_000] = 100_000
    np.testing.assert_array_equal(indices[:, 0], expected)
    assert not distances.any()


def test_a_radius_may_take_in_all_of_a_deep_tree(device):
    """Nothing is pruned, so the search holds as many branches as it ever can."""
    points = scatter(np.random.default_rng(0), "scales", 20_000)
    members, queries = gs.PointSet(points, device=device), np.zeros((1, 3))
    ranked = np.argsort(members.distance(queries)[0], kind="stable")
    np.testing.assert_array_equal(members.within(queries, np.inf).indices, ranked)


def test_fp64_queries_are_not_rounded_to_an_fp32_set(device):
    distances, indices = gs.PointSet(np.float32([[0, 0, 0], [2, 0, 0]]), device=device).nearest(
        [1 + 1e-12, 0, 0]
    )
    assert indices.tolist() == [[1]]
    assert distances[0, 0] == 2 - (1 + 1e-12)


def test_tensors_in_tensors_out_and_the_set_keeps_its_own_copy(device):
    points = torch.rand((3, 500), generator=torch.Generator().manual_seed(0)).to(device).T
    queries, members = points.clone(), gs.PointSet(points)
    points.zero_()
    _, indices = members.nearest(queries[::2])
    assert indices.device.type == members.device.type == device
    assert indices[:, 0].tolist() == list(range(0, 500, 2))


def test_a_set_survives_pickling(device):
    members = pickle.loads(pickle.dumps(gs.PointSet(np.eye(3), device=device)))
    assert members.nearest([0, 0.9, 0])[1].tolist() == [[1]]


@pytest.mark.parametrize("wrap", [np.array, torch.tensor])
def test_a_number_may_be_an_array_without_axes(device, wrap):
    members = gs.PointSet(np.eye(3), device=device)
    assert members.nearest([1, 0, 0], wrap(2))[1].tolist() == [[0, 1]]
    assert members.within([1, 0, 0], wrap(0.5)).indices.tolist() == [0]
    assert {gs.metrics.SE3(wrap(2.0)), gs.metrics.Dubins(wrap(2))} == {
        gs.metrics.SE3(2),
        gs.metrics.Dubins(2),
    }
    assert gs.dubins_paths([0, 0, 0], [1, 0, 0], wrap(1.0), device=device).sample(wrap(0.5)).shape == (3, 3)


@pytest.mark.parametrize("metric", ["euclidean", gs.metrics.R2S1(0), gs.metrics.Dubins(1)])
@pytest.mark.parametrize(("dtype", "scale"), [(np.float32, 1e-24), (np.float32, 1e-21), (np.float64, 1e-170)])
def test_a_scale_whose_squares_underflow_is_refused(device, metric, dtype, scale):
    rows = (scale * np.random.default_rng(0).random((20, 3))).astype(dtype)
    for points, queries in ((rows, rows), (0 * rows, rows), (rows, 0 * rows)):
        members = gs.PointSet(points, metric, device=device)
        for query in (members.distance, members.nearest, partial(members.within, radius=1)):
            with pytest.raises(ValueError, match="underflow"):
                query(queries)


@pytest.mark.parametrize(("dtype", "scale"), [(np.float32, 1e-15), (np.float64, 1e-145)])
def test_the_least_scale_is_right_and_tiny_rows_may_join_ordinary_ones(device, dtype, scale):
    rows = (scale * np.random.default_rng(0).random((300, 3))).astype(dtype)
    table = gs.PointSet(rows, device=device).distance(rows)
    np.testing.assert_allclose(table, cdist(rows, rows), rtol=0, atol=4 * scale * np.finfo(dtype).eps)
    members = gs.PointSet(rows[:1] * dtype(1e-9), device=device)
    members.insert(np.ones(3, dtype))
    assert members.nearest(np.zeros(3, dtype))[1].item() == 0


def test_an_oversized_result_is_refused_from_a_few_queries(device, monkeypatch):
    counted, launch = [], search.Search._launch

    def spy(*arguments, sample=None):
        counted.append(len(sample))
        launch(*arguments, sample=sample)

    monkeypatch.setattr(search.Search, "_launch", spy)
    points = np.random.default_rng(0).random((2_000_000, 3))
    with pytest.raises(ValueError, match=r"neighbours would take.*GB.*smaller radius"):
        gs.PointSet(points[:100_000], device=device).within(points, 10)
    assert sum(counted) <= 64


def test_sampling_leaves_a_result_that_fits_as_it_is(device, monkeypatch):
    monkeypatch.setitem(search._QUICKLY_COUNTED, device, 0)
    points, queries = np.random.default_rng(0).random((2, 1100, 3))
    assert_searches_equal_brute_force(gs.PointSet(points, device=device), queries, 5)


@pytest.mark.parametrize("samples", [1, 64, 4096])
def test_a_low_estimate_is_low_even_if_a_few_queries_match_everything(samples):
    for hits in np.unique(np.geomspace(1, samples, 20).astype(int)):
        assert binom.sf(hits - 1, samples, search._least_mean(hits / samples, samples)) <= 1e-9


def test_no_queries(device):
    members, none = gs.PointSet(np.eye(3), device=device), np.empty((0, 3))
    assert members.nearest(none)[1].shape == (0, 1)
    assert members.distance(none).shape == (0, 3)
    assert members.within(none, 1.0).offsets.tolist() == [0]


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda: gs.PointSet(np.empty((0, 3))), "empty"),
        (lambda: gs.PointSet([]), "empty"),
        (lambda: gs.PointSet(np.zeros((3, 100))), r"shape \(N, D\)"),
        (lambda: gs.PointSet([[0, 0, 0], [0, np.nan, 0]]), "NaN.*row 1"),
        (lambda: gs.PointSet(np.float32([[1e30, 0, 0]])), "values past"),
        (lambda: gs.PointSet(np.eye(3), metric="euclidian"), "Did you mean 'euclidean'"),
        (lambda: gs.PointSet(np.eye(3)).nearest(np.eye(3), k=4), "k must"),
        (lambda: gs.PointSet(np.eye(3)).nearest(np.eye(2)), r"queries must have shape \(Q, 3\)"),
        (lambda: gs.PointSet(np.eye(3)).nearest([[np.inf, 0, 0]]), "queries.*row 0"),
        (lambda: gs.PointSet(np.eye(3)).nearest(np.r_[np.ones((60_000, 3)), [[np.nan] * 3]]), "row 60000"),
        (lambda: gs.PointSet(np.full((9, 3), np.nan)), "NaN.*row 0"),
        (lambda: gs.PointSet(np.eye(3)).within(np.eye(3), 0), "radius"),
        (lambda: gs.PointSet(np.zeros((500_000, 3))).distance(np.zeros((5_000_000, 3))), "GB"),
    ],
)
def test_bad_input_names_its_cause(call, cause):
    with pytest.raises(ValueError, match=cause):
        call()
