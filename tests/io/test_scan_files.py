from pathlib import Path

import numpy as np
import pytest

from gpusolve.io import find_scans, write_cloud, write_merged, write_trajectory
from gpusolve.io.scan_files import gather_scans, name_scans

POINTS = np.random.default_rng(0).normal(size=(24, 3))
POSES = np.tile(np.eye(4), (5, 1, 1))


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def write(*names):
    for name in names:
        Path(name).parent.mkdir(exist_ok=True)
        write_cloud(name, POINTS)


def found(place=".", outputs=()):
    return [path.as_posix() for path in find_scans(place, outputs)]


@pytest.mark.parametrize(
    "names",
    [
        ["1.ply", "2.PLY", "3.txt", "010.Xyz", "11.npy", "100.csv"],
        ["scan.ply", "Scan 2.ply", "scan 10.ply", "scan 10b.ply", "Stairs.ply"],
        ["1305031102.175304.ply", "1305031102.2.ply", "1305031103.05.ply"],
        ["floor1.2.ply", "floor1.10.ply", "floor2.1.ply"],
    ],
)
def test_f6_natural_order(names):
    write(*names)
    assert found() == names


@pytest.mark.parametrize("suffix", ["ply", "txt", "npy", "csv", "pcd", "e57", "laz"])
def test_other_files_are_not_scans(recwarn, suffix):
    names = [f"{number}.{suffix}" for number in (1, 2)]
    write(*names, f"._1.{suffix}", f"old/3.{suffix}")
    for name, format in (("a.txt", "tum"), ("b.txt", "kitti"), ("c.json", None), ("d.npy", None)):
        write_trajectory(name, POSES, [*"vwxyz"], format)
    np.savetxt("1.pose.txt", POSES[0])
    Path("README.txt").write_text("1 2 3\n" * 5)
    Path("photo.jpg").write_bytes(b"\xff\xd8")
    write_merged(f"merged.{suffix}", names, POSES[:2])
    recwarn.clear()  # PCD warns of its doubles
    assert found(outputs=[f"merged.{suffix}"]) == names and not recwarn
    with pytest.warns(UserWarning, match=rf"merged\.{suffix} \(already merged"):
        assert found() == names


@pytest.mark.parametrize("suffix", ["ply", "txt", "npy"])
@pytest.mark.parametrize("contents", [b"", b"\x93\xff\x00 what"])
def test_a_broken_file_among_its_like_is_a_scan(suffix, contents):
    write(f"1.{suffix}")
    Path(f"2.{suffix}").write_bytes(contents)
    assert found() == [f"1.{suffix}", f"2.{suffix}"]


def test_what_could_be_a_scan_is_named():
    write("1.ply")
    Path("2.FLS").write_bytes(b"?")
    Path("times.txt").write_text("0.0\n0.1\n0.2\n")
    with pytest.warns(UserWarning, match=r"2\.FLS \(this format is not read\), times\.txt"):
        assert found() == ["1.ply"]


def test_merged_clouds_alone_are_scans():
    for name in ("a.ply", "b.ply"):
        write_merged(name, [POINTS], POSES[:1])
    assert found() == ["a.ply", "b.ply"]


def test_patterns_and_names_across_folders():
    write("day10/a.ply", "day2/a.ply", "day2/b.xyz", "[x]/c.ply")
    assert name_scans(find_scans("day*/*.ply")) == ["day2/a.ply", "day10/a.ply"]
    assert name_scans(gather_scans(["[x]", "day2"])) == ["c.ply", "a.ply", "b.xyz"]
    with pytest.raises(ValueError, match="twice"):
        name_scans(gather_scans(["day2", "day2/a.ply"]))
    with pytest.raises(ValueError, match="no point clouds"):
        find_scans(".")
    with pytest.raises(FileNotFoundError, match="day3"):
        find_scans("day3")


def test_files_keep_their_order_with_a_warning_if_it_is_a_shells():
    write("1.ply", "10.ply", "2.ply")
    with pytest.warns(UserWarning, match=r"10\.ply before 2\.ply"):
        assert [each.stem for each in gather_scans(["1.ply", "10.ply", "2.ply"])] == ["1", "10", "2"]
