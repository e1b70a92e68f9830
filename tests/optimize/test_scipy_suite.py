"""Runs the installed SciPy's own tests of least_squares and curve_fit against ours."""

import subprocess
import sys
from pathlib import Path
from xml.etree import ElementTree

import pytest
import scipy.optimize

# docs/fitting.md gives the reasons.
EXCEPTIONS = {
    "TestDogbox.test_full_result",
    "TestTRF.test_full_result",
    "TestCurveFit.test_pcov",
}


@pytest.mark.process
def test_all_pass_but_the_listed_ones(tmp_path):
    folder, report = Path(scipy.optimize.__file__).parent / "tests", tmp_path / "report.xml"
    (tmp_path / "pytest.ini").touch()
    command = [sys.executable, "-m", "pytest", "-p", "tests.optimize.scipy_plugin", f"--junitxml={report}"]
    command += ["-c", tmp_path / "pytest.ini", "-p", "no:cacheprovider"]
    command += [folder / "test_least_squares.py", f"{folder / 'test_minpack.py'}::TestCurveFit"]
    done = subprocess.run(command, cwd=Path(__file__).parents[2], capture_output=True, text=True)
    cases = list(ElementTree.parse(report).iter("testcase"))
    failed = {
        f"{case.get('classname').rpartition('.')[2]}.{case.get('name')}"
        for case in cases
        if case.find("failure") is not None or case.find("error") is not None
    }
    assert len(cases) > 150
    assert failed <= EXCEPTIONS, done.stdout
    assert "TestCurveFit.test_pcov" in failed  # SciPy passes it, so ours were the functions under test
