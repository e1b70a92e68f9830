"""Pose graphs, from arrays to poses, beside GTSAM if it is there. Costs come from the NumPy evaluator."""

import math
import sys
from collections.abc import Callable, Iterator
from functools import partial
from importlib import import_module
from importlib.util import find_spec
from typing import Any

import numpy as np
import torch

import gpusolve as gs
from benchmarks.harness import CLOSE_ENOUGH, Row, against, measure, median_time
from gpusolve.models.graph import PLANAR, SPATIAL
from gpusolve.models.robust import threshold_for
from tests import graphs
from tests.real_scans import DATA

BUDGET = 0.2  # seconds, for repeating each call


def gtsam_peer() -> Any:
    return import_module("benchmarks.gtsam_peer") if find_spec("gtsam") else None


def _on_one_thread(solve: Callable[[], object]) -> float:
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    seconds = median_time(solve, "cpu", 3, warm_up=0)
    torch.set_num_threads(threads)
    return seconds


def _solved(work: str, arrays: tuple, reference: float, device: str, has_peer: bool = True) -> Row:
    solve = partial(gs.solve_pose_graph, *arrays, device=device)
    result, seconds, peak = measure(solve, device, BUDGET)
    note = against(graphs.graph_cost(result.poses, *arrays[1:]), reference, "the reference")
    note += f", in {result.iterations} from {result.start} by {result.summary.linear_solver}"
    if not (has_peer and gtsam_peer()):
        return Row(work, seconds, "", math.nan, peak, note)
    if device == "cpu" and torch.get_num_threads() > 1:
        note += f"; {_on_one_thread(solve) * 1e3:.4g} ms on one thread, as GTSAM has"
    graph = gtsam_peer().Graph(*arrays)
    peer = graph.fastest_run(CLOSE_ENOUGH * reference)
    note += f"; GTSAM {peer.cost:.7g} ({peer.own_cost:.7g} by its error) in {peer.iterations}"
    note += f" from {peer.start}, after {graph.building * 1e3:.3g} ms of building"
    return Row(work, seconds, "GTSAM", peer.seconds, peak, note)


def _public(name: str, reference: float, device: str) -> Row:
    graph = gs.io.read_g2o(DATA / f"pose_graphs/{name}.g2o.gz")
    arrays = graph.poses, graph.edges, graph.measurements, graph.information
    return _solved(f"{name}, {len(graph.poses):,} poses", arrays, reference, device)


def _best_cost(graph: graphs.Graph, device: str) -> float:
    """That which is reached from the true poses."""
    return gs.solve_pose_graph(graph.truth, *graph.arrays[1:], device=device, start="given").cost


def _described(kind: str, graph: graphs.Graph) -> str:
    dimension = 2 if graph.poses.shape[1] == 3 else 3
    return f"{dimension}D {kind}, {len(graph.poses):,} poses, {len(graph.edges):,} edges"


def generated(kind: str, graph: graphs.Graph, device: str, has_peer: bool = False) -> Row:
    return _solved(_described(kind, graph), graph.arrays, _best_cost(graph, device), device, has_peer)


def _robust(graph: graphs.Graph, device: str) -> Row:
    def mistakes(rejected: np.ndarray) -> int:
        return len(np.setxor1d(rejected, graph.false_edges))

    solve = partial(gs.solve_pose_graph, *graph.arrays, device=device, robust=True)
    result, seconds, peak = measure(solve, device, BUDGET)
    work = f"{_described('ring', graph)}, {len(graph.false_edges)} false, robust"
    note = f"{mistakes(result.rejected)} edges misjudged"
    if not gtsam_peer():
        return Row(work, seconds, "", math.nan, peak, note)
    rejected, peer = (
        gtsam_peer()
        .Graph(*graph.arrays)
        .reject(threshold_for(PLANAR if graph.poses.shape[1] == 3 else SPATIAL))
    )
    return Row(work, seconds, "GTSAM's GNC", peer, peak, f"{note}; GTSAM {mistakes(rejected)}")


def _changing_sizes(device: str) -> Row:
    """Each graph is solved once, and no two have the same size."""
    rings = [graphs.ring(3, poses, poses // 20, seed=poses) for poses in range(100, 1000, 97)]
    seconds = median_time(
        lambda: [gs.solve_pose_graph(*r.arrays, device=device) for r in rings], device, 1, 0
    )
    row = Row(f"{len(rings)} 3D rings of 100 to 1,000 poses", seconds, "", math.nan, 0)
    if not gtsam_peer():
        return row
    peers = ((gtsam_peer().Graph(*ring.arrays), CLOSE_ENOUGH * _best_cost(ring, device)) for ring in rings)
    return row._replace(peer_name="GTSAM", peer=sum(peer.fastest_run(cost).seconds for peer, cost in peers))


def run(device: str) -> Iterator[Row]:
    if DATA.is_dir():
        yield from (_public(name, cost, device) for name, cost in graphs.REFERENCE_COSTS.items())
    else:
        print(
            "The public graphs are absent, and left out. Set GPUSOLVE_DATA to their folder.", file=sys.stderr
        )
    for kind, graph in (
        ("ring", graphs.ring(2, 20, 2)),
        ("ring", graphs.ring(3, 200, 20)),
        ("chain", graphs.chain()),
        ("chain", graphs.chain(3000, dimension=3)),
        ("tangle", graphs.ring(3, 100, 2000)),
        ("tangle", graphs.ring(2, 1000, 1000)),
    ):
        yield generated(kind, graph, device, has_peer=True)
    yield generated("sphere", graphs.sphere(10_000), device)
    yield _changing_sizes(device)
    yield _robust(graphs.ring(3, false_closures=20), device)
    yield _robust(graphs.ring(2, 1000, 100, false_closures=20), device)
