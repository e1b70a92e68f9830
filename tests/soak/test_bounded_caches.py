"""Each new residual, and each new value in its closure, is a new module. They must not pile up."""

import gc
import os
from functools import lru_cache
from pathlib import Path

import numpy as np

import gpusolve as gs
from gpusolve.runtime import cache, load
from gpusolve.solver.problem import residuals


def scaled_by(factor, device):
    problem = gs.Problem()
    x = problem.add_parameters([[2.0]])
    return problem.add_residuals(lambda x: factor * x, x).evaluate(device).item()


def test_a_module_that_leaves_the_cache_is_unloaded_and_can_return(device, monkeypatch):
    def mapped():
        gc.collect()
        return Path("/proc/self/maps").read_text().count(cache.SUFFIX)

    assert load.cache_info().maxsize
    monkeypatch.setattr(residuals, "load", lru_cache(1)(load.__wrapped__))
    assert [scaled_by(factor, device) for factor in (3, 5)] == [6, 10]
    before = mapped()
    assert [scaled_by(factor, device) for factor in (7, 3)] == [14, 6]
    assert mapped() <= before


def test_the_disk_cache_drops_what_has_gone_unused_for_longest(tmp_path, monkeypatch):
    monkeypatch.setenv("GPUSOLVE_CACHE", str(tmp_path))
    monkeypatch.setattr(cache, "_MOST_BYTES", 3500)
    for age, name in enumerate(np.arange(10).astype(str)):
        os.utime(cache.cached_build(name, name, lambda: bytes(1000)), (age, age))
        cache.cached_build("used", "", lambda: bytes(1000))
    assert {path.name.partition("-")[0] for path in tmp_path.iterdir()} == {"used", "7", "8", "9"}
