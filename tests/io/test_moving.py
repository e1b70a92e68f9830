import pickle
import tracemalloc
from dataclasses import replace

import laspy
import numpy as np
import pytest
from laspy import ExtraBytesParams as Extra

from gpusolve.io import CloudFile, move_file, read_cloud, write_cloud
from tests.io.las_files import UTM, assert_same_fields, fields_of, patch, pose_of, saved, survey

TURN = pose_of((10, -20, 30), (1, 2, 3), about=UTM)


def in_memory(source, output, pose):
    write_cloud(output, read_cloud(source).moved(pose))


@pytest.fixture(params=[in_memory, move_file])
def move(request, monkeypatch):
    monkeypatch.setattr("gpusolve.io.las.source.CHUNK", 64)
    monkeypatch.setattr("gpusolve.io.las.writer.CHUNK", 48)
    return request.param


def check_points(found, las, pose, step=0.001):
    np.testing.assert_allclose(found.xyz, las.xyz @ pose[:3, :3].T + pose[:3, 3], rtol=0, atol=0.5001 * step)
    np.testing.assert_allclose(found.header.scales, step, rtol=1e-15)
    np.testing.assert_array_equal(
        [found.header.mins, found.header.maxs], [found.xyz.min(0), found.xyz.max(0)]
    )


@pytest.mark.parametrize("extension", [".las", ".laz"])
def test_directions_turn_and_the_other_fields_stay(tmp_path, move, extension):
    scaled = [Extra(f"normal {axis}", "i2", scales=[1 / 32767], offsets=[0.0]) for axis in "xyz"]
    las = survey(10, extras=[*scaled, Extra("normals", "3f4"), Extra("velocity", "3f8")])
    unit = las["normals"] / np.linalg.norm(las["normals"], axis=1, keepdims=True)
    las["normal x"], las["normal y"], las["normal z"] = np.clip(unit.T, -0.99999, 0.99999)
    move(saved(las, tmp_path / f"in{extension}"), tmp_path / f"out{extension}", TURN)
    found = laspy.read(tmp_path / f"out{extension}")
    check_points(found, las, TURN)
    groups = [("x_t", "y_t", "z_t"), ("normal x", "normal y", "normal z"), ("normals",)]
    for names in groups:
        before, after = (np.column_stack([np.asarray(each[name]) for name in names]) for each in (las, found))
        np.testing.assert_allclose(after, before @ TURN[:3, :3].T, atol=2e-5)
    assert_same_fields(fields_of(found), fields_of(las), but=sum(groups, ()))
    assert found.points.array.dtype == las.points.array.dtype
    stated = [each.min is not None for each in found.vlrs.get("ExtraBytesVlr")[0].extra_bytes_structs]
    assert stated == [False, False, False, False, True]
    assert found.header.offsets.tolist() == UTM.tolist()


@pytest.mark.parametrize("step", [0.01, 0.001, 0.00025])
def test_f4_a_move_into_map_coordinates_takes_a_new_offset(tmp_path, move, step):
    las, pose = survey(3, "1.2", offsets=np.zeros(3), scale=step), pose_of((0, 0, 40), UTM)
    move(saved(las, tmp_path / "in.las"), tmp_path / "out.laz", pose)
    found = laspy.read(tmp_path / "out.laz")
    check_points(found, las, pose, step)
    assert found.header.offsets[:2].tolist() == [5e5, 5.4e6]


@pytest.mark.parametrize("bounds", [0, np.nan, 1e300])
def test_false_bounds_in_the_header_do_not_matter(tmp_path, move, bounds):
    las, pose = survey(), pose_of((0, 0, 180))
    move(patch(saved(las, tmp_path / "in.laz"), 179, "<f8", [bounds] * 6), tmp_path / "out.las", pose)
    check_points(laspy.read(tmp_path / "out.las"), las, pose)


def test_the_resolution_follows_a_change_of_unit(tmp_path, move):
    las, pose = survey(offsets=np.zeros(3), scale=1.0), np.diag([0.001, 0.001, 0.001, 1])
    move(saved(las, tmp_path / "in.las"), tmp_path / "out.las", pose)
    check_points(laspy.read(tmp_path / "out.las"), las, pose)


def test_a_span_beyond_int32_is_refused_and_the_earlier_file_stays(tmp_path, move):
    source = saved(survey(points=UTM + np.array([[-2e6], [2e6]])), tmp_path / "in.las")
    (output := tmp_path / "out.las").write_text("earlier")
    with pytest.raises(ValueError, match=r"out\.las: the points span .*\.ply"):
        move(source, output, pose_of((0, 0, 45)))
    assert output.read_text() == "earlier"
    assert len(list(tmp_path.iterdir())) == 2


def test_normals_that_outgrow_their_type_are_never_clipped(tmp_path):
    las = survey(extras=[Extra(f"n{axis}", "u1", scales=[0.01], offsets=[0.0]) for axis in "xyz"])
    source, pose = saved(las, tmp_path / "in.las"), pose_of((0, 0, 180))
    with pytest.raises(ValueError, match="'nx' leaves the range"):
        move_file(source, tmp_path / "out.las", pose)
    in_memory(source, tmp_path / "out.las", pose)
    np.testing.assert_allclose(laspy.read(tmp_path / "out.las").nx, -np.asarray(las.nx), atol=1e-12)


@pytest.mark.parametrize("extension", [".laz", ".npy"])
def test_progress_ends_at_the_total_and_the_input_is_never_the_output(tmp_path, extension):
    source, calls = saved(survey(), tmp_path / "in.las"), []
    move_file(source, output := tmp_path / f"out{extension}", TURN, progress=lambda *call: calls.append(call))
    assert calls[-1] == ("move", 200, 200)
    np.testing.assert_allclose(
        read_cloud(output).points, read_cloud(source).moved(TURN).points, rtol=0, atol=1e-3
    )
    (link := tmp_path / f"link{extension}").symlink_to(output)
    with pytest.raises(ValueError, match="is the input"):
        move_file(output, link, TURN)


def test_f5_an_interrupted_move_leaves_nothing(tmp_path):
    def interrupt(*_):
        raise KeyboardInterrupt

    source = saved(survey(), tmp_path / "in.laz")
    with pytest.raises(KeyboardInterrupt):
        move_file(source, tmp_path / "out.laz", TURN, progress=interrupt)
    assert list(tmp_path.iterdir()) == [source]


def test_f5_a_full_disk_is_an_os_error(tmp_path, move):
    resource = pytest.importorskip("resource")
    source, limits = saved(survey(), tmp_path / "in.laz"), resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (2000, limits[1]))
    try:
        with pytest.raises(OSError, match=r"out\.laz"):
            move(source, tmp_path / "out.laz", TURN)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert list(tmp_path.iterdir()) == [source]


def test_memory_does_not_grow_with_the_file(tmp_path, monkeypatch):
    monkeypatch.setattr("gpusolve.io.las.source.CHUNK", 2000)
    peaks = []
    for count in 10_000, 100_000:
        source = saved(survey(points=UTM + np.ones((count, 3))), tmp_path / "in.laz")
        tracemalloc.start()
        move_file(source, tmp_path / "out.laz", TURN)
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[1] < 1.5 * peaks[0] + 500_000


@pytest.mark.parametrize("order", "CF")
def test_a_scale_lengthens_rays_and_not_normals_in_a_long_cloud(order):
    vectors = np.random.default_rng(0).normal(size=(40_000, 3)).copy(order)
    ray = dict(zip(("x_t", "y_t", "z_t"), vectors.T, strict=True))
    cloud = CloudFile(vectors, ray | {"Normals": vectors, "return_point_wave_location": vectors[:, 0]})
    moved, turned = cloud.moved(TURN @ np.diag([2, 2, 2, 1])), vectors @ TURN[:3, :3].T
    np.testing.assert_allclose(moved.points, 2 * turned + TURN[:3, 3], rtol=0, atol=1e-8)
    np.testing.assert_allclose(moved.normals, turned, atol=1e-14)
    np.testing.assert_allclose(moved.fields["y_t"], 2 * turned[:, 1], atol=1e-14)
    assert_same_fields(CloudFile(vectors, ray).moved(TURN).fields, ray)


def test_a_las_cloud_can_be_pickled_and_flattened(tmp_path):
    cloud = pickle.loads(pickle.dumps(read_cloud(source := saved(survey(), tmp_path / "in.las"))))
    write_cloud(tmp_path / "out.las", cloud)
    assert (tmp_path / "out.las").read_bytes() == source.read_bytes()
    flat = replace(cloud, points=cloud.points[:, :2]).moved(np.eye(3))
    np.testing.assert_array_equal(flat.points, cloud.points[:, :2])
