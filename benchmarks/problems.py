"""`Problem` apart from the ready-made models: a user's residual, its compiling, and the command line."""

import math
import os
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from functools import partial

from benchmarks import ranges
from benchmarks.harness import Row, against, measure, median_time
from tests.real_scans import DATA

# Prints the time of each first solve. Residuals after the first find the solver's own kernels built.
_PROGRAM = """
import sys, time
import numpy as np, torch
import gpusolve as gs
from benchmarks import ranges
from tests.graphs import ring

device, network, graph = sys.argv[1], ranges.network(1000), ring(3)
torch.zeros(1, device=device)

def signal_strength(first, second, measured):
    return 5 * np.log10(np.sum((first - second) ** 2) / measured**2)

def edge(first, second, measured):
    return (measured.inverse() @ first.inverse() @ second).log()

def solve_graph(error):
    problem = gs.Problem()
    poses = problem.add_parameters(graph.poses, gs.SE3(), constant=np.arange(len(graph.poses)) == 0)
    problem.add_residuals(error, *(poses[end] for end in graph.edges.T), gs.SE3().wrap(graph.measurements))
    return problem.solve(device=device)

for solve in (
    lambda: ranges.locate(network, device),
    lambda: ranges.locate(network, device, signal_strength),
    lambda: solve_graph(edge),
    lambda: solve_graph(lambda first, second, measured: (first @ measured @ second.inverse()).log()),
):
    start = time.perf_counter()
    assert solve().success
    print(time.perf_counter() - start)
"""
_FIRST_SOLVES = (
    "a range network",
    "then a new residual on it",
    "then an SE3 graph",
    "then a new residual on it",
)


def _network(count: int, device: str) -> Row:
    network = ranges.network(count)
    summary, seconds, peak = measure(partial(ranges.locate, network, device), device)
    best = ranges.locate(network._replace(guess=network.truth), device).cost
    note = (
        f"{summary.status} in {summary.iterations} by {summary.linear_solver}; {against(summary.cost, best)}"
    )
    return Row(
        f"range network of {count:,}, {len(network.pairs):,} ranges", seconds, "", math.nan, peak, note
    )


def _first_solves(device: str) -> Iterator[Row]:
    with tempfile.TemporaryDirectory() as cache:
        environment = {**os.environ, "GPUSOLVE_CACHE": cache, "CUDA_CACHE_DISABLE": "1"}
        times = subprocess.check_output([sys.executable, "-c", _PROGRAM, device], env=environment).split()
    for work, seconds in zip(_FIRST_SOLVES, times, strict=True):
        yield Row(f"trace, compile and solve, from an empty cache: {work}", float(seconds), "", math.nan, 0)


def _command(name: str, device: str) -> Row:
    command = [sys.executable, "-m", "gpusolve", "solve", DATA / name, "--device", device]
    whole_process = partial(subprocess.run, command, check=True, capture_output=True)
    seconds = median_time(whole_process, device, 1, warm_up=1)
    return Row(f"gpusolve solve {name}, imports included", seconds, "", math.nan, 0)


def run(device: str) -> Iterator[Row]:
    yield from (_network(count, device) for count in (2500, 100_000))
    yield from _first_solves(device)
    if DATA.is_dir():
        yield _command("pose_graphs/sphere2500.g2o.gz", device)
