"""Whether `device=None` picks the faster device on each side of its thresholds. It needs a GPU."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import gpusolve as gs
from benchmarks.harness import Row
from benchmarks.sweep import arrays, fitting, registering, searching
from benchmarks.sweep.timing import Draw, drawn, seconds

_TIE = 1.2  # a pick counts as right up to this factor
_START = fitting.MODELS[fitting.logistic][1]


def _nearest(points: Any, queries: Any, device: str | None) -> object:
    members = gs.PointSet(points, device=device)
    members.nearest(queries)
    return members.device


def _curve(x: Any, y: Any, device: str | None) -> object:
    return gs.optimize.curves.fit_curve(fitting.logistic, x, y, _START, device=device).device


def _deviations(points: Any, vertices: Any, triangles: Any, device: str | None) -> object:
    mesh = gs.Mesh(vertices, triangles)
    mesh.deviations(points, device=device)
    return list(mesh.copies)[-1]


def _reporting(call: Callable[..., Any], **options: Any) -> Callable[..., object]:
    return lambda *arguments, device: call(*arguments, device=device, **options).device


# A name, the sizes, the arguments for a size, and a call that returns the device that it ran on.
CALLS: list[tuple[str, tuple[int, ...], Draw, Callable[..., object]]] = [
    (
        "register, {} points",
        (60, 150, 900),
        partial(registering.pair_of, registering.hills),
        _reporting(registering.ours),
    ),
    ("nearest, {0} x {0}", (1000, 3000, 9000, 30_000), searching.clumps, _nearest),
    ("deviations, {} points", (1000, 3000, 9000, 30_000), searching.scanned_ring, _deviations),
    (
        "dubins_paths, {} pairs",
        (1000, 3000, 9000, 30_000, 100_000),
        partial(searching.pose_pairs, gs.metrics.Dubins(1)),
        _reporting(gs.dubins_paths, radius=1),
    ),
    ("align, {} points", (10_000, 40_000, 100_000, 400_000, 2_000_000), arrays.matches, _reporting(gs.align)),
    (
        "align, {} x 12 points",
        (100, 1000, 4000, 30_000),
        partial(arrays.matches, each=(12,)),
        _reporting(gs.align),
    ),
    (
        "curve_fit, {} samples",
        (10_000, 150_000, 200_000, 2_000_000),
        partial(fitting.curve, fitting.logistic),
        _curve,
    ),
    (
        "curve_fit_batch, {} logistics",
        (100, 250, 1000, 4000, 30_000),
        fitting.growths,
        _reporting(partial(gs.curve_fit_batch, fitting.logistic), p0=_START),
    ),
]


def run(device: str) -> Iterator[Row]:
    for work, sizes, draw, call in CALLS if device == "cuda" else ():
        for size in sizes:
            given = drawn(draw, size)
            times = {each: seconds(partial(call, device=each), given, device) for each in ("cpu", "cuda")}
            own = times.pop(picked := str(call(*given(0), device=None)).partition(":")[0])
            other, time = times.popitem()
            note = f"picks {picked}, {'the slower' if own > _TIE * time else 'rightly'}"
            yield Row(work.format(f"{size:,}"), own, other, time, 0, note)
