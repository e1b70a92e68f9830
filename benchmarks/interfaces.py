"""One generated pair through each way of calling `register`."""

import math
import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path

import torch

import gpusolve as gs
from benchmarks.harness import Row, median_time
from gpusolve.choices import METHODS
from tests.scenes import MOTION, move, room_pair


def run(device: str) -> list[Row]:
    arrays, register = room_pair(count=100_000), partial(gs.register, device=device)
    with tempfile.TemporaryDirectory() as folder:
        paths = [Path(folder) / name for name in ("source.ply", "target.ply")]
        for path, points in zip(paths, arrays, strict=True):
            gs.io.write_cloud(path, points)
        calls = {
            **{f"FP64 arrays, {method}": partial(register, *arrays, method=method) for method in METHODS},
            "after moving the source in NumPy, which is included": lambda: register(
                move(MOTION, arrays[0]), arrays[1]
            ),
            "linear_solver='cg'": partial(register, *arrays, linear_solver="cg"),
            "precision='double'": partial(register, *arrays, precision="double"),
            "tensors": partial(register, *(torch.tensor(points, device=device) for points in arrays)),
            "making one Cloud": partial(gs.Cloud, arrays[0], device=device),
            "two Clouds": partial(register, *(gs.Cloud(points, device=device) for points in arrays)),
            "PLY files": partial(register, *paths),
        }
        times = {name: median_time(call, device, 10) for name, call in calls.items()}
        command = [sys.executable, "-m", "gpusolve", "register", *paths, "--device", device]
        whole_process = partial(subprocess.run, command, check=True, capture_output=True)
        times["the command, imports included"] = median_time(whole_process, device, 1, warm_up=1)
    return [Row(f"room of 100,000: {name}", seconds, "", math.nan, 0) for name, seconds in times.items()]
