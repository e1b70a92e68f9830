"""What `register_many` takes, and what it says."""

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

import gpusolve as gs
from tests import surveys
from tests.scenes import make_pose, move, pose_error

SCANS, TRUTH = surveys.yard(6, 4000)
ROUGH = surveys.roughened(TRUTH, np.random.default_rng(0))
UTM = make_pose([0, 0, 1], [5e5, 5e6, 300])


def assert_right(m, truth=TRUTH, scans=SCANS, unit=1):
    assert m.success
    assert (surveys.errors(m.T_world_scan, truth, scans).max(axis=1) < (0.05, 0.01 * unit)).all()


@pytest.mark.parametrize(
    "keywords",
    [
        {"method": "point_to_plane"},
        {"precision": "double"},
        {"loss": "huber", "loss_scale": 0.02},
        {"linear_solver": "cholesky"},
        {"voxel_size": 0},
        {"voxel_size": 0.3, "max_distance": 1},
        {"sequence": True},
    ],
    ids=str,
)
def test_options(device, keywords):
    m = gs.register_many(SCANS, ROUGH, device=device, **keywords)
    assert_right(m)
    assert keywords.items() <= m.settings.items()


def test_every_container_gives_the_same_bits(device):
    expected, stacked = gs.register_many(SCANS, ROUGH, device=device).T_world_scan, np.stack(SCANS)
    for scans in (stacked, (np.concatenate(SCANS), np.arange(7) * 4000), [gs.Cloud(scan) for scan in SCANS]):
        np.testing.assert_array_equal(gs.register_many(scans, ROUGH, device=device).T_world_scan, expected)
    m = gs.register_many(torch.tensor(stacked, device=device), torch.tensor(ROUGH, device=device))
    assert m.T_world_scan.device.type == m.placed.device.type == m.edges.overlap.device.type == device
    np.testing.assert_array_equal(m.T_world_scan.cpu(), expected)


@pytest.mark.parametrize("init", [None, UTM @ ROUGH])
def test_the_anchor_fixes_the_frame(device, init):
    m = gs.register_many(SCANS, init, anchor=-2, device=device)
    assert_right(m)
    assert m.anchor == 4
    np.testing.assert_allclose(m.T_world_scan[4], np.eye(4) if init is None else init[4], rtol=0, atol=1e-8)


def test_scans_in_map_coordinates(device):
    scans, truth = list(map(move, UTM @ ROUGH, SCANS)), UTM @ TRUTH @ np.linalg.inv(UTM @ ROUGH)
    m = gs.register_many(scans, device=device)
    assert_right(m, truth, scans)


@settings(max_examples=8)
@given(exponent=st.integers(-4, 4), order=st.permutations(range(6)), unknown=st.sets(st.integers(0, 5)))
def test_any_unit_order_and_share_of_poses(device, exponent, order, unknown):
    unit, truth, init = 10.0**exponent, TRUTH[order], ROUGH[order]
    truth[:, :3, 3] *= unit
    init[:, :3, 3] *= unit
    init[list(unknown)] = np.nan
    scans = [unit * SCANS[at] for at in order]
    assert_right(gs.register_many(scans, init, device=device), truth, scans, unit)


def test_a_wrong_rough_pose_is_mended_nearby_and_named_far_off(device):
    init = ROUGH.copy()
    init[3] = init[3] @ make_pose([0, 0, 2], [3, 1, 0])
    assert_right(gs.register_many(SCANS, init, device=device))
    init[3, 0, 3] += 500
    m = gs.register_many(SCANS, init, device=device)
    assert np.flatnonzero(~m.placed) == [3] and "far from their rough poses" in m.message


@pytest.mark.parametrize("positions", [ROUGH[:, :3, 3], np.zeros((6, 3))])
def test_rough_poses_without_headings(device, positions):
    assert_right(gs.register_many(SCANS, [make_pose([0, 0, 0], each) for each in positions], device=device))


def test_the_edges_describe_their_pairs(device):
    m = gs.register_many(SCANS, ROUGH, device=device)
    assert len(m.edges) == 15
    for edge in m.edges:
        expected = np.linalg.solve(TRUTH[edge.target], TRUTH[edge.source])
        assert edge.kept and not edge.reason and 0.05 < edge.overlap < 1 and 0.002 < edge.rmse < 0.03
        assert pose_error(edge.T_target_source, expected, SCANS[edge.source])[1] < 0.01


def test_a_repeated_scan_changes_neither_the_poses_nor_the_error(device):
    once, order = gs.register_many(SCANS, device=device), [0, 1, 2, 3, 4, 5, 2]
    twice = gs.register_many([SCANS[at] for at in order], device=device)
    assert_right(twice, TRUTH[order], [SCANS[at] for at in order])
    assert twice.rmse == pytest.approx(once.rmse, rel=0.2)


def test_one_scan(device):
    m = gs.register_many(SCANS[:1], device=device)
    assert m.success and len(m.edges) == 0 and (m.T_world_scan == np.eye(4)).all()


@pytest.mark.parametrize("broken", [np.empty((0, 3)), np.full((50, 3), np.nan), np.ones((50, 3))])
def test_a_broken_scan_is_named_and_the_rest_are_placed(device, broken):
    m = gs.register_many([broken, *SCANS], np.r_[ROUGH[:1], ROUGH], device=device)
    assert not m.success and m.parts.tolist() == [-1] + [0] * 6
    assert "scans[0]" in m.message and "needs at least 3" in m.faults[0]


def test_progress_names_the_stages(capsys):
    calls = []
    gs.register_many(SCANS, ROUGH, progress=lambda *call: calls.append(call))
    assert {"reading scans", "registering pairs", "refining jointly"} <= {stage for stage, _, _ in calls}
    assert all(0 <= done <= total for _, done, total in calls) and not capsys.readouterr().err
    gs.register_many(SCANS, ROUGH, progress=True)
    assert "reading scans: 0 of 6" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ({"scans": []}, "no clouds"),
        ({"scans": SCANS[0]}, "one cloud"),
        ({"scans": [SCANS[0], SCANS[1][:, :2]]}, r"scans\[1\] is a 2D cloud"),
        ({"scans": [np.ones((9, 3))] * 2}, "No scan can be used"),
        ({"init": ROUGH[:5]}, "each of the 6 scans"),
        ({"init": ROUGH * 2}, "init"),
        ({"init": np.tile(np.eye(3), (6, 1, 1))}, "4x4"),
        ({"anchor": 6}, "anchor"),
        ({"pairs": [[0, 6]]}, "pairs"),
        ({"pairs": [[2, 2]]}, "itself"),
        ({"sequence": "yes"}, "sequence"),
        ({"method": "icp"}, "method"),
    ],
)
def test_bad_input_is_named(arguments, cause):
    with pytest.raises(ValueError, match=cause):
        gs.register_many(**{"scans": SCANS} | arguments)
