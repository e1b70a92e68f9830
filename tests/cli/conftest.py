import json
import shutil
from dataclasses import dataclass

import pytest

from gpusolve.cli import main, progress


@dataclass
class Finished:
    status: int
    stdout: str
    stderr: str

    @property
    def record(self):
        return json.loads(self.stdout, parse_constant=lambda name: pytest.fail(f"{name} is not JSON"))


@pytest.fixture
def problems(request):
    return request.config.rootpath / "problems"


@pytest.fixture
def gpusolve(capsys, monkeypatch, tmp_path, problems):
    """Runs the command in this process, in a scratch folder that holds a copy of the examples' data.

    The clock of its progress lines stands still, so that a slow machine prints what a quick one does.
    """
    shutil.copytree(problems / "data", tmp_path, dirs_exist_ok=True)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(progress, "monotonic", lambda: 0.0)
    monkeypatch.setattr(progress, "_PULSE_SECONDS", None)

    def run(*arguments):
        status = main([str(each) for each in arguments])
        return Finished(status, *capsys.readouterr())

    return run
