"""The public pose graphs, from arrays to poses, beside GTSAM. Costs come from the NumPy evaluator."""

import math
import sys
from collections.abc import Callable, Iterator
from functools import partial
from importlib.util import find_spec

import torch

import gpusolve as gs
from benchmarks.harness import CLOSE_ENOUGH, Row, against, measure, median_time
from tests import graphs
from tests.real_scans import DATA


def _on_one_thread(solve: Callable[[], object]) -> float:
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    seconds = median_time(solve, "cpu", 5, warm_up=0)
    torch.set_num_threads(threads)
    return seconds


def _public(name: str, reference: float, device: str, start: str = "auto") -> Row:
    graph = gs.io.read_g2o(DATA / f"pose_graphs/{name}.g2o.gz")
    arrays = graph.poses, graph.edges, graph.measurements, graph.information
    solve = partial(gs.solve_pose_graph, *arrays, device=device, start=start)
    result, seconds, peak = measure(solve, device)
    cost = graphs.graph_cost(result.poses, *arrays[1:])
    note = f"{against(cost, reference, 'the reference')}, in {result.iterations} from {result.start}"
    note += f" by {result.summary.linear_solver}"
    if device == "cpu":
        note += f"; {_on_one_thread(solve) * 1e3:.4g} ms on one thread, as GTSAM has"
    row = Row(f"{name}, {len(graph.poses):,} poses", seconds, "", math.nan, peak, note)
    if not find_spec("gtsam"):
        return row._replace(note=f"{note}; gtsam is not installed")
    from benchmarks.gtsam_peer import fastest_run

    peer = fastest_run(*arrays, CLOSE_ENOUGH * reference)
    note += (
        f"; GTSAM {peer.cost:.7g} ({peer.own_cost:.7g} by its error) in {peer.iterations} from {peer.start}"
    )
    return row._replace(peer_name="GTSAM", peer=peer.seconds, note=note)


def generated(work: str, graph: graphs.Graph, device: str, **options: bool) -> Row:
    """The cost is compared with the one reached from the true poses, on the true edges."""
    result, seconds, peak = measure(
        partial(gs.solve_pose_graph, *graph.arrays, device=device, **options), device
    )
    true_edges = [array[: len(graph.edges) - len(graph.false_edges)] for array in graph.arrays[1:]]
    from_truth = gs.solve_pose_graph(graph.truth, *true_edges, device=device, start="given")
    cost, best = (graphs.graph_cost(each.poses, *true_edges) for each in (result, from_truth))
    note = f"{result.status} in {result.iterations}; {against(cost, best)}"
    return Row(work, seconds, "", math.nan, peak, note)


def run(device: str) -> Iterator[Row]:
    if DATA.is_dir():
        yield from (_public(name, cost, device) for name, cost in graphs.REFERENCE_COSTS.items())
        yield _public("sphere2500", graphs.REFERENCE_COSTS["sphere2500"], device, "given")
    else:
        print(
            "The public graphs are absent, and left out. Set GPUSOLVE_DATA to their folder.", file=sys.stderr
        )
    yield generated("sphere of 10,000 poses", graphs.sphere(10_000), device)
    yield generated("chain of 10,000 poses, 10 closures", graphs.chain(), device)
    yield generated(
        "ring, 50% false closures, robust", graphs.ring(3, false_closures=20), device, robust=True
    )
