import resource
import signal
from dataclasses import replace

import numpy as np
import pye57
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pye57 import libe57
from scipy.spatial.transform import Rotation

from gpusolve.io import CloudFile, list_scans, read_cloud, write_cloud, write_merged
from gpusolve.io.e57.records import element_name, field_name
from gpusolve.io.e57.tree import set_path
from tests.io.scan_samples import MAP, POINTS, POSE, assert_same, pose

POSES = [pose([0, 0, 0.5], [1, 2, 3]), pose([0.2, 0, -2], [9, 8, 1])]
PICTURE = np.arange(3000).astype("u1")
COUNT = len(POINTS)


def add(file, parent, name, values):
    set_path(parent, name, node := libe57.StructureNode(file))
    for key, value in values.items():
        node.set(key, libe57.FloatNode(file, value))


def add_pose(file, node, matrix):
    quaternion = Rotation.from_matrix(matrix[:3, :3]).as_quat(scalar_first=True)
    add(file, node, "pose/rotation", dict(zip("wxyz", quaternion, strict=True)))
    add(file, node, "pose/translation", dict(zip("xyz", matrix[:3, 3], strict=True)))


@pytest.fixture
def site(tmp_path):
    """A scan of scaled integers with normals; a spherical one with missing returns and a photograph."""
    path = tmp_path / "site é.e57"
    with pye57.E57(str(path), "w") as e57:
        file = e57.image_file
        file.extensionsAdd("nor", "http://www.libe57.org/E57_NOR_surface_normals.txt")
        file.extensionsAdd("acme", "urn:acme")
        scaled = lambda: libe57.ScaledIntegerNode(file, 0, -(10**6), 10**6, 0.001, 0.0)  # noqa: E731
        distance = np.linalg.norm(POINTS, axis=1)
        first = {f"cartesian{axis}": (scaled(), POINTS[:, at]) for at, axis in enumerate("XYZ")}
        for at, axis in enumerate("XYZ"):
            first[f"nor:normal{axis}"] = (
                libe57.FloatNode(file, 0, libe57.E57_SINGLE),
                POINTS[:, at] / distance,
            )
        first["intensity"] = (libe57.IntegerNode(file, 0, 0, 2047), np.arange(COUNT) * 30.0)
        first["acme:echo/width"] = (scaled(), distance)
        second = {
            "sphericalRange": (libe57.FloatNode(file), distance),
            "sphericalAzimuth": (libe57.FloatNode(file), np.arctan2(POINTS[:, 1], POINTS[:, 0])),
            "sphericalElevation": (libe57.FloatNode(file), np.arcsin(POINTS[:, 2] / distance)),
            "sphericalInvalidState": (libe57.IntegerNode(file, 0, 0, 2), np.r_[1, 2, np.zeros(COUNT - 2)]),
            "intensity": (libe57.FloatNode(file, 0, libe57.E57_SINGLE, 0, 1), np.linspace(0, 1, COUNT)),
            "rowIndex": (libe57.IntegerNode(file, 0, 0, 99), np.arange(COUNT) * 1.0),
            "acme:pulse": (libe57.IntegerNode(file, 0, 0, 10**6), np.arange(COUNT) * 1e4),
        }
        for name, columns, matrix in zip(["Hall", "Roof <é>"], [first, second], POSES, strict=True):
            e57.data3d.append(scan := libe57.StructureNode(file))
            for key in ("guid", "name", "sensorModel"):
                scan.set(key, libe57.StringNode(file, name))
            add_pose(file, scan, matrix)
            prototype, buffers = libe57.StructureNode(file), libe57.VectorSourceDestBuffer()
            arrays = {key: values.copy() for key, (_, values) in columns.items()}
            for key, (node, _) in columns.items():
                set_path(prototype, key, node)
                buffers.append(libe57.SourceDestBuffer(file, key, arrays[key], COUNT, True, True))
            scan.set(
                "points",
                points := libe57.CompressedVectorNode(file, prototype, libe57.VectorNode(file, True)),
            )
            writer = points.writer(buffers)
            writer.write(COUNT)
            writer.close()
        e57.root["images2D"].append(image := libe57.StructureNode(file))
        image.set("associatedData3DGuid", libe57.StringNode(file, "Roof <é>"))
        add_pose(file, image, POSES[1])
        set_path(image, "sphericalRepresentation/jpegImage", blob := libe57.BlobNode(file, len(PICTURE)))
        blob.write(PICTURE, 0, len(PICTURE))
    return path


def their_points(path):
    with pye57.E57(str(path)) as e57:
        scans = [e57.read_scan(at, ignore_missing_fields=True) for at in range(e57.scan_count)]
    return np.concatenate([np.column_stack([scan[f"cartesian{axis}"] for axis in "XYZ"]) for scan in scans])


def their_columns(path):
    with pye57.E57(str(path)) as e57:
        scans = [e57.read_scan_raw(at, ignore_unsupported_fields=True) for at in range(e57.scan_count)]
    return [{name: column.tolist() for name, column in scan.items()} for scan in scans]


def image_of(path):
    with pye57.E57(str(path)) as e57:
        image = e57.root["images2D"][0]
        place = [image["pose/translation"][axis].value() for axis in "xyz"]
        return place, image["sphericalRepresentation/jpegImage"].read_buffer()


def test_real_files_read_as_pye57_reads_them_and_are_written_back(data, tmp_path):
    files = sorted((data / "formats").glob("*/*.e57"))
    assert len(files) >= 2
    for file in files:
        cloud = read_cloud(file)
        np.testing.assert_array_equal(cloud.points, their_points(file))
        assert cloud.fields["red"].tolist() == [
            each for scan in their_columns(file) for each in scan["colorRed"]
        ]
        write_cloud(tmp_path / "out.e57", cloud)
        assert_same(read_cloud(tmp_path / "out.e57"), cloud)
        assert their_columns(tmp_path / "out.e57") == their_columns(file)


def test_scans_come_in_the_common_frame_with_every_row(site):
    cloud = read_cloud(site)
    assert np.flatnonzero(np.isnan(cloud.points[:, 0])).tolist() == [COUNT, COUNT + 1]
    np.testing.assert_allclose(np.delete(cloud.points, [COUNT, COUNT + 1], 0), their_points(site), atol=1e-13)
    normals = POINTS / np.linalg.norm(POINTS, axis=1, keepdims=True)
    np.testing.assert_allclose(cloud.normals[:COUNT], normals @ POSES[0][:3, :3].T, atol=1e-6)
    assert cloud.fields["acme:pulse"][-1] == (COUNT - 1) * 10**4
    hall, roof = list_scans(site)
    assert (hall.title, roof.title, roof.number) == ("Hall", "Roof <é>", 2)
    np.testing.assert_allclose(roof.pose, POSES[1], atol=1e-15)
    np.testing.assert_allclose(roof.read().points[2:], POINTS[2:], atol=1e-14)


@pytest.mark.parametrize("motions", [[POSE], [POSE, np.linalg.inv(POSE)]])
def test_moving_changes_only_the_poses(site, tmp_path, motions):
    cloud, total, out = replace(read_cloud(site), crs="EPSG:32632"), np.eye(4), tmp_path / "out.e57"
    for motion in motions:
        cloud, total = cloud.moved(motion), motion @ total
    write_cloud(out, cloud)
    assert their_columns(out) == their_columns(site)
    assert_same(read_cloud(out), cloud, 1e-8)
    assert read_cloud(out).crs == "EPSG:32632"
    np.testing.assert_allclose([each.pose for each in list_scans(out)], total @ POSES, rtol=0, atol=1e-8)
    place, picture = image_of(out)
    np.testing.assert_allclose(place, (total @ POSES[1])[:3, 3], rtol=0, atol=1e-8)
    np.testing.assert_array_equal(picture, PICTURE)
    with pye57.E57(str(out)) as e57:
        assert e57.data3d[1]["sensorModel"].value() == "Roof <é>"
        assert libe57.StructureNode(e57.data3d[0]["points"].prototype())["acme:echo/width"].scale() == 0.001


def test_scaled_edited_and_shortened_clouds_are_written_as_they_are(site, tmp_path):
    cloud, out = read_cloud(site), tmp_path / "out.e57"
    scaled = cloud.moved(POSE @ np.diag([1.05, 1.05, 1.05, 1]))
    edited = read_cloud(site)
    edited.points[5] += 1e-5
    edited.points[6] = np.nan
    edited.fields["intensity"][0] = 5000.5
    shortened = replace(cloud, points=cloud.points[::2], fields={"intensity": cloud.fields["intensity"][::2]})
    for changed, scans in ((scaled, 2), (edited, 2), (shortened, 1)):
        write_cloud(out, changed)
        again = read_cloud(out)
        np.testing.assert_allclose(again.points, changed.points, rtol=0, atol=1e-8)
        np.testing.assert_array_equal(again.fields["intensity"], changed.fields["intensity"])
        assert len(list_scans(out)) == scans


def test_merging_gives_each_scan_and_its_images_a_new_pose(site, tmp_path):
    out, poses = tmp_path / "out.e57", [POSE, POSE @ POSES[0], POSES[1]]
    write_merged(out, [site, POINTS], poses)
    assert their_columns(out)[:2] == their_columns(site)
    np.testing.assert_allclose([each.pose for each in list_scans(out)], poses, rtol=0, atol=1e-8)
    np.testing.assert_allclose(image_of(out)[0], poses[1][:3, 3], rtol=0, atol=1e-8)
    assert read_cloud(out).fields["scan_index"].tolist() == np.repeat([0, 1, 2], COUNT).tolist()


@pytest.mark.parametrize("count", [0, 1, 70_000])
def test_map_coordinates_and_every_type_are_kept(tmp_path, count):
    rng, out = np.random.default_rng(0), tmp_path / "out.e57"
    types = ["u1", "i1", "u2", "i2", "u4", "i4", "i8"]
    fields = {
        f"{each} é": rng.integers(np.iinfo(each).min, np.iinfo(each).max, count, each) for each in types
    }
    fields |= {name: rng.integers(0, 255, count, "u1") for name in ("red", "green", "blue")}
    fields |= {name: rng.random(count, "f4") for name in ("nx", "ny", "nz", "intensity")}
    fields["time"] = np.where(rng.random(count) < 0.1, np.nan, 1e9 + rng.random(count))
    cloud = CloudFile(rng.normal(size=(count, 3)) + MAP, fields, crs='LOCAL_CS["a ]]> <é>"]')
    write_cloud(out, cloud)
    assert_same(read_cloud(out), cloud)
    assert read_cloud(out).crs == cloud.crs
    if count:
        np.testing.assert_array_equal(their_points(out), cloud.points)


@given(st.text(min_size=1))
def test_any_name_is_escaped_and_restored(name):
    assert element_name(name).isascii() and field_name(element_name(name)) == name


def test_what_e57_cannot_hold_is_named(tmp_path):
    with pytest.warns(UserWarning, match="'label'"):
        write_cloud(tmp_path / "a.e57", CloudFile(POINTS, {"label": np.full(COUNT, "a")}))
    with pytest.raises(ValueError, match="only 3D"):
        write_cloud(tmp_path / "b.e57", POINTS[:, :2])
    assert [each.name for each in tmp_path.iterdir()] == ["a.e57"]


def crc32c(data):
    crc = 0xFFFFFFFF
    for byte in data:
        crc ^= byte
        for _ in range(8):
            crc = crc >> 1 ^ 0x82F63B78 * (crc & 1)
    return (crc ^ 0xFFFFFFFF).to_bytes(4, "big")


def with_count(whole, count):
    """The first scan claims so many points, in place of some of the XML's indentation."""
    text = b"".join(whole[at : at + 1020] for at in range(0, len(whole), 1024))
    old = b'recordCount="%d">\n        ' % COUNT
    text = text.replace(old, (b'recordCount="%d">' % count).ljust(len(old)), 1)
    return b"".join(text[at : at + 1020] + crc32c(text[at : at + 1020]) for at in range(0, len(text), 1020))


def test_damaged_files_are_refused(site):
    whole = site.read_bytes()
    flipped = whole[:200] + bytes([whole[200] ^ 1]) + whole[201:]
    for contents, cause in (
        (whole[: len(whole) // 2], "not a whole"),
        (flipped, "hecksum"),
        (b"ply\n", "not a whole"),
        (with_count(whole, 10**10), "promises 10000000000"),
        (with_count(whole, COUNT + 9), "promises|not a whole"),
    ):
        site.write_bytes(contents)
        with pytest.raises(ValueError, match=rf"site é\.e57.*({cause})"):
            read_cloud(site)


def test_a_full_disk_leaves_the_earlier_file(site):
    before, limits = site.read_bytes(), resource.getrlimit(resource.RLIMIT_FSIZE)
    handler = signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
    resource.setrlimit(resource.RLIMIT_FSIZE, (100_000, limits[1]))
    try:
        with pytest.raises(OSError, match="site"):
            write_cloud(site, np.ones((100_000, 3)))
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
        signal.signal(signal.SIGXFSZ, handler)
    assert site.read_bytes() == before and list(site.parent.iterdir()) == [site]
