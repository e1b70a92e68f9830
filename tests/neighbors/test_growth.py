from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

import gpusolve as gs
from gpusolve.neighbors.metrics import R2S1, SE3, Dubins, Euclidean
from gpusolve.neighbors.tree import Tree
from tests.poses import KINDS, assert_searches_equal_brute_force, poses


@settings(max_examples=40)
@given(
    seed=st.integers(0, 2**32),
    metric=st.sampled_from([Euclidean(), SE3(), R2S1(), Dubins(1), Dubins(1, "from")]),
    kind=st.sampled_from(KINDS),
    batches=st.lists(st.sampled_from([0, 1, 7, 100, 255, 256, 257, 600, 1500]), min_size=1, max_size=6),
)
def test_a_growing_set_and_its_first_members_equal_brute_force(device, seed, metric, kind, batches):
    rng = np.random.default_rng(seed)
    needs_fp64 = isinstance(metric, Dubins) and kind == "map"
    rows = poses(rng, metric, 28 + sum(batches), kind).astype(float if needs_fp64 else np.float32)
    queries, members = rows[-20:], gs.PointSet(rows[:8], metric, device=device)
    for batch in batches:
        members.insert(rows[len(members) : len(members) + batch])
        first = rng.integers(5, len(members) + 1, len(queries))
        assert_searches_equal_brute_force(members, queries, 5, [None, int(first[0]), first][rng.integers(3)])
    np.testing.assert_array_equal(members.points, rows[:-20])
    whole = gs.PointSet(rows[:-20], metric, device=device)
    np.testing.assert_array_equal(members.distance(queries), whole.distance(queries))
    np.testing.assert_array_equal(members.distance(queries, first=7), whole.distance(queries)[:, :7])


def test_each_member_is_sorted_a_logarithmic_number_of_times(device, monkeypatch):
    runs, fill = [], Tree.fill
    monkeypatch.setattr(Tree, "fill", lambda *arguments: (runs.append(arguments[-1]), fill(*arguments)))
    points = np.random.default_rng(0).random((2**16, 3))
    members = gs.PointSet(points[:64], device=device)
    for start in range(64, len(points), 64):
        members.insert(points[start : start + 64])
        assert members.nearest(points[[start // 2, start]])[1].tolist() == [[start // 2], [start]]
    assert len(points) <= sum(map(len, runs)) <= 8 * len(points)


def test_one_row_at_a_time(device):
    rows = poses(np.random.default_rng(0), Dubins(1), 600)
    table = gs.PointSet(rows, Dubins(1), device=device).distance(rows)
    members = gs.PointSet(rows[:1], Dubins(1), device=device)
    for count in range(1, len(rows)):
        assert members.nearest(rows[count], min(count, 5))[1][0, 0] == table[count, :count].argmin()
        members.insert(rows[count])


def test_fp64_rows_are_not_rounded_into_an_fp32_set(device):
    members = gs.PointSet(np.zeros((300, 3), np.float32), device=device)
    assert members.nearest(np.float32([1, 0, 0]))[0].dtype == np.float32
    members.insert([1 + 1e-12, 0, 0])
    distances, indices = members.nearest(np.float32([1, 0, 0]))
    assert (distances[0, 0], indices[0, 0]) == ((1 + 1e-12) - 1, 300)


def test_queries_of_both_precisions_see_new_members(device):
    members = gs.PointSet(np.zeros((300, 3), np.float32), device=device)
    members.nearest([1.0, 0, 0])
    members.insert(torch.ones(3, device=device))
    assert members.nearest([1.0, 1, 1])[1][0, 0] == members.nearest(np.ones(3, np.float32))[1][0, 0] == 300


def test_a_refused_insert_changes_nothing(device):
    points = np.random.default_rng(0).random((300, 3)).astype(np.float32)
    members = gs.PointSet(points, device=device)
    for wrong, cause in (([[9, 9, 9], [0, np.nan, 0]], "points.*NaN.*row 1"), ([[1, 2]], r"shape \(N, 3\)")):
        with pytest.raises(ValueError, match=cause):
            members.insert(wrong)
    assert len(members) == 300
    assert members.distance(points).dtype == np.float32
    assert_searches_equal_brute_force(members, np.full((1, 3), 9.0), 5)


def test_refused_rows_leave_no_memory_behind(device):
    members, wrong = gs.PointSet(np.eye(3, dtype=np.float32), device=device), np.full((1000, 3), np.nan)
    for call, rows in (
        (members.insert, wrong),
        (members.insert, np.float32(wrong)),
        (members.nearest, wrong),
    ):
        with pytest.raises(ValueError, match="NaN"):
            call(rows)
        assert {dtype: len(tree.members) for dtype, tree in members._trees.items()} == {torch.float32: 3}


def test_an_empty_list_is_no_rows(device):
    members = gs.PointSet(np.eye(3, dtype=np.float32), device=device)
    members.insert([])
    assert (len(members), members.points.dtype) == (3, np.float32)
    assert members.nearest([], first=[])[1].shape == (0, 1)


def test_within_may_see_no_members(device):
    members = gs.PointSet(np.zeros((300, 3)), device=device)
    assert members.within(np.zeros((3, 3)), 1, first=[0, 2, 0]).offsets.tolist() == [0, 0, 2, 2]


@pytest.mark.threads
def test_threads_may_make_the_first_search_at_once(device):
    points = np.random.default_rng(0).random((20_000, 3))
    members = gs.PointSet(points, device=device)
    with ThreadPoolExecutor(4) as threads:
        for _, indices in threads.map(members.nearest, [points] * 4):
            np.testing.assert_array_equal(indices[:, 0], np.arange(len(points)))


@pytest.mark.parametrize("first", [-1, 4, 1.5, True, [1, 2], [[1], [1], [1]], "1"])
def test_a_wrong_limit_is_named(first):
    with pytest.raises(ValueError, match="first must"):
        gs.PointSet(np.eye(3)).nearest(np.eye(3), first=first)


def test_only_the_wrong_entry_of_a_limit_is_shown():
    with pytest.raises(ValueError, match=r"for each query, but entry 4 is 4\.$"):
        gs.PointSet(np.eye(3)).nearest(np.ones((500, 3)), first=np.arange(500))


def test_a_limit_must_leave_k_members_and_a_rectangular_matrix():
    with pytest.raises(ValueError, match=r"k must.*least of first, 1"):
        gs.PointSet(np.eye(3)).nearest(np.eye(3), 2, first=[3, 1, 2])
    with pytest.raises(ValueError, match="first must be one number"):
        gs.PointSet(np.eye(3)).distance(np.eye(3), first=[3, 1, 2])
