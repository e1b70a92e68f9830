"""What a cloud means must survive a move, another folder and another format."""

import warnings

import numpy as np
import pytest
from pypcd4 import PointCloud

from gpusolve.io import CloudFile, merge_clouds, move_file, read_cloud, write_cloud

POINTS = np.random.default_rng(0).uniform(1, 5, (60, 3))
UTM = np.array([5e5, 5.4e6, 300])


def shift(by, scale=1):
    pose = np.diag([scale, scale, scale, 1.0])
    pose[:3, 3] = by
    return pose


@pytest.mark.parametrize(
    ("cells", "fields"),
    [
        ("-1035", {"intensity": -1035}),
        ("97 59 255", {"red": 97, "green": 59, "blue": 255}),
        ("0.25 97 59 0", {"intensity": 0.25, "red": 97, "green": 59, "blue": 0}),
        ("0.6 0.0 -0.8", {"nx": 0.6, "ny": 0, "nz": -0.8}),
        ("97 59 256", {"column_4": 97, "column_5": 59, "column_6": 256}),
        ("7 8", {"column_4": 7, "column_5": 8}),
    ],
)
def test_bare_pts_columns_are_named_where_they_fit(tmp_path, cells, fields):
    path, text = tmp_path / "scan.PTS", f"1\n1.5 2.5 3.5 {cells}\n"
    path.write_text(text)
    cloud = read_cloud(path)
    assert {name: column.item() for name, column in cloud.fields.items()} == fields
    assert "red" not in fields or cloud.fields["red"].dtype == np.uint8
    write_cloud(path, cloud)
    assert path.read_text() == text


@pytest.mark.parametrize(
    ("table", "expected"),
    [
        ("y,x,z\n2.5,1.5,3.5", "1.5 2.5 3.5"),
        ("# site\nblue,green,red,x,y,z,intensity\n3,2,1,1.5,2.5,3.5,-7", "1.5 2.5 3.5 -7 1 2 3"),
        ("x y z red green blue\n1.5 2.5 3.5 1 2 999", "# x y z red green blue\n1.5 2.5 3.5 1 2 999"),
        ("x y z time\n1.5 2.5 3.5 9", "# x y z time\n1.5 2.5 3.5 9"),
    ],
)
def test_pts_is_standard_where_that_loses_nothing(tmp_path, table, expected):
    (tmp_path / "scan.txt").write_text(table)
    write_cloud(tmp_path / "scan.pts", read_cloud(tmp_path / "scan.txt"))
    assert (tmp_path / "scan.pts").read_text() == f"1\n{expected}\n"


@pytest.mark.parametrize("height", [1, 6])
def test_zeros_in_an_organised_pcd_stay_holes(tmp_path, height):
    source, output = tmp_path / "scan.pcd", tmp_path / "out.pcd"
    points = POINTS.astype(np.float32)
    points[::7], points[1, :2], points[2] = 0, 0, np.nan
    scan = PointCloud.from_xyz_points(points)
    scan.metadata.width, scan.metadata.height = 60 // height, height
    scan.save(source)
    write_cloud(output, read_cloud(source))
    np.testing.assert_array_equal(PointCloud.from_path(output).numpy(), points)
    expected = points + 2
    expected[::7] = np.nan if height > 1 else 2
    move_file(source, output, shift(2))
    np.testing.assert_allclose(PointCloud.from_path(output).numpy(), expected, atol=1e-6)
    np.testing.assert_allclose(merge_clouds([source], [shift(2)]).points, expected, atol=1e-6)


def test_pcd_has_doubles_only_where_they_are_needed(tmp_path):
    path, exact = tmp_path / "scan.pcd", np.vstack([POINTS.astype(np.float32), [[np.nan] * 3]])
    with warnings.catch_warnings(action="error", category=UserWarning):
        write_cloud(path, exact)
    single = read_cloud(path)
    assert single.points.dtype == np.float32
    np.testing.assert_array_equal(single.points, exact)
    for cloud in (CloudFile(POINTS), single.moved(shift(UTM))):
        with pytest.warns(UserWarning, match="PCL.*Open3D"):
            write_cloud(path, cloud)
        np.testing.assert_array_equal(read_cloud(path).points, cloud.points)


@pytest.mark.parametrize("names", [("a.laz", "b.laz"), ("a.laz", "b.e57"), ("a.e57", "b.e57")])
@pytest.mark.parametrize(
    ("pose", "is_kept"),
    [(shift(3), True), (shift(-UTM / 1000, 1.001), True), (shift(-UTM), False), (shift(-UTM, 2), False)],
)
def test_a_crs_is_kept_only_while_it_applies(tmp_path, names, pose, is_kept):
    source, output = (tmp_path / name for name in names)
    write_cloud(source, CloudFile(np.vstack([POINTS, [[-9e3, 0, 0]]]).round(3) + UTM, crs="EPSG:32632"))
    with warnings.catch_warnings(record=True, action="always") as caught:
        move_file(source, output, pose, CloudFile(POINTS))
    assert (read_cloud(output).crs is not None) == is_kept
    assert sum("has no CRS" in str(each.message) for each in caught) == (not is_kept)
    move_file(source, output, pose)
    assert read_cloud(output).crs is not None


@pytest.mark.parametrize(
    ("names", "expected"),
    [
        ("a.mtl b.mtl missing.mtl", "../a.mtl ../b.mtl missing.mtl"),
        ("my wall.mtl", "../my wall.mtl"),
        (".\\a.mtl", "../a.mtl"),
    ],
)
def test_an_obj_finds_its_materials_from_another_folder(tmp_path, names, expected):
    for name in ("a.mtl", "b.mtl", "my wall.mtl"):
        (tmp_path / name).touch()
    (tmp_path / "in.obj").write_text(f"mtllib {names}\nv 1 2 3\n")
    (tmp_path / "new folder").mkdir()
    for name, line in (("out.obj", names), ("new folder/out.obj", expected)):
        move_file(tmp_path / "in.obj", tmp_path / name, shift(1))
        assert (tmp_path / name).read_text().splitlines()[0] == f"mtllib {line}"


def test_spaces_in_the_way_to_the_materials_are_named(tmp_path):
    (folder := tmp_path / "my scans").mkdir()
    (folder / "a.mtl").touch()
    (folder / "in.obj").write_text("mtllib a.mtl\nv 1 2 3\n")
    with pytest.warns(UserWarning, match="my scans/a.mtl"):
        move_file(folder / "in.obj", tmp_path / "out.obj", shift(1))
