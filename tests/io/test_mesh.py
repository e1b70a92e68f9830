import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.transform import Rotation

from gpusolve.io import CloudFile
from gpusolve.io.mesh import triangles_of


def mesh(points, *faces, element="face", name="vertex_indices"):
    column = np.fromiter(map(np.array, faces), object, len(faces))
    return CloudFile(np.asarray(points, float), elements={element: {name: column}})


def areas(points, triangles):
    """Signed, in the plane of x and y."""
    a, b, c = np.asarray(points, float)[triangles.T]
    return ((b - a)[:, 0] * (c - a)[:, 1] - (b - a)[:, 1] * (c - a)[:, 0]) / 2


def test_a_cloud_without_faces_has_no_triangles():
    assert triangles_of(CloudFile(np.eye(3))) is None
    assert triangles_of(mesh(np.eye(3))) is None
    assert triangles_of(mesh(np.eye(3), [0, 1])) is None


@pytest.mark.parametrize("name", ["vertex_indices", "vertex_index"])
def test_faces_keep_their_order_and_winding(name):
    square = [[0, 0, 0], [1, 0, 0], [1, 1, 0], [0, 1, 0]]
    triangles = triangles_of(mesh(square, [0, 1, 2, 3], [3], [2, 1, 0], name=name))
    assert triangles.tolist() == [[0, 1, 2], [0, 2, 3], [2, 1, 0]] and triangles.dtype == np.int64


@given(radii=st.lists(st.floats(0.1, 3), min_size=4, max_size=24), seed=st.integers(0, 99))
def test_concave_polygons_are_covered_once(radii, seed):
    angles = np.linspace(0, 2 * np.pi, len(radii), endpoint=False)
    flat = np.column_stack([np.cos(angles), np.sin(angles), 0 * angles]) * np.array(radii)[:, None]
    placed = Rotation.random(rng=seed).apply(flat) + np.array([5e5, 5.4e6, 300])
    found = areas(flat, triangles_of(mesh(placed, range(len(radii)))))
    assert found.min() > -1e-7
    assert found.sum() == pytest.approx(np.dot(radii, np.roll(radii, 1)) * np.sin(angles[1]) / 2)


@pytest.mark.parametrize("start", range(10))
def test_a_hole_joined_by_a_bridge_stays_open(start):
    points = [[0, 0], [3, 0], [3, 3], [0, 3], [1, 1], [1, 2], [2, 2], [2, 1]]
    found = areas(points, triangles_of(mesh(points, np.roll([0, 1, 2, 3, 0, 4, 5, 6, 7, 4], start))))
    assert found.min() >= 0 and found.sum() == 8


def test_strips_wind_one_way_and_restart():
    points = [[index // 2, 1 - index % 2, 0] for index in range(8)]
    triangles = triangles_of(mesh(points, [0, 1, 2, 3, 4, -1, 4, 5, 6], [2, 3, 4, 4], element="tristrips"))
    assert triangles.tolist() == [[0, 1, 2], [2, 1, 3], [2, 3, 4], [4, 5, 6], [2, 3, 4]]
    assert (areas(points, triangles) > 0).all()


@pytest.mark.parametrize("index", [3, -1, 0.5])
def test_a_missing_point_is_refused(index):
    with pytest.raises(ValueError, match=f"face 1 refers to point {index}"):
        triangles_of(mesh(np.eye(3), [0, 1, 2], [0, 1, index]))
