import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.spatial.transform import Rotation

import gpusolve as gs
from tests import graphs
from tests.graphs import graph_cost

IDENTITY = {2: [0.0, 0, 0], 3: [0.0, 0, 0, 1, 0, 0, 0]}
both_dimensions = pytest.mark.parametrize("dimension", [2, 3])


def assert_optimal(result, graph, device):
    """The cost is the evaluator's, and no more than the one reached from the truth."""
    edgewise = graph.arrays[1:]
    best = gs.solve_pose_graph(graph.truth, *edgewise, start="given", device=device)
    assert result.success, result.message
    assert result.cost == pytest.approx(graph_cost(result.poses, *edgewise), rel=1e-6)
    assert result.cost <= 1.001 * graph_cost(best.poses, *edgewise) < graph_cost(graph.truth, *edgewise)


def random_poses(count, dimension, rng):
    if dimension == 2:
        return rng.uniform(-np.pi, np.pi, (count, 3))
    turns = rng.normal(size=(count, 4))
    return np.hstack([rng.normal(size=(count, 3)), turns / np.linalg.norm(turns, axis=1, keepdims=True)])


def as_matrices(poses):
    matrices = np.tile(np.eye(4), (len(poses), 1, 1))
    matrices[:, :3, :3] = Rotation.from_quat(poses[:, 3:], scalar_first=True).as_matrix()
    matrices[:, :3, 3] = poses[:, :3]
    return matrices


@both_dimensions
@settings(max_examples=20)
@given(seed=st.integers(0, 2**32))
def test_g1_one_edge_costs_half_of_g2os_chi_squared(device, dimension, seed):
    rng, edges = np.random.default_rng(seed), np.array([[1, 0]])
    poses, measured = np.split(random_poses(3, dimension, rng), [2])
    root = rng.normal(size=(3 * dimension - 3,) * 2)
    information = root @ root.T + np.eye(len(root))
    result = gs.solve_pose_graph(poses, edges, measured, information, device=device)
    assert result.initial_cost == pytest.approx(graph_cost(poses, edges, measured, information), rel=1e-12)
    assert result.success, result.message
    assert graph_cost(result.poses, edges, measured, information) < 1e-16


def test_g1_a_worked_edge(device):
    # D moves 1 m along x and turns 60 degrees about z, so the error is (1, 0, 0, 0, 0, 1/2).
    poses, information = [IDENTITY[3], [1, 0, 0, -(0.75**0.5), 0, 0, -0.5]], np.ones((6, 6)) + 3 * np.eye(6)
    result = gs.solve_pose_graph(poses, [[0, 1]], [IDENTITY[3]], information, device=device)
    assert result.initial_cost == pytest.approx((1.5**2 + 3 * 1.25) / 2)


@both_dimensions
def test_g4_each_part_is_named_and_anchored(device, dimension):
    rings = [graphs.ring(dimension, seed=seed) for seed in (1, 2)]
    lone = random_poses(1, dimension, np.random.default_rng(0))
    poses = np.vstack([rings[0].poses, lone, rings[1].poses])
    edges = np.vstack([rings[0].edges, rings[1].edges + 201])
    edgewise = [np.concatenate([ring[field] for ring in rings]) for field in (2, 3)]
    result = gs.solve_pose_graph(poses, edges, *edgewise, fixed=[250], device=device)
    assert result.success
    assert result.parts.tolist() == [0] * 200 + [1] + [2] * 200
    assert result.anchors.tolist() == [0, 200, 250]
    np.testing.assert_allclose(result.poses[result.anchors], poses[result.anchors], atol=1e-14)
    assert "3 separate maps" in result.message
    assert "part 1 has 1 pose, held at row 200" in result.message
    alone = [gs.solve_pose_graph(*ring.arrays, device=device) for ring in rings]
    assert result.cost == pytest.approx(alone[0].cost + alone[1].cost, rel=1e-5)
    assert "separate" not in alone[0].message


@both_dimensions
@pytest.mark.parametrize("poses", ["identity", "none", "some"])
def test_g5_a_ring_needs_no_start(device, dimension, poses):
    graph = graphs.ring(dimension)
    some = np.where(np.arange(200)[:, None] % 7 == 3, graph.poses, np.nan)
    start = {"identity": [IDENTITY[dimension]] * 200, "none": None, "some": some}[poses]
    result = gs.solve_pose_graph(start, *graph.arrays[1:], device=device)
    assert_optimal(result, graph, device)
    assert result.start == "chordal"
    anchor, held_at = (3, some[3]) if poses == "some" else (0, IDENTITY[dimension])
    assert result.anchors.tolist() == [anchor]
    np.testing.assert_allclose(result.poses[anchor], held_at, atol=1e-14)


@both_dimensions
def test_g5_a_long_chain_with_few_closures(device, dimension):
    graph = graphs.chain(10_000, 10, dimension)
    assert_optimal(gs.solve_pose_graph(*graph.arrays, device=device), graph, device)


def test_a_generated_sphere_from_odometry(device):
    graph = graphs.sphere(900)
    assert_optimal(gs.solve_pose_graph(*graph.arrays, device=device), graph, device)


def test_the_start_of_a_large_sphere_is_near_its_minimum(device):
    graph = graphs.sphere(100_000)
    start = gs.solve_pose_graph(*graph.arrays, max_iterations=0, device=device)
    assert start.cost < 2 * graph_cost(graph.truth, *graph.arrays[1:]) < start.initial_cost / 1e5


@both_dimensions
def test_the_order_of_poses_and_the_direction_of_edges_do_not_matter(device, dimension):
    graph, order = graphs.ring(dimension), np.random.default_rng(0).permutation(200)
    edges, measurements = graph.edges.copy(), graph.measurements.copy()
    edges[::2], measurements[::2] = edges[::2, ::-1], graphs.invert(measurements[::2])
    graph = graph._replace(
        edges=np.argsort(order)[edges], measurements=measurements, truth=graph.truth[order]
    )
    result = gs.solve_pose_graph(None, *graph.arrays[1:], device=device)
    assert_optimal(result, graph, device)
    assert not result.parts.any()


@both_dimensions
def test_a_solved_graph_keeps_its_start(device, dimension):
    graph = graphs.ring(dimension)
    solved = gs.solve_pose_graph(*graph.arrays, device=device)
    again = gs.solve_pose_graph(solved.poses, *graph.arrays[1:], device=device)
    assert (solved.start, again.start, again.success) == ("chordal", "given", True)
    assert [again.initial_cost, again.cost] == pytest.approx([solved.cost] * 2)


@both_dimensions
def test_fixed_poses_in_map_coordinates_stay(device, dimension):
    graph, fixed = graphs.ring(dimension), np.arange(200) % 90 == 5
    results = []
    for shift in ([0, 0], [5e5, 5.4e6]):
        poses = np.where(fixed[:, None], graph.truth, np.nan)
        poses[:, :2] += shift
        results.append(gs.solve_pose_graph(poses, *graph.arrays[1:], fixed=fixed, device=device))
        assert results[-1].success
        assert results[-1].anchors.tolist() == [5, 95, 185]
        np.testing.assert_allclose(results[-1].poses[fixed], poses[fixed], rtol=0, atol=1e-14)
    np.testing.assert_allclose(results[1].poses[:, :2] - shift, results[0].poses[:, :2], atol=1e-3)


@pytest.mark.parametrize("direction", [1, -1], ids=["quaternions", "matrices"])
def test_the_start_survives_relaxed_rotations_that_shrink_to_nothing(device, direction):
    # Two edges that disagree by 60 degrees join each pair: the relaxed rotations fall to 1e-10 or less.
    edges = np.repeat(np.column_stack([np.arange(80), np.arange(1, 81)]), 2, axis=0)[:, ::direction]
    turns = Rotation.from_rotvec([0.3, 0, 0]) * Rotation.from_rotvec(np.radians([[0, 0, 30], [0, 0, -30]]))
    measurements = np.tile(np.hstack([np.zeros((2, 3)), turns.as_quat(scalar_first=True)]), (80, 1))
    result = gs.solve_pose_graph(None, edges, measurements, device=device)
    assert result.cost == pytest.approx(80 * np.sin(np.radians(15)) ** 2, rel=1e-4)
    assert result.initial_cost < 1.5 * result.cost


def test_edges_may_measure_position_only(device):
    graph = graphs.ring()
    graph.information[199:, 2, 2] = 0
    assert_optimal(gs.solve_pose_graph(*graph.arrays, device=device), graph, device)


def test_tensors_matrices_and_shared_information_give_the_same_poses(device):
    graph = graphs.ring(3)
    copies = [array.copy() for array in graph.arrays]
    expected = gs.solve_pose_graph(*graph.arrays, device=device)
    assert all(map(np.array_equal, graph.arrays, copies))
    assert isinstance(expected.poses, np.ndarray)

    result = gs.solve_pose_graph(*(torch.tensor(array, device=device) for array in graph.arrays))
    assert result.poses.device.type == result.parts.device.type == torch.device(result.device).type == device
    np.testing.assert_array_equal(result.poses.cpu(), expected.poses)

    poses, measurements = as_matrices(graph.poses), as_matrices(graph.measurements)
    result = gs.solve_pose_graph(poses, graph.edges, measurements, graph.information[0], device=device)
    np.testing.assert_allclose(as_matrices(result.poses), as_matrices(expected.poses), atol=1e-5)


def test_a_solve_that_is_cut_short_says_so(device):
    result = gs.solve_pose_graph(*graphs.ring().arrays, start="given", max_iterations=1, device=device)
    assert (result.success, result.status, result.iterations) == (False, "max_iterations", 1)


@pytest.mark.parametrize("name", graphs.REFERENCE_COSTS)
def test_public_graphs_reach_their_reference_cost(device, data, name):
    graph = gs.io.read_g2o(data / f"pose_graphs/{name}.g2o.gz")
    edgewise = graph.edges, graph.measurements, graph.information
    result = gs.solve_pose_graph(graph.poses, *edgewise, device=device)
    assert result.success, result.message
    assert graph_cost(result.poses, *edgewise) <= 1.001 * graphs.REFERENCE_COSTS[name]


def test_three_planar_measurements_are_not_taken_for_a_matrix(device):
    result = gs.solve_pose_graph(None, [[0, 1], [1, 2], [2, 3]], np.eye(3), device=device)
    np.testing.assert_allclose(result.poses[-1], [1, 1, 1], atol=1e-12)
