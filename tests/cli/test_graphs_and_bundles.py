import bz2
import gzip
import os
import re
import shutil
import signal
import subprocess
import sys
from dataclasses import fields, replace
from pathlib import Path

import numpy as np
import pytest

import gpusolve as gs
from gpusolve.io import GraphFile, read_bal, read_g2o, write_bal, write_g2o
from tests.bundles import bundle_cost
from tests.graphs import graph_cost, ring

EXAMPLES = ("ramp.g2o", "roundabout.g2o", "statue.bal")


@pytest.fixture(autouse=True)
def examples(gpusolve, problems):
    for name in EXAMPLES:
        shutil.copy(problems / name, name)


@pytest.fixture
def never_solved(monkeypatch):
    for model in ("solve_pose_graph", "bundle_adjust"):
        monkeypatch.setattr(gs, model, lambda *arrays, **options: pytest.fail("solved first"))


def cost_of(graph):
    return graph_cost(graph.poses, graph.edges, graph.measurements, graph.information)


def other_lines(path):
    return [line for line in Path(path).read_text().splitlines() if not line.startswith("VERTEX")]


def test_a_graph_is_solved_and_only_its_vertices_change(gpusolve, device):
    finished = gpusolve("solve", "ramp.g2o", "--json", "-o", "solved.g2o", "--device", device)
    record, given, solved = finished.record, read_g2o("ramp.g2o"), read_g2o("solved.g2o")
    assert (finished.status, finished.stderr, record["output"]) == (0, "", "solved.g2o")
    assert set(record) > {each.name for each in fields(gs.PoseGraphSolution)}
    assert record["device"].startswith(device) and record["poses"] == solved.poses.tolist()
    assert (record["initial_cost"], record["cost"]) == pytest.approx((cost_of(given), cost_of(solved)))
    # At the minimum, chi-squared is near its degrees of freedom.
    assert 2 * record["cost"] == pytest.approx(6 * (174 - 99), rel=0.2)
    assert other_lines("solved.g2o") == other_lines("ramp.g2o")


def test_a_bundle_is_solved_and_keeps_its_observations(gpusolve, device):
    Path("STATUE.TXT.BZ2").write_bytes(bz2.compress(Path("statue.bal").read_bytes()))
    finished = gpusolve("solve", "STATUE.TXT.BZ2", "--json", "-o", "solved.txt", "--device", device)
    record, solved = finished.record, read_bal("solved.txt")
    assert (finished.status, finished.stderr) == (0, "")
    assert set(record) == {each.name for each in fields(gs.BundleSolution)} | {"output", "report"}
    assert (record["cameras"], record["points"]) == (solved.cameras.tolist(), solved.points.tolist())
    assert record["cost"] == pytest.approx(bundle_cost(**vars(solved)))
    assert 2 * record["cost"] == pytest.approx(0.5**2 * (1200 - 72 - 360 + 7), rel=0.2)
    assert other_lines("solved.txt")[:601] == other_lines("statue.bal")[:601]


def test_parts_are_named_by_the_files_ids(gpusolve, device):
    _, edges, measurements, information = ring().arrays
    ids = np.r_[1000:1200, 2**62 : 2**62 + 200, 77]
    poses = np.full((401, 3), np.nan)
    poses[[205, 400]] = [(4, 5, 1), (7, 8, 0)]
    both = np.vstack([edges, edges + 200]), np.vstack([measurements] * 2), np.vstack([information] * 2)
    write_g2o("parts.g2o.gz", GraphFile(ids, poses, *both, ids == 2**62 + 5))
    record = gpusolve("solve", "parts.g2o.gz", "--json", "-o", "out.g2o.gz", "--device", device).record
    assert record["connected_parts"] == [
        {"ids": [77], "anchors": [77]},
        {"ids": ids[:200].tolist(), "anchors": [1000]},
        {"ids": ids[200:400].tolist(), "anchors": [2**62 + 5]},
    ]
    assert re.findall(r"\b(?:id|row) \d+", record["message"]) == ["id 77", "id 1000", f"id {2**62 + 5}"]
    assert record["ids"] == sorted(ids.tolist())
    assert gzip.decompress(Path("out.g2o.gz").read_bytes()).count(b"VERTEX_SE2") == 401
    solved = read_g2o("out.g2o.gz")
    assert solved.poses[solved.fixed].tolist() == [[4, 5, 1]]
    assert cost_of(solved) == pytest.approx(record["cost"])
    summary = gpusolve("solve", "parts.g2o.gz", "--device", device).stdout
    assert re.search(r"parts +3, which no edge joins", summary)
    assert (
        "200 ids (1000..1199), anchored at id 1000\n" in summary and "id 77, anchored at id 77\n" in summary
    )


def test_a_pose_that_the_solver_refuses_is_named_by_its_id(gpusolve):
    Path("held.g2o").write_text("VERTEX_SE2 10 0 0 0\nEDGE_SE2 10 20 1 0 0 1 0 0 1 0 1\nFIX 10 20\n")
    finished = gpusolve("solve", "held.g2o")
    assert finished.status == 2 and finished.stderr.startswith("error: held.g2o: id 20 ")


def test_false_closures_are_listed_by_ids_and_line(gpusolve, device):
    graph = read_g2o("roundabout.g2o")
    write_g2o("shifted.g2o", replace(graph, ids=graph.ids + 500))
    arguments = ("solve", "shifted.g2o", "--robust", "--device", device)
    assert gpusolve(*arguments, "--json", "-o", "out.g2o").record["rejected_edges"] == [
        {"ids": [505, 542], "line": 274},
        {"ids": [518, 581], "line": 275},
        {"ids": [560, 597], "line": 276},
    ]
    assert other_lines("out.g2o") == other_lines("shifted.g2o")
    assert re.search(r"rejected +3 of the edges\n +line 274: 505 -> 542\n", gpusolve(*arguments).stdout)


def test_the_option_that_the_error_names_repairs_the_information(gpusolve):
    lines = Path("ramp.g2o").read_text().splitlines()
    lines[-1] = lines[-1].removesuffix("40000.0") + "-5"
    Path("bad.g2o").write_text("\n".join(lines))
    refused = gpusolve("solve", "bad.g2o")
    assert refused.status == 2 and refused.stderr.startswith("error: bad.g2o: line 276: ")
    repaired = gpusolve("solve", "bad.g2o", re.search(r"--[\w-]+", refused.stderr)[0], "-o", "out.g2o")
    assert repaired.status == 0 and repaired.stderr.startswith("warning: bad.g2o: line 276: ")
    assert other_lines("out.g2o")[:-1] == other_lines("bad.g2o")[:-1]
    assert read_g2o("out.g2o").information[-1, 5, 5] == 0


def test_information_that_the_reader_accepts_is_solved(gpusolve):
    """Six digits leave these singular matrices with eigenvalues just below zero."""
    roots = np.random.default_rng(0).normal(size=(50, 6, 3))
    with Path("ramp.g2o").open("a") as file:
        for triangle in (roots @ roots.mT)[:, *np.triu_indices(6)]:
            print("EDGE_SE3:QUAT 0 25 0 0 3 0 0 0 1", *(f"{entry:.6g}" for entry in triangle), file=file)
    finished = gpusolve("solve", "ramp.g2o", "-o", "out.g2o")
    assert (finished.status, finished.stderr) == (0, "")
    assert other_lines("out.g2o") == other_lines("ramp.g2o")


def test_a_loss_withstands_false_matches(gpusolve, device):
    bundle = read_bal("statue.bal")
    write_bal("false.bal", replace(bundle, pixels=bundle.pixels + 40 * (np.arange(600) % 50 == 0)[:, None]))
    costs = []
    for options in ((), ("--loss", "cauchy"), ("--loss", "cauchy", "--loss-scale", 1000)):
        assert gpusolve("solve", "false.bal", "-o", "out.bal", "--device", device, *options).status == 0
        costs.append(bundle_cost(**vars(replace(read_bal("out.bal"), pixels=bundle.pixels))))
    assert 10 * costs[1] < costs[0] == pytest.approx(costs[2], rel=0.05)


@pytest.mark.parametrize(
    ("file", "model"), [("ramp.g2o", "solve_pose_graph"), ("statue.bal", "bundle_adjust")]
)
def test_options_reach_the_solver_and_progress_stays_off_standard_output(gpusolve, monkeypatch, file, model):
    options = {
        "precision": "double",
        "linear_solver": "cholesky",
        "max_iterations": 90,
        "max_time": 600.0,
        "function_tolerance": 1e-3,
    }
    solve, calls = getattr(gs, model), []
    monkeypatch.setattr(gs, model, lambda *arrays, **given: calls.append(given) or solve(*arrays, **given))
    flags = [f"--{name.replace('_', '-')}={value}" for name, value in options.items()]
    finished = gpusolve("solve", file, "--json", "--verbose", *flags)
    assert {name: calls[0][name] for name in options} == options and calls[0]["progress"]
    assert finished.record["summary"]["linear_solver"] == "cholesky"
    assert finished.record["summary"]["message"] in finished.stderr


def test_a_failed_solve_writes_nothing(gpusolve):
    finished = gpusolve("solve", "statue.bal", "--max-iterations", 1, "-o", "out.bal")
    assert finished.status == 1 and finished.stdout.startswith("Failure (max_iterations)")
    assert "out.bal was not written" in finished.stdout and not Path("out.bal").exists()


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("absent.g2o", "absent.g2o: no such file"),
        ("graph.gz", r"graph.gz: .*\.toml.*\.g2o.*\.bal or \.txt"),
        ("room_truth.txt", "room_truth.txt: line 1: .*A BAL file starts"),
        ("vertices.g2o", "vertices.g2o: there are no EDGE lines"),
        ("ramp.g2o --loss huber", "--loss applies to a BAL file, and this is a g2o pose graph"),
        ("ramp.g2o --loss-scale 0", "--loss-scale applies to"),
        ("statue.bal --robust", "--robust applies to a g2o pose graph"),
        ("statue.bal --repair-information", "--repair-information applies to"),
        ("problem.toml --max-time 0", "--max-time applies to a g2o pose graph or a BAL file"),
        ("problem.toml --verbose", "--verbose applies to"),
        ("statue.bal --loss hubber", "Did you mean 'huber'"),
        ("statue.bal --loss-scale 2", "Also choose a loss"),
        ("statue.bal --loss huber --loss-scale -1", "loss_scale must be a positive number"),
        ("ramp.g2o --linear-solver shur", "Did you mean 'schur'"),
        ("ramp.g2o --precision half", "Unknown precision"),
        ("ramp.g2o -o ramp.g2o", "is the input"),
        ("ramp.g2o -o link.g2o", "is the input"),
        ("statue.bal -o ./statue.bal", "is the input"),
        ("statue.bal -o absent/out.bal", "no folder"),
        ("ramp.g2o -o out.ply", r"would be a g2o pose graph.*End it in \.g2o"),
        ("statue.bal -o out.g2o.gz", "would be a BAL file"),
    ],
)
def test_bad_input_is_refused_before_solving(gpusolve, never_solved, arguments, cause):
    for name in ("graph.gz", "vertices.g2o", "problem.toml"):
        Path(name).write_text("VERTEX_SE2 0 0 0 0\n")
    Path("link.g2o").hardlink_to("ramp.g2o")
    finished = gpusolve("solve", *arguments.split(), "--json")
    assert (finished.status, finished.record["status"]) == (2, "invalid_input")
    assert re.search(cause, finished.record["message"])


@pytest.mark.process
def test_ctrl_c_leaves_no_output(request, device):
    graph = ring(poses=2000, closures=200, false_closures=200)
    write_g2o("long.g2o", GraphFile(np.arange(2000), *graph.arrays, np.zeros(2000, bool)))
    before = set(Path().iterdir())
    command = [
        sys.executable,
        "-m",
        "gpusolve",
        "solve",
        "long.g2o",
        "-v",
        "-o",
        "out.g2o",
        "--device",
        device,
    ]
    with subprocess.Popen(
        [*command, "--linear-solver=cg", "--function-tolerance=0", "--max-iterations=10000", "--max-time=60"],
        stderr=subprocess.PIPE,
        text=True,
        env=os.environ | {"PYTHONPATH": str(request.config.rootpath)},
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),  # a background job ignores it
    ) as process:
        process.stderr.readline()
        process.send_signal(signal.SIGINT)
        rest = process.stderr.read()
    assert process.returncode == 130 and rest.endswith("error: Interrupted.\n") and "Traceback" not in rest
    assert set(Path().iterdir()) == before
