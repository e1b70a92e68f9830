"""The worst error against each reference pose, with no options, from starts 3 degrees and 3% off."""

import math
import time

import numpy as np

import gpusolve as gs
from benchmarks.harness import Row
from tests import real_scans
from tests.scenes import disturbed, pose_error

_STARTS = 10


def _worst(work: str, cases: list, device: str) -> Row:
    rng, trials = np.random.default_rng(0), []
    for source, target, truth in cases * _STARTS:
        init, began = disturbed(truth, source, rng), time.perf_counter()
        result = gs.register(source, target, init=init, device=device)
        trials.append(
            (time.perf_counter() - began, result.success, *pose_error(result.T_target_source, truth, source))
        )
    times, successes, degrees, distances = np.transpose(trials)
    errors = f"{degrees.max():.2f} deg, {distances.max() * 1e3:.2f} mm"
    note = f"{successes.sum():.0f} of {len(trials)} converged; {errors}"
    return Row(work, float(np.median(times)), "", math.nan, 0, note)


def run(device: str) -> list[Row]:
    if not real_scans.DATA.is_dir():
        return []
    bunnies = real_scans.bunny_pairs()
    groups = {
        "lidar_pair": [real_scans.lidar_pair()],
        "kitchen": [real_scans.kitchen()],
        "bun000 onto bun045": [bunnies["bun000.ply", "bun045.ply"]],
        "bunny pairs that overlap by half": list(bunnies.values()),
    }
    return [_worst(work, cases, device) for work, cases in groups.items()]
