"""Each command as a whole process, with no compiled kernels and with them, beside a peer's script."""

import math
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from importlib.util import find_spec
from pathlib import Path

from benchmarks.harness import Row

_ROOT = Path(__file__).parents[1]
_ROOM = "problems/data/room_source.ply problems/data/room_target.ply"
_REPEATS = 3

_SMALL_GICP = f"""
import small_gicp
source, target = (small_gicp.read_ply(path).points() for path in "{_ROOM}".split())
print(small_gicp.align(target, source, downsampling_resolution=0.125).T_target_source)
"""
_SCIPY = """
import numpy as np
from scipy.optimize import curve_fit
rows = np.genfromtxt("problems/data/decay.csv", delimiter=",", skip_header=1, usecols=(0, 1))
t, counts = rows[np.isfinite(rows).all(axis=1)].T
model = lambda t, start, rate, background: start * np.exp(-rate * t) + background
print(curve_fit(model, t, counts, [500, 0.01, 0], counts**0.5, True, bounds=(0, [np.inf, np.inf, 100])))
"""
_GTSAM = """
import gtsam
graph, start = gtsam.readG2o("problems/ramp.g2o", True)
graph.add(gtsam.NonlinearEqualityPose3(0, start.atPose3(0)))
print(graph.error(gtsam.LevenbergMarquardtOptimizer(graph, start).optimize()))
"""
# Each command, with a peer's module and its script. torch's import is what no command can do without.
_COMMANDS = {
    f"register {_ROOM}": ("small_gicp", _SMALL_GICP),
    "solve problems/decay.toml": ("scipy", _SCIPY),
    "solve problems/ramp.g2o": ("gtsam", _GTSAM),
    "solve problems/statue.bal": ("torch", "import torch"),
    "merge problems/data/quarry": ("torch", "import torch"),
}


def _seconds(arguments: list[str], environment: dict[str, str], repeats: int = _REPEATS) -> float:
    times = []
    for _ in range(repeats):
        start = time.perf_counter()
        subprocess.run(
            [sys.executable, *arguments], cwd=_ROOT, env=environment, capture_output=True, check=True
        )
        times.append(time.perf_counter() - start)
    return min(times)


def run(device: str) -> Iterator[Row]:
    yield Row("gpusolve --help", _seconds(["-m", "gpusolve", "--help"], dict(os.environ)), "", math.nan, 0)
    for command, (peer, script) in _COMMANDS.items():
        arguments = ["-m", "gpusolve", *command.split(), "--device", device]
        with tempfile.TemporaryDirectory() as cache:
            environment = {**os.environ, "GPUSOLVE_CACHE": cache}
            environment.pop("PYTHONDONTWRITEBYTECODE", None)  # an installed package has its bytecode
            cold = _seconds(arguments, environment, repeats=1)
            ours = _seconds(arguments, environment)
            theirs = _seconds(["-c", script], environment) if find_spec(peer) else math.nan
        work = f"gpusolve {command.replace(_ROOM, 'of the room')}"
        name = "" if math.isnan(theirs) else script if peer == "torch" else peer
        yield Row(work, ours, name, theirs, 0, f"{cold:.1f} s with an empty cache")
