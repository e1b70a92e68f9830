"""What holds for every format."""

import errno
import os
import subprocess
import sys
import warnings

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from gpusolve.io import CloudFile, read_cloud, write_cloud

EXACT = [".ply", ".npy", ".xyz", ".txt", ".asc", ".pts", ".csv", ".tsv"]
ALL = [*EXACT, ".bin"]
POINTS = np.random.default_rng(0).normal(size=(50, 3)).astype(np.float32)
UTM = np.array([5e5, 5.4e6, 300])


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("formats")


@st.composite
def clouds(draw):
    count = draw(st.integers(1, 6))
    points = draw(arrays(st.sampled_from(["f4", "f8"]), (count, draw(st.sampled_from([2, 3])))))
    names = st.lists(st.sampled_from(["intensity", "red", "Class", "gps_time", "größe", "550"]), unique=True)
    types = st.sampled_from(["i1", "u1", "i2", "u2", "i4", "u4", "f4", "f8"])
    return CloudFile(points, {name: draw(arrays(types, count)) for name in draw(names)})


@pytest.mark.parametrize("extension", EXACT)
@given(cloud=clouds())
def test_round_trip_is_exact(folder, extension, cloud):
    path = folder / f"cloud{extension}"
    write_cloud(path, cloud)
    back = read_cloud(path)
    np.testing.assert_array_equal(back.points, cloud.points)
    assert list(back.fields) == list(cloud.fields)
    for name, column in cloud.fields.items():
        np.testing.assert_array_equal(back.fields[name].astype(column.dtype), column)
    if extension in (".ply", ".npy"):
        assert back.points.dtype == cloud.points.dtype
        assert [each.dtype for each in back.fields.values()] == [each.dtype for each in cloud.fields.values()]


@pytest.mark.parametrize("extension", [".ply", ".npy", ".bin", ".csv", ".xyz"])
@given(
    edits=st.lists(st.tuples(st.integers(0, 400), st.integers(0, 8), st.binary(max_size=6)), max_size=4),
    noise=st.none() | st.binary(max_size=64) | st.text('0123456789.,;-e# \t\n"xyz').map(str.encode),
)
def test_garbage_is_read_or_refused_by_name(folder, extension, edits, noise):
    path = folder / f"garbage{extension}"
    write_cloud(path, CloudFile(POINTS[:4], {"intensity": np.ones(4, np.float32)}))
    content = bytearray(path.read_bytes() if noise is None else noise)
    for start, length, replacement in edits:
        content[start : start + length] = replacement
    path.write_bytes(content)
    try:
        with warnings.catch_warnings(action="ignore", category=UserWarning):
            cloud = read_cloud(path)
    except ValueError as error:
        assert str(error).startswith(f"{path}: ")
    else:
        assert cloud.points.shape[1] in (2, 3)
        assert all(len(column) == len(cloud.points) for column in cloud.fields.values())


@pytest.mark.parametrize("extension", ALL)
def test_missing_and_empty_files_are_named(tmp_path, extension):
    path = tmp_path / f"scan{extension}"
    with pytest.raises(FileNotFoundError, match="scan"):
        read_cloud(path)
    path.touch()
    with pytest.raises(ValueError, match=r"scan.*empty"):
        read_cloud(path)


@pytest.mark.parametrize("extension", ALL)
def test_a_file_cut_within_a_row_is_refused(tmp_path, extension):
    path = tmp_path / f"scan{extension}"
    write_cloud(path, np.full((51, 3), 1.25))
    content = path.read_bytes()
    path.write_bytes(content[: len(content) - 25 * 15 - 7])
    with pytest.raises(ValueError, match="scan"):
        read_cloud(path)


@pytest.mark.parametrize("extension", ALL)
def test_extensions_match_in_any_case(tmp_path, extension):
    path = tmp_path / f"SCAN{extension.upper()}"
    write_cloud(str(path), POINTS)
    np.testing.assert_array_equal(read_cloud(str(path)).points, POINTS)


def test_an_unknown_extension_lists_the_known(tmp_path):
    with pytest.raises(ValueError, match=r"scan\.docx.*\.ply"):
        write_cloud(tmp_path / "scan.docx", POINTS)


@pytest.mark.parametrize("extension", EXACT)
def test_float32_moved_to_map_coordinates_keeps_its_precision(tmp_path, extension):
    pose = np.eye(4)
    pose[:3, 3] = UTM
    write_cloud(tmp_path / f"map{extension}", CloudFile(POINTS).moved(pose))
    np.testing.assert_array_equal(read_cloud(tmp_path / f"map{extension}").points, POINTS + UTM)


@pytest.mark.parametrize(
    ("extension", "lost"),
    [
        (".bin", "'label', 'stamp', 'face'"),
        (".ply", "'label', 'stamp'"),
        (".csv", "'face'"),
        (".npy", "'face'"),
    ],
)
def test_what_a_format_cannot_hold_is_named(tmp_path, extension, lost):
    fields = {"label": np.array(['old "oak", tall', "", "#7"]), "stamp": 2**62 + np.arange(3)}
    cloud = CloudFile(POINTS[:3], fields, {"face": {"vertex_indices": np.array([[0, 1, 2]])}})
    with pytest.warns(UserWarning, match=f"cannot hold {lost}, which"):
        write_cloud(tmp_path / f"cloud{extension}", cloud)
    back = read_cloud(tmp_path / f"cloud{extension}")
    for name in fields:
        assert name in lost or back.fields[name].tolist() == fields[name].tolist()


@pytest.mark.parametrize(
    ("cloud", "cause"),
    [
        (np.zeros((3, 5)), r"\(3, 5\)"),
        (np.zeros(3), r"\(3,\)"),
        (CloudFile(POINTS, {"red": np.zeros(7)}), "'red'.*50 points"),
        (CloudFile(POINTS, {"z": np.zeros(50)}), "named 'z'"),
    ],
)
def test_an_inconsistent_cloud_is_not_written(tmp_path, cloud, cause):
    with pytest.raises(ValueError, match=cause):
        write_cloud(tmp_path / "cloud.ply", cloud)
    assert not list(tmp_path.iterdir())


def test_a_full_disk_leaves_the_earlier_file_whole(tmp_path, monkeypatch):
    path = tmp_path / "cloud.ply"
    write_cloud(path, POINTS)

    def full(descriptor):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(os, "fsync", full)
    with pytest.raises(OSError, match=r"No space.*cloud\.ply"):
        write_cloud(path, POINTS + 1)
    np.testing.assert_array_equal(read_cloud(path).points, POINTS)
    assert list(tmp_path.iterdir()) == [path]


def test_overwriting_keeps_links_and_permissions(tmp_path):
    real, link = tmp_path / "real.ply", tmp_path / "link.ply"
    real.touch(0o600)
    link.symlink_to(real)
    write_cloud(link, POINTS)
    assert link.is_symlink() and real.stat().st_mode & 0o777 == 0o600
    np.testing.assert_array_equal(read_cloud(real).points, POINTS)


def test_files_are_read_without_torch(request):
    code = "import sys, gpusolve.io; print('torch' in sys.modules)"
    assert (
        subprocess.check_output([sys.executable, "-c", code], cwd=request.config.rootpath).strip() == b"False"
    )
