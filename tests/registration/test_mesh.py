"""A mesh as the target."""

import numpy as np
import pytest
import torch
import trimesh
from hypothesis import given, settings
from hypothesis import strategies as st

import gpusolve as gs
from tests.scenes import disturbed, make_pose, move, pose_error, thrown

UTM = make_pose([0, 0, 1], [5e5, 5e6, 300])


def boxes(*corners):
    whole = trimesh.util.concatenate([trimesh.creation.box(bounds=pair) for pair in corners])
    return gs.Mesh(whole.vertices, whole.faces)


BRACKET = boxes([[0, 0, 0], [100, 60, 8]], [[0, 0, 8], [10, 60, 50]], [[60, 10, 8], [80, 25, 30]])
SHEET = boxes([[0, 0, 0], [100, 60, 0.8]], [[0, 0, 0.8], [0.8, 60, 50]], [[0.8, 0, 0.8], [70, 0.8, 20]])


def scan_of(mesh, rng, count=30_000, noise=0.02):
    """The faces that look towards one side."""
    points, owners = trimesh.sample.sample_surface(
        trimesh.Trimesh(mesh.vertices, mesh.triangles, process=False), count, seed=0
    )
    points = points[mesh.normals[owners] @ [1, 1, 1] > 0]
    return points + noise * rng.normal(size=points.shape)


@settings(max_examples=10)
@given(seed=st.integers(0, 1000), count=st.sampled_from([1, 7, 600]))
def test_distances_equal_brute_force(device, seed, count):
    rng = np.random.default_rng(seed)
    corners = rng.normal(size=(count, 1, 3)) + rng.lognormal(-1, 1, (count, 3, 1)) * rng.normal(
        size=(count, 3, 3)
    )
    points = rng.normal(size=(50, 3)) * 2
    feet = trimesh.triangles.closest_point(np.tile(corners, (50, 1, 1)), points.repeat(count, axis=0))
    expected = np.linalg.norm(feet.reshape(50, count, 3) - points[:, None], axis=2).min(axis=1)
    mesh = gs.Mesh(corners.reshape(-1, 3), np.arange(3 * count).reshape(-1, 3))
    np.testing.assert_allclose(abs(mesh.deviations(points, device=device)), expected, rtol=1e-6)


def test_the_sign_tells_outside_from_inside_at_sharp_edges(device):
    wedge = trimesh.convex.convex_hull([[0, 0, 0], [9, 0, 0], [9, 1, 0], [9, 0.5, 1]])
    points = np.random.default_rng(0).normal((6, 0.4, 0.2), (5, 0.4, 0.4), (20_000, 3))
    heights = np.einsum("pfi,fi->pf", points[:, None] - wedge.triangles[:, 0], wedge.face_normals)
    found = gs.Mesh(wedge.vertices, wedge.faces).deviations(torch.tensor(points, device=device))
    assert found.device.type == device and ((found.cpu().numpy() > 0) == (heights > 0).any(axis=1)).all()


@pytest.mark.parametrize("mesh", [BRACKET, SHEET], ids=["solid", "sheet"])
@pytest.mark.parametrize("has_start", [True, False])
def test_a_scan_lands_on_the_surface_of_a_coarse_mesh(device, mesh, has_start):
    rng = np.random.default_rng(0)
    source, truth = thrown(scan_of(mesh, rng), np.eye(4), rng)
    r = gs.register(source, mesh, init=disturbed(truth, source, rng) if has_start else None, device=device)
    assert r.success and (np.array(pose_error(r.T_target_source, truth, source)) < (0.005, 0.003)).all()
    assert r.rmse == pytest.approx(0.02, rel=0.1)


def test_a_dent_shows_in_the_deviations_and_moves_nothing(device):
    rng, mesh = np.random.default_rng(0), gs.Mesh(move(UTM, BRACKET.vertices), BRACKET.triangles)
    points = scan_of(BRACKET, rng)
    is_dented = (np.linalg.norm(points[:, :2] - (35, 35), axis=1) < 10) & (points[:, 2] > 7)
    points[is_dented, 2] -= 0.5
    points[0] = np.nan
    r = gs.register(points, mesh, init=disturbed(UTM, points[1:], rng), device=device)
    assert r.success and pose_error(r.T_target_source, UTM, points[1:])[1] < 0.003
    assert np.median(r.deviations[is_dented]) == pytest.approx(-0.5, abs=0.01)
    np.testing.assert_allclose(r.residuals, abs(r.deviations), rtol=1e-6)
    assert np.isnan(r.deviations[0]) and not r.inliers[0] and r.dropped == {"source": 1, "target": 0}


def test_a_lock_holds_and_a_flat_patch_is_degenerate(device):
    points, start = scan_of(BRACKET, np.random.default_rng(0)), make_pose([0, 0, 0], [0.3, 0.01, 0.2])
    r = gs.register(points, BRACKET, init=start, lock=["y", "roll", "pitch", "yaw"], device=device)
    np.testing.assert_allclose(r.T_target_source[:3, 3], [0, 0.01, 0], atol=2e-3)
    assert r.T_target_source[1, 3] == pytest.approx(0.01, abs=1e-12)
    patch = points[np.linalg.norm(points - (35, 35, 8), axis=1) < 15]
    assert gs.register(patch, BRACKET, init=np.eye(4), device=device).status == "degenerate"


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda: gs.Mesh(np.eye(3), [[0, 1, 3]]), r"triangles\[0\] is not among the 3"),
        (lambda: gs.Mesh(np.eye(3), [[0, 1, 1]]), "no triangle with an area"),
        (lambda: gs.Mesh(np.eye(3), [[0.0, 1, 2]]), "whole numbers"),
        (lambda: gs.register(BRACKET, np.eye(3)), "Only the target"),
        (lambda: gs.register(np.eye(3)[:, :2], BRACKET), "2D"),
    ],
)
def test_bad_input_is_named(call, cause):
    with pytest.raises(ValueError, match=cause):
        call()


def test_a_sheet_without_its_rims_is_ambiguous(device):
    points = scan_of(SHEET, np.random.default_rng(0))
    inner = points[(np.sort(points)[:, 1] > 4) & (points < (66, 56, 16)).all(axis=1)]
    r = gs.register(inner, SHEET, init=np.eye(4), device=device)
    assert r.status == "ambiguous" and "either side" in r.message and len(r.runners_up)


def test_the_side_of_a_sheet_does_not_depend_on_its_winding(device):
    points, start = scan_of(SHEET, np.random.default_rng(0)), make_pose([0, 0, 0.01], [-1, -1, -1])
    mixed = np.where(np.arange(len(SHEET.triangles))[:, None] % 3, SHEET.triangles[:, ::-1], SHEET.triangles)
    r = gs.register(points, gs.Mesh(SHEET.vertices, mixed), init=start, device=device)
    assert r.success and pose_error(r.T_target_source, np.eye(4), points)[1] < 0.003


@pytest.mark.parametrize(("sides", "turn"), [(6, 1), (6, 2.1), (24, 1)])
def test_a_small_key_chooses_among_the_poses_of_a_prism(device, sides, turn):
    key = trimesh.creation.box(bounds=[[18, -2, 20], [22, 2, 24]])
    part = trimesh.util.concatenate([trimesh.creation.cylinder(30, 40, sections=sides), key])
    points = trimesh.sample.sample_surface(part, 30_000, seed=0)[0]
    truth = make_pose([0, 0, turn], [2, 3, 1])
    source = move(np.linalg.inv(truth), points + 0.02 * np.random.default_rng(0).normal(size=points.shape))
    r = gs.register(source, gs.Mesh(part.vertices, part.faces), device=device)
    assert r.success and pose_error(r.T_target_source, truth, source)[0] < 0.02


def test_a_small_scan_of_a_large_model(device):
    model = boxes(
        [[0, 0, 0], [100, 60, 8]],
        [[0, 0, 8], [10, 60, 50]],
        [[60, 10, 8], [80, 25, 30]],
        [[-9e3, -9e3, -100], [9e3, 9e3, 0]],
    )
    rng = np.random.default_rng(0)
    points = scan_of(BRACKET, rng)
    r = gs.register(points, model, init=disturbed(np.eye(4), points, rng), device=device)
    assert r.success and pose_error(r.T_target_source, np.eye(4), points)[1] < 0.003


def test_a_plain_block_stays_ambiguous(device):
    rng, block = np.random.default_rng(0), boxes([[0, 0, 0], [100, 60, 30]])
    source, _ = thrown(scan_of(block, rng), np.eye(4), rng)
    assert not gs.register(source, block, init="global", device=device).success


def test_gradients_and_weights_reach_the_finished_pose(device):
    points = torch.tensor(scan_of(BRACKET, np.random.default_rng(0), 8000), device=device, requires_grad=True)
    weights = np.linspace(1, 2, len(BRACKET.vertices))
    r = gs.register(points, BRACKET, init=np.eye(4), target_weights=weights)
    r.apply(points.detach()).mean(0)[0].backward()
    np.testing.assert_allclose(points.grad.sum(0).cpu(), [-1, 0, 0], atol=1e-3)
