"""The signs of deviations at sharp and thin solids, against winding numbers."""

import numpy as np
import pytest
import trimesh
from scipy.spatial.transform import Rotation

import gpusolve as gs


def hull(rng, count, widths):
    return trimesh.convex.convex_hull(rng.normal(size=(count, 3))).triangles * widths


def star(rng, widths):
    ball = trimesh.creation.icosahedron()
    return (ball.vertices * rng.lognormal(size=(12, 1)) * widths)[ball.faces]


def notch(width):
    outline = np.array([(0, 0), (1, 0), (1, 1), (0.5 + width, 1), (0.5, 0.2), (0.5 - width, 1), (0, 1)])
    cap = np.array([(0, 1, 4), (1, 2, 4), (2, 3, 4), (4, 5, 6), (0, 4, 6)])
    walls = [wall for i in range(7) for j in [(i + 1) % 7] for wall in ((i, j, j + 7), (i, j + 7, i + 7))]
    return np.c_[np.tile(outline, (2, 1)), np.arange(14) // 7][np.r_[cap[:, ::-1], cap + 7, walls]]


SOLIDS = {
    "needle": lambda rng, width: hull(rng, 4, (1, width, width)),
    "spindle": lambda rng, width: hull(rng, 12, (1, width, width)),
    "blade": lambda rng, width: hull(rng, 6, (1, 1, width)),
    "sliver": lambda rng, width: hull(rng, 5, (1, width**0.5, width)),
    "thorns": lambda rng, width: star(rng, (1, width, width)),
    "notch": lambda rng, width: notch(width),
}


def soup(corners):
    return gs.Mesh(corners.reshape(-1, 3), np.arange(3 * len(corners)).reshape(-1, 3))


def split(rng, corners):
    """The same surface with T-junctions, and the triangles of next to no area that would close them."""
    kept, cut = np.array_split(rng.permutation(corners), 2)
    a, b, c = cut.swapaxes(0, 1)
    between = a + (b - a) * rng.uniform(0.1, 0.9, (len(cut), 1))
    halves = np.stack([a, between, c], axis=1), np.stack([between, b, c], axis=1)
    return np.concatenate([kept, *halves]), np.stack([a, b, between], axis=1)


def points_around(rng, corners, decades, count=1500):
    """Off corners, edges and faces: square to a face, in its plane, in line with an edge, or anywhere."""
    own = corners[rng.integers(len(corners), size=count)]
    shares = rng.random((count, 3)) * rng.permuted(np.tri(3)[rng.integers(3, size=count)], axis=1)
    starts = np.einsum("ni,nij->nj", shares / shares.sum(axis=1, keepdims=True), own)
    along = own[:, 1] - own[:, 0]
    up, anywhere = np.cross(along, own[:, 2] - own[:, 0]), rng.normal(size=(count, 3))
    choices = [up, np.cross(up, along), along, np.cross(along, anywhere), anywhere]
    ways = np.choose(rng.integers(5, size=(count, 1)), choices) * rng.choice([-1, 1], (count, 1))
    return starts + ways / np.linalg.norm(ways, axis=1, keepdims=True) * 10 ** rng.uniform(
        *decades, (count, 1)
    )


def is_inside(corners, points):
    """By solid angles: Van Oosterom and Strackee (1983)."""
    corners = corners.astype(np.longdouble)
    a, b, c = rays = corners.swapaxes(0, 1)[:, None] - points[:, None]
    la, lb, lc = np.linalg.norm(rays, axis=-1)
    normals = np.cross(corners[:, 1] - corners[:, 0], corners[:, 2] - corners[:, 0])
    cosines = la * lb * lc + (a * b).sum(-1) * lc + (b * c).sum(-1) * la + (c * a).sum(-1) * lb
    return np.arctan2((a * normals).sum(-1), cosines).sum(axis=1) > np.pi


@pytest.mark.parametrize("width", [0.1, 1e-4])
@pytest.mark.parametrize("solid", SOLIDS)
def test_the_sign_is_right_from_near_and_far_however_the_surface_is_cut(device, solid, width):
    rng = np.random.default_rng(0)
    for turn, shift in ((0, 0), (1, 0), (1, 1000)):
        rotation = Rotation.from_rotvec(turn * rng.normal(size=3)).as_matrix()
        corners = (SOLIDS[solid](rng, width)[..., None, :] * rotation).sum(axis=-1) + shift
        points = points_around(rng, corners, (-7, 9))
        distances = abs(soup(corners).deviations(points, device=device))
        expected = np.where(is_inside(corners, points), -distances, distances)
        parts, fillers = split(rng, corners)
        for surface in (corners, np.r_[corners, corners[::3]], parts, np.r_[fillers, parts]):
            found = soup(surface).deviations(points, device=device)
            np.testing.assert_allclose(found, expected, rtol=1e-12, atol=1e-13 * (1 + shift))


def test_the_cracks_that_fp32_leaves_at_t_junctions_change_no_sign(device):
    rng = np.random.default_rng(0)
    for _ in range(10):
        corners = hull(rng, 6, (1, 0.5, 0.05)) + 20
        points = points_around(rng, corners, (-3, 1))
        found = soup(split(rng, corners)[0].astype(np.float32)).deviations(points, device=device)
        assert ((found < 0) == is_inside(corners, points))[abs(found) > 1e-4].all()


def test_a_point_in_line_with_a_sliver_is_not_on_it(device):
    rng = np.random.default_rng(0)
    for corners in rng.normal(size=(200, 2, 3, 3)):
        parts, fillers = split(rng, corners)
        start, end, _ = fillers[0]
        points = end + rng.uniform(-100, 100, (200, 1)) * (end - start)
        found = soup(np.r_[parts, fillers]).deviations(points, device=device)
        np.testing.assert_allclose(
            abs(found), abs(soup(corners).deviations(points, device=device)), atol=1e-12
        )
