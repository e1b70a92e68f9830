import inspect
import itertools
import json
import re
import shutil
from pathlib import Path

import numpy as np
import pytest

import gpusolve as gs
from gpusolve.cli import progress
from gpusolve.cli.commands.merge import merge
from gpusolve.cli.keywords import KEYWORDS
from gpusolve.io import read_cloud, read_g2o, read_trajectory, write_cloud, write_trajectory
from tests.surveys import errors, ring

NAMES = [f"station_{number}.ply" for number in range(1, 7)]
ROUGH = ("--init", "quarry_rough.tum")


def assert_true_poses(poses):
    scans = [read_cloud(f"quarry/{name}").points for name in NAMES]
    degrees, distances = errors(poses, read_trajectory("quarry_truth.json").poses, scans)
    assert degrees.max() < 0.2 and distances.max() < 0.03


def test_the_example_and_its_outputs(gpusolve, problems, device):
    outputs = ("-o", "all.ply", "--poses", "poses.txt", "--poses-format", "kitti", "--graph", "all.g2o")
    finished = gpusolve("solve", problems / "quarry.toml", *outputs, "--device", device, "--json")
    record = finished.record
    assert (finished.status, record["names"], record["output"]) == (0, NAMES, "all.ply")
    poses = np.array(record["T_world_scan"])
    assert_true_poses(poses)
    np.testing.assert_array_equal(read_trajectory("poses.txt").poses, poses)
    merged, last = read_cloud("all.ply"), read_cloud(f"quarry/{NAMES[5]}").points
    moved = last @ poses[5, :3, :3].T + poses[5, :3, 3]
    np.testing.assert_allclose(merged.points[merged.fields["scan_index"] == 5], moved, rtol=0, atol=1e-12)
    kept = [[edge["target"], edge["source"]] for edge in record["edges"] if edge["kept"]]
    assert read_g2o("all.g2o").edges.tolist() == kept
    assert gpusolve("solve", "all.g2o", "-o", "solved.g2o", "--device", device).status == 0
    assert_true_poses(read_trajectory("solved.g2o").for_scans(NAMES))


def test_f6_sixty_scans_with_a_broken_one(gpusolve):
    scans, truth = ring(60, 3000, dtype=np.float32)
    Path("scans").mkdir()
    for number, scan in enumerate(scans, start=1):
        write_cloud(f"scans/{number}.ply", scan)
    broken = Path("scans/17.ply")
    broken.write_bytes(broken.read_bytes()[:5000])
    finished = gpusolve("merge", "scans", "--json", "-o", "all.ply", "--poses", "poses.tum")
    record, others = finished.record, np.arange(60) != 16
    assert (finished.status, record["success"], record["placed"]) == (1, False, others.tolist())
    assert record["names"] == [f"{number}.ply" for number in range(1, 61)]
    assert "17.ply" in record["message"] and "cut short" in record["faults"]["16"]
    assert record["T_world_scan"][16] is None
    assert np.loadtxt("poses.tum")[:, 0].tolist() == [*range(1, 17), *range(18, 61)]
    assert set(read_cloud("all.ply").fields["scan_index"].tolist()) == set(np.flatnonzero(others))
    degrees, distances = errors(
        read_trajectory("poses.tum").poses[others], truth[others], np.array(scans)[others]
    )
    assert degrees.max() < 1 and distances.max() < 0.3


def test_scans_that_do_not_connect_are_named_and_left_out(gpusolve):
    shutil.copy("room_source.ply", "quarry/x [bold]room.ply")
    shutil.copy("room_target.ply", "quarry/y room.ply")
    Path("quarry/z.ply").touch()
    finished = gpusolve(
        "merge", "quarry", *ROUGH, "-o", "all.ply", "--graph", "all.g2o", "--poses", "all.json"
    )
    assert finished.status == 1 and finished.stdout.startswith("Failure (disconnected)")
    assert "x [bold]room.ply: in part 1" in finished.stdout and "z.ply: the file is empty" in finished.stdout
    assert read_cloud("all.ply").fields["scan_index"].max() == 5
    assert json.loads(Path("all.json").read_text())["y room.ply"] is None
    assert np.isnan(read_trajectory("all.g2o").poses[:, 0, 0]).tolist() == [False] * 6 + [True] * 3
    parts = gpusolve("solve", "all.g2o", "--json").record["connected_parts"]
    assert parts == [{"ids": [0, 1, 2, 3, 4, 5], "anchors": [0]}, {"ids": [6, 7], "anchors": [6]}]


def test_nothing_is_written_if_nothing_connects(gpusolve):
    finished = gpusolve("merge", "quarry/station_1.ply", "room_source.ply", "-o", "all.ply")
    assert finished.status == 1 and "all.ply was not written" in finished.stdout
    assert not Path("all.ply").exists()


def test_a_second_run_in_the_same_folder_is_the_same(gpusolve):
    outputs = ("-o", "quarry/all.ply", "--thin", 0.5, "--poses", "quarry/poses.txt", "--poses-format", "tum")
    first, second = (gpusolve("merge", "quarry", *ROUGH, *outputs, "--json") for _ in range(2))
    assert (first.status, first.stderr) == (0, "") and second == first
    points = read_cloud("quarry/all.ply").points
    assert len(np.unique(np.floor(points / 0.5), axis=0)) == len(points) > 1000


def test_the_json_is_a_start_for_some_of_the_scans_in_another_order(gpusolve):
    Path("first.json").write_text(gpusolve("merge", "quarry", "--json").stdout)
    scans = [f"quarry/{NAMES[at]}" for at in (3, 1, 2)]
    options = ("--init", "first.json", "--anchor", "station_2", "--pairs", "station_2,station_4.ply")
    record = gpusolve("merge", *scans, *options, "--json").record
    first = read_trajectory("first.json").poses
    assert_true_poses(first)
    assert record["anchor"] == 1
    np.testing.assert_allclose(record["T_world_scan"], first[[3, 1, 2]], atol=0.03)


def test_planar_scans_with_poses_in_tum(gpusolve):
    random, corners = np.random.default_rng(0), np.array([0, 6, 6 + 2j, 4 + 2j, 4 + 5j, 4j, 0])
    poses = np.tile(np.eye(3), (3, 1, 1))
    for at, (turn, shift) in enumerate(zip(np.exp([0, 2j, 4j]), [0, 3 + 1j, 1 + 3j], strict=True)):
        points = (np.interp(random.uniform(0, 6, 1500), range(7), corners) - shift) / turn
        write_cloud(f"plan_{at}.csv", np.c_[points.real, points.imag] + random.normal(0, 0.002, (1500, 2)))
        poses[at, :2] = [[turn.real, -turn.imag, shift.real], [turn.imag, turn.real, shift.imag]]
    write_trajectory("rough.tum", poses)
    finished = gpusolve("merge", "plan_*.csv", "--init", "rough.tum", "-o", "all.csv", "--graph", "all.g2o")
    assert finished.status == 0 and read_cloud("all.csv").points.shape == (4500, 2)
    np.testing.assert_allclose(read_trajectory("all.g2o").poses, poses, atol=0.01)


def test_only_a_long_run_shows_progress(gpusolve, monkeypatch):
    for step, flags, shown in ((0, (), False), (5, (), True), (5, ("--no-progress",), False)):
        monkeypatch.setattr(progress, "monotonic", itertools.count(0, step).__next__)
        finished = gpusolve("merge", "quarry", *ROUGH, *flags, "-o", "all.ply", "--json")
        assert finished.record["success"] and ("merge: 6 of 6\n" in finished.stderr) == shown


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("quarry missing.ply", r"missing\.ply: no such file"),
        ("quarry quarry/station_1.ply", "twice"),
        ("quarry -o quarry/station_2.ply", "--output .* is the input"),
        ("quarry --init quarry_rough.tum --poses quarry_rough.tum", "--poses .* is the input"),
        ("quarry -o a.npy --poses a.npy", "are both a.npy"),
        ("quarry -o a.bin", "KITTI"),
        ("quarry -o nowhere/a.ply", "no folder"),
        ("quarry -o a.ply --thin -1", "voxel size"),
        ("quarry --thin 1", "needs --output"),
        ("quarry --poses a.txt", "--poses-format"),
        ("quarry --graph a.json", r"End it in \.g2o"),
        ("quarry --anchor staton_1", r"Did you mean 'station_1\.ply'"),
        ("quarry --pairs station_1", "pairs must be"),
        ("quarry --init room_truth.txt", r"room_truth\.txt: there are 1 poses for 6 scans"),
        ("quarry --method gcip", "Did you mean 'gicp'"),
    ],
)
def test_bad_input_is_named(gpusolve, arguments, cause):
    finished = gpusolve("merge", *arguments.split(), "--json")
    assert finished.status == 2 and re.search(cause, finished.record["message"])


def test_outputs_of_another_kind_are_refused(gpusolve, problems):
    assert (
        "applies to a set of many scans"
        in gpusolve("solve", problems / "room.toml", "--poses", "a.json").stderr
    )
    assert (
        "applies to a pair of clouds"
        in gpusolve("solve", problems / "quarry.toml", "--residuals", "a.ply").stderr
    )


def test_a_problem_file_with_its_poses_inline(gpusolve):
    poses = read_trajectory("quarry_truth.json").poses
    table = "".join(f"station_{at + 1} = {poses[at].tolist()}\n" for at in range(3))
    text = 'kind = "register_many"\nscans = ["quarry/station_3.ply", "quarry/*[12].ply"]\n'
    Path("problem.toml").write_text(f"{text}[options]\nanchor = 2\n[options.init]\n{table}")
    record = gpusolve("solve", "problem.toml", "--json").record
    assert record["names"][record["anchor"]] == "station_2.ply"
    np.testing.assert_allclose(record["T_world_scan"], poses[[2, 0, 1]], atol=0.03)


def test_the_options_are_the_python_keywords(request):
    keywords = set(inspect.signature(gs.register_many).parameters) - {"scans"}
    assert keywords == set(KEYWORDS["register_many"]) <= set(inspect.signature(merge).parameters)
    page = (request.config.rootpath / "docs/command-line.md").read_text()
    assert keywords <= set(re.findall(r"`(\w+)`", page.split("## Many scans")[1].split("\n## ")[0]))
