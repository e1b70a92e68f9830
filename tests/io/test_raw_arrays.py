"""KITTI .bin and .npy."""

import numpy as np
import pytest

from gpusolve.io import read_cloud, write_cloud

ROWS = np.random.default_rng(0).uniform([-9, -9, -9, 0], [9, 9, 9, 1], (40, 4)).astype(np.float32)


@pytest.mark.parametrize(
    ("name", "save"), [("scan.bin", ROWS.tofile), ("scan.npy", lambda path: np.save(path, ROWS))]
)
def test_four_columns_are_written_back_byte_for_byte(tmp_path, name, save):
    save(tmp_path / name)
    cloud = read_cloud(tmp_path / name)
    assert cloud.points.dtype == np.float32
    np.testing.assert_array_equal(np.column_stack([cloud.points, *cloud.fields.values()]), ROWS)
    write_cloud(tmp_path / f"copy_{name}", cloud)
    assert (tmp_path / f"copy_{name}").read_bytes() == (tmp_path / name).read_bytes()


@pytest.mark.parametrize("columns", [[0, 1, 2], [0, 1, 2, 3, 3]])
def test_a_bin_file_of_another_width_is_refused(tmp_path, columns):
    ROWS[:, columns].tofile(tmp_path / "scan.bin")
    with pytest.raises(ValueError, match="reflectance"):
        read_cloud(tmp_path / "scan.bin")


def test_kitti_refuses_map_coordinates(tmp_path):
    with pytest.raises(ValueError, match=r"float32.*\.ply"):
        write_cloud(tmp_path / "scan.bin", ROWS[:, :3] + np.array([5e5, 5.4e6, 300]))
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("dtype", [">f4", ">f8", "i2"])
def test_npy_in_any_type_and_order(tmp_path, dtype):
    points = np.asfortranarray(ROWS[:, :3].astype(dtype))
    np.save(tmp_path / "scan.npy", points)
    back = read_cloud(tmp_path / "scan.npy").points
    assert back.dtype == (np.float32 if dtype == ">f4" else np.float64) and back.flags.c_contiguous
    np.testing.assert_array_equal(back, points)


@pytest.mark.parametrize(
    ("array", "cause"),
    [
        (np.array([{"x": 1}]), "plain numbers"),
        (ROWS.T, "Transpose"),
        (np.zeros((2, 5, 3)), r"\(2, 5, 3\)"),
        (np.zeros((5, 3), complex), "complex"),
    ],
)
def test_npy_that_is_not_a_cloud(tmp_path, array, cause):
    np.save(tmp_path / "scan.npy", array)
    with pytest.raises(ValueError, match=cause):
        read_cloud(tmp_path / "scan.npy")


def test_an_npy_header_that_claims_too_much(tmp_path):
    with (tmp_path / "scan.npy").open("wb") as stream:
        np.lib.format.write_array_header_1_0(
            stream, {"descr": "<f8", "fortran_order": False, "shape": (10**12, 3)}
        )
    with pytest.raises(ValueError, match=r"scan\.npy.*not a whole"):
        read_cloud(tmp_path / "scan.npy")
