import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from gpusolve.io import CloudFile, read_cloud, write_cloud

TYPES = st.sampled_from(["i1", "u1", "i2", "u2", "i4", "u4", "f4", "f8"])
XYZ = "property float x\nproperty float y\nproperty float z\n"
FACES = "element face {}\nproperty list uchar int vertex_indices\n"


@pytest.fixture(scope="module")
def plyfile():
    return pytest.importorskip("plyfile")


def write(folder, count, body, more="", encoding="ascii"):
    path = folder / "scan.ply"
    header = f"ply\nformat {encoding} 1.0\nelement vertex {count}\n{XYZ}{more}end_header\n"
    path.write_bytes(header.encode() + body)
    return path


def assert_same(columns, element):
    assert list(columns) == [each.name for each in element.properties]
    for name, column in columns.items():
        for ours, theirs in zip(column, element[name], strict=True):
            np.testing.assert_array_equal(ours, theirs)


def draw_element(draw, plyfile, name, scalars):
    count = draw(st.integers(1, 4))
    columns = {title: draw(arrays(dtype, count)) for title, dtype in scalars.items()}
    lists = {title: draw(TYPES) for title in draw(st.sampled_from([[], ["a"], ["a", "b"]]))}
    order = draw(st.permutations([*columns, *lists]))
    rows = np.empty(count, [(title, scalars.get(title, object)) for title in order])
    for title, column in columns.items():
        rows[title] = column
    for title, dtype in lists.items():
        lengths = draw(st.sampled_from([st.just(3), st.integers(0, 4)]))
        for row in range(count):
            rows[title][row] = draw(arrays(dtype, lengths))
    length_types = {title: draw(st.sampled_from(["u1", "u2", "i4"])) for title in lists}
    return plyfile.PlyElement.describe(rows, name, len_types=length_types, val_types=lists)


@pytest.mark.filterwarnings("ignore:::plyfile")
@pytest.mark.parametrize("byte_order", ["=", "<", ">"], ids=["ascii", "little", "big"])
@given(choices=st.data())
def test_agrees_with_plyfile_in_both_directions(plyfile, tmp_path_factory, byte_order, choices):
    draw, path = choices.draw, tmp_path_factory.getbasetemp() / "peer.ply"
    coordinate = draw(st.sampled_from(["f4", "f8"]))
    vertex = draw_element(draw, plyfile, "vertex", dict.fromkeys("xyz", coordinate) | {"v": draw(TYPES)})
    face = draw_element(draw, plyfile, "face", {"flag": draw(TYPES)})
    elements = draw(st.permutations([vertex, face]))
    plyfile.PlyData(elements, byte_order == "=", byte_order, ["made  here"], ["cols 3"]).write(path)
    theirs = plyfile.PlyData.read(path, mmap=False)
    cloud = read_cloud(path)
    assert cloud.points.dtype == coordinate
    assert_same(cloud.columns(), theirs["vertex"])
    assert_same(cloud.elements["face"], theirs["face"])
    write_cloud(path, cloud)
    again = plyfile.PlyData.read(path, mmap=False)
    assert again.header == theirs.header
    assert_same(cloud.columns(), again["vertex"])
    assert_same(cloud.elements["face"], again["face"])


@pytest.mark.filterwarnings("ignore:::plyfile")
@pytest.mark.parametrize(
    "name",
    [
        "formats/pdal/text_extradim.ply",
        "formats/pyntcloud/voxelgrid.ply",
        "formats/simple_double_be.ply",
        "formats/trimesh/fuze.ply",
        "formats/trimesh/points_ascii_with_lists.ply",
        "bunny/bun045.ply",
    ],
)
def test_real_files_survive_a_move(plyfile, data, tmp_path, name):
    pose = np.diag([-1.0, -1, 1, 1])
    write_cloud(tmp_path / "moved.ply", read_cloud(data / name).moved(pose))
    before, after = plyfile.PlyData.read(data / name), plyfile.PlyData.read(tmp_path / "moved.ply")
    assert after.header == before.header
    for element in before:
        for each in element.properties:
            sign = -1 if each.name in ("x", "y", "nx", "ny") else 1
            expected = [(sign * row).tolist() for row in element[each.name]]
            assert [row.tolist() for row in after[element.name][each.name]] == expected


def test_the_bunny_keeps_its_range_grid(data, tmp_path):
    write_cloud(tmp_path / "bunny.ply", read_cloud(data / "bunny/bun000.ply"))
    cloud = read_cloud(tmp_path / "bunny.ply")
    grid = cloud.elements["range_grid"]["vertex_indices"]
    assert len(grid) == 512 * 400
    assert sorted(np.concatenate(grid)) == list(range(len(cloud.points)))
    assert b"obj_info num_cols 512\n" in (tmp_path / "bunny.ply").read_bytes()


def test_ascii_as_people_write_it(tmp_path):
    path = write(
        tmp_path,
        2,
        b"1 2 3 255.0 7 \n\n4\t5 nan 0 -1700000000123456789\n\n",
        "property uchar red\nproperty int64 t\n",
    )
    path.write_bytes(path.read_bytes().replace(b"\n", b"\r\n"))
    write_cloud(path, read_cloud(path))
    cloud = read_cloud(path)
    np.testing.assert_array_equal(cloud.points, [[1, 2, 3], [4, 5, np.nan]])
    assert cloud.fields["red"].tolist() == [255, 0]
    assert cloud.fields["t"].tolist() == [7, -1700000000123456789]


@pytest.mark.parametrize("encoding", ["ascii", "binary_little_endian"])
@pytest.mark.parametrize(("vertices", "faces"), [(10**12, 0), (0, 10**12), (10**30, 0)])
def test_a_count_beyond_the_file_is_refused(tmp_path, encoding, vertices, faces):
    path = write(tmp_path, vertices, b"1 2 3\n1 2 3\n", FACES.format(faces), encoding)
    with pytest.raises(ValueError, match=rf"scan\.ply.*{vertices or faces} rows"):
        read_cloud(path)


@pytest.mark.parametrize(
    ("count", "body", "more", "cause"),
    [
        (2, b"1 2 3\n\n4 five 6\n", "", "line 10: '4 five 6'"),
        (2, b"1 2 3\n4 5\n", "", "line 9"),
        (1, b"1 2 3\n4 5 6\n", "", "line 9: there are more rows"),
        (1, b"1 2 3 256\n", "property uchar red\n", r"line 9.*red \(uint8\)"),
        (1, b"1 2 3\n3 0 0 0\n3 0 0\n", FACES.format(2), "line 12"),
        (1, b"1 2 3 4\n", "property real w\n", "line 7: 'property real w'"),
        (1, b"1 2 3 4\n", "property float x\n", "'x' is used 2 times"),
    ],
)
def test_damaged_ascii_names_the_line(tmp_path, count, body, more, cause):
    with pytest.raises(ValueError, match=cause):
        read_cloud(write(tmp_path, count, body, more))


@pytest.mark.parametrize(
    ("faces", "tail", "cause"),
    [(0, b"\1" * 12, "12 bytes follow"), (2, b"\0\3" + b"\0" * 11, "ends after 1")],
)
def test_damaged_binary_is_refused(tmp_path, faces, tail, cause):
    with pytest.raises(ValueError, match=cause):
        read_cloud(write(tmp_path, 1, bytes(12) + tail, FACES.format(faces), "binary_little_endian"))


def test_fields_of_other_types_get_one_that_holds_them(plyfile, tmp_path):
    fields = {
        "red": np.array([0, 255]),
        "return number": np.array([-1, 70000]),
        "time": np.array([0, 2**52]),
        "kept": np.array([True, False]),
        "half": np.array([0.5, 1], np.float16),
        "histogram": np.arange(600).reshape(2, 300),
    }
    write_cloud(tmp_path / "cloud.ply", CloudFile(np.eye(2, 3), fields))
    vertex = plyfile.PlyData.read(tmp_path / "cloud.ply")["vertex"]
    assert vertex["red"].dtype == np.uint8
    for name, column in fields.items():
        np.testing.assert_array_equal(list(vertex[name.replace(" ", "_")]), column)


def test_a_cloud_without_points_round_trips(tmp_path):
    write_cloud(tmp_path / "none.ply", np.zeros((0, 3)))
    assert read_cloud(tmp_path / "none.ply").points.shape == (0, 3)
