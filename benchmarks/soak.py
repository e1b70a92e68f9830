"""10,000 mixed calls from four threads, one in ten of them bad: memory on the way, and then each alone."""

import ctypes
import gc
import tempfile
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

import torch

from benchmarks.harness import Row, _resident
from gpusolve.runtime import load
from tests.soak import mix
from tests.soak.kinds import Shared

_CALLS, _ROUNDS = 10_000, 10
_MOST_POINTS = {"cpu": 10_000, "cuda": 50_000}


def _holdings(device: str) -> str:
    gc.collect()
    ctypes.CDLL(None).malloc_trim(0)
    held = [f"host {_resident('VmRSS') / 1e6:.0f} MB"]
    if device == "cuda":
        free, total = torch.cuda.mem_get_info()
        reserved = torch.cuda.memory_reserved()
        held += [
            f"GPU {torch.cuda.memory_allocated() / 1e6:.0f} MB",
            f"torch's cache {(reserved - torch.cuda.memory_allocated()) / 1e6:.0f} MB",
            f"driver {(total - free - reserved) / 1e6:.0f} MB",
        ]
    files = sum(1 for _ in Path("/proc/self/fd").iterdir())
    held += [
        f"{load.cache_info().currsize} modules",
        f"{len(gc.get_objects())} objects",
        f"{files} open files",
    ]
    return ", ".join(held)


def run(device: str) -> Iterator[Row]:
    """A row's time is that of its calls together, with the making of their input."""
    jobs, answers, length = mix.deal(_CALLS), [], _CALLS // _ROUNDS
    with tempfile.TemporaryDirectory() as folder, ThreadPoolExecutor(mix.THREADS) as threads:
        shared = Shared(device, folder, _MOST_POINTS[device])
        for first in range(0, _CALLS, length):
            began = time.perf_counter()
            answers += threads.map(
                partial(mix.answer_on_any_stream, shared=shared), jobs[first : first + length]
            )
            yield Row(
                f"Soak, to call {len(answers):,}", time.perf_counter() - began, "", 0, 0, _holdings(device)
            )
        began = time.perf_counter()
        wrong = mix.differing(jobs, answers, shared)
    note = f"{len(wrong)} answers differ; {sum(job.is_bad for job in jobs)} bad inputs refused"
    yield Row("Soak, each call again alone", time.perf_counter() - began, "", 0, 0, note)
    assert not wrong, wrong[:20]
