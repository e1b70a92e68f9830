import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from gpusolve.models.signs import consistent_signs
from tests import graphs


def turns_of(graph):
    return graph.measurements[:, 3:]


def assert_consistent(graph, signs):
    """Against the truth, flipped pose by pose until the odometry agrees, every edge agrees."""
    agreement = signs * np.sum(graphs.relative(graph.truth, graph.edges)[:, 3:] * turns_of(graph), axis=1)
    flips = np.cumprod([1, *np.sign(agreement[: len(graph.truth) - 1])])
    assert np.all(agreement * flips[graph.edges].prod(axis=1) > 0.9)


@settings(max_examples=20)
@given(seed=st.integers(0, 2**32), is_ring=st.booleans())
def test_signs_agree_round_every_loop_however_the_measurements_are_signed(seed, is_ring):
    graph = graphs.ring(3, seed=seed) if is_ring else graphs.sphere(400, seed)
    turns_of(graph)[np.random.default_rng(seed).random(len(graph.edges)) < 0.5] *= -1
    assert_consistent(graph, consistent_signs(len(graph.truth), graph.edges, turns_of(graph)))


def test_neighbouring_closures_decide_where_odometry_has_drifted_past_a_half_turn():
    graph = graphs.sphere(2500)
    half_angles = np.linspace(0, 0.05, 2499)  # a bias in yaw that grows to 5 radians a lap
    bias = np.column_stack(
        [np.zeros((2499, 3)), np.cos(half_angles), np.zeros((2499, 2)), np.sin(half_angles)]
    )
    graph.measurements[:2499] = graphs.compose(graph.measurements[:2499], bias)
    assert_consistent(graph, consistent_signs(2500, graph.edges, turns_of(graph)))


def test_a_doubtful_loop_or_a_gap_in_the_odometry_gives_none():
    edges, turns = np.array([[0, 1], [1, 2], [2, 0]]), np.eye(4)
    assert consistent_signs(3, edges, turns[[0, 0, 1]]) is None
    assert consistent_signs(3, edges[1:], turns[[0, 0]]) is None
    assert consistent_signs(3, edges[:2], turns[[0, 1]]).tolist() == [1, 1]
