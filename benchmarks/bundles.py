"""BAL problems, from arrays to the solution, beside Ceres on as many threads as torch uses."""

import math
import statistics
import sys
import time
from collections.abc import Iterator
from functools import partial
from typing import Any

import gpusolve as gs
from benchmarks import ceres_peer
from benchmarks.graphs import BUDGET
from benchmarks.harness import CLOSE_ENOUGH, Row, against, measure
from tests import bundles
from tests.real_scans import DATA


def _time_to_reach(cost: float, arrays: tuple, device: str) -> float:
    """From the start of the call until the callback first sees that cost."""
    moments = []

    def watch(step: Any) -> bool:
        if step.cost <= cost:
            moments.append(time.perf_counter())
        return bool(moments)

    began = time.perf_counter()
    gs.bundle_adjust(*arrays, device=device, callback=watch)
    return moments[0] - began if moments else math.inf


def _public(name: str, reference: float, device: str) -> list[Row]:
    file, enough = gs.io.read_bal(DATA / f"bal/{name}.txt.bz2"), CLOSE_ENOUGH * reference
    arrays = file.cameras, file.points, file.camera_index, file.point_index, file.pixels
    result, seconds, peak = measure(partial(gs.bundle_adjust, *arrays, device=device), device, BUDGET)
    cost = bundles.bundle_cost(result.cameras, result.points, *arrays[2:])
    note = f"{against(cost, reference, 'the reference')}, in {result.iterations}"
    work = f"BAL {len(file.cameras)}-{len(file.points)}"
    early = statistics.median(_time_to_reach(enough, arrays, device) for _ in range(3))
    finished = Row(f"{work}, finished", seconds, "", math.nan, peak, note)
    close = Row(f"{work}, within 0.1%", early, "", math.nan, 0)
    if not ceres_peer.program():
        return [finished._replace(note=f"{note}; Ceres is not installed"), close]
    peer = ceres_peer.fastest_run(arrays, enough)
    note += f"; {peer}"
    peer_early = min((moment for moment, cost in peer.history if cost <= enough), default=math.inf)
    return [
        finished._replace(peer_name="Ceres", peer=peer.seconds, note=note),
        close._replace(peer_name="Ceres", peer=peer_early),
    ]


def generated(bundle: bundles.Bundle, device: str, has_peer: bool = False) -> Row:
    """The cost is compared with the one reached from the true values."""
    result, seconds, peak = measure(partial(gs.bundle_adjust, *bundle.arrays, device=device), device, BUDGET)
    solutions = result, gs.bundle_adjust(*bundle.from_truth, device=device)
    cost, best = (bundles.bundle_cost(each.cameras, each.points, *bundle.arrays[2:]) for each in solutions)
    note = (
        f"{result.status} in {result.iterations} by {result.summary.linear_solver}, from "
        f"{result.initial_cost / cost:.0f}x; {against(cost, best)}"
    )
    work = "bundle of {:,} cameras, {:,} points, {:,} observations".format(*map(len, bundle.arrays[:3]))
    if not (has_peer and ceres_peer.program()):
        return Row(work, seconds, "", math.nan, peak, note)
    peer = ceres_peer.fastest_run(bundle.arrays, CLOSE_ENOUGH * best)
    return Row(work, seconds, "Ceres", peer.seconds, peak, f"{note}; {peer}")


def run(device: str) -> Iterator[Row]:
    if DATA.is_dir():
        for name, reference in bundles.REFERENCE_COSTS.items():
            yield from _public(name, reference, device)
    else:
        print("The BAL files are absent, and left out. Set GPUSOLVE_DATA to their folder.", file=sys.stderr)
    for shape in (5, 100, 400), (6, 10_000, 55_000), (200, 500, 20_000):
        yield generated(bundles.bundle(*shape), device, has_peer=True)
    yield generated(bundles.bundle(300, 6000, 30_000, window=15), device, has_peer=True)
    yield generated(bundles.bundle(100, 50_000, 250_000), device)
