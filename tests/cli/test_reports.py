import itertools
import subprocess
import sys
from pathlib import Path
from threading import Event

import pytest

from gpusolve.cli import progress
from gpusolve.report import Report


@pytest.mark.parametrize(
    "name", ["decay.toml", "ramp.g2o", "statue.bal", "quarry.toml", "room.toml", "markers.toml"]
)
def test_a_report_is_written_and_changes_no_result(gpusolve, problems, name):
    without, finished = (
        gpusolve("solve", problems / name, "--json", *more) for more in ([], ["--report", "a.HTML"])
    )
    assert (finished.status, finished.stderr) == (0, "")
    assert (without.record["report"], finished.record["report"]) == (None, "a.HTML")
    varying = {"report": None, "summary": None}
    assert finished.record | varying == without.record | varying
    page = Path("a.HTML").read_text(encoding="utf-8")
    assert "Success" in page and "Cost history" in page and ("From " in page or name == "markers.toml")


@pytest.mark.parametrize("name", ["decay.toml", "statue.bal"])
def test_a_failed_solve_has_its_report(gpusolve, problems, name):
    finished = gpusolve("solve", problems / name, "--max-iterations", 1, "--report", "a.html")
    assert finished.status == 1 and "Failure: max iterations" in Path("a.html").read_text(encoding="utf-8")


def test_names_of_files_and_columns_stay_text(gpusolve):
    Path("温度 & <i>.csv").write_text("$t^$,<script>\n0,1\n1,3.1\n2,4.9\n3,7\n", encoding="utf-8")
    Path("a.toml").write_text(
        'kind = "curve_fit"\ndata = "温度 & <i>.csv"\nformula = "a * `$t^$` + b"\ny = "<script>"\n'
        "[parameters]\na = 1\nb = { start = 1, fixed = true }\n",
        encoding="utf-8",
    )
    assert gpusolve("solve", "a.toml", "--report", "a.html").status == 0
    page = Path("a.html").read_text(encoding="utf-8")
    assert "<script" not in page and "&lt;script&gt; against $t^$" in page
    assert "温度 &amp; &lt;i&gt;.csv" in page and "b (fixed)" in page


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("--report a.pdf", "End it in .html"),
        ("--report nowhere/a.html", "there is no folder"),
        ("--report a.html -o a.html", "Choose two names"),
        ("--report link.html", "is the input"),
    ],
)
def test_a_bad_destination_is_refused_before_the_file_is_read(gpusolve, arguments, cause):
    Path("broken.g2o").write_text("nonsense")
    Path("link.html").symlink_to("broken.g2o")
    finished = gpusolve("solve", "broken.g2o", *arguments.split())
    assert finished.status == 2 and cause in finished.stderr


def test_a_report_that_fails_leaves_the_old_one_and_the_result(gpusolve, problems, monkeypatch):
    def full(report):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(Report, "_html", full)
    Path("a.html").write_text("old")
    finished = gpusolve("solve", problems / "decay.toml", "--report", "a.html", "--json")
    assert finished.status == 2 and "No space left" in finished.record["message"]
    assert finished.record["parameters"] and finished.record["report"] is None
    assert Path("a.html").read_text() == "old"


@pytest.mark.process
def test_matplotlib_is_loaded_only_for_a_report_and_pyplot_never(problems, tmp_path):
    code = """
import sys
from gpusolve.cli import main
assert main(sys.argv[1:3]) == 0 and "matplotlib" not in sys.modules
assert main(sys.argv[1:]) == 0 and "matplotlib.pyplot" not in sys.modules
"""
    arguments = ["solve", problems / "decay.toml", "--report", tmp_path / "a.html"]
    assert subprocess.run([sys.executable, "-c", code, *arguments], capture_output=True).returncode == 0


@pytest.mark.parametrize("name", ["ramp.g2o", "statue.bal"])
def test_only_a_long_solve_counts_its_iterations(gpusolve, problems, monkeypatch, name):
    for step, shown in ((0, False), (5, True)):
        monkeypatch.setattr(progress, "monotonic", itertools.count(0, step).__next__)
        assert ("iteration: 1\n" in gpusolve("solve", problems / name).stderr) == shown


def test_work_without_steps_says_how_long_it_has_run(monkeypatch):
    lines, printed = [], Event()
    monkeypatch.setattr(progress, "_PULSE_SECONDS", 0.001)
    monkeypatch.setattr(progress, "monotonic", itertools.count(0, 12).__next__)
    monkeypatch.setattr(
        progress, "print", lambda line, **_: (lines.append(line), printed.set()), raising=False
    )
    with progress.LongRunProgress().during("fitting"):
        assert printed.wait(60)
    assert lines[0] == "fitting: 12 s so far"
