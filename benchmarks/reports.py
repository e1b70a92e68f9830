"""The time from a result to its page on the disk, and the page's size."""

import tempfile
from collections.abc import Callable, Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

import gpusolve as gs
from benchmarks.harness import Row, median_time, peak_memory

_UTM = np.array([512_300.0, 5_403_200, 310])
_SOLVED_POINTS = 100_000


def _terrain(count: int, seed: int) -> np.ndarray:
    random = np.random.default_rng(seed)
    x, y = random.uniform(0, 200, (2, count))
    return np.c_[x, y, 4 * np.sin(x / 17) * np.cos(y / 23) + random.normal(0, 0.02, count)] + _UTM


def _row(work: str, make: Callable[[], Any]) -> Row:
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "report.html")
        peak = peak_memory(lambda: make().write(path), "cpu")
        seconds = median_time(lambda: make().write(path), "cpu", repeats=1, warm_up=0)
        return Row(work, seconds, "", 0, peak, f"page of {path.stat().st_size / 1e6:.2f} MB")


def _registration(count: int, device: str) -> Row:
    """The pose is that of the first rows, and their residuals are repeated: only the report is timed."""
    source, target = _terrain(count, 0) + np.array([0.8, -0.5, 0.6]), _terrain(count, 1)
    result = gs.register(source[:_SOLVED_POINTS], target[:_SOLVED_POINTS], device=device)
    result = replace(result, _signed_residuals=np.resize(result._signed_residuals, count))
    return _row(
        f"report, registration of {count:,} points", lambda: gs.report.registration(result, source, target)
    )


def _merge(count: int, device: str) -> Row:
    scans = [_terrain(count // 10, seed) for seed in range(10)]
    result = gs.register_many(scans, init=np.tile(np.eye(4), (10, 1, 1)), voxel_size=2, device=device)
    return _row(f"report, merge of {count:,} points in 10 scans", lambda: gs.report.merge(result))


def _decay(t: np.ndarray, height: float, rate: float) -> np.ndarray:
    return height * np.exp(-rate * t)


def _fit(count: int, device: str) -> Row:
    t = np.linspace(0, 5, count)
    y = _decay(t, 3, 0.4) + np.random.default_rng(0).normal(0, 0.05, count)
    result = gs.curve_fit(_decay, t, y, full_output=True, history=True, device=device)
    return _row(f"report, fit of {count:,} samples", lambda: gs.report.fit(_decay, t, y, result))


def run(device: str) -> Iterator[Row]:
    for count in (1_000_000, 10_000_000):
        for measure in (_registration, _merge, _fit):
            yield measure(count, device)
