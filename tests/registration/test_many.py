"""Many scans into one frame: finding the graph, and refining it."""

import itertools

import numpy as np
import pytest

import gpusolve as gs
from tests import real_scans, surveys
from tests.scenes import move, room, room_pair, thrown


def worst(m, truth, scans, among=slice(None)):
    """Degrees and distance, relative to the first of them."""
    among = np.arange(len(scans))[among]
    return surveys.errors(m.T_part_scan[among], truth[among], [scans[at] for at in among]).max(axis=1)


def pairs_in(edges, mask):
    return set(map(frozenset, np.c_[edges.source, edges.target][mask].tolist()))


@pytest.fixture(scope="module")
def ring():
    return surveys.headed(*surveys.ring(30, 4000))


@pytest.mark.parametrize("seed", [0, 1])
def test_the_bunny_shuffled_and_turned(data, device, seed):
    scans, truth = surveys.shuffled(*real_scans.bunny_scans(), np.random.default_rng(seed))
    m = gs.register_many(scans, device=device)
    assert m.success and m.placed.all() and (m.T_world_scan[0] == np.eye(4)).all()
    assert (worst(m, truth, scans) < (1, 1e-3)).all()
    assert m.rmse < m.graph_rmse


@pytest.mark.parametrize("given", ["rough poses", "odometry", "the order", "nothing"])
def test_a_loop_is_closed_from(ring, device, given):
    rng = np.random.default_rng(0)
    scans, truth = surveys.shuffled(*ring, rng) if given == "nothing" else ring
    init = {"rough poses": surveys.roughened(truth, rng), "odometry": surveys.drifted(truth, rng, 2)}
    m = gs.register_many(scans, init.get(given), device=device)
    assert m.success and (worst(m, truth, scans) < (0.03, 0.01)).all()
    assert np.bincount(np.r_[m.edges.source, m.edges.target][np.tile(m.edges.kept, 2)]).min() >= 6
    assert given == "nothing" or {0, 29} in pairs_in(m.edges, m.edges.kept)


def test_refinement_lowers_the_point_error(ring, device):
    scans, truth = ring
    graph, joint = (gs.register_many(scans, truth, refine=refine, device=device) for refine in (False, True))
    assert graph.iterations == 0 and joint.rmse < joint.graph_rmse == graph.rmse


def test_the_pairs_grow_with_the_scans_and_not_their_square(device):
    scans, truth = surveys.yard(100, 5000)
    init = surveys.roughened(truth, np.random.default_rng(0))
    m = gs.register_many(scans, init, device=device)
    assert m.success and len(m.edges) < 15 * len(scans)
    assert (worst(m, truth, scans) < (0.05, 0.02)).all()


def test_a_corridor_neither_drifts_nor_bends_the_loop(device):
    scans, truth, is_bare = surveys.corridor_loop(60, 8000)
    odometry = surveys.drifted(truth, np.random.default_rng(0))
    steps = gs.register_batch(scans[1:], scans[:-1], init=np.linalg.solve(odometry[:-1], odometry[1:]))
    chained = np.array([*itertools.accumulate(steps.T_target_source, np.matmul, initial=np.eye(4))])
    drift = surveys.errors(chained, truth, scans).max(axis=1)

    m = gs.register_many(scans, odometry, device=device)
    assert m.placed.all() and m.status == "degenerate" and f"scans[{m.loose.argmax()}]" in m.message
    assert m.loose[is_bare].all() and m.loose.sum() < 15
    assert (worst(m, truth, scans) < drift).all()
    assert (worst(m, truth, scans, ~m.loose) < (0.02, 0.005)).all()
    sideways = (truth[0] @ np.linalg.solve(m.T_world_scan[0], m.T_world_scan) - truth)[m.loose, 1:3, 3]
    assert np.abs(sideways).max() < 0.005


@pytest.mark.parametrize("has_poses", [False, True])
def test_g4_two_rings_and_a_lone_scan_are_never_one_map(device, has_poses):
    (first, first_truth), (second, second_truth) = (surveys.ring(12, 3000, seed) for seed in (0, 1))
    scans, truth = [*first, *second, room_pair(0, 3000)[0]], np.r_[first_truth, second_truth, [np.eye(4)]]
    m = gs.register_many(scans, truth if has_poses else None, device=device)
    assert m.status == "disconnected" and m.parts.tolist() == [0] * 12 + [1] * 12 + [2]
    assert (m.placed == (m.parts == 0)).all() and np.isnan(m.T_world_scan[12:]).all()
    assert "scans[12], scans[13]" in m.message and "; scans[24]" in m.message
    for part in (0, 1):
        assert (worst(m, truth, scans, m.parts == part) < (0.05, 0.01)).all()
    leaders = [0, 12, 24]
    np.testing.assert_allclose(
        m.T_part_scan[leaders], truth[leaders] if has_poses else [np.eye(4)] * 3, atol=1e-12
    )
    assert set(m.merged().fields["scan_index"]) == set(range(12))


@pytest.fixture(scope="module")
def ring_with_a_replica():
    return surveys.ring(60, 3000, look_alikes=1)


@pytest.mark.parametrize(("false_count", "has_odometry"), [(2, True), (20, True), (20, False)])
def test_g6_false_closures_are_rejected_and_listed(ring_with_a_replica, device, false_count, has_odometry):
    """Beside 20 true closures. The false ones fit as well, because a place has a replica."""
    scans, truth = ring_with_a_replica
    near = sorted(itertools.product(range(-2, 3), repeat=2), key=lambda steps: np.abs(steps).sum())
    false = surveys.look_alike_pairs(60, 1) + near[:false_count]
    true = [(first, last) for first in range(5) for last in range(56, 60)]
    odometry = surveys.drifted(truth, np.random.default_rng(0)) if has_odometry else None
    m = gs.register_many(scans, odometry, pairs=np.r_[true, false], device=device)
    assert m.success and (worst(m, truth, scans) < (0.05, 0.02)).all()
    false, edges = set(map(frozenset, false.tolist())), m.edges
    assert false <= pairs_in(edges, ~edges.kept)
    assert len(false & pairs_in(edges, ["cycle" in reason for reason in edges.reason])) > 0.8 * false_count


def test_a_replica_among_unordered_scans_is_no_success(ring_with_a_replica, device):
    scans, _ = surveys.shuffled(*ring_with_a_replica, np.random.default_rng(0))
    m = gs.register_many(scans, device=device)
    assert m.status == "ambiguous" and "look alike" in m.message


def test_rough_poses_keep_places_that_look_alike_apart(ring_with_a_replica, device):
    stretches = np.r_[12:19, 34:41]
    scans, truth = [ring_with_a_replica[0][at] for at in stretches], ring_with_a_replica[1][stretches]
    m = gs.register_many(scans, truth, device=device)
    assert m.status == "disconnected" and m.parts.tolist() == [0] * 7 + [1] * 7
    assert any("rough poses" in reason for reason in m.edges.reason)


def test_the_scanner_s_own_rig_joins_no_other_site(device):
    rng, (scans, truth) = np.random.default_rng(0), surveys.headed(*surveys.ring(16, 8000))
    scans.append(surveys.yard(1, 8000, seed=9)[0][0])
    scans = [np.r_[scan, 0.4 * room(rng, 2400)[0] - (1, 0.8, 2)] for scan in scans]
    m = gs.register_many(scans, device=device)
    assert m.placed.tolist() == [True] * 16 + [False]
    assert (worst(m, truth, scans[:16]) < (0.05, 0.01)).all()


def test_pairs_that_collapse_a_thin_wall_do_not_bend_a_strip(device):
    """Such scans are so sparse that some pairs pass with the two sides of a wall laid on each other."""
    scans, truth = surveys.yard(80, 4000, seed=1, side=40)
    m = gs.register_many(scans, surveys.roughened(truth, np.random.default_rng(0)), device=device)
    assert m.success and worst(m, truth, scans)[0] < 0.1


def test_a_sequence_with_no_poses_gets_through_a_corridor(device):
    scans, truth = surveys.headed(*surveys.corridor_loop(60, 5000)[:2])
    m = gs.register_many(scans, device=device)
    assert m.placed.all() and m.status == "degenerate" and m.loose.sum() < 15
    assert (worst(m, truth, scans, ~m.loose) < (0.05, 0.02)).all()


@pytest.mark.parametrize("place", [0, 3])
@pytest.mark.parametrize("has_poses", [False, True])
def test_an_unrelated_scan_is_left_out_and_named(ring, device, place, has_poses):
    scans, truth = ring[0][:6], ring[1][:6]
    scans = [*scans[:place], surveys.yard(1, 4000, seed=7)[0][0], *scans[place:]]
    truth = np.insert(truth, place, truth[place], axis=0)
    m = gs.register_many(scans, truth if has_poses else None, device=device)
    assert m.status == "disconnected" and f"scans[{place}]" in m.message
    assert m.placed.tolist() == [at != place for at in range(7)]
    assert (worst(m, truth, scans, m.placed) < (0.05, 0.01)).all()
    tried = [edge for edge in m.edges if place in (edge.source, edge.target)]
    assert tried and all(edge.reason and not edge.kept for edge in tried)


def test_planar_scans(device):
    scans, truth = surveys.ring(16, 30_000)
    rng, worlds = np.random.default_rng(0), map(move, truth, scans)
    slices = [thrown(points[abs(points[:, 2] - 0.5) < 0.1, :2], np.eye(3), rng) for points in worlds]
    scans, truth = [scan for scan, _ in slices], np.array([pose for _, pose in slices])
    m = gs.register_many(scans, device=device)
    assert m.success and m.T_world_scan.shape == (16, 3, 3) and m.edges.information.shape[1:] == (3, 3)
    assert (worst(m, truth, scans) < (0.05, 0.01)).all()
