import os
import re
import subprocess
import sys
from dataclasses import fields
from pathlib import Path

import numpy as np
import pytest

import gpusolve as gs
from gpusolve.io import read_cloud, read_pose, write_cloud

ROOM = ("register", "room_source.ply", "room_target.ply")


def test_json_is_the_python_result(gpusolve, device):
    options = {
        "method": "symmetric",
        "voxel_size": 0.08,
        "max_distance": 0.5,
        "loss": "huber",
        "device": device,
    }
    finished = gpusolve(*ROOM, "--json", *(f"--{name.replace('_', '-')}={options[name]}" for name in options))
    result = gs.register(*ROOM[1:], **options)
    assert (finished.status, finished.stderr) == (0, "")
    names = {each.name for each in fields(result) if each.name[0] != "_"} - {"deviations"}
    assert set(finished.record) == names | {"inlier_count", "output", "residuals_output", "report"}
    assert finished.record["T_target_source"] == result.T_target_source.tolist()
    assert finished.record["status"] == "converged"


def test_f2_the_summary_has_the_verdict_and_then_every_digit_of_the_pose(gpusolve):
    verdict, _, *rest = gpusolve(*ROOM).stdout.splitlines()
    assert verdict.startswith("Success (converged)")
    pose = [[float(entry) for entry in line.split()[-4:]] for line in rest[:4]]
    assert pose == gpusolve(*ROOM, "--json").record["T_target_source"]
    assert all(word in "\n".join(rest) for word in ("rmse", "overlap", "voxel_size"))


def test_json_serves_as_a_starting_pose(gpusolve):
    site = ("register", "site_scan.ply", "site_map.npy", "--json")
    Path("first.json").write_text(gpusolve(*site, "--init", "site_truth.txt").stdout)
    second = gpusolve(*site, "--init", "first.json").record
    assert second["success"]
    np.testing.assert_allclose(second["T_target_source"], read_pose("site_truth.txt"), rtol=0, atol=0.05)


def test_output_keeps_rows_fields_and_precision(gpusolve):
    scan = read_cloud("site_scan.ply")
    scan.points[7] = np.nan
    write_cloud("holed.ply", scan)
    arguments = (
        "register",
        "holed.ply",
        "site_map.npy",
        "--init",
        "site_truth.txt",
        "-o",
        "moved.ply",
        "--json",
    )
    record = gpusolve(*arguments).record
    assert record["output"] == "moved.ply" and record["dropped"]["source"] == 1
    pose, moved = np.array(record["T_target_source"]), read_cloud("moved.ply")
    np.testing.assert_allclose(moved.points, scan.points @ pose[:3, :3].T + pose[:3, 3], rtol=0, atol=1e-8)
    np.testing.assert_array_equal(moved.fields["intensity"], scan.fields["intensity"], strict=True)


def test_the_pose_is_printed_when_the_format_cannot_hold_the_result(gpusolve, problems):
    finished = gpusolve("solve", problems / "site.toml", "--output", "moved.bin", "--json")
    assert finished.status == 2 and not finished.record["success"]
    assert ".ply" in finished.record["message"] and len(finished.record["T_target_source"]) == 4
    assert not Path("moved.bin").exists()


def test_a_failed_solve_writes_nothing(gpusolve):
    write_cloud("far.ply", read_cloud("room_source.ply").points + 100)
    far = (
        "register",
        "far.ply",
        "room_target.ply",
        "--init=room_truth.txt",
        "--max-distance=0.02",
        "-o",
        "moved.ply",
    )
    finished = gpusolve(*far, "--json")
    assert finished.status == 1
    assert (finished.record["status"], finished.record["rmse"]) == ("no_correspondences", None)
    assert gpusolve(*far).stdout.startswith("Failure (no_correspondences)")
    assert not Path("moved.ply").exists()


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (("regster",), "regster"),
        (ROOM[:2], "(?i)target"),
        ((*ROOM, "--methd", "gicp"), "--method"),
        ((*ROOM, "--method", "gcip"), "Did you mean 'gicp'"),
        ((*ROOM, "--voxel-size", "fine"), "--voxel-size"),
        ((*ROOM, "--voxel-size", "-1"), "voxel_size"),
        ((*ROOM, "--device", "abacus"), "abacus"),
        ((*ROOM, "--device", "GPU"), "Did you mean 'cuda'"),
        ((*ROOM, "--init", "markers_source.csv"), r"markers_source\.csv.*4x4"),
        (
            ("register", "[red]a[/b] :smile:.ply", "room_target.ply"),
            r"\[red\]a\[/b\] :smile:\.ply: no such file",
        ),
        (("solve", "room_source.ply"), "gpusolve register"),
    ],
)
def test_bad_input(gpusolve, arguments, cause):
    as_json, as_text = gpusolve(*arguments, "--json"), gpusolve(*arguments)
    assert as_json.status == as_text.status == 2
    assert (as_json.record["success"], as_json.record["status"]) == (False, "invalid_input")
    assert re.search(cause, as_json.record["message"])
    assert (as_text.stdout, as_text.stderr) == ("", f"error: {as_json.record['message']}\n")


@pytest.mark.parametrize(
    ("output", "cause"),
    [
        ("room_source.ply", "is the input"),
        ("folder.ply/../room_target.ply", "is the input"),
        ("link.ply", "is the input"),
        ("room_truth.txt", "is the input"),
        ("absent/moved.ply", "no folder"),
        ("folder.ply", "not a regular file"),
        ("moved.docx", "unknown extension"),
    ],
)
def test_a_bad_output_is_refused_before_solving(gpusolve, monkeypatch, output, cause):
    Path("folder.ply").mkdir()
    Path("link.ply").symlink_to("room_source.ply")
    monkeypatch.setattr(gs, "register", lambda *clouds, **options: pytest.fail("solved first"))
    finished = gpusolve(*ROOM, "--init", "room_truth.txt", "--output", output)
    assert finished.status == 2 and cause in finished.stderr


def test_a_warning_is_one_line_on_standard_error(gpusolve):
    Path("gap.csv").write_text(Path("markers_source.csv").read_text().replace("\n", "\n,,\n", 2))
    Path("gap.toml").write_text('kind = "align"\nsource = "gap.csv"\ntarget = "markers_target.csv"')
    finished = gpusolve("solve", "gap.toml", "--json")
    assert finished.record["success"]
    assert finished.stderr.startswith("warning: ") and finished.stderr.count("\n") == 1


@pytest.mark.parametrize(
    ("error", "exit_status", "status"),
    [(KeyboardInterrupt(), 130, "interrupted"), (RuntimeError("no compiler"), 1, "error")],
)
def test_a_solve_that_is_stopped_leaves_no_traceback(gpusolve, monkeypatch, error, exit_status, status):
    def stop(*clouds, **options):
        raise error

    monkeypatch.setattr(gs, "register", stop)
    finished = gpusolve(*ROOM, "--json")
    assert (finished.status, finished.record["status"], finished.stderr.strip()) == (exit_status, status, "")


def test_help_does_not_import_torch(request):
    command = [sys.executable, "-X", "importtime", "-m", "gpusolve", "register", "--help"]
    finished = subprocess.run(
        command, cwd=request.config.rootpath, capture_output=True, text=True, check=True
    )
    assert "geman_mcclure" in finished.stdout
    assert "typer" in finished.stderr and "torch" not in finished.stderr


@pytest.mark.process
def test_a_registration_loads_no_scipy_and_ends_quietly_when_its_reader_has_left(problems, tmp_path):
    code = """
import gc, sys
from gpusolve.cli import main
assert main(sys.argv[1:]) == 0 and gc.isenabled()
assert "scipy" not in sys.modules
"""
    reader, writer = os.pipe()
    os.close(reader)
    command = [
        sys.executable,
        "-c",
        code,
        "solve",
        problems / "room.toml",
        "--json",
        "--report",
        tmp_path / "a.html",
    ]
    finished = subprocess.run(command, stdout=writer, stderr=subprocess.PIPE, text=True)
    os.close(writer)
    assert finished.returncode == 0 and "Error" not in finished.stderr, finished.stderr


def test_version(gpusolve):
    finished = gpusolve("--version")
    assert (finished.status, finished.stdout) == (0, f"gpusolve {gs.__version__}\n")


def test_doctor_tests_each_device(gpusolve, device):
    finished = gpusolve("doctor", "--json")
    assert finished.status == 0
    assert any(
        test["device"].startswith(device) and test["success"] for test in finished.record["self_tests"]
    )
    assert f"test on {device}  passed" in gpusolve("doctor", "--device", device).stdout


def test_doctor_notices_a_wrong_pose(gpusolve, monkeypatch):
    register = gs.register
    monkeypatch.setattr(gs, "register", lambda source, target, **options: register(target, source, **options))
    finished = gpusolve("doctor", "--json")
    assert (finished.status, finished.record["status"]) == (1, "self_test_failed")
