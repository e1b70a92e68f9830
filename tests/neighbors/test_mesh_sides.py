"""The signs of deviations, and the boxes that the search rounds."""

import pickle

import numpy as np
import pytest
import trimesh
from hypothesis import given, settings
from hypothesis import strategies as st

import gpusolve as gs

RING = trimesh.creation.torus(3, 1, 24, 12)
POINTS = np.random.default_rng(0).uniform(-4, 4, (500, 3))


def turned(triangles, is_turned):
    return np.where(is_turned[:, None], triangles[:, ::-1], triangles)


def soup(vertices, triangles):
    return gs.Mesh(vertices[triangles].reshape(-1, 3), np.arange(triangles.size).reshape(-1, 3))


@settings(max_examples=12)
@given(seed=st.integers(0, 99), share=st.floats(0, 0.65), make=st.sampled_from([gs.Mesh, soup]))
def test_a_solid_of_mixed_winding_is_positive_outside(device, seed, share, make):
    rng = np.random.default_rng(seed)
    faces = rng.permutation(RING.faces)[seed % 3 :]  # with up to two holes
    expected = gs.Mesh(RING.vertices, faces).deviations(POINTS, device=device)
    mixed = make(RING.vertices, turned(faces, rng.random(len(faces)) < share))
    np.testing.assert_allclose(mixed.deviations(POINTS, device=device), expected, rtol=1e-9)
    beyond_tube = np.hypot(np.hypot(*POINTS.T[:2]) - 3, POINTS[:, 2]) - 1
    assert (np.sign(expected) == np.sign(beyond_tube))[abs(beyond_tube) > 0.1].mean() > 0.99


@pytest.mark.parametrize("strays", [0, 5])
def test_a_cavity_keeps_facing_inwards(device, strays):
    ball = trimesh.creation.icosphere(2)
    inner = turned(ball.faces, np.arange(len(ball.faces)) >= strays) + len(ball.vertices)
    hollow = gs.Mesh(np.r_[3 * ball.vertices, ball.vertices], np.r_[ball.faces, inner])
    directions = ball.triangles_center[:10]
    for radius, sign in ((0.5, 1), (1.2, -1), (2.5, -1), (4, 1)):
        assert (np.sign(hollow.deviations(radius * directions, device=device)) == sign).all()


def test_a_sheet_follows_most_of_its_area_and_a_moebius_strip_stays(device):
    cells = (2 * np.arange(30)[:, None] + [0, 2, 1, 1, 2, 3]).reshape(-1, 3)
    along, across = np.mgrid[:31, -1:2:2].reshape(2, -1)
    sheet = gs.Mesh(np.c_[along, across, 0 * along], turned(cells, np.arange(60) % 5 < 3))
    assert (sheet.deviations(sheet.sample(200)[0] + (0, 0, 1), device=device) == -1).all()

    angle = along[:60] * np.pi / 30
    spoke = (5 + across[:60] * np.cos(angle)) * np.exp(2j * angle)
    vertices = np.c_[spoke.real, spoke.imag, across[:60] * np.sin(angle)]
    strip = gs.Mesh(vertices, np.where(cells < 60, cells, 61 - cells))
    above = vertices[strip.triangles].mean(axis=1) + 0.01 * strip.normals
    np.testing.assert_allclose(strip.deviations(above, device=device), 0.01)


def test_every_triangle_at_a_tip_counts(device):
    """One side of this spike is cut into many slivers."""
    base = np.r_[np.linspace((1, -1, 0), (1, 1, 0), 60), [(-1, 0, 0)]] * (0.05, 1, 1)
    sides = [(i, (i + 1) % 61, 61) for i in range(61)]
    spike = gs.Mesh(np.r_[base, [(0, 0, 9)]], sides)
    around = np.random.default_rng(0).normal(size=(2000, 3)) * (3, 0.3, 0) + (0, 0, 10)
    assert (spike.deviations(around, device=device) > 0).all()


def test_the_sides_of_a_needle_are_not_its_tip(device):
    rng = np.random.default_rng(0)
    for _ in range(40):
        needle = trimesh.convex.convex_hull(rng.normal(size=(4, 3)) * (1000, 1, 1))
        offsets = 0.01 * rng.normal(size=(800, 3))
        offsets[::2, 0] = 0  # exactly abreast of the tip
        points = needle.vertices.repeat(200, axis=0) + offsets
        heights = np.einsum("pfi,fi->pf", points[:, None] - needle.triangles[:, 0], needle.face_normals)
        found = gs.Mesh(needle.vertices, needle.faces).deviations(points, device=device)
        assert ((found > 0) == (heights > 0).any(axis=1)).all()


@pytest.mark.parametrize(("scale", "shift"), [(1e-25, 0), (1e25, 0), (1e-3, 5e6)])
def test_units_and_far_parts_change_no_distance(device, scale, shift):
    far = np.r_[RING.vertices * scale + shift, RING.vertices * scale - shift - 20 * scale]
    both = gs.Mesh(far, np.r_[RING.faces, RING.faces + len(RING.vertices)])
    expected = gs.Mesh(RING.vertices, RING.faces).deviations(POINTS, device=device)
    for offset in (shift, -shift - 20 * scale):
        found = pickle.loads(pickle.dumps(both)).deviations(POINTS * scale + offset, device=device)
        np.testing.assert_allclose(found / scale, expected, atol=1e-5)


def test_many_rows_keep_their_places(device):
    points, mesh = np.tile(POINTS, (120, 1)).astype(np.float32), gs.Mesh(RING.vertices, RING.faces)
    points[7::500], points[9::500, 1] = np.nan, np.inf
    few = mesh.deviations(points[:500], device=device)
    assert np.flatnonzero(np.isnan(few)).tolist() == [7, 9]
    np.testing.assert_array_equal(mesh.deviations(points, device=device), np.tile(few, 120))
    assert mesh.deviations(points[:0], device=device).shape == (0,)


def test_samples_share_out_by_area():
    mesh = gs.Mesh(RING.vertices**3, RING.faces)
    for count in (7, 20_000):
        points, owners = mesh.sample(count)
        expected = np.searchsorted(mesh.areas.cumsum(), (np.arange(count) + 0.5) * (mesh.areas.sum() / count))
        assert abs(owners - expected).max() <= 1 and abs(mesh.deviations(points)).max() < 1e-12
