import struct
from dataclasses import replace

import lzf
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from pypcd4 import Encoding, PointCloud

from gpusolve.io import CloudFile, read_cloud, write_cloud
from gpusolve.io.pcd.cloud import PcdLayout
from tests.io.scan_samples import MAP, POINTS, POSE, assert_same

pytestmark = pytest.mark.filterwarnings("ignore:.*coordinates as doubles")

ENCODINGS = ["ascii", "binary", "binary_compressed"]
HEADER = "FIELDS x y z\nSIZE 4 4 4\nTYPE F F F\nCOUNT 1 1 1\nWIDTH 2\nHEIGHT 1\nPOINTS 2\nDATA ascii\n"
ROWS = "1 2 3\n4 5 6\n"


@pytest.fixture
def path(tmp_path):
    return tmp_path / "cloud.pcd"


def test_real_files_read_as_pypcd4_reads_them_and_are_written_back(data, path):
    files = sorted((data / "formats").glob("*/*.pcd"))
    assert len(files) >= 8
    for file in files:
        cloud, theirs = read_cloud(file), PointCloud.from_path(file)
        np.testing.assert_array_equal(cloud.points.astype("f4"), theirs.numpy(theirs.fields[:3]))
        write_cloud(path, cloud)
        assert_same(read_cloud(path), cloud)
        again = PointCloud.from_path(path)
        for key in ("width", "height", "data", "viewpoint", "count", "type"):
            assert getattr(again.metadata, key) == getattr(theirs.metadata, key)
        for before, after in zip(theirs.fields[3:], again.fields[3:], strict=True):
            assert before == after or before.startswith("#")
            assert theirs.pc_data[before].tobytes() == again.pc_data[after].tobytes()
        if theirs.points and theirs.fields[3:4] in (("rgb",), ("rgba",)):
            colours = PointCloud.decode_rgb(theirs.pc_data[theirs.fields[3]].copy())
            np.testing.assert_array_equal(
                colours.T, [cloud.fields[name] for name in ("red", "green", "blue")]
            )
        if "normal_x" in theirs.fields:
            np.testing.assert_array_equal(cloud.normals, theirs.numpy(["normal_x", "normal_y", "normal_z"]))


@pytest.mark.parametrize("encoding", ENCODINGS)
def test_map_coordinates_and_every_type_are_kept(path, encoding):
    rng = np.random.default_rng(0)
    types = ["u1", "i1", "u2", "i2", "u4", "i4", "u8", "i8"]
    fields = {f"é[{each}]": rng.integers(0, np.iinfo(each).max, len(POINTS), each) for each in types}
    fields |= {"time": rng.normal(size=len(POINTS)) * 1e-12, "hist": rng.random((len(POINTS), 5), "f4")}
    cloud = CloudFile(POINTS + MAP, fields, layout=PcdLayout(encoding=encoding))
    cloud.points[3] = np.nan
    write_cloud(path, cloud)
    assert_same(read_cloud(path), cloud)


@pytest.mark.parametrize("encoding", ENCODINGS)
@given(bits=arrays("u4", 6), name=st.sampled_from(["rgb", "rgba"]), kind=st.sampled_from(["f4", "u4"]))
def test_packed_colours_keep_every_bit(tmp_path_factory, encoding, bits, name, kind):
    path = tmp_path_factory.getbasetemp() / "colours.pcd"
    PointCloud.from_points([*POINTS[:6].T, bits.view(kind)], [*"xyz", name], ["f4"] * 3 + [kind]).save(path)
    cloud = read_cloud(path)
    np.testing.assert_array_equal(cloud.fields["red"], bits >> 16 & 255)
    for fields in (cloud.fields, {each: column.copy() for each, column in cloud.fields.items()}):
        write_cloud(path, replace(cloud, fields=fields, layout=replace(cloud.layout, encoding=encoding)))
        np.testing.assert_array_equal(PointCloud.from_path(path).pc_data[name].view("u4"), bits)


@pytest.mark.parametrize("dtype", ["u1", "u2"])
def test_colours_and_normals_from_other_formats_are_as_pcl_wants_them(path, dtype):
    colours = np.random.default_rng(0).integers(0, np.iinfo(dtype).max, (3, len(POINTS)), dtype)
    names = ["red", "green", "blue", "nx", "ny", "nz"]
    cloud = CloudFile(POINTS.astype("f4"), dict(zip(names, [*colours, *POINTS.T], strict=True)))
    write_cloud(path, cloud)
    theirs = PointCloud.from_path(path)
    expected = colours >> 8 * (colours.itemsize - 1)
    np.testing.assert_array_equal(PointCloud.decode_rgb(theirs.pc_data["rgb"].copy()).T, expected)
    np.testing.assert_array_equal(theirs.pc_data["normal_y"], POINTS[:, 1])
    assert_same(read_cloud(path), cloud)


def test_an_organised_cloud_moves_with_its_viewpoint_and_holes(path):
    theirs = PointCloud.from_xyz_points(np.r_[POINTS[:5], [[np.nan] * 3]])
    theirs.metadata = theirs.metadata.derive(width=3, height=2, viewpoint=(1, 2, 3, 1, 0, 0, 0))
    theirs.save(path, Encoding.ASCII)
    moved = read_cloud(path).moved(POSE)
    write_cloud(path, moved)
    header = PointCloud.from_path(path).metadata
    assert (header.width, header.height, header.size) == (3, 2, (8, 8, 8))
    np.testing.assert_allclose(header.viewpoint[:3], (POSE @ [1, 2, 3, 1])[:3], rtol=1e-15)
    assert header.viewpoint[3] == pytest.approx(np.sqrt(1 + np.trace(POSE[:3, :3])) / 2)
    assert_same(read_cloud(path), moved)


def test_compressed_lists_and_padding_are_laid_out_as_in_pcl(path):
    planes = np.array([1, 2, 3, 4, 5, 6, 10, 11, 20, 21], "<f4").tobytes()
    packed = lzf.compress(planes, 100)
    header = (
        "FIELDS x y z _ h\nSIZE 4 4 4 1 4\nTYPE F F F U F\nCOUNT 1 1 1 4 2\nWIDTH 2\nDATA binary_compressed\n"
    )
    path.write_bytes(header.encode() + struct.pack("<II", len(packed), len(planes)) + packed)
    assert_same(
        read_cloud(path),
        CloudFile(np.array([[1, 3, 5], [2, 4, 6]], "f4"), {"h": np.array([[10, 11], [20, 21]], "f4")}),
    )


def test_text_keeps_digits_that_its_float32_would_lose(path):
    path.write_text(HEADER + "289814.15 4320978.61 170.76\n289814.64 4320978.84 170.76\n")
    assert read_cloud(path).points[0].tolist() == [289814.15, 4320978.61, 170.76]


@pytest.mark.parametrize(
    "text",
    [
        "\ufeff" + (HEADER + ROWS).replace("\n", " \r\n"),
        HEADER + "\n1\t2  3\n\n4 5 6",
        "# .PCD v.5\nCOLUMNS x y z\nPOINTS 2\nDATA ascii\n" + ROWS,
    ],
)
def test_other_spellings(path, text):
    path.write_bytes(text.encode())
    assert read_cloud(path).points.tolist() == [[1, 2, 3], [4, 5, 6]]


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ("4 5 6", "4 five 6", "line 10"),
        ("4 5 6", "4 5 6\n7 8 9", "holds 3"),
        ("ascii\n", "binary\n" + "x" * 30, "holds 3"),
        ("WIDTH 2", "WIDTH 3", "WIDTH x HEIGHT"),
        ("WIDTH 2", "WIDTH two", "WIDTH is wrong"),
        ("SIZE 4 4 4", "SIZE 4 4", "3 FIELDS"),
        ("SIZE 4 4 4", "SIZE 4 4 3", "no type"),
        ("COUNT 1 1 1", "COUNT 1 1 1000000000000", "limit"),
        ("x y z", "a b c", "x and y"),
        ("x y z", "x y y", "2 times"),
        ("FIELDS", "ply", "line 1"),
    ],
)
def test_faults_are_named(path, old, new, cause):
    path.write_text((HEADER + ROWS).replace(old, new))
    with pytest.raises(ValueError, match=rf"cloud\.pcd.*{cause}"):
        read_cloud(path)


@pytest.mark.parametrize("encoding", ENCODINGS)
def test_cut_files_and_false_counts_are_refused(path, encoding):
    write_cloud(path, CloudFile(POINTS, layout=PcdLayout(encoding=encoding)))
    whole = path.read_bytes()
    header = whole[: whole.index(b"\n", whole.index(b"DATA")) + 1]
    huge = whole.replace(b" %d\n" % len(POINTS), b" 1000000000000\n", 2)
    for contents in (whole[: len(whole) // 2], whole[:60], header, huge):
        path.write_bytes(contents)
        with pytest.raises(ValueError, match=r"cloud\.pcd"):
            read_cloud(path)


def test_text_fields_are_named(path):
    with pytest.warns(UserWarning, match="'label'"):
        write_cloud(path, CloudFile(POINTS[:, :2], {"label": np.full(len(POINTS), "a")}))
    assert_same(read_cloud(path), CloudFile(POINTS[:, :2]))
