"""How the benchmarks measure time and memory."""

import ctypes
import re
import statistics
import time
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

import torch

CLOSE_ENOUGH = 1.001  # a cost counts as the reference cost up to this factor


class Row(NamedTuple):
    """One line of the table. Times are in seconds."""

    work: str
    ours: float
    peer_name: str
    peer: float
    peak_bytes: int
    note: str = ""


_stream = cache(torch.cuda.current_stream)  # waiting on it costs less than torch.cuda.synchronize()


def _wait(device: str) -> None:
    if device == "cuda":
        _stream().synchronize()


def median_time(function: Callable[[], object], device: str, repeats: int = 30, warm_up: int = 3) -> float:
    """The median wall-clock time of one call, from an idle device to an idle device."""
    times = []
    for _ in range(warm_up + repeats):
        _wait(device)
        start = time.perf_counter()
        function()
        _wait(device)
        times.append(time.perf_counter() - start)
    return statistics.median(times[warm_up:])


def device_time(function: Callable[[], object], device: str) -> float:
    """The time per call when calls follow each other without waiting, so that launches overlap work."""
    calls = 20 if device == "cuda" else 2

    def burst() -> None:
        for _ in range(calls):
            function()

    return median_time(burst, device, repeats=5, warm_up=1) / calls


def _resident(field: str) -> int:
    return 1024 * int(re.findall(rf"{field}:\s+(\d+)", Path("/proc/self/status").read_text())[0])


def peak_memory(function: Callable[[], object], device: str) -> int:
    """The most memory that one call adds: torch's allocations on the GPU, resident pages on the CPU."""
    if device == "cuda":
        torch.cuda.reset_peak_memory_stats()
        before = torch.cuda.memory_allocated()
        function()
        return torch.cuda.max_memory_allocated() - before
    ctypes.CDLL(None).malloc_trim(0)
    Path("/proc/self/clear_refs").write_text("5")  # resets the high-water mark
    before = _resident("VmRSS")
    function()
    return _resident("VmHWM") - before


def measure(solve: Callable[[], Any], device: str, budget: float = 1.0) -> tuple[Any, float, int]:
    """A warm call's result, median time and peak memory. It is repeated for about `budget` seconds."""
    result = solve()
    began = time.perf_counter()
    peak = peak_memory(solve, device)
    repeats = min(max(int(budget / (time.perf_counter() - began)), 3), 30)
    return result, median_time(solve, device, repeats, warm_up=0), peak


def against(cost: float, reference: float, name: str = "that from the truth") -> str:
    return f"cost {cost:.7g}, {cost / reference - 1:+.3%} on {name}"
