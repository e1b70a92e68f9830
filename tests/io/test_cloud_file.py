import numpy as np
import pytest

from gpusolve.io import CloudFile, read_cloud, write_cloud

QUARTER_TURN = np.array([[0, -1, 0, 1], [1, 0, 0, 2], [0, 0, 1, 3], [0, 0, 0, 1]])
POINTS = np.array([[1, 0, 0], [np.nan, 0, 0], [0, 2, 1]], np.float32)


@pytest.mark.parametrize(
    "names", [("nx", "ny", "nz"), ("normal_x", "normal_y", "normal_z"), ("Nx", "Ny", "Nz")]
)
def test_moving_rotates_normals_and_keeps_the_rest(names):
    normals = dict(zip(names, np.eye(3, dtype=np.float32), strict=True))
    cloud = CloudFile(POINTS, normals | {"red": np.array([1, 2, 3], np.uint8)}, {"face": normals})
    moved = cloud.moved(QUARTER_TURN)
    np.testing.assert_array_equal(moved.points, [[1, 3, 3], [np.nan] * 3, [-1, 2, 4]])
    np.testing.assert_array_equal(moved.normals, [[0, 1, 0], [-1, 0, 0], [0, 0, 1]])
    np.testing.assert_array_equal(moved.elements["face"][names[0]], [0, -1, 0])
    assert moved.points.dtype == moved.normals.dtype == np.float32
    assert moved.fields["red"].tolist() == [1, 2, 3]
    np.testing.assert_array_equal(cloud.normals, np.eye(3))


def test_normals_need_all_three_components():
    assert CloudFile(POINTS, {"nx": np.ones(3), "ny": np.ones(3)}).normals is None


@pytest.mark.parametrize(("shift", "dtype"), [(0.1, np.float32), (1000.1, np.float64), (5.4e6, np.float64)])
def test_a_stray_point_does_not_hide_the_need_for_float64(shift, dtype):
    points = np.random.default_rng(0).normal(size=(100, 3)).astype(np.float32)
    points[0] = 1e9
    pose = np.eye(4)
    pose[1, 3] = shift
    moved = CloudFile(points).moved(pose).points
    assert moved.dtype == dtype
    np.testing.assert_allclose(moved[1:], points[1:] + pose[:3, 3], rtol=0, atol=1e-6)


def test_planar_points_take_a_planar_pose():
    cloud = CloudFile(np.array([[1.0, 0.0]]))
    assert cloud.moved([[0, -1, 5], [1, 0, 0], [0, 0, 1]]).points.tolist() == [[5, 1]]
    with pytest.raises(ValueError, match="3x3"):
        cloud.moved(QUARTER_TURN)


def test_a_similarity_scales_the_points_and_not_the_normals():
    normals = dict(zip(("nx", "ny", "nz"), np.eye(3), strict=True))
    moved = CloudFile(np.eye(3), normals).moved(QUARTER_TURN @ np.diag([1000, 1000, 1000, 1]))
    np.testing.assert_array_equal(moved.points, [[1, 1002, 3], [-999, 2, 3], [1, 2, 1003]])
    np.testing.assert_array_equal(moved.normals, [[0, 1, 0], [-1, 0, 0], [0, 0, 1]])


@pytest.mark.parametrize("suffix", [".ply", ".csv", ".xyz", ".npy"])
def test_a_planar_cloud_keeps_its_normals_through_a_move_and_a_file(tmp_path, suffix):
    cloud = CloudFile(np.eye(2), {"nx": np.array([0.6, 1]), "ny": np.array([0.8, 0])})
    write_cloud(tmp_path / f"scan{suffix}", cloud.moved([[0, -2, 5], [2, 0, 0], [0, 0, 1]]))
    again = read_cloud(tmp_path / f"scan{suffix}")
    assert (again.points.tolist(), again.normals.tolist()) == ([[5, 2], [3, 0]], [[-0.8, 0.6], [0, 1]])
