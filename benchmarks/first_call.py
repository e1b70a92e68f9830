"""The first `register` of a new process, imports aside, with an empty cache and with a filled one."""

import math
import os
import subprocess
import sys
import tempfile

from benchmarks.harness import Row

_PROGRAM = """
import sys, time
import torch
from gpusolve import register
from tests.scenes import room_pair

pair, device = room_pair(), sys.argv[1]
start = time.perf_counter()
assert register(*pair, device=device).success
print(time.perf_counter() - start, torch.cuda.max_memory_allocated() if device == "cuda" else 0)
"""


def run(device: str) -> list[Row]:
    rows = []
    with tempfile.TemporaryDirectory() as cache:
        environment = {**os.environ, "GPUSOLVE_CACHE": cache, "CUDA_CACHE_DISABLE": "1"}
        for work in ("first call, empty cache", "first call, filled cache"):
            seconds, peak = subprocess.check_output(
                [sys.executable, "-c", _PROGRAM, device], env=environment
            ).split()
            rows.append(Row(work, float(seconds), "", math.nan, int(peak)))
    return rows
