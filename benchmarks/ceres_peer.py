"""Ceres on a bundle adjustment, through ceres_bundle.cc. Building its problem is not timed."""

import os
import subprocess
from functools import cache
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch

from tests.bundles import bundle_cost

SOLVERS = ("DENSE_SCHUR", "SPARSE_SCHUR", "ITERATIVE_SCHUR")
_BRIEF = 0.2  # seconds; a longer run is not repeated
_SOURCE = Path(__file__).with_name("ceres_bundle.cc")


class Run(NamedTuple):
    seconds: float
    cost: float
    solver: str
    history: np.ndarray  # the seconds and the cost at the start and after each iteration

    def __str__(self) -> str:
        return f"Ceres {self.cost:.7g} in {len(self.history) - 1} by {self.solver}"


@cache
def program() -> Path | None:
    """The driver that GPUSOLVE_CERES names, or else one built now. None where Ceres is not installed."""
    if "GPUSOLVE_CERES" in os.environ:
        return Path(os.environ["GPUSOLVE_CERES"])
    if not Path("/usr/include/ceres").is_dir():
        return None
    built = _SOURCE.parent / "__pycache__" / _SOURCE.stem
    built.parent.mkdir(exist_ok=True)
    flags = ["-std=c++17", "-O3", "-DNDEBUG", "-I/usr/include/eigen3", "-lceres", "-lglog"]
    subprocess.run([os.environ.get("CXX", "c++"), _SOURCE, "-o", built, *flags], check=True)
    return built


def solve(arrays: tuple[np.ndarray, ...], solver: str) -> Run:
    cameras, points, *observations = arrays
    counts = np.array([len(cameras), len(points), len(observations[0])])
    types = (np.int64, float, float, np.int64, np.int64, float)
    data = b"".join(x.astype(kind).tobytes() for x, kind in zip((counts, *arrays), types, strict=True))
    output = subprocess.check_output([program(), solver, str(torch.get_num_threads())], input=data)
    ends = np.cumsum([cameras.size, points.size, 1])
    cameras, points, seconds, history = np.split(np.frombuffer(output).copy(), ends)
    cost = bundle_cost(cameras.reshape(-1, 9), points.reshape(-1, 3), *observations)
    return Run(seconds.item(), cost, solver, history.reshape(-1, 2))


def fastest_run(arrays: tuple[np.ndarray, ...], enough: float) -> Run:
    """The run of the fastest linear solver that gets the cost down to `enough`."""
    runs = [solve(arrays, solver) for solver in SOLVERS]
    best = min(runs, key=lambda run: (max(run.cost, enough), run.seconds))
    if best.seconds > _BRIEF:
        return best
    return sorted(
        [best, solve(arrays, best.solver), solve(arrays, best.solver)], key=lambda run: run.seconds
    )[1]
