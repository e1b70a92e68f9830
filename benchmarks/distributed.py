"""Calls shared among ranks on this machine: their time, their messages, and the time of one rank's part.

On the CPU each rank has one thread. On GPUs each has a card, so a single card gives a world of one.
"""

import math
import os
from collections import Counter
from collections.abc import Callable, Iterator
from functools import cache, partial
from typing import Any
from unittest.mock import patch

import numpy as np
import torch

import gpusolve as gs
from benchmarks.harness import Row, median_time, peak_memory
from gpusolve.runtime.channel import Channel
from tests.bundles import bundle
from tests.graphs import sphere
from tests.ranks import Ranks
from tests.scenes import MOTION, room_pair
from tests.surveys import roughened, yard

_STEPS = {"max_iterations": 5, "function_tolerance": 0}  # so that all sizes take as many

Call = tuple[str, Callable[..., Any]]


def _pairs(part: int, device: str) -> Call:
    count, pairs = (1024 if device == "cuda" else 64) // part, [room_pair(seed) for seed in range(8)]
    sources, targets = (
        torch.tensor(np.array(side), dtype=torch.float32, device=device).repeat(count // 8, 1, 1)
        for side in zip(*pairs, strict=True)
    )
    return f"{count:,} pairs of 20,000 points", partial(gs.register_batch, sources, targets, init=MOTION)


def _scans(part: int, device: str) -> Call:
    scans, truth = yard((512 if device == "cuda" else 32) // part, 50_000, dtype=np.float32)
    rough = roughened(truth, np.random.default_rng(0))
    return f"{len(scans)} scans of 50,000 points", partial(gs.register_many, scans, rough)


def _decay(x: Any, a: Any, b: Any, c: Any) -> Any:
    return a * np.exp(-b * x) + c


def _fits(part: int, device: str) -> Call:
    count, rng = (1_000_000 if device == "cuda" else 100_000) // part, np.random.default_rng(0)
    x = np.linspace(0, 4, 64)
    curves = _decay(x, *rng.uniform(1, 2, (3, 125, 1))) + 0.01 * rng.normal(size=(125, 64))
    y = torch.tensor(curves, device=device).repeat(count // 125, 1)
    return f"{count:,} fits of 64 samples", partial(gs.curve_fit_batch, _decay, x, y)


def _bundle(part: int, device: str) -> Call:
    cameras, points = (500, 1_000_000 // part) if device == "cuda" else (100, 100_000 // part)
    arrays = [torch.tensor(each, device=device) for each in bundle(cameras, points, 5 * points).arrays]
    work = f"5 steps on {cameras} cameras, {5 * points:,} observations"
    return work, partial(gs.bundle_adjust, *arrays, **_STEPS)


def _graph(part: int, device: str) -> Call:
    poses = 10_000 // part
    solve = partial(gs.solve_pose_graph, *sphere(poses).arrays, start="given", **_STEPS)
    return f"5 steps on a sphere of {poses:,} poses", solve


def _messages(call: Callable[[], Any]) -> str:
    counts: Counter[str] = Counter()

    def counting(name: str) -> Any:
        method = getattr(Channel, name)

        def counted(channel: Channel, *arguments: Any) -> Any:
            result = method(channel, *arguments)
            counts[name] += 1 if name == "_round" else (arguments[0] if result is None else result).nbytes
            return result

        return counted

    with patch.multiple(Channel, **{n: counting(n) for n in ("_round", "_from_all", "stack", "add_up")}):
        call()
    summed, gathered = counts["add_up"] / 1e6, (counts["_from_all"] + counts["stack"]) / 1e6
    return f"{counts['_round']} messages: {summed:.3g} MB summed, {gathered:.3g} MB gathered"


@cache
def _made(make: Callable[[int, str], Call], part: int, device: str) -> Call:
    return make(part, device)


def _measure(make: Callable[[int, str], Call], part: int, device: str, ranks: int) -> Row:
    """Runs on every rank. With no `ranks`, the call is not distributed."""
    work, solve = _made(make, part, device)
    call = partial(solve, device=device, distributed=bool(ranks))
    seconds, peak = median_time(call, device, repeats=3, warm_up=1), peak_memory(call, device)
    if not ranks:
        return Row(f"{work}, alone", seconds, "", math.nan, peak)
    return Row(f"{work}, world of {ranks}", seconds, "", math.nan, peak, _messages(call))


def run(device: str) -> Iterator[Row]:
    backend, most = ("nccl", torch.cuda.device_count()) if device == "cuda" else ("gloo", os.cpu_count() or 1)
    for size in (size for size in (1, 2, 4, 8) if size <= most):
        with Ranks(size, backend) as ranks:
            for make in (_pairs, _scans, _fits, _bundle, _graph):
                if size == 1:
                    # An eighth of the work is what each of eight ranks would do, without the messages.
                    for part in (1,) if make is _graph else (1, 8):
                        yield ranks.run(_measure, make, part, device, 0)[0]
                yield max(ranks.run(_measure, make, 1, device, size), key=lambda row: row.ours)
