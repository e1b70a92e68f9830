import inspect
import re
import subprocess
import sys
import tomllib
from pathlib import Path

import numpy as np
import pytest

import gpusolve as gs
from gpusolve.cli.commands.register import register
from gpusolve.cli.keywords import KEYWORDS
from gpusolve.cli.problem_file import read_problem
from gpusolve.io import read_cloud, read_pose, read_trajectory, read_weights

EXAMPLES = sorted(
    path
    for path in (Path(__file__).parents[2] / "problems").glob("*.toml")
    if path.stem not in ("decay", "quarry")
)
TOLERANCES = {"room": 0.003, "site": 0.03, "markers": 0.01, "corridor": 0.005}
FILES = 'source = "markers_source.csv"\ntarget = "markers_target.csv"\n'
ALIGN, REGISTER = (f'kind = "{kind}"\n{FILES}[options]\n' for kind in ("align", "register"))


@pytest.mark.parametrize("example", EXAMPLES, ids=lambda path: path.stem)
def test_every_example_finds_its_true_pose(gpusolve, device, example):
    finished = gpusolve("solve", example, "--json", "--device", device)
    assert (finished.status, finished.stderr) == (0, "")
    assert finished.record["device"].startswith(device)
    scene = example.stem.split("_")[0]
    error = finished.record["T_target_source"] - read_pose(f"{scene}_truth.txt")
    points = read_cloud(example.parent / tomllib.loads(example.read_text())["source"]).points
    assert np.linalg.norm(points @ error[:-1, :-1].T + error[:-1, -1], axis=1).max() < TOLERANCES[scene]


def test_the_script_makes_the_examples_data(problems, tmp_path):
    subprocess.run([sys.executable, "-m", "problems.make_data", tmp_path], cwd=problems.parent, check=True)
    made, stored = (
        {path.relative_to(each) for path in each.glob("data/**/*.*")} for each in (tmp_path, problems)
    )
    assert made == stored
    assert (tmp_path / "data/decay.csv").read_text() == (problems / "data/decay.csv").read_text()
    readers = {".txt": np.loadtxt, ".tum": np.loadtxt, ".json": lambda file: read_trajectory(file).poses}
    for path in stored - {Path("data/decay.csv")}:
        read = readers.get(path.suffix, lambda file: read_cloud(file).points)
        np.testing.assert_allclose(read(tmp_path / path), read(problems / path), rtol=0, atol=1e-5)
    for name in ("ramp.g2o", "roundabout.g2o", "statue.bal"):
        made, kept = (re.findall(r"\s(-?\d\S*)", (each / name).read_text()) for each in (tmp_path, problems))
        np.testing.assert_allclose(np.array(made, float), np.array(kept, float), rtol=0, atol=2e-5)


@pytest.mark.parametrize("kind", ["register", "align"])
def test_the_options_are_the_python_keywords(kind, request):
    keywords = set(inspect.signature(getattr(gs, kind)).parameters)
    assert set(KEYWORDS[kind]) == keywords - {"source", "target", "distributed"}  # that is for batches
    page = (request.config.rootpath / "docs/problem-files.md").read_text()
    assert set(re.findall(rf"\| `(\w+)` \| (?:`{kind}`|both) \|", page)) == set(KEYWORDS[kind])


def test_the_register_command_takes_every_option():
    assert set(KEYWORDS["register"]) <= set(inspect.signature(register).parameters)


def test_weights_inline_and_in_a_file_agree(gpusolve):
    poses = []
    for line in (
        'weights = "markers_weights.txt"',
        f"weights = {read_weights('markers_weights.txt').tolist()}",
        "",
    ):
        Path("problem.toml").write_text(ALIGN + line)
        poses.append(gpusolve("solve", "problem.toml", "--json").record["T_target_source"])
    assert poses[0] == poses[1] != poses[2]


def test_a_file_saved_on_windows(gpusolve):
    Path("relevé 1").mkdir()
    text = "kind = 'align'\r\nsource = '..\\markers_source.csv'\r\ntarget = 'côté b.csv'\r\n"
    Path("markers_target.csv").rename("relevé 1/côté b.csv")
    Path("relevé 1/PROBLEM.TOML").write_bytes(text.encode("utf-8-sig"))
    assert gpusolve("solve", "relevé 1/PROBLEM.TOML").status == 0


def test_the_device_option_overrides_the_file(gpusolve):
    Path("problem.toml").write_text(ALIGN + 'device = "cuda:99"')
    assert gpusolve("solve", "problem.toml").status == 2
    assert gpusolve("solve", "problem.toml", "--device", "cpu", "--json").record["device"] == "cpu"


def test_solver_options_override_the_file_and_are_checked_as_its_own(gpusolve):
    Path("problem.toml").write_text(ALIGN + 'precision = "single"')
    record = gpusolve("solve", "problem.toml", "--precision", "double", "--json").record
    assert record["settings"]["precision"] == "double"
    assert "Unknown linear_solver" in gpusolve("solve", "problem.toml", "--linear-solver", "schur").stderr


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (FILES, "kind is missing"),
        (f'kind = "regster"\n{FILES}', "Did you mean 'register'"),
        (f"kind = [1]\n{FILES}", "Unknown kind"),
        (ALIGN.replace("source =", "sorce ="), "Did you mean 'source'"),
        (ALIGN.replace("[options]", "[option]"), "Did you mean 'options'"),
        (ALIGN.replace("[options]", "options = 3"), "options must be a table"),
        (ALIGN.replace("[options]", 'loss = "huber"'), "loss belongs below"),
        (f'kind = "align"\n[options]\n{FILES}', "source belongs above"),
        (ALIGN.replace('"markers_source.csv"', "3"), "source must be a file's path"),
        (ALIGN.replace("markers_source", "C:\\data"), "line 2.*single quotes"),
        (ALIGN + "loss = huber", "line 5"),
        (ALIGN + 'loss = "Hubber"', "Did you mean 'huber'"),
        (ALIGN + "voxel_size = 1", "Unknown option 'voxel_size'"),
        (ALIGN + "weights = [1, true]", "weights must be a list of numbers"),
        (REGISTER + "voxel-size = 1", "Did you mean 'voxel_size'"),
        (REGISTER + 'voxel_size = "0.1"', "voxel_size must be a number"),
        (REGISTER + "max_iterations = 2.5", "max_iterations must be a whole number"),
        (REGISTER + "max_iterations = true", "not true"),
        (REGISTER + "init = [[1, 0], [0]]", "init must be four rows"),
        (REGISTER + 'scale = "true"', "scale must be true or false"),
        (REGISTER + "lock = [2]", "lock must be a list of names"),
        (REGISTER + "prior = 1", "prior must be a table"),
        (REGISTER + 'prior = { pose = "a.txt", deviation = [1] }', "Did you mean 'deviations'"),
        (REGISTER + 'prior = { pose = "a.txt", covariance = [[1], 2] }', "prior.covariance must be rows"),
        (REGISTER.replace("[options]", "[prior]"), r"\[options\.prior\]"),
    ],
)
def test_a_mistake_is_named(gpusolve, text, cause):
    Path("problem.toml").write_text(text)
    finished = gpusolve("solve", "problem.toml", "--json")
    assert finished.status == 2
    assert re.match(rf"problem\.toml: .*{cause}", finished.record["message"])


def test_a_backslash_that_toml_takes_for_a_tab_is_named(gpusolve):
    Path("problem.toml").write_text('kind = "align"\nsource = "a.csv"\ntarget = "scans\\target.csv"\n')
    with pytest.raises(ValueError, match=r"target: .*backslash.*single quotes"):
        read_problem(Path("problem.toml"))


def test_the_options_of_text_clouds(gpusolve):
    for name, shift in (("a.txt", 1), ("b.txt", 3)):
        Path(name).write_text(
            f"1 {shift},125 1 2\n2 {shift + 1},125 1 2\n3 {shift},125 2 2\n4 {shift},125 1 3\n"
        )
    problem = 'kind = "align"\nsource = "a.txt"\ntarget = "b.txt"\ndecimal = ","\n'
    Path("problem.toml").write_text(problem + 'columns = ["id", "x", "y", "z"]')
    assert gpusolve("solve", "problem.toml", "--json").record["T_target_source"][0][3] == pytest.approx(2)
    Path("problem.toml").write_text(problem + "columns = 4")
    with pytest.raises(ValueError, match="columns must be"):
        read_problem(Path("problem.toml"))
