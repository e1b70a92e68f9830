import numpy as np
import pytest

import gpusolve as gs
from tests import graphs


@pytest.mark.parametrize("dimension", [2, 3])
@pytest.mark.parametrize("false_closures", [0, 2, 20, 180])
@pytest.mark.parametrize("seed", range(3))
def test_g6_false_closures_are_rejected_and_listed(device, dimension, false_closures, seed):
    graph = graphs.ring(dimension, false_closures=false_closures, seed=seed)
    result = gs.solve_pose_graph(*graph.arrays, robust=True, device=device)
    assert result.success
    assert result.rejected.tolist() == graph.false_edges.tolist()
    assert f"Rejected {false_closures} of the {20 + false_closures}" in result.message
    clean = gs.solve_pose_graph(graph.poses, *(array[:219] for array in graph.arrays[1:]), device=device)
    assert result.cost == pytest.approx(clean.cost, rel=1e-5)


def test_poses_that_false_closures_have_bent_do_not_mislead(device):
    graph = graphs.ring(false_closures=20)
    bent = gs.solve_pose_graph(*graph.arrays, device=device)
    assert not len(bent.rejected)
    result = gs.solve_pose_graph(bent.poses, *graph.arrays[1:], robust=True, device=device)
    assert result.rejected.tolist() == graph.false_edges.tolist()


def test_trusted_edges_are_never_rejected(device):
    graph = graphs.ring(false_closures=2)
    trusted = [*range(199), graph.false_edges[0]]
    result = gs.solve_pose_graph(*graph.arrays, robust=True, trusted=trusted, device=device)
    assert graph.false_edges[0] not in result.rejected
    assert graph.false_edges[1] in result.rejected


def test_odometry_that_is_not_trusted_can_be_rejected(device):
    graph = graphs.ring(closures=60)
    graph.measurements[100] += [8, -5, 1]
    trusted = (np.arange(len(graph.edges)) < 199) & (np.arange(len(graph.edges)) != 100)
    result = gs.solve_pose_graph(None, *graph.arrays[1:], robust=True, trusted=trusted, device=device)
    assert result.rejected.tolist() == [100]


def test_sessions_that_only_closures_join_become_one_map(device):
    graph = graphs.ring(closures=60, false_closures=20)
    edgewise = (np.delete(array, [66, 133], axis=0) for array in graph.arrays[1:])
    result = gs.solve_pose_graph(None, *edgewise, robust=True, device=device)
    assert result.rejected.tolist() == (graph.false_edges - 2).tolist()
    assert not result.parts.any()


def test_false_closures_do_not_bend_a_real_graph(device, data):
    file, rng = gs.io.read_g2o(data / "pose_graphs/intel.g2o.gz"), np.random.default_rng(0)
    edgewise = file.edges, file.measurements, file.information
    first, steps = rng.integers(1728, size=785), rng.integers(1727, size=785)  # as many as it has true ones
    pairs = np.column_stack([first, (first + rng.integers(100, 1628, 785)) % 1728])
    false = pairs, file.measurements[steps], file.information[steps]
    spoiled = map(np.concatenate, zip(edgewise, false, strict=True))
    result = gs.solve_pose_graph(file.poses, *spoiled, robust=True, device=device)
    assert result.rejected.min() >= len(file.edges)
    assert len(result.rejected) >= 0.99 * 785
    assert graphs.graph_cost(result.poses, *edgewise) < 2 * graphs.REFERENCE_COSTS["intel"]


def test_rejecting_every_edge_is_an_error(device):
    with pytest.raises(ValueError, match="Every edge disagrees with the fixed poses"):
        gs.solve_pose_graph(
            np.eye(3)[[0, 0, 1]] * 50, [[0, 2]], [[1, 0, 0]], fixed=[0, 2], robust=True, device=device
        )
