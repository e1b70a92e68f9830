"""What every extension in FORMATS owes its users: whole files, exact places, and every field or its name."""

import errno
import gzip
import json
import os
import re
import resource
import signal
import subprocess
import sys
import warnings
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from gpusolve.io import CloudFile, find_scans, move_file, read_cloud, read_pose, write_cloud
from gpusolve.io.formats import FORMATS

COUNT = 501
UTM = np.array([5e5, 5.4e6, 300])
TURN = np.eye(4)
TURN[:3, :3] = Rotation.from_rotvec([0.3, -0.2, 1.1]).as_matrix()
UNCOUNTED = (".xyz", ".txt", ".asc", ".csv", ".tsv", ".obj", ".bin")  # cut between two rows, they are whole
TEXT = (".xyz", ".txt", ".asc", ".csv", ".tsv", ".pts")
QUANTISED = (".las", ".laz")
HOLD_EVERY_FIELD = (".ply", ".pcd", ".npy", ".las", ".laz", *TEXT)

pytestmark = pytest.mark.filterwarnings("ignore:.*coordinates as doubles")
every_format = pytest.mark.parametrize("extension", FORMATS)


def room(extension):
    points = np.random.default_rng(0).uniform(0, 5, (COUNT, 3))
    faces = {"face": {"vertex_indices": np.arange(COUNT).reshape(-1, 3)}}
    return CloudFile(points, elements=faces if extension == ".stl" else {})


def surveyed(extension):
    rng = np.random.default_rng(1)
    normals = Rotation.random(COUNT, rng=rng).apply([0, 0, 1]).astype(np.float32)
    fields = {
        "intensity": rng.integers(0, 60_000, COUNT).astype(np.uint16),
        "gps_time": 4.1e8 + rng.random(COUNT),
        "classification": rng.integers(0, 10, COUNT).astype(np.uint8),
        **{name: rng.integers(0, 256, COUNT).astype(np.uint8) for name in ("red", "green", "blue")},
        **dict(zip(("nx", "ny", "nz"), normals.T, strict=True)),
        "roughness": rng.random(COUNT).astype(np.float32),
    }
    return replace(room(extension), fields=fields, crs="EPSG:32632")


def written(path, cloud):
    """What the warnings say."""
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        write_cloud(path, cloud)
    return " ".join(str(each.message) for each in caught)


@every_format
def test_f1_missing_empty_and_halved_files_are_named(tmp_path, extension):
    path = tmp_path / f"SCAN{extension.upper()}"
    with pytest.raises(FileNotFoundError, match="SCAN"):
        read_cloud(path)
    write_cloud(path, room(extension))
    content = path.read_bytes()
    half = len(content) // 2
    if extension in UNCOUNTED:
        half = half | 1 if extension == ".bin" else content.index(b"\n", half) + 5
    for broken in (b"", content[:half]):
        path.write_bytes(broken)
        with pytest.raises(ValueError, match=r"SCAN\.\w+: "):
            read_cloud(path)


@every_format
def test_f2_map_coordinates_keep_their_precision_or_are_refused(tmp_path, extension):
    path, cloud = tmp_path / f"map{extension}", room(extension)
    cloud.points += UTM
    if extension == ".bin":
        with pytest.raises(ValueError, match=r"float32.*\.ply"):
            write_cloud(path, cloud)
        assert not path.exists()
        return
    write_cloud(path, cloud)
    error = 1e-4 if extension in QUANTISED else 0
    np.testing.assert_allclose(read_cloud(path).points, cloud.points, rtol=0, atol=error)


def test_f2_a_printed_pose_moves_map_coordinates_as_the_pose_does(tmp_path):
    pose = TURN.copy()
    pose[:3, 3] = UTM - TURN[:3, :3] @ UTM
    (tmp_path / "pose.txt").write_text(np.array2string(pose, floatmode="unique", max_line_width=200))
    np.testing.assert_array_equal(read_pose(tmp_path / "pose.txt"), pose)


@every_format
def test_f3_every_field_is_kept_or_named(tmp_path, extension):
    path, cloud = tmp_path / f"scan{extension}", surveyed(extension)
    said = written(path, cloud)
    back = read_cloud(path)
    assert (back.crs is not None) == FORMATS[extension].holds_crs == ("CRS (" not in said)
    for name, column in cloud.fields.items():
        if repr(name) in said:
            assert extension not in HOLD_EVERY_FIELD
            continue
        found = back.fields[name] if name[0] != "n" else back.normals[:, "xyz".index(name[1])]
        if extension in QUANTISED and name in ("red", "green", "blue"):
            found = (found >> 8).astype(np.uint8)
        np.testing.assert_array_equal(found.astype(column.dtype), column, name)
        assert found.dtype == column.dtype or extension in (*TEXT, ".obj", ".bin", ".ptx", ".e57"), name


@every_format
def test_f3_a_moved_file_loses_nothing_and_its_normals_turn(tmp_path, extension):
    source, output = tmp_path / f"scan{extension}", tmp_path / f"moved{extension}"
    written(source, surveyed(extension))
    with warnings.catch_warnings(action="error", category=UserWarning):
        move_file(source, output, TURN)
    before, after = read_cloud(source), read_cloud(output)
    turn = TURN[:3, :3].T
    np.testing.assert_allclose(
        after.points, before.points @ turn, atol=2e-4 if extension in QUANTISED else 1e-6
    )
    assert after.crs == before.crs and after.elements.keys() == before.elements.keys()
    assert [(name, each.dtype) for name, each in after.fields.items()] == [
        (name, each.dtype) for name, each in before.fields.items()
    ]
    for name, column in before.fields.items():
        assert re.fullmatch("n(ormal_?)?[xyz]", name, re.I) or np.array_equal(after.fields[name], column), (
            name
        )
    if before.normals is not None:
        np.testing.assert_allclose(after.normals, before.normals @ turn, atol=1e-6)


@every_format
def test_f5_an_earlier_file_stays_whole(tmp_path, monkeypatch, extension):
    path, other = tmp_path / f"scan{extension}", tmp_path / f"other{extension}"
    for each in (path, other):
        write_cloud(each, room(extension))
    content = path.read_bytes()
    with pytest.raises(ValueError, match="is the input"):
        move_file(path, path, TURN)
    for fault in (OSError(errno.ENOSPC, "No space left on device"), KeyboardInterrupt()):

        def fail(descriptor, fault=fault):
            raise fault

        monkeypatch.setattr(os, "fsync", fail)
        with pytest.raises(type(fault)):
            move_file(other, path, TURN)
        assert path.read_bytes() == content and set(tmp_path.iterdir()) == {path, other}


@every_format
@pytest.mark.parametrize("share", [0.01, 0.6, 0.999])
def test_f5_a_disk_that_fills_midway(tmp_path, extension, share):
    write_cloud(path := tmp_path / f"scan{extension}", room(extension))
    content, limits = path.read_bytes(), resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (int(share * len(content)), limits[1]))
    try:
        with pytest.raises(OSError, match="scan"):
            write_cloud(path, room(extension))
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert path.read_bytes() == content and list(tmp_path.iterdir()) == [path]


KILLED = """
import resource, signal, sys, numpy as np, gpusolve.io as io
signal.signal(signal.SIGXFSZ, signal.SIG_DFL)
resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
resource.setrlimit(resource.RLIMIT_FSIZE, (100_000,) * 2)
io.write_cloud(sys.argv[1], np.ones((100_000, 3)))
"""


@pytest.mark.process
def test_f5_a_process_that_is_killed_while_it_writes(tmp_path, request):
    write_cloud(path := tmp_path / "scan.ply", room(".ply"))
    content = path.read_bytes()
    done = subprocess.run([sys.executable, "-c", KILLED, path], cwd=request.config.rootpath, check=False)
    assert done.returncode == -signal.SIGXFSZ and path.read_bytes() == content
    assert len(list(tmp_path.iterdir())) == 2 and list(map(Path, find_scans(tmp_path))) == [path]


CAPPED = """
import json, resource, sys
import gpusolve.io as io
import laspy, lazrs, pye57, pypcd4
used = int(open("/proc/self/statm").read().split()[0]) * resource.getpagesize()
resource.setrlimit(resource.RLIMIT_AS, (used + 300_000_000,) * 2)
for path in sys.argv[1:]:
    try:
        (io.read_g2o if ".g2o" in path else io.read_cloud)(path)
    except ValueError as error:
        print(json.dumps(str(error)))
    else:
        print(json.dumps("was read"))
"""


def refusals_under_a_memory_cap(paths, root):
    command = [sys.executable, "-c", CAPPED, *map(str, paths)]
    done = subprocess.run(command, cwd=root, capture_output=True, text=True, timeout=120, check=False)
    assert done.returncode == 0, done.stdout + done.stderr
    messages = list(map(json.loads, done.stdout.splitlines()))
    assert [message.split(": ")[0] for message in messages] == list(map(str, paths)), messages
    return messages


def boastful(extension, content):
    """The file with a header that claims 1e12 points, or as many as its count can say."""
    if extension == ".stl":
        return content[:80] + b"\xff" * 4 + content[84:]
    if extension in QUANTISED:
        if content[25] < 4:
            return content[:107] + b"\xff" * 4 + content[111:]
        return content[:247] + (10**12).to_bytes(8, "little") + content[255:]
    if extension == ".npy":
        return content.replace(b"(501, 3), }" + b" " * 10, b"(1000000000000, 3), }")
    if extension == ".e57":
        return with_checksums(
            re.sub(rb'recordCount="501">\s{0,10}', b'recordCount="1000000000000">', pages(content))
        )
    return re.sub(rb"(?m)(^|vertex |WIDTH |POINTS )501$", rb"\g<1>1000000000000", content)


def pages(content):
    """An E57 file without the checksum that ends each of its pages."""
    return np.frombuffer(content, np.uint8).reshape(-1, 1024)[:, :1020].tobytes()


def with_checksums(content):
    result = b""
    for start in range(0, len(content), 1020):
        page, crc = content[start : start + 1020].ljust(1020, b"\0"), 0xFFFFFFFF
        for byte in page:
            crc ^= byte
            for _ in range(8):
                crc = crc >> 1 ^ 0x82F63B78 * (crc & 1)  # CRC-32C
        result += page + (crc ^ 0xFFFFFFFF).to_bytes(4, "big")
    return result


@pytest.mark.skipif(sys.platform != "linux", reason="the cap on memory is Linux's")
def test_f1_a_header_that_claims_too_many_points_takes_no_memory(tmp_path, request):
    paths = [tmp_path / f"scan{extension}" for extension in FORMATS if extension not in UNCOUNTED]
    for path in paths:
        write_cloud(path, room(path.suffix))
        path.write_bytes(boastful(path.suffix, path.read_bytes()))
    refusals_under_a_memory_cap(paths, request.config.rootpath)


@pytest.mark.skipif(sys.platform != "linux", reason="the cap on memory is Linux's")
def test_input_past_the_limits_takes_no_memory(tmp_path, request):
    for extension in FORMATS:
        write_cloud(tmp_path / f"huge{extension}", room(extension))
        os.truncate(tmp_path / f"huge{extension}", 10**12)  # sparse, so it takes no room on the disk
    (tmp_path / "bomb.g2o.gz").write_bytes(gzip.compress(b"\n" * 10**7) * 500)
    (tmp_path / "line.xyz").write_text("1 " * 10**7)
    (tmp_path / "wide.xyz").write_text("1 " * 10_001)
    (tmp_path / "prose.txt").write_text("word\n" * 10**5)
    paths = sorted(tmp_path.iterdir())
    try:
        messages = refusals_under_a_memory_cap(paths, request.config.rootpath)
    finally:
        for path in paths:
            path.unlink()
    assert [
        each
        for each in messages
        if not re.search("the limit|ErrorBadFileLength|line's limit|first 10,000", each)
    ] == []
