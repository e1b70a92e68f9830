"""`Problem` apart from the ready-made models: users' residuals, covariances, and compiling."""

import math
import os
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np

import gpusolve as gs
from benchmarks import landmarks, ranges
from benchmarks.graphs import BUDGET, gtsam_peer
from benchmarks.harness import Row, against, measure, median_time
from gpusolve.models.graph import spatial_error
from tests import graphs

_TOLERANCE = 1e-5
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


def _beside(work: str, solve: Callable[..., gs.Summary], peer: Callable[[], Any] | None, device: str) -> Row:
    """Both stop at GTSAM's tolerance. The default one takes the time in the note."""
    summary, seconds, peak = measure(partial(solve, function_tolerance=_TOLERANCE), device, BUDGET)
    exact = solve()
    note = f"{summary.status} in {summary.iterations} by {summary.linear_solver}; "
    note += against(summary.cost, exact.cost, f"the default's, which takes {exact.iterations}")
    note += f" in {median_time(solve, device, 1, 0) * 1e3:.3g} ms"
    if not (peer and gtsam_peer()):
        return Row(work, seconds, "", math.nan, peak, note)
    cost, peer_seconds = peer()
    return Row(work, seconds, "GTSAM", peer_seconds, peak, f"{note}; GTSAM {cost:.7g}")


def _network(count: int, device: str, has_peer: bool = True) -> Row:
    network = ranges.network(count)
    peer = (lambda: gtsam_peer().locate(network)) if has_peer else None
    work = f"range network of {count:,}, {len(network.pairs):,} ranges"
    return _beside(work, partial(ranges.locate, network, device), peer, device)


def _drive(poses: int, device: str) -> Row:
    drive = landmarks.drive(poses)
    work = f"drive of {poses:,} poses, {len(drive.landmarks):,} landmarks, {len(drive.pairs):,} sightings"
    return _beside(
        work, partial(landmarks.solve, drive, device), lambda: gtsam_peer().map_landmarks(drive), device
    )


def _covariances(graph: graphs.Graph, device: str) -> Iterator[Row]:
    """At the true poses, the analysis included. Ours finds all blocks in either case."""
    count = len(graph.poses)

    def find(keys: range) -> np.ndarray:
        problem = gs.Problem()
        poses = problem.add_parameters(graph.truth, gs.SE3(), constant=np.arange(count) == 0)
        ends, measured = (poses[end] for end in graph.edges.T), gs.SE3().wrap(graph.measurements)
        problem.add_residuals(spatial_error, *ends, measured, information=graph.information)
        return problem.covariance(poses[keys.start :], device=device)

    peer = gtsam_peer() and gtsam_peer().Graph(graph.truth, *graph.arrays[1:])
    for keys in range(count - 1, count), range(count):
        _, seconds, peak = measure(partial(find, keys), device, BUDGET)
        row = Row(f"covariance of {len(keys):,} of a sphere's {count:,} poses", seconds, "", math.nan, peak)
        yield row._replace(peer_name="GTSAM", peer=peer.marginals_time(keys)) if peer else row


def _first_solves(device: str) -> Iterator[Row]:
    with tempfile.TemporaryDirectory() as cache:
        environment = {**os.environ, "GPUSOLVE_CACHE": cache, "CUDA_CACHE_DISABLE": "1"}
        times = subprocess.check_output([sys.executable, "-c", _PROGRAM, device], env=environment).split()
    for work, seconds in zip(_FIRST_SOLVES, times, strict=True):
        yield Row(f"trace, compile and solve, from an empty cache: {work}", float(seconds), "", math.nan, 0)


def run(device: str) -> Iterator[Row]:
    yield from (_network(count, device) for count in (400, 2500))
    yield _network(100_000, device, has_peer=False)
    yield from (_drive(poses, device) for poses in (100, 3000))
    yield from _covariances(graphs.sphere(900), device)
    yield from _first_solves(device)
